//! Simplifies the caller's axes into as few loop dimensions as the order allows.

use std::cmp::Reverse;

use crate::tuning::{
    COPIED_RESULT_ELEMENTS, INTERLEAVED_RESULTS, INTERLEAVED_RUN, PACKED_SEARCH_ROW, REORDERED_LEN, TRANSPOSING_COST,
};
use crate::{Axis, MAX_RANK, Problem, Strides, SymbolicSize};

/// The most dimensions of a plan: every axis, and a run of one element if nothing is reduced.
pub const MAX_DIMS: usize = MAX_RANK + 1;

/// One loop of a nest, with its step through each array, in elements. `T` is [`SymbolicSize`] in a plan, and `isize`
/// once a call's lengths are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim<T = isize> {
    /// The number of iterations.
    pub len: T,
    /// The step through the input.
    pub input: T,
    /// The step through the output; 0 if reduced.
    pub output: T,
    /// The step in the row-major index among the reduced axes; 0 if kept, or if the reducer has no use for it.
    pub index: T,
    /// The axis that the loop moves along, which gives its step through any other operand. A loop over several axes
    /// names the innermost. `None` for a loop that the planner made up.
    pub direction: Option<Direction>,
}

/// Which way a loop goes through a problem's points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Direction {
    pub(crate) axis: u8,
    is_reversed: bool,
}

impl<T> Dim<T> {
    /// The loop's step through the operand that has these strides.
    #[inline]
    pub fn step_through(&self, strides: &[SymbolicSize]) -> SymbolicSize {
        match self.direction {
            Some(Direction { axis, is_reversed: true }) => strides[usize::from(axis)].negated(),
            Some(Direction { axis, is_reversed: false }) => strides[usize::from(axis)],
            None => SymbolicSize::ZERO,
        }
    }
}

impl Dim<SymbolicSize> {
    /// Changes `strides` so that the loop has this step through them.
    pub(crate) fn set_step(&self, strides: &mut [SymbolicSize], step: SymbolicSize) {
        if let Some(Direction { axis, is_reversed }) = self.direction {
            strides[usize::from(axis)] = if is_reversed { step.negated() } else { step };
        }
    }

    /// A run of one element.
    pub(crate) const SINGLE: Self = Self { input: SymbolicSize::ONE, ..Self::in_place(SymbolicSize::ONE) };

    /// A loop that moves through no array.
    pub(crate) const fn in_place(len: SymbolicSize) -> Self {
        Self { len, input: SymbolicSize::ZERO, output: SymbolicSize::ZERO, index: SymbolicSize::ZERO, direction: None }
    }

    /// The loop for a call with this shape.
    #[inline]
    pub fn at(&self, shape: &[usize]) -> Dim {
        let Self { len, input, output, index, direction } = *self;
        Dim { len: len.at(shape), input: input.at(shape), output: output.at(shape), index: index.at(shape), direction }
    }

    /// Whether there is an iteration in every call, and all meet the same elements of the input and of `operands`.
    pub(crate) fn is_broadcast(&self, operands: &[&Strides]) -> bool {
        let stays = |strides: &&Strides| self.step_through(strides) == SymbolicSize::ZERO;
        self.input == SymbolicSize::ZERO && operands.iter().all(stays) && self.len.known().is_some()
    }

    /// Whether this loop starts each iteration just where `inner` would take its next step, in `operands` too.
    pub(crate) fn continues(&self, inner: &Self, operands: &[&Strides]) -> bool {
        let own = [(self.input, inner.input), (self.output, inner.output), (self.index, inner.index)];
        let others = operands.iter().map(|strides| (self.step_through(strides), inner.step_through(strides)));
        own.into_iter().chain(others).all(|(outer_step, inner_step)| outer_step == inner_step.times(inner.len))
    }

    /// Reverses the loop if it steps backwards through the input. Only the steps change, because a buffer is always
    /// given by its lowest address.
    fn ascending(self) -> Self {
        if !self.input.is_negative() {
            return self;
        }
        let direction = self.direction.map(|forward| Direction { is_reversed: true, ..forward });
        Self { input: self.input.negated(), output: self.output.negated(), direction, ..self }
    }
}

impl Dim {
    /// The size of the step through the input, by which loops are ordered. A loop with step 0 counts as the farthest,
    /// because it gains nothing from being innermost.
    pub(crate) fn distance(&self) -> usize {
        if self.input == 0 { usize::MAX } else { self.input.unsigned_abs() }
    }
}

/// The loops of a problem, each list outermost first.
#[derive(Clone)]
pub(crate) struct Loops {
    pub kept: Vec<Dim<SymbolicSize>>,
    /// Never empty, and neither is any run.
    pub runs: Vec<Vec<Dim<SymbolicSize>>>,
}

impl Loops {
    /// Removes and returns the kept loops along which the inputs are broadcast, since those only repeat results. It
    /// does so only if computing each result once saves reading at least `least_elements`.
    pub fn take_copies(&mut self, problem: &Problem, least_elements: usize) -> Vec<Dim<SymbolicSize>> {
        let (bounds, operands) = (&problem.bounds, problem.operands.per_point());
        let len = |dim: &Dim<SymbolicSize>| dim.len.at(bounds) as usize;
        let copies: usize = self.kept.iter().filter(|dim| dim.is_broadcast(&operands)).map(len).product();
        let elements = self.runs.iter().flatten().map(len).product::<usize>();
        let spared = self.kept.iter().map(len).product::<usize>() / copies * (copies - 1) * elements;
        let pays = elements >= COPIED_RESULT_ELEMENTS && spared >= least_elements;
        self.kept.extract_if(.., |dim| pays && dim.is_broadcast(&operands)).collect()
    }

    /// Moves kept loops with small steps through the output inwards. Threads share out the outermost kept loops, and
    /// would otherwise write to the same cache lines.
    pub fn keep_writers_apart(&mut self, bounds: &[usize]) {
        let is_fine = |dim: &Dim<SymbolicSize>| {
            let Dim { len, output, .. } = dim.at(bounds);
            output.unsigned_abs().saturating_mul(len as usize) <= INTERLEAVED_RESULTS
        };
        let coarse: usize =
            self.kept.iter().filter(|dim| !is_fine(dim)).map(|dim| dim.at(bounds).len as usize).product();
        let elements: usize = self.runs.iter().flatten().map(|dim| dim.at(bounds).len as usize).product();
        if self.kept.first().is_some_and(is_fine) && elements <= INTERLEAVED_RUN && coarse >= REORDERED_LEN {
            self.kept.sort_by_key(is_fine);
        }
    }

    /// Joins all runs into one, in the order of their indices, for a reducer such as argmax whose indices keep loops
    /// from fusing. It does so only if the run that is nearest in memory is too short to be worth states of its own.
    pub fn join_short_searches(&mut self, bounds: &[usize]) {
        let mut run = self.runs.concat();
        let nearest = run[run.len() - 1].at(bounds);
        let is_short = (nearest.len as usize)
            < PACKED_SEARCH_ROW / if nearest.index == 1 { 1 } else { TRANSPOSING_COST }
            && self.kept.iter().all(|kept| kept.at(bounds).distance() > nearest.distance());
        run.sort_by_key(|dim| Reverse(dim.index.at(bounds)));
        if is_short && run.windows(2).all(|pair| pair[0].index == pair[1].index.times(pair[1].len)) {
            self.runs = vec![run];
        }
    }
}

/// Sorts a problem's axes into kept loops and runs, drops axes of length 1, and joins neighbours that step as one.
pub(crate) fn simplify(problem: &Problem) -> Loops {
    let (dims, traits, all) = (dims_of_axes(problem), problem.traits, problem.operands.all());
    let of_kind =
        |reduced: bool| dims.iter().filter(move |(_, is_reduced)| *is_reduced == reduced).map(|(dim, _)| *dim);
    let in_memory_order = |mut dims: Vec<Dim<SymbolicSize>>| {
        dims.retain(|dim| dim.len != SymbolicSize::ONE);
        dims.sort_by_key(|dim| Reverse(dim.at(&problem.bounds).distance()));
        dims
    };
    let kept = coalesce(in_memory_order(of_kind(false).map(Dim::ascending).collect()), &all);

    let mut runs: Vec<Vec<_>> = if problem.memory_order || traits.exact {
        let turn = |dim: Dim<SymbolicSize>| if traits.positional { dim } else { dim.ascending() };
        let counts = |dim: &Dim<SymbolicSize>| !(traits.idempotent && dim.is_broadcast(&problem.operands.per_point()));
        let dims = in_memory_order(of_kind(true).filter(counts).map(turn).collect());
        // The boundaries between runs affect the bits, so they may depend only on the arrays that are reduced.
        let mapped: Vec<&Strides> = problem.operands.mapped.iter().collect();
        dims.chunk_by(|outer, inner| outer.continues(inner, &mapped)).map(|run| coalesce(run.to_vec(), &all)).collect()
    } else {
        let runs = dims.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1);
        runs.map(|run| coalesce(run.iter().map(|(dim, _)| *dim).collect(), &all)).collect()
    };
    // Runs of length 1 are dropped, except that the innermost may be needed to turn each element into a state.
    let makes_states = runs.last().is_some_and(Vec::is_empty) && !traits.steps_by_merging;
    runs.retain(|run| !run.is_empty());
    if makes_states || runs.is_empty() {
        runs.push(vec![Dim::SINGLE]);
    }
    Loops { kept, runs }
}

/// Each axis as a loop, and whether it is reduced.
fn dims_of_axes(problem: &Problem) -> Vec<(Dim<SymbolicSize>, bool)> {
    let mut next_index = if problem.traits.positional { SymbolicSize::ONE } else { SymbolicSize::ZERO };
    let mut dims = Vec::with_capacity(problem.axes.len());
    for (position, &Axis { len, reduced }) in problem.axes.iter().enumerate().rev() {
        let index = if reduced { next_index } else { SymbolicSize::ZERO };
        if reduced {
            next_index = next_index.times(len);
        }
        let direction = Some(Direction { axis: position as u8, is_reversed: false });
        dims.push((
            Dim { len, input: problem.input[position], output: problem.output[position], index, direction },
            reduced,
        ));
    }
    dims.reverse();
    dims
}

/// Drops loops of one iteration, and joins neighbours that step as one, through `operands` too.
pub(crate) fn coalesce(dims: Vec<Dim<SymbolicSize>>, operands: &[&Strides]) -> Vec<Dim<SymbolicSize>> {
    let mut joined: Vec<Dim<SymbolicSize>> = Vec::with_capacity(dims.len());
    for dim in dims.into_iter().filter(|dim| dim.len != SymbolicSize::ONE) {
        match joined.last_mut() {
            Some(outer) if outer.continues(&dim, operands) => *outer = Dim { len: outer.len.times(dim.len), ..dim },
            _ => joined.push(dim),
        }
    }
    joined
}

//! Simplifies the caller's axes into as few loop dimensions as the order allows.

use std::cmp::Reverse;

use crate::tuning::{
    COPIED_RESULT_ELEMENTS, INTERLEAVED_RESULTS, INTERLEAVED_RUN, PACKED_SEARCH_ROW, REORDERED_LEN, TRANSPOSING_COST,
};
use crate::{MAX_RANK, Problem, Term};

/// The most dimensions of a plan: every axis, and a run of one element if nothing is reduced.
pub const MAX_DIMS: usize = MAX_RANK + 1;

/// A loop. Steps are in elements.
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
    /// The step in the row-major number of a point among all axes; 0 unless the problem is fused.
    pub point: T,
}

const ZERO: Term = Term::constant(0);
const ONE: Term = Term::constant(1);

impl Dim<Term> {
    /// A run of one element.
    pub(crate) const SINGLE: Self = Self { len: ONE, input: ONE, output: ZERO, index: ZERO, point: ZERO };

    /// The loop for a call with this shape.
    pub fn at(&self, shape: &[usize]) -> Dim {
        Dim {
            len: self.len.at(shape),
            input: self.input.at(shape),
            output: self.output.at(shape),
            index: self.index.at(shape),
            point: self.point.at(shape),
        }
    }

    /// Whether every iteration of every call reads the same elements, and there is an iteration.
    pub(crate) fn is_broadcast(&self) -> bool {
        self.input == ZERO && self.point == ZERO && self.len.known().is_some()
    }

    /// Whether this loop starts each iteration just where `inner` would take its next step.
    fn continues(&self, inner: &Self) -> bool {
        self.point == ZERO
            && [(self.input, inner.input), (self.output, inner.output), (self.index, inner.index)]
                .into_iter()
                .all(|(outer_step, inner_step)| outer_step == inner_step.times(inner.len))
    }

    /// Buffers start at their lowest address, so negating the steps is all it takes to walk a loop forwards.
    fn ascending(self) -> Self {
        if self.input.is_negative() {
            Self { input: self.input.negated(), output: self.output.negated(), point: self.point.negated(), ..self }
        } else {
            self
        }
    }
}

impl Dim {
    /// Orders loops by their distance in memory. One that stays in place gains nothing from being innermost.
    pub(crate) fn distance(&self) -> usize {
        if self.input == 0 { usize::MAX } else { self.input.unsigned_abs() }
    }
}

/// The loops of a problem, each list outermost first.
#[derive(Clone)]
pub(crate) struct Loops {
    pub kept: Vec<Dim<Term>>,
    /// Never empty, and neither is any run.
    pub runs: Vec<Vec<Dim<Term>>>,
}

impl Loops {
    /// Removes the kept loops that only repeat results, if computing those once spares `least_elements` or more.
    pub fn take_copies(&mut self, bounds: &[usize], least_elements: usize) -> Vec<Dim<Term>> {
        let len = |dim: &Dim<Term>| dim.len.at(bounds) as usize;
        let copies: usize = self.kept.iter().filter(|dim| dim.is_broadcast()).map(len).product();
        let elements = self.runs.iter().flatten().map(len).product::<usize>();
        let spared = self.kept.iter().map(len).product::<usize>() / copies * (copies - 1) * elements;
        let pays = elements >= COPIED_RESULT_ELEMENTS && spared >= least_elements;
        self.kept.extract_if(.., |dim| pays && dim.is_broadcast()).collect()
    }

    /// Threads share out the outermost kept loops. If those step finely through the output, threads would write the same
    /// cache lines, so they go inside.
    pub fn keep_writers_apart(&mut self, bounds: &[usize]) {
        let is_fine = |dim: &Dim<Term>| {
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

    /// For an exact search of a position, whose indices keep loops from fusing: makes the runs one, in the order of the
    /// indices, if the nearest elements lie along a run too short to pay for its own states.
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

pub(crate) fn simplify(problem: &Problem, bounds: &[usize]) -> Loops {
    let dims = dims_of_axes(problem);
    let of_kind =
        |reduced: bool| dims.iter().filter(move |(_, is_reduced)| *is_reduced == reduced).map(|(dim, _)| *dim);
    let in_memory_order = |mut dims: Vec<Dim<Term>>| {
        dims.sort_by_key(|dim| Reverse(dim.at(bounds).distance()));
        coalesce(dims)
    };
    let kept = in_memory_order(of_kind(false).map(Dim::ascending).collect());

    let mut runs: Vec<Vec<_>> = if problem.memory_order || problem.traits.exact {
        let turn = |dim: Dim<Term>| if problem.traits.positional { dim } else { dim.ascending() };
        let counts = |dim: &Dim<Term>| !(problem.traits.idempotent && dim.is_broadcast());
        in_memory_order(of_kind(true).filter(counts).map(turn).collect()).into_iter().map(|dim| vec![dim]).collect()
    } else {
        let runs = dims.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1);
        runs.map(|run| coalesce(run.iter().map(|(dim, _)| *dim).collect())).collect()
    };
    // A run of one state changes nothing, but a run of one element turns that element into a state.
    let makes_states = runs.last().is_some_and(Vec::is_empty) && !problem.traits.steps_by_merging;
    runs.retain(|run| !run.is_empty());
    if makes_states || runs.is_empty() {
        runs.push(vec![Dim::SINGLE]);
    }
    Loops { kept, runs }
}

/// Each axis as a loop, and whether it is reduced.
fn dims_of_axes(problem: &Problem) -> Vec<(Dim<Term>, bool)> {
    let (mut input, mut output) = (ONE, ONE);
    let mut index = if problem.traits.positional { ONE } else { ZERO };
    let mut point = if problem.fusion.is_some() { ONE } else { ZERO };
    let mut dims = Vec::with_capacity(problem.axes.len());
    for (position, axis) in problem.axes.iter().enumerate().rev() {
        let len = if axis.dynamic { Term::length_of(position) } else { Term::constant(axis.len as isize) };
        let given =
            |stride: Option<isize>, dense| stride.map_or(dense, |s| Term::constant(if axis.len > 1 { s } else { 0 }));
        let mut dim = Dim { len, input: given(axis.stride, input), output: ZERO, index: ZERO, point: ZERO };
        dim.point = point;
        (input, point) = (input.times(len), point.times(len));
        if axis.reduced {
            dim.index = index;
            index = index.times(len);
        } else {
            dim.output = given(axis.output_stride, output);
            output = output.times(len);
        }
        dims.push((dim, axis.reduced));
    }
    dims.reverse();
    dims
}

/// Drops loops of one iteration, and fuses neighbours that step as one.
pub(crate) fn coalesce(dims: Vec<Dim<Term>>) -> Vec<Dim<Term>> {
    let mut fused: Vec<Dim<Term>> = Vec::with_capacity(dims.len());
    for dim in dims.into_iter().filter(|dim| dim.len != ONE) {
        match fused.last_mut() {
            Some(outer) if outer.continues(&dim) => *outer = Dim { len: outer.len.times(dim.len), ..dim },
            _ => fused.push(dim),
        }
    }
    fused
}

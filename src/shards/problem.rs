//! The reduction that a state belongs to: all that decides its bits, and nothing of layout, target or threads.

use std::fmt;
use std::ops::Range;

use foldsmith_balancer::{BLOCK, LANES, MAX_RANK};

use super::code::Source;
use super::passes::Folded;
use super::words::{LaneWords, TypedOp, Words};
use crate::error::ensure;
pub(super) use crate::program::PerAxis;
use crate::tensor::CheckedReduce;
use crate::{Error, Reduce};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Problem {
    pub typed: TypedOp,
    /// The whole array's shape, with 0 for the axis that is cut.
    pub shape: PerAxis<usize>,
    /// One bit for each reduced axis, of which there is at least one.
    pub reduced: u32,
    /// 0 for a reducer that has no use for it.
    pub correction: f64,
}

impl Problem {
    pub fn of(checked: &CheckedReduce) -> Result<Self, Error> {
        let (shape, reduced) = (checked.space.bounds.clone(), checked.space.reduced);
        ensure!(reduced != 0, Axis, "a shard is a part of a reduced axis, and no axis is reduced");
        let correction = if checked.op.has_correction() { checked.correction + 0.0 } else { 0.0 };
        let mut problem = Self { typed: TypedOp::of(checked), shape, reduced, correction };
        problem.shape = problem.shape_with(0);
        Ok(problem)
    }

    pub fn is_reduced(&self, axis: usize) -> bool {
        self.reduced >> axis & 1 == 1
    }

    pub fn reduced_axes(&self) -> PerAxis<isize> {
        (0..self.shape.len()).filter(|&axis| self.is_reduced(axis)).map(|axis| axis as isize).collect()
    }

    /// The axes of the outermost reduced run. The first is the one that is cut.
    pub fn run(&self) -> Range<usize> {
        let first = self.reduced.trailing_zeros();
        first as usize..(first + (self.reduced >> first).trailing_ones()) as usize
    }

    /// Whether the elements of that run are the states of inner ones.
    pub fn has_inner_runs(&self) -> bool {
        self.reduced >> self.run().end != 0
    }

    pub fn shape_with(&self, rows: usize) -> PerAxis<usize> {
        let mut shape = self.shape.clone();
        shape[self.run().start] = rows;
        shape
    }

    /// The reduction of an array of `shape` over `axes`, with this problem's reducer.
    pub fn reduce(&self, shape: &[usize], axes: &[isize]) -> Reduce {
        Reduce::new(self.typed.op, self.typed.dtype, shape).axes(axes).output_dtype(self.typed.output_dtype)
    }

    /// The reduction of the elements at so many positions, once they have been gathered as `[word, position, result]`.
    pub fn reduce_gathered(&self, positions: usize) -> (Reduce, Source) {
        let source = if self.has_inner_runs() { Source::States } else { Source::Elements };
        (self.reduce(&[positions, self.results()], &[0]), source)
    }

    /// The reduction of a whole array of `rows`, which need not fit any memory.
    pub fn whole(&self, rows: usize) -> Reduce {
        let whole = self.reduce(&self.shape_with(rows), &self.reduced_axes());
        whole.strides(&[0; MAX_RANK][..self.shape.len()]).correction(self.correction).threads(1)
    }

    /// Refuses an array of `rows` that is past a limit. For one that is not, no product of lengths overflows.
    pub fn check_limits(&self, rows: usize) -> Result<(), Error> {
        CheckedReduce::new(&self.whole(rows)).map(drop)
    }

    fn points(&self, counts: impl Fn(usize) -> bool) -> usize {
        self.shape.iter().enumerate().filter(|&(axis, _)| counts(axis)).map(|(_, len)| len).product()
    }

    pub fn results(&self) -> usize {
        self.points(|axis| !self.is_reduced(axis))
    }

    /// How many elements one row contributes to each result.
    pub fn row_elements(&self) -> usize {
        self.points(|axis| axis > self.run().start && self.is_reduced(axis))
    }

    pub fn row_positions(&self) -> usize {
        self.points(|axis| axis > self.run().start && axis < self.run().end)
    }

    /// The positions of each entry of the state of `rows`, in order.
    pub fn entries(&self, rows: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let per_row = if self.results() * self.row_elements() == 0 { 0 } else { self.row_positions() };
        let (mut next, end, is_exact) = (rows.start * per_row, rows.end * per_row, self.typed.is_exact());
        std::iter::from_fn(move || {
            let (start, left) = (next, Some(end - next).filter(|&left| left > 0)?);
            next += if is_exact {
                left
            } else if left < BLOCK || !start.is_multiple_of(BLOCK) {
                left.min(BLOCK - start % BLOCK)
            } else {
                1 << start.trailing_zeros().min(left.ilog2())
            };
            Some(start..next)
        })
    }

    /// Whether an entry is less than a block, and so holds its elements or lanes in place of one state.
    pub fn is_loose(&self, positions: &Range<usize>) -> bool {
        positions.len() < BLOCK && !self.typed.is_exact()
    }

    /// The words of one element of the outermost run: an input element, or the state of the inner runs.
    pub fn element(&self) -> Words {
        if self.has_inner_runs() { self.typed.state() } else { Words { count: 1, dtype: self.typed.dtype } }
    }

    /// What the lanes of the outermost run fold.
    pub fn folded(&self) -> Folded {
        if self.has_inner_runs() { Folded::States } else { Folded::Elements }
    }

    pub fn lane_words(&self) -> Option<LaneWords> {
        let of_states = LaneWords { context: 0, fold: self.typed.state().count };
        if self.has_inner_runs() { Some(of_states) } else { self.typed.lane_words() }
    }

    /// Whether a loose entry is stored as lanes: it starts its block, and they take less room than its elements.
    ///
    /// No word of a lane is narrower than an element. So such an entry has an element in every lane, and one of a
    /// variance, with at least two words in a lane, has its whole sample.
    pub fn keeps_lanes(&self, positions: &Range<usize>) -> bool {
        let is_smaller = |LaneWords { context, fold }| {
            (context + LANES * fold) * self.typed.state().dtype.size() < positions.len() * self.element().bytes()
        };
        positions.start.is_multiple_of(BLOCK) && self.lane_words().is_some_and(is_smaller)
    }

    /// The size of so many words of a state or a lane, for all results.
    pub fn word_bytes(&self, words: usize) -> usize {
        (words * self.typed.state().dtype.size()).saturating_mul(self.results())
    }

    /// The size of the states of all results.
    pub fn state_bytes(&self) -> usize {
        self.word_bytes(self.typed.state().count)
    }

    /// The size of the elements at so many positions of one block.
    pub fn element_bytes(&self, positions: usize) -> usize {
        (positions * self.element().bytes()).saturating_mul(self.results())
    }

    /// The size of an entry in the payload.
    pub fn stored_bytes(&self, positions: &Range<usize>) -> usize {
        match self.lane_words() {
            _ if !self.is_loose(positions) => self.state_bytes(),
            Some(LaneWords { context, fold }) if self.keeps_lanes(positions) => self.word_bytes(context + LANES * fold),
            _ => self.element_bytes(positions.len()),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TypedOp { op, dtype, output_dtype } = self.typed;
        let mut lens: Vec<String> = self.shape.iter().map(usize::to_string).collect();
        lens[self.run().start] = "rows".to_owned();
        write!(f, "{op} of {dtype} [{}] over axes {:?} as {output_dtype}", lens.join(", "), self.reduced_axes())?;
        if self.correction == 0.0 { Ok(()) } else { write!(f, " with correction {}", self.correction) }
    }
}

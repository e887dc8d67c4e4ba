//! Where a shard's positions lie in its input, and the reductions that read some of them.

use std::ops::Range;

use foldsmith_balancer::for_each_box;

use super::problem::{PerAxis, Problem};
use crate::{DType, Op, Reduce};

/// The layout of a shard that has been validated.
#[derive(Clone)]
pub(super) struct View<'a> {
    pub problem: &'a Problem,
    pub shape: PerAxis<usize>,
    pub strides: PerAxis<isize>,
    /// The rows of the whole array that the shard holds.
    pub rows: Range<usize>,
}

/// A rectangular part of a shard. It has the shard's strides.
pub(super) struct Slice {
    pub shape: PerAxis<usize>,
    /// The elements of the input that lie below the slice's lowest address.
    pub skip: usize,
}

/// One of the reductions that together copy out the elements at some positions.
pub(super) struct GatherStep {
    pub reduce: Reduce,
    /// Where its input starts, in elements.
    pub input_skip: usize,
    /// Where its output starts in each column, in words.
    pub output_skip: usize,
}

impl View<'_> {
    /// Converts positions of the whole array to positions that count from the shard's first.
    pub fn local(&self, positions: &Range<usize>) -> Range<usize> {
        let first = self.rows.start * self.problem.row_positions();
        positions.start - first..positions.end - first
    }

    /// The slice with these ranges of the outermost run's first axes. Every other axis is whole.
    pub fn slice(&self, ranges: &[Range<usize>]) -> Slice {
        let (mut shape, mut skip) = (self.shape.clone(), 0);
        for (axis, range) in self.problem.run().zip(ranges) {
            let stride = self.strides[axis];
            skip += stride.unsigned_abs() * if stride < 0 { shape[axis] - range.end } else { range.start };
            shape[axis] = range.len();
        }
        Slice { shape, skip }
    }

    /// The slices that make up some positions of the whole array, in order.
    pub fn slices(&self, positions: &Range<usize>) -> Vec<Slice> {
        let mut slices = Vec::new();
        for_each_box(&self.shape[self.problem.run()], self.local(positions), |ranges| slices.push(self.slice(ranges)));
        slices
    }

    /// The problem's reduction, applied to a slice of this shape.
    pub fn reduce(&self, shape: &[usize]) -> Reduce {
        self.problem.reduce(shape, &self.problem.reduced_axes()).strides(&self.strides)
    }

    /// The steps that store the elements of the outermost run at `positions`, as `[word, position, result]`. Each is the
    /// problem's reduction with that run's axes kept.
    pub fn gather(&self, positions: &Range<usize>) -> Vec<GatherStep> {
        let (problem, run, axes) = (self.problem, self.problem.run(), 0..self.shape.len());
        let inner_axes = &problem.reduced_axes()[run.len()..];
        let kept = axes.clone().filter(|&axis| !problem.is_reduced(axis));
        let strides = row_major(&self.shape, run.clone().chain(kept));
        let output_strides: PerAxis<isize> =
            axes.filter(|&axis| !inner_axes.contains(&(axis as isize))).map(|axis| strides[axis]).collect();

        let (mut steps, mut written) = (Vec::new(), 0);
        for Slice { shape, skip } in self.slices(positions) {
            let reduce = if inner_axes.is_empty() {
                copy(problem.typed.dtype, &shape)
            } else {
                problem.reduce(&shape, inner_axes)
            };
            let reduce = reduce.strides(&self.strides).output_strides(&output_strides);
            steps.push(GatherStep { reduce, input_skip: skip, output_skip: written });
            written += shape[run.clone()].iter().product::<usize>() * problem.results();
        }
        steps
    }

    /// Makes the indices in the states of an argmin or argmax count from the start of the whole array, not of the shard.
    pub fn offset_indices(&self, states: &mut [u8]) {
        if self.problem.typed.op.gives_an_index() {
            let (before, half) = ((self.rows.start * self.problem.row_elements()) as i64, states.len() / 2);
            for index in states[half..].as_chunks_mut().0 {
                *index = (i64::from_le_bytes(*index) + before).to_le_bytes();
            }
        }
    }
}

/// A reduction that copies: the bitwise or over no axes leaves each element's bits as they are.
fn copy(dtype: DType, shape: &[usize]) -> Reduce {
    let bits = [DType::U8, DType::U16, DType::U32, DType::U64][dtype.size().ilog2() as usize];
    Reduce::new(Op::BitOr, bits, shape).axes(&[])
}

/// The strides of a dense array that has the axes in `order`, outermost first. Any other axis gets 0.
fn row_major(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> PerAxis<isize> {
    let (mut strides, mut step): (PerAxis<isize>, isize) = (shape.iter().map(|_| 0).collect(), 1);
    for axis in order.rev() {
        strides[axis] = step;
        step *= shape[axis] as isize;
    }
    strides
}

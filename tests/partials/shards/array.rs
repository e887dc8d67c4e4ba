//! A whole array, its shards, and what each finishes with.

use std::fmt;
use std::ops::Range;

use fastrand::Rng;
use foldsmith::{DType, Input, Op, Output, Reduce, Shard, ShardState, Target};

use crate::support::data::Data;
use crate::support::reference::{Problem, View, row_major};
use crate::support::settings::{compiled_targets, targets};

/// The chosen CPU targets. If only GPUs were chosen, the best CPU target stands in.
pub fn cpu_targets() -> Vec<Target> {
    let chosen: Vec<Target> = targets().into_iter().filter(|target| !target.is_gpu()).collect();
    if chosen.is_empty() { vec![Target::available()[0]] } else { chosen }
}

/// Those that are fast enough for large arrays, if any is.
pub fn fast_targets() -> Vec<Target> {
    let compiled: Vec<Target> = compiled_targets().into_iter().filter(|target| !target.is_gpu()).collect();
    if compiled.is_empty() { cpu_targets() } else { compiled }
}

pub fn problem(op: Op, dtype: DType, shape: &[usize], axes: &[isize]) -> Problem {
    Problem { op, dtype, named_result: None, input: row_major(shape), axes: axes.to_vec(), correction: 0.0 }
}

pub struct Array {
    pub problem: Problem,
    pub bytes: Vec<u8>,
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem.fmt(f)
    }
}

impl Array {
    pub fn random(rng: &mut Rng, problem: Problem, data: Data) -> Self {
        Self { bytes: data.generate(rng, problem.dtype, problem.input.span(), problem.n()), problem }
    }

    fn cut_axis(&self) -> usize {
        (0..).find(|&axis| self.problem.reduces(axis)).unwrap()
    }

    pub fn rows(&self) -> usize {
        self.problem.input.shape[self.cut_axis()]
    }

    /// The description of some rows, and exactly the bytes that they span.
    pub fn part(&self, rows: Range<usize>) -> (Reduce, &[u8]) {
        let Problem { op, dtype, named_result, input, axes, correction } = &self.problem;
        let (axis, mut view): (_, View) = (self.cut_axis(), input.clone());
        view.shape[axis] = rows.len();
        let stride = view.strides[axis];
        let below = stride.unsigned_abs() * if stride < 0 { self.rows() - rows.end } else { rows.start };
        let bytes =
            if view.span() == 0 { &[] } else { &self.bytes[below * dtype.size()..][..view.span() * dtype.size()] };
        let reduce = Reduce::new(*op, *dtype, &view.shape).axes(axes).correction(*correction);
        let reduce = if view.is_row_major() { reduce } else { reduce.strides(&view.strides) };
        (named_result.iter().fold(reduce, |reduce, &named| reduce.output_dtype(named)), bytes)
    }

    pub fn state_on(&self, rows: Range<usize>, target: Target, threads: usize) -> ShardState {
        let (reduce, bytes) = self.part(rows.clone());
        let input = Input::from_bytes(self.problem.dtype, bytes);
        Shard::new(&reduce.target(target).threads(threads), rows.start).reduce(input).unwrap()
    }

    pub fn state(&self, rows: Range<usize>) -> ShardState {
        self.state_on(rows, fast_targets()[0], 1)
    }

    /// What one machine gives.
    pub fn expected(&self) -> Vec<Vec<u8>> {
        let (reduce, bytes) = self.part(0..self.rows());
        let kernel = reduce.target(fast_targets()[0]).compile().unwrap();
        let dtype = kernel.output_dtype();
        let mut outputs = vec![vec![0; kernel.output_len() * dtype.size()]; kernel.output_count()];
        let call = kernel.call().input(Input::from_bytes(self.problem.dtype, bytes));
        outputs.iter_mut().fold(call, |call, bytes| call.output(Output::from_bytes(dtype, bytes))).run().unwrap();
        outputs
    }
}

pub fn finished(state: &ShardState) -> Vec<Vec<u8>> {
    let (dtype, len) = (state.output_dtype(), state.output_shape(false).iter().product::<usize>());
    let mut outputs = vec![vec![0xA5; len * dtype.size()]; state.output_count()];
    state.finish(outputs.iter_mut().map(|bytes| Output::from_bytes(dtype, bytes))).unwrap();
    outputs
}

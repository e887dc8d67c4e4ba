//! Checks a description, and works out which memory a call of it touches.

use arrayvec::ArrayVec;
use foldsmith_balancer::{Axis, MAX_RANK};

use super::Reduce;
use crate::error::{ensure, error};
use crate::inspect::joined;
use crate::op::check_holds_indices;
use crate::pool::checked_threads;
use crate::{DType, Error, Op};

/// No machine addresses this many bytes, and below it the planner's and the kernels' arithmetic cannot overflow.
pub(crate) const SIZE_LIMIT: u128 = 1 << 56;

/// A description that makes sense.
#[derive(Clone, Debug)]
pub(crate) struct Geometry {
    pub op: Op,
    pub dtype: DType,
    pub output_dtype: DType,
    pub axes: ArrayVec<Axis, MAX_RANK>,
    /// The shape, with dynamic axes at their bounds.
    pub bounds: ArrayVec<usize, MAX_RANK>,
    pub output_shape: ArrayVec<usize, MAX_RANK>,
    pub correction: f64,
    pub threads: usize,
}

/// The sizes of one call, in elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub input_span: usize,
    pub output_span: usize,
    pub results: usize,
    /// The elements of each result.
    pub count: usize,
}

impl Geometry {
    pub fn new(reduce: &Reduce) -> Result<Self, Error> {
        let (op, shape, rank) = (reduce.op, &reduce.shape, reduce.shape.len());
        ensure!(rank <= MAX_RANK, Shape, "the rank is {rank}, and the limit is {MAX_RANK}");
        let output_dtype = op.output_dtype(reduce.dtype, reduce.output_dtype)?;
        let threads = checked_threads(reduce.threads)?;
        let correction = f64::from_bits(reduce.correction_bits);
        ensure!(correction.is_finite(), Argument, "the correction must be finite, not {correction}");

        let reduced = reduce.axes.as_ref().map_or(Ok(u32::MAX), |axes| axis_set(axes, rank, "axis"))?;
        let dynamic = axis_set(&reduce.dynamic, rank, "dynamic axis")?;
        let mut axes: ArrayVec<Axis, MAX_RANK> = ArrayVec::new();
        for (axis, &len) in shape.iter().enumerate() {
            axes.push(Axis {
                len,
                reduced: reduced >> axis & 1 == 1,
                dynamic: dynamic >> axis & 1 == 1,
                ..Axis::default()
            });
        }
        let in_output = |axis: &Axis| !axis.reduced || reduce.keepdims;
        let output_shape: ArrayVec<usize, MAX_RANK> =
            axes.iter().filter(|axis| in_output(axis)).map(|axis| if axis.reduced { 1 } else { axis.len }).collect();
        if let Some(strides) = &reduce.strides {
            ensure!(strides.len() == rank, Shape, "there are {} strides for a shape of rank {rank}", strides.len());
            axes.iter_mut().zip(strides.iter()).for_each(|(axis, &stride)| axis.stride = Some(stride));
        }
        if let Some(strides) = &reduce.output_strides {
            let rank = output_shape.len();
            ensure!(
                strides.len() == rank,
                Shape,
                "there are {} output strides for an output of rank {rank}",
                strides.len()
            );
            let paired = axes.iter_mut().filter(|axis| in_output(axis)).zip(strides.iter());
            paired.filter(|(axis, _)| !axis.reduced).for_each(|(axis, &stride)| axis.output_stride = Some(stride));
        }

        let bounds = shape.iter().copied().collect();
        let geometry = Self { op, dtype: reduce.dtype, output_dtype, axes, bounds, output_shape, correction, threads };
        geometry.check_limits()?;
        geometry.check_results_are_apart()?;
        Ok(geometry)
    }

    fn check_limits(&self) -> Result<(), Error> {
        let shape = &self.bounds;
        let elements = shape.iter().fold(1u128, |product, &len| product.saturating_mul(len.max(1) as u128));
        ensure!(
            elements < SIZE_LIMIT,
            Shape,
            "the shape {shape:?} is too large: its number of elements overflows the limit of 2^56"
        );
        let (input, output) = self.spans(shape);
        for (span, dtype, what) in [(input, self.dtype, "input"), (output, self.output_dtype, "output")] {
            let fits = span.saturating_mul(dtype.size() as u128) < SIZE_LIMIT && usize::try_from(span).is_ok();
            ensure!(fits, Shape, "the {what} is too large: its shape and strides overflow the limit of 2^56 bytes");
        }
        if self.op.gives_an_index() {
            check_holds_indices(self.output_dtype.scalar(), self.sizes(shape).count)?;
        }
        Ok(())
    }

    /// Each output axis must step over all that the shorter-stepping ones reach.
    fn check_results_are_apart(&self) -> Result<(), Error> {
        let steps = self
            .axes
            .iter()
            .filter(|axis| axis.len > 1)
            .filter_map(|axis| Some((axis.output_stride?.unsigned_abs(), axis.len)));
        let mut steps: ArrayVec<(usize, usize), MAX_RANK> = steps.collect();
        steps.sort_unstable();
        let mut reach = 0;
        for (step, len) in steps.into_iter().filter(|_| !self.output_shape.contains(&0)) {
            ensure!(step > reach, Shape, "the output strides make results overlap or interleave");
            reach += step * (len - 1);
        }
        Ok(())
    }

    /// The elements from the lowest to the highest address of the input, and of an output.
    fn spans(&self, shape: &[usize]) -> (u128, u128) {
        let axes = || self.axes.iter().zip(shape);
        let input = span(axes().map(|(axis, &len)| (len, axis.stride)));
        (input, span(axes().filter(|(axis, _)| !axis.reduced).map(|(axis, &len)| (len, axis.output_stride))))
    }

    /// For a shape within the bounds.
    pub fn sizes(&self, shape: &[usize]) -> Sizes {
        let product = |reduced| {
            self.axes.iter().zip(shape).filter(|(axis, _)| axis.reduced == reduced).map(|(_, len)| len).product()
        };
        let (input, output) = self.spans(shape);
        Sizes {
            input_span: input as usize,
            output_span: output as usize,
            results: product(false),
            count: product(true),
        }
    }

    /// The length and the stride of each axis of an output, for a call with `shape`.
    pub fn output_axes(&self, shape: &[usize]) -> ArrayVec<(usize, Option<isize>), MAX_RANK> {
        let kept = self.axes.iter().zip(shape).filter(|(axis, _)| !axis.reduced);
        kept.map(|(axis, &len)| (len, axis.output_stride)).collect()
    }

    /// For a log, as the command line spells it, with any strides after that.
    pub fn problem(&self, shape: &[usize]) -> String {
        let axes = joined((0..shape.len()).filter(|&axis| self.axes[axis].reduced), ",");
        let axes = if axes.is_empty() { "none" } else { &axes };
        let problem = format!("{}:{}:{}:{axes}", self.op, self.dtype, joined(shape, "x"));
        let strides = joined(self.axes.iter().filter_map(|axis| axis.stride), ",");
        if strides.is_empty() { problem } else { format!("{problem} strides {strides}") }
    }

    pub fn is_dynamic(&self) -> bool {
        self.axes.iter().any(|axis| axis.dynamic)
    }

    /// Checks the shape of a call.
    pub fn check_shape(&self, shape: &[usize]) -> Result<(), Error> {
        let rank = self.axes.len();
        ensure!(
            shape.len() == rank,
            Shape,
            "the call's shape has rank {}, but the kernel is for rank {rank}",
            shape.len()
        );
        for (position, (axis, &len)) in self.axes.iter().zip(shape).enumerate() {
            ensure!(
                len <= axis.len || !axis.dynamic,
                Shape,
                "axis {position} has length {len}, past its bound of {}",
                axis.len
            );
            ensure!(
                len == axis.len || axis.dynamic,
                Shape,
                "axis {position} has length {len}, but it is not dynamic and must be {}",
                axis.len
            );
        }
        Ok(())
    }

    #[inline]
    pub fn check_has_a_result(&self, sizes: Sizes) -> Result<(), Error> {
        ensure!(
            sizes.count > 0 || sizes.results == 0 || !self.op.gives_an_index(),
            Shape,
            "{} of an empty axis has no result",
            self.op
        );
        Ok(())
    }
}

fn span(axes: impl Iterator<Item = (usize, Option<isize>)>) -> u128 {
    let (mut dense, mut reach) = (1u128, 0u128);
    for (len, stride) in axes {
        let Some(last) = len.checked_sub(1) else { return 0 };
        match stride {
            Some(stride) => reach = reach.saturating_add(last as u128 * stride.unsigned_abs() as u128),
            None => dense *= len as u128,
        }
    }
    dense.saturating_add(reach)
}

/// One bit for each of `axes`.
pub(crate) fn axis_set(axes: &[isize], rank: usize, what: &str) -> Result<u32, Error> {
    axes.iter().try_fold(0, |set, &axis| {
        let position = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
        let position = position
            .filter(|&position| position < rank)
            .ok_or_else(|| error!(Axis, "{what} {axis} is out of range for rank {rank}"))?;
        ensure!(set >> position & 1 == 0, Axis, "{what} {position} is repeated");
        Ok(set | 1 << position)
    })
}

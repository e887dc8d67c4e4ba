//! The points that a fused reduction visits, and where each array has its element for one.

use foldsmith_balancer::{Axis, MAX_RANK};

use super::describe::{Form, InputLayout, OutputDescription};
use super::program::{Operand, Storage};
use super::{Fuse, limits};
use crate::error::{ensure, error};
use crate::tensor::{Geometry, axis_set};
use crate::{DType, Error, Op, Reduce};
use foldsmith_jit::scalar::Type;

/// The inputs' broadcast shape.
pub(super) struct Space {
    pub axes: Vec<Axis>,
    pub keepdims: bool,
}

/// An input or an output, as its caller sees it.
#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    /// The elements from its lowest address to its highest.
    pub span: usize,
}

impl Space {
    pub fn new(fuse: &Fuse) -> Result<Self, Error> {
        for (what, count, least, most) in [
            ("inputs", fuse.inputs.len(), 1, limits::INPUTS),
            ("outputs", fuse.outputs.len(), 1, limits::OUTPUTS),
            ("scalars", fuse.scalars.len(), 0, limits::SCALARS),
        ] {
            ensure!((least..=most).contains(&count), Argument, "there must be {least} to {most} {what}, not {count}");
        }
        ensure!(!fuse.has_stray_strides, Argument, "strides were given before their input or output");
        let rank = fuse.inputs.iter().map(|input| input.shape.len()).fold(0, usize::max);
        ensure!(rank <= MAX_RANK, Shape, "the rank is {rank}, and the limit is {MAX_RANK}");

        let mut shape = vec![1; rank];
        for (number, input) in fuse.inputs.iter().enumerate() {
            let before = shape.clone();
            for (common, &len) in shape.iter_mut().rev().zip(input.shape.iter().rev()) {
                let fits = len == *common || len == 1 || *common == 1;
                ensure!(
                    fits,
                    Shape,
                    "input {number} has shape {:?}, which does not broadcast with {before:?}",
                    input.shape
                );
                *common = if len == 1 { *common } else { len };
            }
        }
        checked_span(&Reduce::new(Op::Any, DType::Bool, &shape))?;
        let reduced = fuse.axes.as_ref().map_or(Ok(u32::MAX), |axes| axis_set(axes, rank, "axis"))?;
        let axis =
            |(position, &len): (usize, &usize)| Axis { len, reduced: reduced >> position & 1 == 1, ..Axis::default() };
        Ok(Self { axes: shape.iter().enumerate().map(axis).collect(), keepdims: fuse.keepdims })
    }

    /// The number of results, or of the elements of each.
    pub fn points(&self, reduced: bool) -> usize {
        self.axes.iter().filter(|axis| axis.reduced == reduced).map(|axis| axis.len).product()
    }

    /// Whether an input has length 1 along every reduced axis.
    pub fn is_per_result(&self, input: &InputLayout) -> bool {
        self.axes.iter().rev().zip(input.shape.iter().rev()).all(|(axis, &len)| len == 1 || !axis.reduced)
    }

    pub fn input(&self, memory: usize, input: &InputLayout) -> Result<(Array, Operand), Error> {
        let InputLayout { dtype, shape, strides } = input;
        let strides = strides.as_deref().map_or_else(|| row_major(shape), <[_]>::to_vec);
        let described = Reduce::new(Op::Any, *dtype, shape).strides(&strides);
        let span = checked_span(&described).map_err(|cause| error!(Shape, "input {memory}: {cause}"))?;
        let moving = strides.iter().zip(shape).map(|(&stride, &len)| if len > 1 && span > 0 { stride } else { 0 });
        let steps = std::iter::repeat_n(0, self.axes.len() - shape.len()).chain(moving).collect();
        let array = Array { dtype: *dtype, shape: shape.to_vec(), strides, span };
        Ok((
            array,
            self.operand(Storage::Memory { memory, offset: 0, bytes: span * dtype.size() }, dtype.scalar(), steps),
        ))
    }

    pub fn output(&self, memory: usize, output: &OutputDescription, dtype: DType) -> Result<(Array, Operand), Error> {
        let moves = |axis: &Axis| output.form == Form::Write || !axis.reduced;
        let is_shown = |axis: &Axis| moves(axis) || self.keepdims;
        let mut shape: Vec<usize> =
            self.axes.iter().filter(|axis| is_shown(axis)).map(|axis| if moves(axis) { axis.len } else { 1 }).collect();
        shape.extend((output.form == Form::ResultArray).then_some(output.words.len()));
        let strides = output.strides.as_deref().map_or_else(|| row_major(&shape), <[_]>::to_vec);
        let described = Reduce::new(Op::Max, dtype, &shape).axes(&[]).output_strides(&strides);
        let span = Geometry::new(&described)?.sizes(&shape).output_span;

        let mut moving = strides.iter().zip(&shape).map(|(&stride, &len)| if len > 1 && span > 0 { stride } else { 0 });
        let steps = self
            .axes
            .iter()
            .map(|axis| if is_shown(axis) { moving.next().expect("it has a stride") } else { 0 })
            .collect();
        let (words, word_step) = (output.words.len(), moving.next().unwrap_or(0));
        let operand =
            self.operand(Storage::Memory { memory, offset: 0, bytes: span * dtype.size() }, dtype.scalar(), steps);
        let origin = operand.origin + (1 - words as isize) * word_step.min(0);
        Ok((Array { dtype, shape, strides, span }, Operand { words, word_step, origin, ..operand }))
    }

    /// The index along an axis, or among the reduced ones. It is as narrow as its values allow.
    pub fn coordinate(&self, along: Option<usize>) -> Operand {
        let counts = |(position, axis): (usize, &Axis)| along.map_or(axis.reduced, |along| along == position);
        let lens: Vec<usize> =
            self.axes.iter().enumerate().map(|axis| if counts(axis) { axis.1.len } else { 1 }).collect();
        let steps =
            row_major(&lens).into_iter().zip(&lens).map(|(step, &len)| if len > 1 { step } else { 0 }).collect();
        let is_narrow = lens.iter().product::<usize>() <= i32::MAX as usize;
        self.operand(Storage::Coordinate, if is_narrow { Type::I32 } else { Type::I64 }, steps)
    }

    fn operand(&self, storage: Storage, ty: Type, steps: Vec<isize>) -> Operand {
        let origin =
            steps.iter().zip(&self.axes).map(|(&step, axis)| (1 - axis.len.max(1) as isize) * step.min(0)).sum();
        Operand { storage, ty, steps, origin, words: 1, word_step: 0 }
    }
}

/// The input's span, if it is within the limits of any tensor.
fn checked_span(described: &Reduce) -> Result<usize, Error> {
    Geometry::new(described).map(|geometry| geometry.sizes(&geometry.bounds).input_span)
}

pub(super) fn row_major(shape: &[usize]) -> Vec<isize> {
    let (mut strides, mut stride) = (vec![0; shape.len()], 1isize);
    for (own, &len) in strides.iter_mut().zip(shape).rev() {
        (*own, stride) = (stride, stride.saturating_mul(len.max(1).try_into().unwrap_or(isize::MAX)));
    }
    strides
}

//! A fused reduction as targets see it: arrays over one space of points, a reducer, and the functions around that.

use foldsmith_balancer::Axis;
use foldsmith_jit::reducer::{Reducer, Signature, logic};
use foldsmith_jit::scalar::{Bound, Source, Type};

use super::space::row_major;

/// Row values in scratch start at a multiple of this, which suits every target.
const ALIGNMENT: usize = 256;

/// Something with a value at each point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Operand {
    pub storage: Storage,
    pub ty: Type,
    /// Along each axis, in elements.
    pub steps: Vec<isize>,
    /// The place of the first point's element.
    pub origin: isize,
    /// An output may have several values at each point, this far apart.
    pub words: usize,
    pub word_step: isize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// A part of one of the call's memories: the inputs, the outputs, and then the scratch.
    Memory { memory: usize, offset: usize, bytes: usize },
    /// None: an element's value is its place.
    Coordinate,
}

/// What is written at each point, once its result is known.
#[derive(Clone)]
pub(crate) struct Write {
    /// It holds the row values.
    pub function: Bound,
    /// The operand for each of its results.
    pub outputs: Vec<usize>,
}

/// It has at least one point.
#[derive(Clone)]
pub(crate) struct Program {
    /// With the strides of `leader`.
    pub axes: Vec<Axis>,
    pub operands: Vec<Operand>,
    /// The operand whose layout decides the loops.
    pub leader: usize,
    /// Yields the reducer's element. `None` if it has been inlined into the reducer, or if nothing is reduced and the
    /// reducer is only there to shape the loops.
    pub map: Option<Bound>,
    pub reducer: Reducer,
    /// It holds the state. Its results are the words of `results`, and then the *row values*.
    pub finish: Bound,
    pub results: Vec<usize>,
    pub write: Option<Write>,
}

impl Operand {
    pub fn is_array(&self) -> bool {
        self.storage != Storage::Coordinate
    }

    /// Where its buffer starts, given where each memory does.
    #[inline]
    pub fn address(&self, memories: &[i64]) -> i64 {
        if let Storage::Memory { memory, offset, .. } = self.storage { memories[memory] + offset as i64 } else { 0 }
    }

    /// The place of the element for the point with this row-major number.
    #[inline]
    pub fn place(&self, axes: &[Axis], mut point: usize) -> isize {
        let mut place = self.origin;
        for (axis, &step) in axes.iter().zip(&self.steps).skip(1).rev() {
            place += (point % axis.len) as isize * step;
            point /= axis.len;
        }
        place + self.steps.first().map_or(0, |&step| point as isize * step)
    }

    /// Its step along the loop that changes a point's number by `point_step`.
    #[inline]
    pub fn step(&self, axes: &[Axis], point_step: isize) -> isize {
        let mut unit = 1;
        for (axis, &step) in axes.iter().zip(&self.steps).rev() {
            if unit == point_step.unsigned_abs() && axis.len > 1 {
                return step * point_step.signum();
            }
            unit *= axis.len;
        }
        0
    }
}

impl Program {
    /// Computes `outputs` at each point, with no reduction.
    pub fn elementwise(axes: &[Axis], operands: Vec<Operand>, function: Bound, outputs: Vec<usize>) -> Self {
        let axes = axes.iter().map(|axis| Axis { reduced: false, ..*axis }).collect();
        let (leader, ty) = (outputs[0], operands[outputs[0]].ty);
        let reducer = logic::any(Signature { input: ty, output: Type::Bool });
        Self { axes, operands, leader, map: None, reducer, finish: function, results: outputs, write: None }
            .simplified()
    }

    /// Fuses neighbouring axes wherever every operand allows it, and gives them the leader's strides.
    pub fn simplified(mut self) -> Self {
        let mut position = self.axes.len();
        while position > 0 {
            position -= 1;
            let (axis, inner) = (self.axes[position], self.axes.get(position + 1).copied());
            let continues = |inner: &Axis| {
                let steps_as_one = |operand: &Operand| {
                    Some(operand.steps[position]) == operand.steps[position + 1].checked_mul(inner.len as isize)
                };
                inner.reduced == axis.reduced
                    && (axis.len == 1 || inner.len == 1 || self.operands.iter().all(steps_as_one))
            };
            if let Some(inner) = inner.filter(continues) {
                let dropped = position + usize::from(inner.len == 1);
                self.operands.iter_mut().for_each(|operand| _ = operand.steps.remove(dropped));
                self.axes.remove(position);
                self.axes[position].len *= axis.len;
            }
        }
        for (axis, &step) in self.axes.iter_mut().zip(&self.operands[self.leader].steps) {
            (axis.stride, axis.output_stride) = (Some(step), Some(0));
        }
        self
    }

    /// The bytes at each point of those `operands` that are arrays and differ along reduced axes.
    pub fn element_bytes(&self, operands: impl Iterator<Item = usize>) -> usize {
        let varies =
            |operand: &&Operand| self.axes.iter().zip(&operand.steps).any(|(axis, &step)| axis.reduced && step != 0);
        let arrays =
            operands.map(|operand| &self.operands[operand]).filter(|operand| operand.storage != Storage::Coordinate);
        arrays.filter(varies).map(|operand| operand.ty.size()).sum()
    }

    /// The types of the row values.
    pub fn row_values(&self) -> Vec<Type> {
        let words = self.results.iter().map(|&output| self.operands[output].words).sum();
        self.finish.function.result_types().split_off(words)
    }

    /// For rows that are not reduced in one piece: a program that stores the row values at the start of the memory
    /// `scratch`, one that then writes, and the bytes that this takes.
    pub fn in_two(&self, write: &Write, scratch: usize) -> ([Self; 2], usize) {
        let lens: Vec<usize> = self.axes.iter().map(|axis| if axis.reduced { 1 } else { axis.len }).collect();
        let steps: Vec<isize> =
            row_major(&lens).into_iter().zip(&lens).map(|(step, &len)| if len > 1 { step } else { 0 }).collect();
        let (mut first, mut offset) = (Self { write: None, ..self.clone() }, 0);
        for ty in self.row_values() {
            let bytes = (lens.iter().product::<usize>() * ty.size()).next_multiple_of(ALIGNMENT);
            let storage = Storage::Memory { memory: scratch, offset, bytes };
            first.results.push(first.operands.len());
            first.operands.push(Operand { storage, ty, steps: steps.clone(), origin: 0, words: 1, word_step: 0 });
            offset += bytes;
        }
        let stored =
            |source| if let Source::Held(word) = source { Source::Operand(self.operands.len() + word) } else { source };
        let second = Self::elementwise(
            &self.axes,
            first.operands.clone(),
            write.function.renamed(stored),
            write.outputs.clone(),
        );
        ([first, second], offset)
    }
}

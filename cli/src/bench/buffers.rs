//! A problem's inputs and outputs, in host memory.

use anyhow::Result;
use foldsmith::{Error, Input, Op, Output};
use memmap2::MmapMut;

use super::data;
use crate::memory;
use crate::problem::{Array, Compiled, Kind, Problem};

pub struct Buffer {
    pub array: Array,
    pub data: MmapMut,
}

pub struct Buffers {
    pub inputs: Vec<Buffer>,
    pub outputs: Vec<Buffer>,
}

impl Buffers {
    pub fn bytes_for(problem: &Problem, kernel: &Compiled) -> Result<usize> {
        let arrays = [problem.inputs()?, problem.outputs(kernel)?].concat();
        Ok(arrays.iter().map(Array::span_bytes).fold(0, usize::saturating_add))
    }

    /// The inputs are filled.
    pub fn new(problem: &Problem, kernel: &Compiled) -> Result<Self> {
        let allocate = |arrays: Vec<Array>| -> Result<Vec<Buffer>> {
            arrays.into_iter().map(|array| Ok(Buffer { data: memory::zeroed(array.span_bytes())?, array })).collect()
        };
        let (mut inputs, outputs) = (allocate(problem.inputs()?)?, allocate(problem.outputs(kernel)?)?);
        let op = if let Kind::Reduce(op) = problem.kind { op } else { Op::Sum };
        let reduced = (0..problem.shape.len()).filter(|&axis| problem.reduces(axis));
        let line_len = reduced.map(|axis| problem.shape[axis]).fold(1, usize::saturating_mul);
        inputs.iter_mut().for_each(|input| data::fill(op, problem.dtype, line_len, &mut input.data));
        Ok(Self { inputs, outputs })
    }

    #[inline]
    pub fn run(&mut self, kernel: &Compiled) -> Result<(), Error> {
        kernel.run(
            self.inputs.iter().map(|input| Input::from_bytes(input.array.dtype, &input.data)),
            self.outputs.iter_mut().map(|output| Output::from_bytes(output.array.dtype, &mut output.data)),
        )
    }

    /// The position of the input that a plain read is timed on.
    pub fn largest_input(&self) -> usize {
        (0..self.inputs.len()).max_by_key(|&position| self.inputs[position].array.touched_bytes()).unwrap_or(0)
    }

    /// Those of the inputs, and those of the outputs.
    pub fn touched_bytes(&self) -> [usize; 2] {
        [&self.inputs, &self.outputs].map(|buffers| buffers.iter().map(|buffer| buffer.array.touched_bytes()).sum())
    }
}

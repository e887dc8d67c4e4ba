//! Validates the description of a plain reduction, and lowers it to a program.

use foldsmith_jit::reducer::Reducer;

use super::Reduce;
use crate::error::ensure;
use crate::executable::Lowered;
use crate::op::check_holds_indices;
use crate::pool::checked_threads;
use crate::program::{Array, Extent, Operand, Program, Signature, Space, Stage, Storage, Uniforms};
use crate::{Error, Op, Order};

/// Validated shapes, strides and types.
#[derive(Clone, Debug)]
pub(crate) struct CheckedReduce {
    pub op: Op,
    pub space: Space,
    pub input: Array,
    /// The layout of the output. A reducer with two results has two outputs, both with this layout.
    pub output: Array,
    /// Whether the caller gave output strides, even row-major ones, and some axis is kept for them to apply to.
    pub has_output_strides: bool,
    pub correction: f64,
    pub threads: usize,
    order: Order,
    /// The operands for the input and for one output. [`program`](Self::program) copies their strides.
    operands: [Operand; 2],
}

impl CheckedReduce {
    pub fn new(reduce: &Reduce) -> Result<Self, Error> {
        let &Reduce { op, dtype, keepdims, order, .. } = reduce;
        let output_dtype = op.output_dtype(dtype, reduce.output_dtype)?;
        let threads = checked_threads(reduce.threads)?;
        let correction = f64::from_bits(reduce.correction_bits);
        ensure!(correction.is_finite(), Argument, "the correction must be finite, not {correction}");

        let space = Space::new(&reduce.shape, reduce.axes.as_deref(), &reduce.dynamic)?;
        let (input, read) = space.input(0, dtype, &reduce.shape, reduce.strides.as_deref())?;
        let form = (Extent::PerRow { keepdims }, None);
        let (output, written) = space.output(1, output_dtype, form, reduce.output_strides.as_deref())?;
        if op.gives_an_index() {
            check_holds_indices(output_dtype.scalar(), space.row_len(&space.bounds))?;
        }
        let keeps_an_axis = (0..space.bounds.len()).any(|axis| !space.is_reduced(axis));
        let has_output_strides = reduce.output_strides.is_some() && keeps_an_axis;
        Ok(Self { op, space, input, output, has_output_strides, correction, threads, order, operands: [read, written] })
    }

    /// The program that applies `reducer`. Each word of its element is an input, and each of its results an output.
    pub fn program(&self, reducer: Reducer) -> Program {
        let (read, written) = (reducer.passes[0].element_types(), reducer.finish.result_types());
        let [input, output] = &self.operands;
        let typed = read.iter().map(|&ty| (input, ty)).chain(written.iter().map(|&ty| (output, ty)));
        let operand = |(buffer, (like, ty)): (usize, (&Operand, _))| {
            Operand::new(Storage::Buffer(buffer), ty, like.strides.clone())
        };
        let (operands, inputs): (Vec<Operand>, _) = (typed.enumerate().map(operand).collect(), read.len());
        Program {
            window: None,
            tile_window: None,
            gathers: Vec::new(),
            space: self.space.clone(),
            uniforms: reducer.finish.parameters()[reducer.identity.len()..].to_vec(),
            stages: vec![Stage::plain(reducer, 0..inputs, inputs..operands.len())],
            operands,
            order: self.order,
        }
    }

    /// The signature of the ordinary program for `op`, with one input and an output for each result.
    pub fn signature(self, uniforms: Uniforms) -> Signature {
        let Self { op, space, input, output, .. } = self;
        Signature {
            space,
            arrays: [vec![input], vec![output; op.results()]].concat(),
            inputs: 1,
            uniforms,
            in_place: Vec::new(),
            needs_elements: op.gives_an_index().then_some(op),
            plain: Some(op),
        }
    }
}

impl Reduce {
    pub(crate) fn lower(&self) -> Result<Lowered, Error> {
        let checked = CheckedReduce::new(self)?;
        let reducer = checked.op.reducer(checked.input.dtype, checked.output.dtype);
        let finish_parameters =
            reducer.finish_parameters.iter().map(|&parameter| (parameter, checked.correction)).collect();
        let (program, threads) = (checked.program(reducer), checked.threads);
        let signature = checked.signature(Uniforms { finish_parameters, ..Uniforms::default() });
        Ok(Lowered { program, signature, threads, target: self.target })
    }
}

//! Validates a [`Fuse`], and lowers it to a program and its signature.

use foldsmith_balancer::MAX_RANK;
use rustc_hash::FxHashMap;

use super::describe::OutputKind;
use super::lower::{Description, Interval, LoweredFunctions, lower};
use super::stages::{Staged, cut_into_stages};
use super::{Fuse, infer};
use crate::error::{ensure, error};
use crate::executable::Lowered;
use crate::pool::checked_threads;
use crate::program::{Array, Extent, Operand, Program, ScalarCheck, Signature, Space, Uniforms, axis_set, limits};
use crate::{DType, Error, Order};

impl Fuse {
    /// The operands are numbered in this order: the inputs, the indices that the expressions use, the outputs, and the
    /// row values that pass between stages.
    pub(crate) fn lower(&self) -> Result<Lowered, Error> {
        let space = self.space()?;
        let inputs = self.inputs.iter().enumerate().map(|(number, input)| {
            let described = space.input(number, input.dtype, &input.shape, input.strides.as_deref());
            described.map_err(|cause| error!(Shape, "input {number}: {cause}"))
        });
        let (mut arrays, mut operands): (Vec<Array>, Vec<Operand>) = inputs.collect::<Result<_, _>>()?;
        let inputs = arrays.len();
        // The operands that differ along the reduced axes.
        let mut varying: Vec<usize> = (0..inputs).filter(|&input| !space.is_per_row(&arrays[input].shape)).collect();

        let (dtypes, mut by_axis): (Vec<DType>, _) =
            (arrays.iter().map(|array| array.dtype).collect(), FxHashMap::default());
        let outputs = infer::with_inferred_kinds(&self.outputs, |input| !varying.contains(&input));
        let row_len = space.row_len(&space.bounds);
        let description = Description { inputs: &dtypes, scalars: &self.scalars, outputs: &outputs, row_len };
        let functions = lower(description, |axis| {
            let along = axis.map(|axis| axis_set(&[axis], space.bounds.len(), "the index's axis")).transpose()?;
            let along = along.map(|set| set.trailing_zeros() as usize);
            let operand = *by_axis.entry(along).or_insert_with(|| {
                varying.extend(along.is_none_or(|along| space.is_reduced(along)).then_some(operands.len()));
                operands.push(space.coordinate(along));
                operands.len() - 1
            });
            Ok((operand, operands[operand].ty))
        })?;
        functions.check_results_use_none_of(&varying, inputs)?;
        let LoweredFunctions { reductions, results, writes, dtypes, needs_elements, overflow_checks } = functions;

        let (mut result_operands, mut write_operands, mut in_place) = (Vec::new(), Vec::new(), Vec::new());
        for (output, dtype) in outputs.iter().zip(dtypes) {
            let is_write = output.kind == OutputKind::Write;
            let extent = if is_write { Extent::PerPoint } else { Extent::PerRow { keepdims: self.keepdims } };
            let words = (output.kind == OutputKind::ResultArray).then_some(output.words.len());
            let (array, operand) = space.output(arrays.len(), dtype, (extent, words), output.strides.as_deref())?;
            // An input with stride 0 along the reduced axes can have the same strides as a result. It must not share
            // that result's buffer, since it may still be read after the result is stored.
            let may_be_overwritten = |&input: &usize| {
                (arrays[input].dtype, &operands[input].strides, 1) == (dtype, &operand.strides, operand.words)
                    && (is_write || !varying.contains(&input))
            };
            in_place.extend((0..inputs).filter(may_be_overwritten).map(|input| (input, arrays.len())));
            if is_write { &mut write_operands } else { &mut result_operands }.push(operands.len());
            arrays.push(array);
            operands.push(operand);
        }

        // Dependent reductions must all take a row's elements in the same order, which only the logical order
        // guarantees.
        let order = if reductions.len() > 1 { Order::Logical } else { self.order };
        let Staged { stages, finish_parameters, derived } = cut_into_stages(
            reductions,
            [(results, result_operands), (writes, write_operands)],
            &mut operands,
            &varying,
        )?;
        let check = (!overflow_checks.is_empty()).then(|| -> ScalarCheck {
            Box::new(move |scalar| overflow_checks.run(|number| Interval::only(scalar(number).integer())))
        });
        let uniforms = Uniforms { scalars: self.scalars.to_vec(), finish_parameters, derived, check };
        Ok(Lowered {
            program: Program { space: space.clone(), operands, stages, uniforms: uniforms.types(), order },
            signature: Signature { space, arrays, inputs, uniforms, in_place, needs_elements, plain: None },
            threads: checked_threads(self.threads)?,
            target: self.target,
        })
    }

    /// Broadcasts the inputs' shapes, and marks the axes that are reduced or dynamic.
    fn space(&self) -> Result<Space, Error> {
        limits::check_count("inputs", self.inputs.len(), 1..=limits::INPUTS)?;
        limits::check_count("scalars", self.scalars.len(), 0..=limits::SCALARS)?;
        ensure!(!self.has_stray_strides, Argument, "strides were given before their input or output");
        let rank = self.inputs.iter().map(|input| input.shape.len()).fold(0, usize::max);
        ensure!(rank <= MAX_RANK, Shape, "the rank is {rank}, and the limit is {MAX_RANK}");

        let mut shape = vec![1; rank];
        for (number, own) in self.inputs.iter().map(|input| &input.shape).enumerate() {
            let broadcasts = |(&common, &len): (&usize, &usize)| len == common || len == 1 || common == 1;
            let fits = shape.iter().rev().zip(own.iter().rev()).all(broadcasts);
            ensure!(fits, Shape, "input {number} has shape {own:?}, which does not broadcast with {shape:?}");
            for (common, &len) in shape.iter_mut().rev().zip(own.iter().rev()).filter(|&(_, &len)| len != 1) {
                *common = len;
            }
        }
        Space::new(&shape, self.axes.as_deref(), &self.dynamic)
    }
}

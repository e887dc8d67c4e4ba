//! Validates a [`Fuse`], and lowers it to a program and its signature.

use foldsmith_balancer::BLOCK;
use rustc_hash::FxHashMap;

use super::describe::OutputKind;
use super::gather::direct_loads;
use super::lower::{Description, Interval, LoweredFunctions, SharedWindow, lower};
use super::stages::{Staged, cut_into_stages};
use super::window::shared_window;
use super::{Fuse, infer};
use crate::error::error;
use crate::executable::Lowered;
use crate::pool::checked_threads;
use crate::program::{
    Array, Extent, Operand, Program, ScalarCheck, Signature, Stage, StageKind, Storage, Uniforms, Window, axis_set,
};
use crate::{DType, Error, Order};

impl Fuse {
    /// The operands are numbered in this order: the inputs, the ends of a window, the gathers, the indices that the expressions use,
    /// the outputs, and the values that pass between stages.
    pub(crate) fn lower(&self) -> Result<Lowered, Error> {
        let (space, axes_of_inputs) = self.space()?;
        let inputs = self.inputs.iter().enumerate().map(|(number, input)| {
            let described =
                space.input_along(number, input.dtype, &input.shape, &axes_of_inputs[number], input.strides.as_deref());
            described.map_err(|cause| error!(Shape, "input {number}: {cause}"))
        });
        let (mut arrays, mut operands): (Vec<Array>, Vec<Operand>) = inputs.collect::<Result<_, _>>()?;
        let inputs = arrays.len();
        // The operands that differ along the reduced axes.
        let mut varying: Vec<usize> =
            (0..inputs).filter(|&input| !space.is_per_row(&arrays[input].shape, &axes_of_inputs[input])).collect();

        let (dtypes, mut by_axis): (Vec<DType>, _) =
            (arrays.iter().map(|array| array.dtype).collect(), FxHashMap::default());
        let outputs = infer::with_inferred_kinds(&self.outputs, |input| !varying.contains(&input));
        let row_len = space.row_len(&space.bounds);
        let window = shared_window(&outputs, &space, |input| !varying.contains(&input)).map(|expr| {
            let end = Operand::new(Storage::RowValue, space.coordinate(None).ty, operands[0].strides.clone());
            operands.extend([end.clone(), end]);
            SharedWindow { expr, operands: [inputs, inputs + 1] }
        });
        let direct_loads = &direct_loads(&outputs, &space, (&mut operands, inputs), |input| !varying.contains(&input));
        let has_blocks = row_len > BLOCK && space.has_one_run();
        let description = Description {
            inputs: &dtypes,
            scalars: &self.scalars,
            outputs: &outputs,
            row_len,
            has_blocks,
            window,
            direct_loads,
        };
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
        let LoweredFunctions {
            reductions,
            results,
            writes,
            window: window_functions,
            gathers,
            dtypes,
            needs_elements,
            overflow_checks,
        } = functions;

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

        // Stages must agree on the order of a row's elements and on its blocks, which only the logical order guarantees.
        let has_starts = window.is_some_and(|window| window.has_start());
        let needs_order =
            reductions.len() > 1 || reductions.iter().any(|stage| stage.of_blocks.is_some()) || has_starts;
        let order = if needs_order { Order::Logical } else { self.order };
        let window = window.zip(window_functions).map(|(window, [ends, outside])| Window {
            ends: Stage { kind: StageKind::PerRow, function: ends, outputs: window.operands.into() },
            outside: Stage { kind: StageKind::PerPoint, function: outside, outputs: write_operands.clone() },
            moves_blocks: has_starts && row_len > BLOCK,
        });
        let Staged { stages, window, gathers, finish_parameters, derived } = cut_into_stages(
            reductions,
            [(results, result_operands), (writes, write_operands)],
            (window, gathers),
            &mut operands,
            &varying,
        )?;
        let check = (!overflow_checks.is_empty()).then(|| -> ScalarCheck {
            Box::new(move |scalar| overflow_checks.run(|number| Interval::only(scalar(number).integer())))
        });
        let uniforms = Uniforms { scalars: self.scalars.to_vec(), finish_parameters, derived, check };
        Ok(Lowered {
            program: Program {
                space: space.clone(),
                operands,
                stages,
                window,
                tile_window: None,
                gathers,
                uniforms: uniforms.types(),
                order,
            },
            signature: Signature { space, arrays, inputs, uniforms, in_place, needs_elements, plain: None },
            threads: checked_threads(self.threads)?,
            target: self.target,
        })
    }
}

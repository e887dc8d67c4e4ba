//! Turns a description into a program, and keeps what a call needs to know.

use foldsmith_balancer::Axis;
use foldsmith_jit::reducer::{Factor, Reducer};
use foldsmith_jit::scalar::{Bound, Scalar, Source};
use smallvec::SmallVec;

use super::describe::Form;
use super::lower::{Interval, Lowered, OverflowChecks, lower};
use super::program::{Operand, Program, Storage, Write};
use super::space::{Array, Space};
use super::{Fuse, limits};
use crate::buffer::Region;
use crate::error::{ensure, error};
use crate::inspect::joined;
use crate::{DType, Error, Order};

/// How often a value changes.
const PER_CALL: u8 = 1;
const PER_RESULT: u8 = 2;
const PER_ELEMENT: u8 = 3;

/// A description that makes sense.
pub(crate) struct Formula {
    pub inputs: Vec<Array>,
    pub outputs: Vec<Array>,
    pub scalars: Vec<DType>,
    pub order: Order,
    /// `None` if no output has an element.
    pub program: Option<Program>,
    /// Those numbers that no call changes. They are followed by the results of `from_scalars`.
    fixed_numbers: Vec<Scalar>,
    from_scalars: Bound,
    overflow_checks: OverflowChecks,
    /// The value of the scalar after the caller's own.
    count: Scalar,
    /// The pairs of an input and an output that have the same elements in the same places.
    twins: Vec<(usize, usize)>,
}

impl Formula {
    /// For a log.
    pub fn problem(&self) -> String {
        let list = |arrays: &[Array]| {
            joined(arrays.iter().map(|array| format!("{}:{}", array.dtype, joined(&array.shape, "x"))), " ")
        };
        format!("fused {} to {}", list(&self.inputs), list(&self.outputs))
    }

    pub fn new(fuse: &Fuse) -> Result<Self, Error> {
        let space = Space::new(fuse)?;
        let inputs = fuse.inputs.iter().enumerate().map(|(memory, input)| space.input(memory, input));
        let (inputs, mut operands): (Vec<Array>, Vec<Operand>) = inputs.collect::<Result<_, _>>()?;
        let Lowered { map, factors, totals, results, writes, dtypes, varying, overflow_checks } =
            lower(fuse, &space, &mut operands)?;

        let (mut outputs, mut of_form, mut twins) = (Vec::new(), [Vec::new(), Vec::new()], Vec::new());
        for (number, (output, dtype)) in fuse.outputs.iter().zip(dtypes).enumerate() {
            let (array, operand) = space.output(inputs.len() + number, output, dtype)?;
            // An input that is expanded along the reduced axes steps like a result, but is read after that is stored.
            let is_twin = |&input: &usize| {
                (inputs[input].dtype, &operands[input].steps, 1) == (dtype, &operand.steps, operand.words)
                    && (output.form == Form::Write || !varying.contains(&input))
            };
            twins.extend((0..inputs.len()).filter(is_twin).map(|input| (input, number)));
            of_form[usize::from(output.form == Form::Write)].push(operands.len());
            outputs.push(array);
            operands.push(operand);
        }
        let level = |source| match source {
            Source::Scalar(_) | Source::Number(_) => PER_CALL,
            Source::Operand(operand) if varying.contains(&operand) => PER_ELEMENT,
            _ => PER_RESULT,
        };

        // What is the same for a whole row is computed once for it, and what is the same for a call on the host.
        let is_elementwise = factors.is_empty() && results.function.results().is_empty();
        let (row_values, writes) = writes.hoist(level, if is_elementwise { u8::MAX } else { PER_RESULT }, Source::Held);
        let (reducer, map) = reducer_of(factors, map, &operands);
        let finish = Bound::new(|tracer| {
            let source = |position: usize| {
                position.checked_sub(reducer.identity.len()).map_or(Source::Held(position), Source::Number)
            };
            let parameters = reducer.finish.parameters().iter().enumerate().map(|(at, &ty)| tracer.get(source(at), ty));
            let reduced = reducer.finish.call(tracer.graph, &parameters.collect::<Vec<_>>());
            [&results, &row_values].map(|part| part.call(tracer, Some(&reduced))).concat()
        });
        let mut preludes: Vec<Bound> = Vec::new();
        let [map, finish, writes] = [map, finish, writes].map(|part| {
            let first = totals.len() + preludes.iter().map(|prelude| prelude.function.results().len()).sum::<usize>();
            let level = |source| if let Source::Scalar(_) = source { PER_CALL } else { PER_ELEMENT };
            let (prelude, rest) = part.hoist(level, PER_CALL, |number| Source::Number(first + number));
            preludes.push(prelude);
            rest
        });
        let from_scalars =
            Bound::new(|tracer| preludes.iter().flat_map(|prelude| prelude.call(tracer, None)).collect());
        for (what, count) in
            [("row", row_values.function.results().len()), ("call", from_scalars.function.results().len())]
        {
            let limit = limits::HANDED_ON;
            ensure!(
                count <= limit,
                Argument,
                "the expressions use {count} values that are the same for a whole {what}, and the limit is {limit}"
            );
        }

        let [result_operands, write_operands] = of_form;
        let (count, axes) = (space.points(true), &space.axes);
        let program = if space.points(false) == 0 || (count == 0 && result_operands.is_empty()) {
            None
        } else if is_elementwise {
            Some(Program::elementwise(axes, operands, writes, write_operands))
        } else if count == 0 {
            let axes: Vec<Axis> = axes
                .iter()
                .map(|axis| Axis { len: axis.len.max(1).min(if axis.reduced { 1 } else { usize::MAX }), ..*axis })
                .collect();
            let words = results.function.results().len();
            let of_nothing = Bound::new(|tracer| {
                let identity: Vec<_> = reducer.identity.iter().map(|&value| tracer.graph.constant(value)).collect();
                finish.call(tracer, Some(&identity))[..words].to_vec()
            });
            Some(Program::elementwise(&axes, operands, of_nothing, result_operands))
        } else {
            let size = |&operand: &usize| match operands[operand].storage {
                Storage::Memory { .. } => (
                    axes.iter()
                        .zip(&operands[operand].steps)
                        .filter(|(_, step)| **step != 0)
                        .map(|(axis, _)| axis.len)
                        .product(),
                    operands[operand].ty.size(),
                ),
                Storage::Coordinate => (0usize, 0),
            };
            let leader = map.operands().collect::<Vec<_>>().into_iter().rev().max_by_key(size).unwrap_or(0);
            let write = (!write_operands.is_empty()).then_some(Write { function: writes, outputs: write_operands });
            let (axes, map, results) = (axes.clone(), Some(map), result_operands);
            Some(Program { axes, operands, leader, map, reducer, finish, results, write }.simplified())
        };
        let fixed_numbers = totals.iter().map(|&(total, correction)| total.value(count, correction)).collect();
        let (scalars, count) = (fuse.scalars.to_vec(), Scalar::from_bits(DType::I64.scalar(), count as u64));
        Ok(Self {
            inputs,
            outputs,
            scalars,
            order: fuse.order,
            program,
            fixed_numbers,
            from_scalars,
            overflow_checks,
            count,
            twins,
        })
    }

    /// The type of each number.
    #[cfg(feature = "gpu")]
    pub fn number_types(&self) -> Vec<foldsmith_jit::scalar::Type> {
        self.fixed_numbers.iter().map(|number| number.ty).chain(self.from_scalars.function.result_types()).collect()
    }

    /// The bits of the numbers for a call's scalars. The thread must be in the default floating-point mode.
    #[inline]
    pub fn numbers(&self, scalars: &[Scalar]) -> Result<SmallVec<[u64; 16]>, Error> {
        let (wanted, given) = (self.scalars.len(), scalars.len());
        ensure!(wanted == given, Argument, "the kernel takes {wanted} scalar(s), and was given {given}");
        for (number, (dtype, scalar)) in self.scalars.iter().zip(scalars).enumerate() {
            ensure!(
                dtype.scalar() == scalar.ty,
                Type,
                "scalar {number} has type {}, but the kernel is for {dtype}",
                scalar.ty
            );
        }
        let scalar = |number: usize| *scalars.get(number).unwrap_or(&self.count);
        self.overflow_checks.run(|number| Interval::only(scalar(number).integer()))?;
        let argument = |source| if let Source::Scalar(number) = source { scalar(number) } else { unreachable!() };
        let mut numbers: SmallVec<_> = self.fixed_numbers.iter().map(|number| number.bits).collect();
        self.from_scalars.evaluate(argument, |number| numbers.push(number.bits));
        Ok(numbers)
    }

    /// Cuts each of a call's buffers, inputs first, to what it touches. Each is given with its address space.
    #[inline]
    pub fn check_buffers(&self, given: [usize; 2], buffers: &mut [(u64, Region)]) -> Result<(), Error> {
        let (inputs, outputs) = (self.inputs.len(), self.outputs.len());
        ensure!(
            given == [inputs, outputs],
            Buffer,
            "the kernel takes {inputs} input(s) and {outputs} output(s), and was given {} and {}",
            given[0],
            given[1]
        );
        for (at, array) in self.inputs.iter().chain(&self.outputs).enumerate() {
            let (space, region) = buffers[at];
            let region = region
                .first(array.span, array.dtype, "")
                .or_else(|_| region.first(array.span, array.dtype, &self.buffer_name(at)))?;
            buffers[at].1 = region;
            for (other, &(other_space, earlier)) in buffers[..at].iter().enumerate().filter(|_| at >= inputs) {
                let is_in_place = || earlier.address == region.address && self.twins.contains(&(other, at - inputs));
                if other_space == space && earlier.overlaps(region) && !is_in_place() {
                    return Err(self.overlap_error(at, other, earlier.address == region.address));
                }
            }
        }
        Ok(())
    }

    /// `position` counts the inputs and then the outputs.
    fn buffer_name(&self, position: usize) -> String {
        match position.checked_sub(self.inputs.len()) {
            None => format!("input {position}"),
            Some(output) => format!("output {output}"),
        }
    }

    #[cold]
    fn overlap_error(&self, output: usize, other: usize, is_same_address: bool) -> Error {
        let overlap = format!("{} overlaps {}", self.buffer_name(output), self.buffer_name(other));
        let rule = "only an input of the same type and layout may be an output";
        let layout =
            |array: &Array| format!("{} of shape {:?} with strides {:?}", array.dtype, array.shape, array.strides);
        match self.inputs.get(other).filter(|_| is_same_address) {
            Some(input) => error!(
                Buffer,
                "{overlap}; {rule}, but the input is {}, and the output {}; an output is row-major unless \
                 `output_strides` says otherwise",
                layout(input),
                layout(&self.outputs[output - self.inputs.len()])
            ),
            None => error!(Buffer, "{overlap}; {rule}"),
        }
    }
}

/// The product of the factors. With none, a reducer that only shapes the loops.
fn reducer_of(factors: Vec<Factor>, map: Bound, operands: &[Operand]) -> (Reducer, Bound) {
    if !factors.is_empty() {
        return (Reducer::product(&factors, &map.function.result_types()), map);
    }
    let ty = operands[0].ty;
    let reducer = foldsmith_jit::reducer::logic::any(foldsmith_jit::reducer::Signature {
        input: ty,
        output: DType::Bool.scalar(),
    });
    (reducer, Bound::new(|tracer| vec![tracer.get(Source::Operand(0), ty)]))
}

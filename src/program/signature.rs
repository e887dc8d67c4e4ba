//! What a call must bring, and the checks that let generated code trust it.

use foldsmith_jit::scalar::Scalar;

use super::{Array, Space, UniformValues, Uniforms};
use crate::buffer::Buffer;
use crate::error::{Error, ensure, error};
use crate::inspect::joined;
use crate::op::Op;

pub(crate) struct Signature {
    pub space: Space,
    /// The inputs, and then the outputs.
    pub arrays: Vec<Array>,
    pub inputs: usize,
    pub uniforms: Uniforms,
    /// The pairs of an input and an output, by their places in `arrays`, that may be one buffer.
    pub in_place: Vec<(usize, usize)>,
    /// A reducer that has no result for an empty row, if there is one.
    pub needs_elements: Option<Op>,
    /// The reducer, if the program is one plain reduction. Logs name it.
    pub plain: Option<Op>,
}

impl Signature {
    pub fn outputs(&self) -> &[Array] {
        &self.arrays[self.inputs..]
    }

    /// Refuses a shape for which some result does not exist.
    #[inline]
    pub fn check_has_results(&self, shape: &[usize]) -> Result<(), Error> {
        match self.needs_elements {
            Some(op) if self.space.row_len(shape) == 0 && self.space.rows(shape) > 0 => {
                Err(error!(Shape, "{op} of an empty axis has no result"))
            }
            _ => Ok(()),
        }
    }

    /// The shape of a call, which is the bounds unless it gives one.
    #[inline]
    pub fn check_shape<'a>(&'a self, given: Option<&'a [usize]>) -> Result<&'a [usize], Error> {
        given.iter().try_for_each(|shape| self.space.check_shape(shape))?;
        let shape = given.unwrap_or(&self.space.bounds);
        if self.space.has_dynamic_axes() {
            self.check_has_results(shape)?;
        }
        Ok(shape)
    }

    /// Checks a call, cuts each buffer to what the call touches, and returns its shape. `given` counts the inputs and
    /// the outputs that the caller named, which are all in `buffers` if those counts are right.
    #[inline(always)]
    pub fn check<'a>(
        &'a self,
        shape: Option<&'a [usize]>,
        given: [usize; 2],
        buffers: &mut [Buffer],
    ) -> Result<&'a [usize], Error> {
        let checked_shape = self.check_shape(shape)?;
        let (inputs, outputs) = (self.inputs, self.arrays.len() - self.inputs);
        let [given_inputs, given_outputs] = given;
        ensure!(
            given == [inputs, outputs],
            Buffer,
            "the kernel takes {inputs} input(s) and {outputs} output(s), and was given {given_inputs} and {given_outputs}"
        );
        for (position, array) in self.arrays.iter().enumerate() {
            let (span, (space, whole)) = (shape.map_or(array.span, |shape| array.span_at(shape)), buffers[position]);
            let Some(region) = whole.cut_to(span, array.dtype) else {
                return Err(whole.mismatch(span, array.dtype, &self.buffer_name(position)));
            };
            buffers[position].1 = region;
            for (other, &(other_space, earlier)) in
                buffers[..position].iter().enumerate().filter(|_| position >= inputs)
            {
                let is_same_address = earlier.address == region.address;
                if other_space == space
                    && earlier.overlaps(region)
                    && !(is_same_address && self.in_place.contains(&(other, position)))
                {
                    return Err(self.overlap_error(position, other, is_same_address));
                }
            }
        }
        Ok(checked_shape)
    }

    /// The thread must be in the default floating-point mode.
    #[inline]
    pub fn compute_uniforms(
        &self,
        scalars: &[Scalar],
        shape: &[usize],
        values: &mut UniformValues,
    ) -> Result<(), Error> {
        self.uniforms.compute(scalars, self.space.row_len(shape), values)
    }

    /// For a log. A plain reduction is spelled as on the command line, with any strides after that.
    pub fn describe(&self, shape: &[usize]) -> String {
        let lens = |array: &Array| joined(array.dims_at(shape).map(|(len, _)| len), "x");
        let (Some(op), input) = (self.plain, &self.arrays[0]) else {
            let list =
                |arrays: &[Array]| joined(arrays.iter().map(|array| format!("{}:{}", array.dtype, lens(array))), " ");
            return format!("fused {} to {}", list(&self.arrays[..self.inputs]), list(self.outputs()));
        };
        let axes = joined((0..shape.len()).filter(|&axis| self.space.is_reduced(axis)), ",");
        let problem = format!("{op}:{}:{}:{}", input.dtype, lens(input), if axes.is_empty() { "none" } else { &axes });
        if input.is_row_major() { problem } else { format!("{problem} strides {}", joined(&input.strides, ",")) }
    }

    /// `position` counts the inputs and then the outputs. The only one of its kind needs no number.
    #[cold]
    fn buffer_name(&self, position: usize) -> String {
        let (kind, number, count) = match position.checked_sub(self.inputs) {
            None => ("input", position, self.inputs),
            Some(output) => ("output", output, self.outputs().len()),
        };
        if count == 1 && self.plain.is_some() { kind.to_owned() } else { format!("{kind} {number}") }
    }

    #[cold]
    fn overlap_error(&self, output: usize, other: usize, is_same_address: bool) -> Error {
        let [output_name, other_name] = [output, other].map(|position| self.buffer_name(position));
        if self.plain.is_some() {
            return error!(Buffer, "the {output_name} overlaps the {other_name}");
        }
        let overlap =
            format!("{output_name} overlaps {other_name}; only an input of the same type and layout may be an output");
        if !is_same_address || other >= self.inputs {
            return error!(Buffer, "{overlap}");
        }
        let [input, output] = [other, output].map(|position| {
            let Array { dtype, shape, strides, .. } = &self.arrays[position];
            format!("{dtype} of shape {shape:?} with strides {strides:?}")
        });
        error!(
            Buffer,
            "{overlap}, but the input is {input}, and the output {output}; an output is row-major unless \
             `output_strides` says otherwise"
        )
    }
}

//! What a call must bring, and the checks that let generated code trust it.

use foldsmith_balancer::MAX_RANK;
use foldsmith_jit::scalar::Scalar;

use super::{Array, Space, UniformValues, Uniforms};
use crate::buffer::{Buffer, BufferContract};
use crate::dtype::DType;
use crate::error::{Error, error};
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
    /// The operation, if the program is one plain reduction. Logs and error messages use it.
    pub plain: Option<Op>,
}

impl Signature {
    /// For arrays of fixed shapes that share no space of points, and of which none may be another.
    pub fn of_arrays(arrays: Vec<Array>, inputs: usize, scalars: &[DType]) -> Self {
        // The arrays count an empty axis as a variable, and take its length from this shape.
        let space = Space::new(&[0; MAX_RANK], None, &[]).expect("it has no points");
        let uniforms = Uniforms { scalars: scalars.to_vec(), ..Uniforms::default() };
        Self { space, arrays, inputs, uniforms, in_place: Vec::new(), needs_elements: None, plain: None }
    }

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
        Contract { signature: self, shape }.check(given, buffers).map(|()| checked_shape)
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
}

/// A signature in one call. Without a shape, dynamic axes are at their bounds.
struct Contract<'a> {
    signature: &'a Signature,
    shape: Option<&'a [usize]>,
}

impl BufferContract for Contract<'_> {
    #[inline(always)]
    fn counts(&self) -> [usize; 2] {
        [self.signature.inputs, self.signature.arrays.len() - self.signature.inputs]
    }

    #[inline(always)]
    fn extent(&self, position: usize) -> (DType, usize) {
        let array = &self.signature.arrays[position];
        (array.dtype, self.shape.map_or(array.span, |shape| array.span_at(shape)))
    }

    /// The only input or output of a plain reduction needs no number.
    #[cold]
    fn name(&self, position: usize) -> String {
        let [inputs, outputs] = self.counts();
        let (kind, number, count) = match position.checked_sub(inputs) {
            None => ("input", position, inputs),
            Some(output) => ("output", output, outputs),
        };
        if count == 1 && self.signature.plain.is_some() { kind.to_owned() } else { format!("{kind} {number}") }
    }

    fn may_overwrite(&self, output: usize, earlier: usize) -> bool {
        self.signature.in_place.contains(&(earlier, output))
    }

    #[cold]
    fn overlap_error(&self, output: usize, earlier: usize, is_same_address: bool) -> Error {
        let [output_name, earlier_name] = [output, earlier].map(|position| self.name(position));
        if self.signature.plain.is_some() {
            return error!(Buffer, "the {output_name} overlaps the {earlier_name}");
        }
        let overlap = format!(
            "{output_name} overlaps {earlier_name}; only an input of the same type and layout may be an output"
        );
        if !is_same_address || earlier >= self.signature.inputs {
            return error!(Buffer, "{overlap}");
        }
        let [input, output] = [earlier, output].map(|position| {
            let Array { dtype, shape, strides, .. } = &self.signature.arrays[position];
            format!("{dtype} of shape {shape:?} with strides {strides:?}")
        });
        error!(
            Buffer,
            "{overlap}, but the input is {input}, and the output {output}; an output is row-major unless \
             `output_strides` says otherwise"
        )
    }
}

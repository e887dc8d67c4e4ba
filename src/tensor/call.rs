//! Checks a call's buffers, so that generated code can trust them.

use std::fmt;

use arrayvec::ArrayVec;

use super::code::Places;
use super::geometry::Sizes;
use super::kernel::Compiled;
use crate::buffer::Region;
use crate::error::ensure;
use crate::inspect::RunTimer;
use crate::{DType, Error, Input, Output, Pool};

const MOST_OUTPUTS: usize = 2;

/// One run of a [`Kernel`](crate::Kernel), being put together.
///
/// ```
/// use foldsmith::{DType, Op, Reduce};
///
/// let kernel = Reduce::new(Op::MeanVar, DType::F32, &[64, 2]).axes(&[1]).dynamic(&[0]).compile()?;
/// let mut scratch = vec![0; kernel.scratch_bytes()];
/// let (mut mean, mut var) = ([0f32; 64], [0f32; 64]);
/// kernel.call().input(&[1f32, 3., 4., 8.]).output(&mut mean).output(&mut var).shape(&[2, 2]).scratch(&mut scratch).run()?;
/// assert_eq!((&mean[..2], &var[..2]), (&[2., 6.][..], &[1., 4.][..]));
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[must_use = "nothing happens before `run`"]
pub struct Call<'a> {
    kernel: &'a Compiled,
    input: Option<Region>,
    inputs_given: usize,
    outputs: ArrayVec<Region, MOST_OUTPUTS>,
    outputs_given: usize,
    shape: Option<&'a [usize]>,
    scratch: Option<&'a mut [u8]>,
    pool: Option<&'a dyn Pool>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(kernel: &'a Compiled) -> Self {
        Self {
            kernel,
            input: None,
            inputs_given: 0,
            outputs: ArrayVec::new(),
            outputs_given: 0,
            shape: None,
            scratch: None,
            pool: None,
        }
    }

    /// Adds the input.
    #[inline]
    pub fn input(mut self, input: impl Into<Input<'a>>) -> Self {
        self.input = Some(input.into().0);
        self.inputs_given += 1;
        self
    }

    /// Adds the next output.
    #[inline]
    pub fn output(mut self, output: impl Into<Output<'a>>) -> Self {
        // Too many are reported by `run`.
        let _ = self.outputs.try_push(output.into().0);
        self.outputs_given += 1;
        self
    }

    /// The input's whole shape in this call. By default, dynamic axes are at their bounds.
    #[inline]
    pub fn shape(mut self, shape: &'a [usize]) -> Self {
        self.shape = Some(shape);
        self
    }

    /// At least [`Kernel::scratch_bytes`](crate::Kernel::scratch_bytes) of working memory, with any contents. With it,
    /// a call of generated code never compiles, locks or allocates, except that the default pool starts its threads
    /// when it first needs them. Without it, the calling thread keeps a buffer of its own, which grows as needed.
    #[inline]
    pub fn scratch(mut self, scratch: &'a mut [u8]) -> Self {
        self.scratch = Some(scratch);
        self
    }

    /// Threads to run on, in place of the default pool.
    #[inline]
    pub fn pool(mut self, pool: &'a dyn Pool) -> Self {
        self.pool = Some(pool);
        self
    }

    /// Runs the kernel. One for a GPU copies the buffers there and back, and uses neither the scratch nor the pool.
    ///
    /// # Errors
    /// If a buffer is missing, of the wrong type, too short or overlaps another; if the shape does not fit the kernel;
    /// or if there is no memory for scratch. No output has then been written to.
    #[inline(always)]
    pub fn run(mut self) -> Result<(), Error> {
        let (kernel, geometry) = (self.kernel, &self.kernel.geometry);
        let (mut shape, mut sizes) = (&geometry.bounds[..], kernel.sizes);
        if let Some(given) = self.shape {
            geometry.check_shape(given)?;
            (shape, sizes) = (given, geometry.sizes(given));
        }
        geometry.check_has_a_result(sizes)?;
        let input = self.check_buffers(sizes)?;

        let timer = RunTimer::start();
        let outputs = [self.outputs[0].address as i64, self.outputs[self.outputs.len() - 1].address as i64];
        let places = Places { input: input.address as i64, outputs, totals: 0, scratch: 0 };
        // SAFETY: the shape and the buffers were checked, and those are borrowed for the whole call.
        unsafe {
            match &kernel.gpu {
                Some(gpu) => gpu.run_on_host(shape, input, &self.outputs)?,
                None => kernel.run(shape, sizes, places, self.scratch, self.pool)?,
            }
        }
        timer.report("run", || kernel.subject(shape));
        Ok(())
    }

    /// Cuts each buffer to what the call touches, and returns the input.
    #[inline(always)]
    fn check_buffers(&mut self, sizes: Sizes) -> Result<Region, Error> {
        let (geometry, wanted) = (&self.kernel.geometry, self.kernel.of_nothing.len());
        let (Some(input), 1) = (self.input, self.inputs_given) else {
            return Err(crate::error::error!(
                Buffer,
                "{} takes 1 input, and was given {}",
                geometry.op,
                self.inputs_given
            ));
        };
        ensure!(
            self.outputs_given == wanted,
            Buffer,
            "{} takes {wanted} output(s), and was given {}",
            geometry.op,
            self.outputs_given
        );
        let input = input.first(sizes.input_span, geometry.dtype, "input")?;
        for output in &mut self.outputs {
            *output = output.first(sizes.output_span, geometry.output_dtype, "output")?;
            ensure!(!output.overlaps(input), Buffer, "an output overlaps the input");
        }
        ensure!(!matches!(self.outputs[..], [a, b] if a.overlaps(b)), Buffer, "the outputs overlap");
        if let Some(scratch) = &self.scratch {
            let scratch = Region { dtype: DType::U8, address: scratch.as_ptr().addr(), bytes: scratch.len() };
            let scratch = scratch.first(self.kernel.scratch_bytes(), DType::U8, "scratch")?;
            ensure!(
                !self.outputs.iter().chain([&input]).any(|buffer| buffer.overlaps(scratch)),
                Buffer,
                "the scratch overlaps a buffer"
            );
        }
        Ok(input)
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("input", &self.input)
            .field("outputs", &self.outputs)
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}

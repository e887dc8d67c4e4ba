//! One run of a plain reduction on host memory.

use std::fmt;

use crate::buffer::{Buffer, Region};
use crate::executable::{CallOptions, Executable};
use crate::{DType, Error, Input, Output, Pool};

/// The input, and the outputs of a reducer with two results.
const MOST_BUFFERS: usize = 3;

/// A builder for one run of a [`Kernel`](crate::Kernel). Add the buffers, and then call [`run`](Self::run).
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
    kernel: &'a Executable,
    buffers: [Buffer; MOST_BUFFERS],
    /// The inputs and the outputs that were added. `run` refuses too many.
    given: [usize; 2],
    options: CallOptions<'a>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(kernel: &'a Executable) -> Self {
        let absent = (0, Region { dtype: DType::U8, address: 0, bytes: 0 });
        Self { kernel, buffers: [absent; MOST_BUFFERS], given: [0; 2], options: CallOptions::default() }
    }

    /// Adds the input.
    #[inline]
    pub fn input(mut self, input: impl Into<Input<'a>>) -> Self {
        self.buffers[0].1 = input.into().0;
        self.given[0] += 1;
        self
    }

    /// Adds the next output.
    #[inline]
    pub fn output(mut self, output: impl Into<Output<'a>>) -> Self {
        self.given[1] += 1;
        self.buffers[self.given[1].min(MOST_BUFFERS - 1)].1 = output.into().0;
        self
    }

    /// Sets the input's whole shape for this call. By default, dynamic axes are at their bounds.
    #[inline]
    pub fn shape(mut self, shape: &'a [usize]) -> Self {
        self.options.shape = Some(shape);
        self
    }

    /// Supplies working memory of at least [`Kernel::scratch_bytes`](crate::Kernel::scratch_bytes), with any contents.
    /// With it, a call of generated code never compiles, locks or allocates, except that the default pool starts its
    /// threads when it first needs them. Without it, the call uses a buffer that the calling thread keeps and grows as
    /// needed.
    #[inline]
    pub fn scratch(mut self, scratch: &'a mut [u8]) -> Self {
        self.options.scratch = Some(scratch);
        self
    }

    /// Runs on `pool` instead of the default pool.
    #[inline]
    pub fn pool(mut self, pool: &'a dyn Pool) -> Self {
        self.options.pool = Some(pool);
        self
    }

    /// Runs the kernel. A kernel for a GPU copies the buffers to the device and back, and uses neither the scratch nor
    /// the pool.
    ///
    /// # Errors
    /// If a buffer is missing, of the wrong type, too short or overlaps another; if the shape does not fit the kernel;
    /// or if there is no memory for scratch. No output has then been written to.
    #[inline(always)]
    pub fn run(mut self) -> Result<(), Error> {
        let buffers = &mut self.buffers[..MOST_BUFFERS.min(1 + self.given[1])];
        // SAFETY: the buffers are borrowed for `'a`, the outputs exclusively.
        unsafe { self.kernel.run(self.given, buffers, &[], &mut self.options) }
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("shape", &self.options.shape).finish_non_exhaustive()
    }
}

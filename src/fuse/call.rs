//! One run of a fused reduction on host memory.

use std::fmt;

use arrayvec::ArrayVec;
use foldsmith_jit::scalar::Scalar;

use super::{FusedKernel, limits};
use crate::buffer::{Buffer, Region};
use crate::executable::CallOptions;
use crate::{Element, Error, Input, Output, Pool};

/// A builder for one run of a [`FusedKernel`]. Add the inputs, the scalars and the outputs, each in the order in which
/// the [`Fuse`](crate::Fuse) declared them, and then call [`run`](Self::run).
#[must_use = "nothing happens before `run`"]
pub struct FusedCall<'a> {
    kernel: &'a FusedKernel,
    /// The inputs, and then the outputs. All are in one address space.
    buffers: ArrayVec<Buffer, { limits::BUFFERS }>,
    /// The inputs and the outputs that were added. `run` refuses more than the kernel takes, so those need no room.
    given: [usize; 2],
    scalars: ArrayVec<Scalar, { limits::SCALARS + 1 }>,
    options: CallOptions<'a>,
}

impl<'a> FusedCall<'a> {
    #[inline(always)]
    pub(super) fn new(kernel: &'a FusedKernel) -> Self {
        Self {
            kernel,
            buffers: ArrayVec::new(),
            given: [0; 2],
            scalars: ArrayVec::new(),
            options: CallOptions::default(),
        }
    }

    /// Adds the next input.
    #[inline(always)]
    pub fn input(self, input: impl Into<Input<'a>>) -> Self {
        self.reading(input.into().0)
    }

    #[inline(always)]
    fn reading(mut self, region: Region) -> Self {
        let _ = self.buffers.try_insert(self.given[0].min(self.buffers.len()), (0, region));
        self.given[0] += 1;
        self
    }

    /// Adds the next output.
    #[inline(always)]
    pub fn output(mut self, output: impl Into<Output<'a>>) -> Self {
        let _ = self.buffers.try_push((0, output.into().0));
        self.given[1] += 1;
        self
    }

    /// Adds one buffer as both the next input and the next output, which must have the same type and layout. With a
    /// result such as `dst + x.reduce(Op::Sum)`, this adds into the destination.
    #[inline(always)]
    pub fn in_place(self, buffer: impl Into<Output<'a>>) -> Self {
        let buffer = buffer.into();
        self.reading(buffer.0).output(buffer)
    }

    /// Adds the next scalar.
    #[inline(always)]
    pub fn scalar(mut self, value: impl Element) -> Self {
        let _ = self.scalars.try_push(crate::dtype::scalar_of(value));
        self
    }

    /// Sets the inputs' broadcast shape for this call. By default, [dynamic](crate::Fuse::dynamic) axes are at their
    /// bounds.
    #[inline(always)]
    pub fn shape(mut self, shape: &'a [usize]) -> Self {
        self.options.shape = Some(shape);
        self
    }

    /// At least [`FusedKernel::scratch_bytes`] of working memory, as for [`Call::scratch`](crate::Call::scratch). With
    /// it, a call on a CPU never compiles, waits for a lock or allocates, unless its expressions take more than 256
    /// operations on scalars alone, or have positions or targets to check.
    #[inline(always)]
    pub fn scratch(mut self, scratch: &'a mut [u8]) -> Self {
        self.options.scratch = Some(scratch);
        self
    }

    /// Runs on `pool` instead of the default pool.
    #[inline(always)]
    pub fn pool(mut self, pool: &'a dyn Pool) -> Self {
        self.options.pool = Some(pool);
        self
    }

    /// Runs the kernel. A kernel for a GPU copies the buffers to the device and back.
    ///
    /// # Errors
    /// If a buffer or a scalar is missing or of the wrong type; if an integer scalar, or a number computed from one,
    /// does not fit the type that it meets; if a buffer is too short, or an output overlaps anything but an input that
    /// it is exactly; if the shape does not fit; if a position for [`Expr::at`](crate::Expr::at) or a target is out
    /// of range; or if there is no memory for scratch. Nothing has then been written.
    #[inline(always)]
    pub fn run(mut self) -> Result<(), Error> {
        if let Some(check) = &self.kernel.1 {
            let inputs = &self.buffers[..self.given[0].min(self.buffers.len())];
            // SAFETY: the inputs are borrowed for `'a`.
            unsafe { check.run(inputs, &self.scalars, &self.options) }?;
        }
        // SAFETY: the buffers are borrowed for `'a`, the outputs exclusively.
        unsafe { self.kernel.0.run(self.given, &mut self.buffers, &self.scalars, &mut self.options) }
    }
}

impl fmt::Debug for FusedCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FusedCall").field("kernel", self.kernel).finish_non_exhaustive()
    }
}

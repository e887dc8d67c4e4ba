//! One run of a fused reduction on host memory.

use std::fmt;

use foldsmith_jit::scalar::Scalar;
use foldsmith_targets::DefaultFloatMode;
use smallvec::SmallVec;

use super::FusedKernel;
use super::kernel::Code;
use crate::buffer::Region;
use crate::error::ensure;
use crate::inspect::RunTimer;
use crate::{DType, Element, Error, Input, Output, Pool};

/// One run of a [`FusedKernel`], being put together. Inputs, scalars and outputs each come in the order of the
/// description.
#[must_use = "nothing happens before `run`"]
pub struct FusedCall<'a> {
    kernel: &'a FusedKernel,
    /// The inputs, and then the outputs. All are in one address space.
    buffers: SmallVec<[(u64, Region); 6]>,
    inputs: usize,
    scalars: SmallVec<[Scalar; 2]>,
    scratch: Option<&'a mut [u8]>,
    pool: Option<&'a dyn Pool>,
}

impl<'a> FusedCall<'a> {
    #[inline]
    pub(super) fn new(kernel: &'a FusedKernel) -> Self {
        Self { kernel, buffers: SmallVec::new(), inputs: 0, scalars: SmallVec::new(), scratch: None, pool: None }
    }

    /// Adds the next input.
    #[inline]
    pub fn input(self, input: impl Into<Input<'a>>) -> Self {
        self.reading(input.into().0)
    }

    #[inline]
    fn reading(mut self, region: Region) -> Self {
        self.buffers.insert(self.inputs, (0, region));
        self.inputs += 1;
        self
    }

    /// Adds the next output.
    #[inline]
    pub fn output(mut self, output: impl Into<Output<'a>>) -> Self {
        self.buffers.push((0, output.into().0));
        self
    }

    /// Adds one buffer as both the next input and the next output, which must have the same type and layout. For a
    /// result, that adds into the destination.
    #[inline]
    pub fn in_place(self, buffer: impl Into<Output<'a>>) -> Self {
        let buffer = buffer.into();
        self.reading(buffer.0).output(buffer)
    }

    /// Adds the next scalar.
    #[inline]
    pub fn scalar(mut self, value: impl Element) -> Self {
        self.scalars.push(crate::dtype::scalar_of(value));
        self
    }

    /// At least [`FusedKernel::scratch_bytes`] of working memory, with any contents. Without it, the calling thread
    /// keeps a buffer of its own. Even with it, a call allocates small lists if it has more than 6 buffers or 2 scalars,
    /// or derives many values from those scalars.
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

    /// Runs the kernel. One for a GPU copies the buffers there and back.
    ///
    /// # Errors
    /// If a buffer or a scalar is missing or of the wrong type; if an integer scalar, or a number computed from one,
    /// does not fit the type that it meets; if a buffer is too short, or an output overlaps anything but an input that
    /// it is exactly; or if there is no memory for scratch. Nothing has then been written.
    pub fn run(mut self) -> Result<(), Error> {
        let (formula, _mode) = (&self.kernel.0.formula, DefaultFloatMode::enter());
        formula.check_buffers([self.inputs, self.buffers.len() - self.inputs], &mut self.buffers)?;
        let numbers = formula.numbers(&self.scalars)?;
        let buffers: SmallVec<[Region; 6]> = self.buffers.iter().map(|&(_, region)| region).collect();
        let timer = RunTimer::start();
        // SAFETY: the buffers and the scratch are checked, and borrowed for the whole call.
        unsafe {
            match &self.kernel.0.code {
                Code::Gpu(code) => code.run_on_host(formula, &buffers, &numbers),
                Code::Cpu(code) => {
                    if let Some(scratch) = &self.scratch {
                        let scratch =
                            Region { dtype: DType::U8, address: scratch.as_ptr().addr(), bytes: scratch.len() };
                        let scratch = scratch.first(code.scratch_bytes(), DType::U8, "scratch")?;
                        ensure!(
                            !buffers.iter().any(|buffer| buffer.overlaps(scratch)),
                            Buffer,
                            "the scratch overlaps a buffer"
                        );
                    }
                    code.run(&buffers, &numbers, self.scratch, self.pool)
                }
            }
        }?;
        timer.report("run", || self.kernel.0.code.subject(formula, self.kernel.target()));
        Ok(())
    }
}

impl fmt::Debug for FusedCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FusedCall").field("kernel", self.kernel).finish_non_exhaustive()
    }
}

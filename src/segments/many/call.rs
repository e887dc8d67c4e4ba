//! One run of a [`ManyKernel`] on host memory.

use std::fmt;

use foldsmith_targets::DefaultFloatMode;

use super::ManyKernel;
use super::kernel::ListCode;
use crate::buffer::Buffer;
use crate::inspect::RunTimer;
use crate::{Error, Input, Output, Pool};

/// A builder for one run of a [`ManyKernel`]. Add the buffers, and then call [`run`](Self::run).
#[must_use = "nothing happens before `run`"]
pub struct ManyCall<'a> {
    kernel: &'a ManyKernel,
    tensors: Vec<Buffer>,
    outputs: Vec<Buffer>,
    places: Option<&'a [usize]>,
    pool: Option<&'a dyn Pool>,
}

impl<'a> ManyCall<'a> {
    pub(super) fn new(kernel: &'a ManyKernel) -> Self {
        Self { kernel, tensors: Vec::new(), outputs: Vec::new(), places: None, pool: None }
    }

    /// Adds the next tensor, which is all the elements of `input`.
    pub fn input(mut self, input: impl Into<Input<'a>>) -> Self {
        self.tensors.push((0, input.into().0));
        self
    }

    /// Adds the next output, which gets a result for each tensor.
    pub fn output(mut self, output: impl Into<Output<'a>>) -> Self {
        self.outputs.push((0, output.into().0));
        self
    }

    /// Stores the results of tensor `i` at index `places[i]` of the outputs, and leaves their other elements alone. The
    /// places must ascend. So kernels for different element types can fill one output between them.
    pub fn places(mut self, places: &'a [usize]) -> Self {
        self.places = Some(places);
        self
    }

    /// Runs on `pool` instead of the default pool.
    pub fn pool(mut self, pool: &'a dyn Pool) -> Self {
        self.pool = Some(pool);
        self
    }

    /// Runs the kernel. A kernel for a GPU copies the buffers to the device and back, and does not use the pool.
    ///
    /// # Errors
    /// If a buffer has the wrong type; if an output is missing, too short or overlaps another buffer; if a tensor is past
    /// a limit, or is empty and so has no argmin or argmax; or if memory runs out. No output has then been written to.
    pub fn run(self) -> Result<(), Error> {
        let Self { kernel, tensors: mut buffers, outputs, places, pool } = self;
        let given = [buffers.len(), outputs.len()];
        buffers.extend(outputs);
        let list = kernel.check(&mut buffers, given, places)?;
        let (timer, _mode) = (RunTimer::start(), DefaultFloatMode::enter());
        // SAFETY: the buffers were checked, and are borrowed for `'a`, the outputs exclusively.
        unsafe {
            match &kernel.0.code {
                ListCode::Cpu(code) => {
                    let threads = code.run(list, pool)?;
                    timer.report("run", || kernel.subject(format!("{} tensor(s) on {threads} thread(s)", given[0])));
                }
                #[cfg(feature = "gpu")]
                ListCode::Gpu(code) => {
                    let launches = code.run_on_host(list)?;
                    timer.report("run", || kernel.subject(crate::gpu::summary(&launches)));
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for ManyCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManyCall").field("tensors", &self.tensors.len()).finish_non_exhaustive()
    }
}

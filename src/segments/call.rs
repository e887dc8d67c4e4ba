//! Checks a call's buffers, so that generated code can trust them.

use std::fmt;

use foldsmith_jit::scalar::Scalar;
use foldsmith_targets::DefaultFloatMode;
use smallvec::SmallVec;

use super::Segments;
use super::cpu::Memory;
use super::kernel::Compiled;
use crate::buffer::{Buffers, Region, fit_apart};
use crate::dtype::scalar_of;
use crate::inspect::{RunTimer, Subject};
use crate::scratch::Scratch;
use crate::{Element, Error, Input, Output, Pool, Target};

/// A builder for one run of a [`SegmentKernel`](crate::SegmentKernel). Add the buffers, and then call
/// [`run`](Self::run).
#[must_use = "nothing happens before `run`"]
pub struct SegmentCall<'a> {
    kernel: &'a Compiled,
    segments: &'a Segments,
    inputs: SmallVec<[Region; 2]>,
    outputs: SmallVec<[Region; 2]>,
    scalars: SmallVec<[Scalar; 4]>,
    scratch: Option<&'a mut [u8]>,
    pool: Option<&'a dyn Pool>,
}

impl<'a> SegmentCall<'a> {
    pub(super) fn new(kernel: &'a Compiled, segments: &'a Segments) -> Self {
        let (inputs, outputs, scalars) = Default::default();
        Self { kernel, segments, inputs, outputs, scalars, scratch: None, pool: None }
    }

    /// Adds the next input.
    pub fn input(mut self, input: impl Into<Input<'a>>) -> Self {
        self.inputs.push(input.into().0);
        self
    }

    /// Adds the next output.
    pub fn output(mut self, output: impl Into<Output<'a>>) -> Self {
        self.outputs.push(output.into().0);
        self
    }

    /// Adds the next scalar of a [`Spmv`](crate::Spmv).
    pub fn scalar(mut self, value: impl Element) -> Self {
        self.scalars.push(scalar_of(value));
        self
    }

    /// Supplies working memory of at least [`SegmentKernel::scratch_bytes`](crate::SegmentKernel::scratch_bytes), with
    /// any contents. Without it, the call uses a buffer that the calling thread keeps.
    ///
    /// Even with scratch, the first call of an [unusual kind](crate::SegmentKernel) compiles code, and a call with many
    /// outputs allocates a list of them.
    pub fn scratch(mut self, scratch: &'a mut [u8]) -> Self {
        self.scratch = Some(scratch);
        self
    }

    /// Runs on `pool` instead of the default pool.
    pub fn pool(mut self, pool: &'a dyn Pool) -> Self {
        self.pool = Some(pool);
        self
    }

    /// Whether [`run`](Self::run) would find its code for the CPU ready, and so neither compile nor wait for a device.
    #[doc(hidden)]
    pub fn has_cpu_code(&self) -> bool {
        let has_code = |(variant, _)| self.kernel.place(variant, self.segments.lookup_types()).get().is_some();
        self.kernel.definition.variant(&self.scalars).is_ok_and(has_code)
    }

    /// Runs the kernel. A kernel for a GPU copies the buffers to the device and back, and uses neither the scratch nor
    /// the pool.
    ///
    /// # Errors
    /// If a buffer or a scalar is missing or of the wrong type; if a buffer is too short or overlaps an output; if a row
    /// has no result; or if there is no memory for scratch or code. No output has then been written to.
    pub fn run(self) -> Result<(), Error> {
        let (Self { kernel, segments, .. }, definition) = (&self, &self.kernel.definition);
        definition.check_is_suited(segments.extents())?;
        let (variant, numbers) = definition.variant(&self.scalars)?;
        self.inputs.iter().take(1).try_for_each(|&values| definition.check_rows_are_within(segments, values))?;
        let mut checked: Buffers = self.inputs.iter().chain(&self.outputs).map(|&region| (0, region)).collect();
        let (given, wanted) = ([self.inputs.len(), self.outputs.len()], definition.buffers(segments.extents()));
        fit_apart(&mut checked, given, &wanted, definition.outputs.len())?;
        definition.check_has_results(segments)?;
        let buffers: SmallVec<[Region; 4]> = checked.iter().map(|&(_, region)| region).collect();
        if segments.is_empty() || definition.features == 0 {
            return Ok(());
        }

        let (timer, _mode) = (RunTimer::start(), DefaultFloatMode::enter());
        let report = |target: Target, threads: usize| {
            timer.report("run", || Subject {
                problem: format!("{}, {} rows, {} entries", definition.problem(), segments.len(), segments.entries()),
                target: target.name(),
                plan: format!("{} block(s) on {threads} thread(s)", segments.analysis().blocks.len()),
            })
        };
        if let Some(gpu) = &kernel.gpu {
            // SAFETY: the buffers were checked, and are borrowed for the whole call.
            unsafe { gpu.run_on_host(definition, segments, &buffers, (variant, numbers)) }?;
            report(kernel.target, 1);
            return Ok(());
        }
        let (code, memory) = (kernel.cpu(variant, segments.lookup_types())?, Memory::new(definition, segments));
        let scratch = Scratch::new(self.scratch, memory.bytes(), &checked)?;
        let threads = memory.threads;
        // SAFETY: the buffers and the scratch were checked, and are borrowed for the whole call.
        unsafe { code.run(definition, self.segments, &buffers, &numbers, memory.at(scratch.address), self.pool) }?;
        report(code.target(), threads);
        Ok(())
    }
}

impl fmt::Debug for SegmentCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SegmentCall")
            .field("segments", self.segments)
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}

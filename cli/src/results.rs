//! The results of a reduction, in memory.

use anyhow::{Context, Result};
use foldsmith::{DType, Input, Kernel, Output};
use memmap2::MmapMut;

use crate::memory::zeroed;

/// Room for all of a kernel's results, one after another.
pub struct Results {
    pub kernel: Kernel,
    data: MmapMut,
}

impl Results {
    pub fn new(kernel: Kernel) -> Result<Self> {
        let bytes = kernel.output_len().saturating_mul(kernel.output_dtype().size() * kernel.output_count());
        Ok(Self { data: zeroed(bytes).context("the result")?, kernel })
    }

    pub fn compute(&mut self, dtype: DType, input: &[u8]) -> Result<(), foldsmith::Error> {
        let mut call = self.kernel.call().input(Input::from_bytes(dtype, input));
        let mut rest = &mut self.data[..];
        for remaining in (1..=self.kernel.output_count()).rev() {
            let output;
            (output, rest) = rest.split_at_mut(rest.len() / remaining);
            call = call.output(Output::from_bytes(self.kernel.output_dtype(), output));
        }
        call.run()
    }

    pub fn all(&self) -> &[u8] {
        &self.data
    }

    pub fn each(&self) -> impl Iterator<Item = &[u8]> {
        let count = self.kernel.output_count();
        let bytes = self.data.len() / count;
        (0..count).map(move |index| &self.data[index * bytes..][..bytes])
    }
}

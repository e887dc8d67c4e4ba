//! AMD's GPUs, as HIP source for the host to compile and launch.

use foldsmith_balancer::grid::tuning::PROCESSORS;
use foldsmith_gpu::hip;

use super::{Backend, Capabilities, KernelBuilder};
use crate::error::{Error, error};

pub(super) struct Hip;

impl Backend for Hip {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            most_threads: 1024,
            // A dispatch counts its threads in 32 bits.
            most_threads_in_launch: u32::MAX as usize,
            shared_words: 12 * 1024,
            processors: PROCESSORS,
            favours_wide_loads: true,
            subgroups: hip::SUBGROUPS[0],
            binding_alignment: 1,
            has_one_address_space: true,
            mimics_host_alignment: false,
        }
    }

    fn source(&self, build: KernelBuilder, _: &[usize]) -> Option<(&'static str, String)> {
        Some(("hip", hip::print(build)))
    }

    fn check(&self) -> Result<(), Error> {
        Err(error!(Target, "foldsmith does not launch hip kernels: use `export`, and compile the source with hiprtc"))
    }
}

//! NVIDIA GPUs, through PTX and the driver.

use foldsmith_balancer::grid::tuning::PROCESSORS;
use foldsmith_gpu::ptx;
#[cfg(feature = "cuda")]
use {
    crate::gpu::refusal,
    foldsmith_gpu::{Launch, Shader, Staged, cuda::Driver},
    std::sync::Arc,
};

use super::{Backend, Capabilities, KernelBuilder};
use crate::error::Error;

pub(super) struct Cuda;

impl Backend for Cuda {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            most_threads: 1024,
            most_threads_in_launch: usize::MAX,
            shared_words: 12 * 1024,
            processors: PROCESSORS,
            favours_wide_loads: false,
            subgroups: ptx::SUBGROUPS,
            binding_alignment: 1,
            has_one_address_space: true,
            mimics_host_alignment: false,
        }
    }

    fn source(&self, build: KernelBuilder, _: &[usize]) -> Option<(&'static str, String)> {
        let kernel = build(ptx::SUBGROUPS);
        let oldest = if kernel.cluster > 0 { ptx::Architecture::Sm90 } else { ptx::Architecture::Sm75 };
        Some(("ptx", ptx::print(&kernel, oldest)))
    }

    #[cfg(not(feature = "cuda"))]
    fn check(&self) -> Result<(), Error> {
        Err(crate::target::Target::Cuda.left_out())
    }

    #[cfg(feature = "cuda")]
    fn check(&self) -> Result<(), Error> {
        Driver::get().map(drop).map_err(refusal)
    }

    #[cfg(feature = "cuda")]
    fn most_in_cluster(&self) -> usize {
        Driver::get().map_or(1, |driver| driver.most_in_cluster)
    }

    #[cfg(feature = "cuda")]
    fn prepare(&self, shaders: &[Arc<Shader>]) -> Result<(), Error> {
        Driver::get().and_then(|driver| driver.prepare(shaders)).map_err(refusal)
    }

    #[cfg(feature = "cuda")]
    unsafe fn run(&self, launches: &[Launch], memories: &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Error> {
        // SAFETY: passed on.
        Driver::get().and_then(|driver| unsafe { driver.run(launches, memories) }).map_err(refusal)
    }
}

//! Any GPU that wgpu supports, through WGSL.

use foldsmith_balancer::grid::tuning::PROCESSORS;
use foldsmith_gpu::ir::Subgroups;
use foldsmith_gpu::wgsl;
#[cfg(feature = "wgpu")]
use {
    crate::gpu::refusal,
    foldsmith_gpu::{Launch, Staged, webgpu},
    foldsmith_targets::DefaultFloatMode,
};

use super::{Backend, Capabilities, KernelBuilder};
use crate::error::Error;

pub(super) struct WebGpu;

impl Backend for WebGpu {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            // WebGPU promises no more.
            most_threads: 256,
            most_threads_in_launch: usize::MAX,
            shared_words: 4 * 1024,
            processors: PROCESSORS,
            favours_wide_loads: false,
            subgroups: Subgroups::OfAnySize,
            binding_alignment: 256,
            has_one_address_space: false,
            mimics_host_alignment: false,
        }
    }

    fn source(&self, build: KernelBuilder, skips: &[usize]) -> Option<(&'static str, String)> {
        let kernel = build(Subgroups::OfAnySize);
        let mut views = vec![wgsl::View::WHOLE; kernel.buffers.len()];
        views.iter_mut().zip(skips).for_each(|(view, &skip)| view.skips = skip > 0);
        Some(("wgsl", wgsl::print(&kernel, &views, wgsl::Dialect::default())))
    }

    #[cfg(not(feature = "wgpu"))]
    fn check(&self) -> Result<(), Error> {
        Err(crate::target::Target::Wgpu.left_out())
    }

    #[cfg(feature = "wgpu")]
    fn check(&self) -> Result<(), Error> {
        webgpu::adapter().map(drop).map_err(refusal)
    }

    #[cfg(feature = "wgpu")]
    unsafe fn run(&self, launches: &[Launch], memories: &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Error> {
        // A software driver's threads inherit the mode of the thread that starts them.
        let _mode = DefaultFloatMode::enter();
        webgpu::run(launches, memories).map_err(refusal)
    }
}

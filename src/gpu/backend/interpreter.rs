//! GPU kernels, run on the CPU with every access checked.

use foldsmith_gpu::ir::Kernel;
use foldsmith_gpu::{Launch, Staged, interpret, ptx};
use foldsmith_targets::DefaultFloatMode;

use super::{Backend, Capabilities};
use crate::error::{Error, error};
use crate::gpu::refusal;
use crate::lazy::Lazy;
use crate::settings;

const SUBGROUP_SIZE: &str = "FOLDSMITH_SUBGROUP_SIZE";

pub(super) struct Interpreter;

impl Backend for Interpreter {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            most_threads: 1024,
            shared_words: 12 * 1024,
            // Small problems then get the layouts that only large ones do elsewhere.
            processors: 1,
            subgroups: ptx::SUBGROUPS,
            has_one_address_space: true,
            // That checks the kernels for misaligned buffers too.
            mimics_host_alignment: true,
        }
    }

    fn source(&self, _: &Kernel) -> Option<(&'static str, String)> {
        None
    }

    fn check(&self) -> Result<(), Error> {
        subgroup_size().map(drop)
    }

    /// Small clusters, so that short rows reach the plans both with and without them.
    fn most_in_cluster(&self) -> usize {
        3
    }

    unsafe fn run(&self, launches: &[Launch], memories: &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Error> {
        let _mode = DefaultFloatMode::enter();
        interpret::run(launches, memories, subgroup_size()?).map_err(refusal)
    }
}

fn subgroup_size() -> Result<usize, Error> {
    static SIZE: Lazy<Result<usize, Error>> = Lazy::new(|| {
        let text = settings::word(SUBGROUP_SIZE);
        let size = if text.is_empty() { Some(32) } else { text.parse().ok() };
        size.filter(|size: &usize| size.is_power_of_two() && *size <= 64)
            .ok_or_else(|| error!(Target, "{SUBGROUP_SIZE} must be a power of two from 1 to 64, not {text:?}"))
    });
    SIZE.clone()
}

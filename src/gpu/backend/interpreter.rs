//! GPU kernels, run on the CPU with every access checked.

use foldsmith_gpu::interpret::Imitated;
use foldsmith_gpu::{Launch, Staged, interpret, ptx};
use foldsmith_targets::DefaultFloatMode;

use super::{Backend, Capabilities, KernelBuilder};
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
            most_threads_in_launch: usize::MAX,
            shared_words: 12 * 1024,
            // Small problems then get the layouts that only large ones do elsewhere.
            processors: 1,
            favours_wide_loads: imitates_wavefronts(),
            subgroups: ptx::SUBGROUPS,
            binding_alignment: 1,
            has_one_address_space: true,
            // That checks the kernels for misaligned buffers too.
            mimics_host_alignment: true,
        }
    }

    fn source(&self, _: KernelBuilder, _: &[usize]) -> Option<(&'static str, String)> {
        None
    }

    fn check(&self) -> Result<(), Error> {
        imitated().map(drop)
    }

    /// Small clusters, so that short rows reach the plans both with and without them. AMD's GPUs have none.
    fn most_in_cluster(&self) -> usize {
        if imitates_wavefronts() { 1 } else { 3 }
    }

    unsafe fn run(&self, launches: &[Launch], memories: &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Error> {
        let _mode = DefaultFloatMode::enter();
        interpret::run(launches, memories, imitated()?).map_err(refusal)
    }
}

fn imitates_wavefronts() -> bool {
    matches!(imitated(), Ok(Imitated::Wavefronts(_)))
}

fn imitated() -> Result<Imitated, Error> {
    static IMITATED: Lazy<Result<Imitated, Error>> = Lazy::new(|| {
        let text = settings::word(SUBGROUP_SIZE);
        let imitated = match text.to_ascii_lowercase().as_str() {
            "" => Some(Imitated::Subgroups(32)),
            "wave32" => Some(Imitated::Wavefronts(32)),
            "wave64" => Some(Imitated::Wavefronts(64)),
            size => {
                size.parse().ok().filter(|size: &usize| size.is_power_of_two() && *size <= 64).map(Imitated::Subgroups)
            }
        };
        let choices = "a power of two from 1 to 64, wave32 or wave64";
        imitated.ok_or_else(|| error!(Target, "{SUBGROUP_SIZE} must be {choices}, not {text:?}"))
    });
    IMITATED.clone()
}

//! What differs among the GPU targets. Each is one [`Backend`], and the rest of the crate knows none by name.

mod cuda;
mod interpreter;
mod webgpu;

use std::path::Path;
use std::sync::Arc;

use foldsmith_balancer::selection::THREAD_KEYS;
use foldsmith_gpu::ir::{Kernel, Subgroups};
use foldsmith_gpu::{Launch, Shader, Staged};

use crate::error::Error;
use crate::inspect;
use crate::target::Target;

/// What plans and kernels may assume of a target. It does not depend on the machine, so neither does a kernel's scratch.
#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    /// The most threads in a workgroup.
    pub most_threads: usize,
    /// The 32-bit words of workgroup memory that a kernel may have.
    pub shared_words: usize,
    /// The multiprocessors that plans try to fill.
    pub processors: usize,
    /// What its portable kernels know of subgroups.
    pub subgroups: Subgroups,
    /// Whether a pointer into one buffer can reach any other.
    pub has_one_address_space: bool,
    /// Whether a call on host memory takes the kernels for the alignment of that memory. Copies are always aligned.
    pub mimics_host_alignment: bool,
}

impl Capabilities {
    /// The most keys of this many words that a workgroup can sort.
    pub fn sorted_keys(self, words: usize) -> usize {
        (self.shared_words / words).min(self.most_threads * THREAD_KEYS)
    }
}

pub(crate) trait Backend: Sync {
    fn capabilities(&self) -> Capabilities;

    /// The file extension of its kernels' source, and the source that any of its devices accepts.
    fn source(&self, kernel: &Kernel) -> Option<(&'static str, String)>;

    /// Finds out whether it runs here, which may start a driver.
    fn check(&self) -> Result<(), Error>;

    /// The most workgroups in a cluster on this machine, which may start a driver. 1 if there are no clusters.
    fn most_in_cluster(&self) -> usize {
        1
    }

    /// Compiles what can be compiled before a call names its device.
    fn prepare(&self, _shaders: &[Arc<Shader>]) -> Result<(), Error> {
        self.check()
    }

    /// Runs `launches` on copies of host memory, and hands back the memories that they write.
    ///
    /// # Safety
    /// The launches must stay within their bindings, and those within the memories.
    unsafe fn run(&self, _launches: &[Launch], _memories: &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Error> {
        Err(self.check().expect_err("a back end that is built in runs launches itself"))
    }
}

/// The back end of a GPU target.
pub(crate) fn backend(target: Target) -> &'static dyn Backend {
    match target {
        Target::Cuda => &cuda::Cuda,
        Target::Wgpu => &webgpu::WebGpu,
        Target::GpuInterpreter => &interpreter::Interpreter,
        _ => unreachable!("{target} is no GPU target"),
    }
}

/// Writes a kernel's IR, and its source for the back end that has such subgroups.
pub(super) fn dump(folder: &Path, kernel: &Kernel, subgroups: Subgroups) {
    let name = inspect::code_name("gpu");
    inspect::dump(folder, &name, "ir", kernel.to_string().as_bytes());
    // A device of wgpu may lack subgroups.
    let subgroups = if subgroups == Subgroups::Absent { Subgroups::OfAnySize } else { subgroups };
    let backends = Target::ALL.iter().filter(|target| target.is_gpu()).map(|&target| backend(target));
    let suited = backends.filter(|backend| backend.capabilities().subgroups == subgroups);
    for (extension, source) in suited.filter_map(|backend| backend.source(kernel)) {
        inspect::dump(folder, &name, extension, source.as_bytes());
    }
}

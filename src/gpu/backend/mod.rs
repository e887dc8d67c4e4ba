//! What differs among the GPU targets. Each is one [`Backend`], and the rest of the crate knows none by name.

mod cuda;
mod hip;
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
    /// The most threads in all workgroups of a launch.
    pub most_threads_in_launch: usize,
    /// The 32-bit words of workgroup memory that a kernel may have.
    pub shared_words: usize,
    /// The multiprocessors that plans try to fill.
    pub processors: usize,
    /// See [`Device`](foldsmith_balancer::grid::Device).
    pub favours_wide_loads: bool,
    /// What its portable kernels know of subgroups.
    pub subgroups: Subgroups,
    /// An exported kernel's buffer must be bound at a multiple of this many bytes.
    pub binding_alignment: usize,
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

/// Writes one kernel for any kind of subgroups.
pub(crate) type KernelBuilder<'a> = &'a dyn Fn(Subgroups) -> Kernel;

pub(crate) trait Backend: Sync {
    fn capabilities(&self) -> Capabilities;

    /// The file extension of its kernels' source, and the source that any of its devices accepts. `skips` has the bytes by which
    /// the first buffers are bound before their starts.
    fn source(&self, build: KernelBuilder, skips: &[usize]) -> Option<(&'static str, String)>;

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
        Target::Hip => &hip::Hip,
        Target::Wgpu => &webgpu::WebGpu,
        Target::GpuInterpreter => &interpreter::Interpreter,
        _ => unreachable!("{target} is no GPU target"),
    }
}

/// Writes a kernel's IR, and its source for the back end that has such subgroups.
pub(super) fn dump(folder: &Path, build: KernelBuilder, subgroups: Subgroups) {
    let name = inspect::code_name("gpu");
    inspect::dump(folder, &name, "ir", build(subgroups).to_string().as_bytes());
    let source = match subgroups {
        Subgroups::Of(_) => cuda::Cuda.source(build, &[]),
        Subgroups::Wavefronts(_) => hip::Hip.source(build, &[]),
        Subgroups::Absent | Subgroups::OfAnySize => webgpu::WebGpu.source(&|_| build(subgroups), &[]),
    };
    source.into_iter().for_each(|(extension, source)| inspect::dump(folder, &name, extension, source.as_bytes()));
}

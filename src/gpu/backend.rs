//! What differs among the GPU targets.

use std::path::Path;
use std::sync::Arc;

use foldsmith_balancer::grid::Device;
use foldsmith_balancer::grid::tuning::PROCESSORS;
#[cfg(feature = "cuda")]
use foldsmith_gpu::cuda::Driver;
use foldsmith_gpu::ir::{Kernel, Subgroups};
#[cfg(feature = "wgpu")]
use foldsmith_gpu::webgpu;
use foldsmith_gpu::{Launch, Shader, Staged, interpret, ptx, wgsl};

use super::refusal;
use crate::error::error;
use crate::lazy::Lazy;
use crate::{Error, Target, inspect, settings};

const SUBGROUP_SIZE: &str = "FOLDSMITH_SUBGROUP_SIZE";

/// Whether a GPU target runs here.
pub(crate) fn check(target: Target) -> Result<(), Error> {
    match target {
        #[cfg(feature = "cuda")]
        Target::Cuda => Driver::get().map(drop).map_err(refusal),
        #[cfg(feature = "wgpu")]
        Target::Wgpu => webgpu::adapter().map(drop).map_err(refusal),
        Target::GpuInterpreter => interpreted_subgroup_size().map(drop),
        _ => Err(target.left_out()),
    }
}

/// What plans assume. It does not depend on the machine, so neither does a kernel's scratch.
pub(super) fn device(target: Target, alignment: [usize; 2]) -> Device {
    match target {
        // WebGPU promises only 256 threads.
        Target::Wgpu => Device { most_threads: 256, processors: PROCESSORS, alignment },
        // Small problems then get the layouts that only large ones do elsewhere.
        Target::GpuInterpreter => Device { most_threads: 1024, processors: 1, alignment },
        _ => Device { most_threads: 1024, processors: PROCESSORS, alignment },
    }
}

/// Compiles what can be compiled before the first call. For wgpu that is nothing, since the call names the device.
#[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
pub(super) fn prepare(target: Target, shaders: &[Arc<Shader>]) -> Result<(), Error> {
    match target {
        #[cfg(feature = "cuda")]
        Target::Cuda => Driver::get().and_then(|driver| driver.prepare(shaders)).map_err(refusal),
        _ => check(target),
    }
}

/// The kernel as the target would build it, and its source if it has any.
pub(super) fn source(target: Target, shader: &Shader) -> (Kernel, Option<String>) {
    if target == Target::Wgpu {
        let kernel = shader.build(Subgroups::OfAnySize);
        let text = portable_wgsl(&kernel);
        return (kernel, Some(text));
    }
    let kernel = shader.build(ptx::SUBGROUPS);
    let text = (target == Target::Cuda).then(|| portable_ptx(&kernel));
    (kernel, text)
}

fn portable_wgsl(kernel: &Kernel) -> String {
    wgsl::print(kernel, &vec![wgsl::View::WHOLE; kernel.buffers.len()], wgsl::Dialect::default())
}

fn portable_ptx(kernel: &Kernel) -> String {
    ptx::print(kernel, ptx::Architecture::Sm75)
}

/// Writes a kernel's IR, and its source for the back end that has such subgroups.
pub(super) fn dump(folder: &Path, kernel: &Kernel, subgroups: Subgroups) {
    let name = inspect::code_name("gpu");
    inspect::dump(folder, &name, "ir", kernel.to_string().as_bytes());
    match subgroups {
        ptx::SUBGROUPS => inspect::dump(folder, &name, "ptx", portable_ptx(kernel).as_bytes()),
        Subgroups::Of(_) => {}
        Subgroups::Absent | Subgroups::OfAnySize => {
            inspect::dump(folder, &name, "wgsl", portable_wgsl(kernel).as_bytes())
        }
    }
}

/// Runs `launches` on copies of host memory, and hands back those that they write.
///
/// # Safety
/// The launches must stay within their bindings, and those within the memories.
pub(super) unsafe fn run(target: Target, launches: &[Launch], memories: &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Error> {
    match target {
        // SAFETY: passed on.
        #[cfg(feature = "cuda")]
        Target::Cuda => Driver::get().and_then(|driver| unsafe { driver.run(launches, memories) }),
        #[cfg(feature = "wgpu")]
        Target::Wgpu => {
            // A software driver's threads inherit the mode of the thread that starts them.
            let _mode = foldsmith_targets::DefaultFloatMode::enter();
            webgpu::run(launches, memories)
        }
        _ => {
            let _mode = foldsmith_targets::DefaultFloatMode::enter();
            interpret::run(launches, memories, interpreted_subgroup_size()?)
        }
    }
    .map_err(refusal)
}

fn interpreted_subgroup_size() -> Result<usize, Error> {
    static SIZE: Lazy<Result<usize, Error>> = Lazy::new(|| {
        let text = settings::word(SUBGROUP_SIZE);
        let size = if text.is_empty() { Some(32) } else { text.parse().ok() };
        size.filter(|size: &usize| size.is_power_of_two() && *size <= 64)
            .ok_or_else(|| error!(Target, "{SUBGROUP_SIZE} must be a power of two from 1 to 64, not {text:?}"))
    });
    SIZE.clone()
}

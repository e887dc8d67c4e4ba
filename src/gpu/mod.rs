//! Runs a [`Program`](crate::program::Program) on a GPU, and has what all GPU kernels share: their cache and the back ends.

mod backend;
mod code;
mod contraction;
mod host;
mod launch;
mod listing;
mod parts;
mod scatter;
mod select;

use std::sync::Arc;

pub(crate) use backend::backend;
pub(crate) use code::{Alignment, GpuCode, alignment_of};
use foldsmith_balancer::grid::SCRATCH_ALIGNMENT;
use foldsmith_gpu::kernels::KernelSpec;
use foldsmith_gpu::{Failure, Launch, Shader};
use foldsmith_jit::scalar::Type;
use foldsmith_targets::DefaultFloatMode;
pub(crate) use host::{as_copied, run_on_host};
pub(crate) use listing::listing_of;
pub(crate) use select::GpuSelector;

use crate::buffer::{Buffer, Buffers, Region};
use crate::cache::{Cache, Holds};
use crate::dtype::DType;
use crate::error::{Error, ensure, error};
use crate::inspect;
use crate::settings::SETTINGS;
use crate::target::Target;

static SHADERS: Cache<KernelSpec, Arc<Shader>> = Cache::new(Holds::Code);

/// The launches of one call on aligned buffers. They number its memories as the inputs, the outputs and the scratch.
pub(crate) struct PlannedCall {
    pub launches: Vec<Launch>,
    pub inputs: usize,
    pub outputs: usize,
    /// From an aligned address.
    pub scratch_bytes: usize,
}

/// Stand-ins for the buffers of a [`PlannedCall`]: aligned, each in an address space of its own, and of these types and
/// lengths.
pub(crate) fn stand_ins(buffers: impl IntoIterator<Item = (DType, usize)>) -> Buffers {
    let stand_in = |(space, (dtype, len)): (u64, (DType, usize))| {
        (space, Region { dtype, address: 0, bytes: len.saturating_mul(dtype.size()) })
    };
    (0..).zip(buffers).map(stand_in).collect()
}

/// Whether a GPU target runs here.
pub(crate) fn check(target: Target) -> Result<(), Error> {
    backend(target).check()
}

pub(crate) fn shader(recipe: KernelSpec) -> Arc<Shader> {
    if let Some(shader) = SHADERS.get(&recipe) {
        return shader;
    }
    let key = recipe.clone();
    let build = move |subgroups| {
        // Constants are computed while kernels are built.
        let _mode = DefaultFloatMode::enter();
        SETTINGS.dump.iter().for_each(|folder| backend::dump(folder, &|subgroups| recipe.build(subgroups), subgroups));
        recipe.build(subgroups)
    };
    SHADERS.insert(key, Shader::new(build))
}

/// For a log.
pub(crate) fn summary(launches: &[Launch]) -> String {
    format!("launches of [{}] workgroups", inspect::joined(launches.iter().map(|launch| launch.workgroups), ", "))
}

/// The type of indices that stay below `limit`, with room for idle threads beyond.
pub(crate) fn index_type(limit: usize) -> Type {
    if limit < 1 << 31 { Type::U32 } else { Type::U64 }
}

/// The scratch that has room for `aligned_bytes` at any alignment.
pub(crate) fn unaligned_scratch_bytes(aligned_bytes: usize) -> usize {
    if aligned_bytes == 0 { 0 } else { aligned_bytes + SCRATCH_ALIGNMENT }
}

pub(crate) fn check_workgroups(count: usize) -> Result<(), Error> {
    let limit = Launch::MOST_WORKGROUPS;
    ensure!(count <= limit, Shape, "the problem takes {count} workgroups, and a GPU's limit is {limit}");
    Ok(())
}

/// Refuses device memory that does not start at a multiple of the size of its elements.
pub(crate) fn check_aligned(buffers: &[Buffer]) -> Result<(), Error> {
    for &(_, Region { dtype, address, .. }) in buffers.iter().filter(|(_, buffer)| buffer.bytes > 0) {
        let size = dtype.size();
        ensure!(
            address.is_multiple_of(size),
            Buffer,
            "a buffer of {dtype} does not start at a multiple of {size} bytes"
        );
    }
    Ok(())
}

pub(crate) fn refusal(failure: Failure) -> Error {
    match failure {
        Failure::Device(message) => error!(Target, "{message}"),
        Failure::Type(message) => error!(Type, "{message}"),
        Failure::Buffer(message) => error!(Buffer, "{message}"),
        Failure::Memory(message) => error!(Memory, "{message}"),
    }
}

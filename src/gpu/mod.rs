//! The GPU targets: from a description to launches, and from those to a back end.

mod backend;
mod call;
#[cfg(feature = "cuda")]
pub mod cuda;

mod export;
mod fused;
mod listing;
mod ranges;
mod scatter;
mod segments;
mod sweep;
mod tensor;
mod tile;
#[cfg(feature = "wgpu")]
pub mod webgpu;

use std::sync::Arc;

pub(crate) use backend::check;
pub use call::GpuCall;
pub use export::{Argument, Export, ExportedLaunch};
use foldsmith_balancer::grid::SCRATCH_ALIGNMENT;
use foldsmith_gpu::kernels::Recipe;
use foldsmith_gpu::{Failure, Launch, Shader};
use foldsmith_jit::scalar::Type;
use foldsmith_targets::DefaultFloatMode;
pub(crate) use fused::FusedCode;
pub(crate) use ranges::RangeCode;
pub use segments::DeviceSegments;
pub(crate) use segments::SegmentCode;
pub(crate) use tensor::TensorCode;
pub(crate) use tile::TileCode;

use crate::cache::Cache;
use crate::error::{ensure, error};
use crate::settings::SETTINGS;
use crate::{Error, inspect, process};

/// Kernels by what they are specialised on, which many problems share.
pub(crate) type Shaders = Cache<Recipe, Arc<Shader>>;

fn shader(recipe: Recipe) -> Arc<Shader> {
    let cache = &process::current().caches.shaders;
    if let Some(shader) = cache.get(&recipe) {
        return shader;
    }
    let key = recipe.clone();
    let build = move |subgroups| {
        // Constants are computed while kernels are built.
        let _mode = DefaultFloatMode::enter();
        let kernel = recipe.build(subgroups);
        SETTINGS.dump.iter().for_each(|folder| backend::dump(folder, &kernel, subgroups));
        kernel
    };
    cache.insert(key, Shader::new(build))
}

/// For a log.
fn summary(launches: &[Launch]) -> String {
    format!("launches of [{}] workgroups", inspect::joined(launches.iter().map(|launch| launch.workgroups), ", "))
}

/// The type of indices that stay below `limit`, with room for idle threads beyond.
fn index_type(limit: usize) -> Type {
    if limit < 1 << 31 { Type::U32 } else { Type::U64 }
}

/// The scratch that has room for `aligned_bytes` at any alignment.
fn unaligned_scratch_bytes(aligned_bytes: usize) -> usize {
    if aligned_bytes == 0 { 0 } else { aligned_bytes + SCRATCH_ALIGNMENT }
}

fn check_workgroups(count: usize) -> Result<(), Error> {
    let limit = Launch::MOST_WORKGROUPS;
    ensure!(count <= limit, Shape, "the problem takes {count} workgroups, and a GPU's limit is {limit}");
    Ok(())
}

fn refusal(failure: Failure) -> Error {
    match failure {
        Failure::Device(message) => error!(Target, "{message}"),
        Failure::Type(message) => error!(Type, "{message}"),
        Failure::Buffer(message) => error!(Buffer, "{message}"),
        Failure::Memory(message) => error!(Memory, "{message}"),
    }
}

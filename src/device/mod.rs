//! The public ways to a GPU: calls on device memory, and kernels as source.

mod call;
#[cfg(feature = "cuda")]
pub mod cuda;
mod export;
mod export_call;
#[cfg(feature = "wgpu")]
pub mod webgpu;

pub use call::GpuCall;
pub use export::{Argument, Export, ExportedLaunch};
pub use export_call::ExportCall;

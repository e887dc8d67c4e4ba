//! Tensor reductions: from a description, through a plan and its kernels, to a call.

mod call;
mod code;
mod explain;
mod fused;
mod geometry;
mod kernel;
mod per_axis;
mod recipe;
mod reduce;
mod script;
mod states;
mod walk;

pub use call::Call;
pub use explain::Explanation;
pub(crate) use explain::Listing;
pub(crate) use fused::CpuPrograms;
pub(crate) use geometry::{Geometry, SIZE_LIMIT, axis_set};
pub use kernel::Kernel;
pub(crate) use recipe::{KernelId, KernelList};
pub use reduce::{Order, Reduce};
pub(crate) use states::{Destination, StateKernel};

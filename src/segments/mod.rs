//! Rows of unequal length: segmented reductions, sparse matrix-vector products and lists of tensors.

mod call;
mod cpu;
mod definition;
mod describe;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
pub(crate) mod gpu;
mod grouping;
mod indices;
mod kernel;
pub(crate) mod many;
mod structure;

pub use call::SegmentCall;
pub(crate) use definition::{CheckedSegmentReduce, Numbers};
pub(crate) use describe::Description;
pub use describe::{SegmentReduce, Spmv};
#[cfg(feature = "gpu")]
pub use gpu::DeviceSegments;
#[cfg(feature = "gpu")]
pub(crate) use indices::entry_type;
pub use kernel::SegmentKernel;
pub use many::{ManyCall, ManyKernel, ReduceMany};
pub use structure::Segments;
#[cfg(feature = "gpu")]
pub(crate) use structure::{Extents, check_base};

/// The most entries, sources or features.
pub(crate) const LIMIT: usize = 1 << 38;

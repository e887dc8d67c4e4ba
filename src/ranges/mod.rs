//! Copies or accumulates many ranges in one call.

mod call;
mod copier;
mod cpu;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
pub(crate) mod gpu;
mod requests;
#[cfg(feature = "gpu")]
mod table;

pub use call::RangeCall;
pub use copier::{CopyRanges, RangeCopier};
pub use requests::{RangeRequest, Ranges};

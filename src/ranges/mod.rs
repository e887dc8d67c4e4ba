//! Copies or accumulates many ranges in one call.

mod call;
mod copier;
mod cpu;
mod requests;
#[cfg(feature = "gpu")]
mod table;

pub use call::RangeCall;
pub use copier::{CopyRanges, RangeCopier};
pub use requests::{RangeRequest, Ranges};

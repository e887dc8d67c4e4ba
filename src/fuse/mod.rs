//! Fused reductions: from users' expressions to programs.

mod call;
mod describe;
mod expr;
mod infer;
mod kernel;
mod layers;
mod lower;
mod operators;
mod program;
mod ragged;
mod reducer;
mod stages;

pub use call::FusedCall;
pub use describe::Fuse;
pub use expr::Expr;
pub use kernel::FusedKernel;
pub use layers::{Norm, Softmax};
pub(crate) use lower::{Interval, OverflowChecks};
pub(crate) use ragged::ragged;
pub use reducer::Reducer;

/// The limits on expressions, beside those on any program. `docs/fusion.md` lists them.
mod limits {
    pub use crate::program::limits::*;

    /// Primitive operations in each of the maps, a step, a join, the results and the writes.
    pub const OPERATIONS: usize = 4096;
    pub const DEPTH: usize = 512;
}

//! Fused reductions: from users' expressions to programs that the CPU's walk and the GPU's sweeps carry out.

mod call;
mod describe;
mod expr;
mod formula;
mod kernel;
mod layers;
mod lower;
mod operators;
mod program;
mod ragged;
mod reducer;
mod space;

pub use call::FusedCall;
pub use describe::Fuse;
pub use expr::Expr;
pub(crate) use formula::Formula;
#[cfg(feature = "gpu")]
pub(crate) use kernel::Code;
pub use kernel::FusedKernel;
pub use layers::{Norm, Softmax};
pub(crate) use lower::{Interval, OverflowChecks};
pub(crate) use program::Program;
#[cfg(feature = "gpu")]
pub(crate) use program::{Operand, Storage};
pub(crate) use ragged::ragged;
pub use reducer::Reducer;

/// The stated limits. `docs/fusion.md` lists them.
mod limits {
    pub const INPUTS: usize = 8;
    pub const OUTPUTS: usize = 8;
    pub const SCALARS: usize = 32;
    /// Of all reducers' states together, and of all outputs together.
    pub const WORDS: usize = 256;
    /// Primitive operations in each of the map, the step, the join, the results and the writes.
    pub const OPERATIONS: usize = 4096;
    pub const DEPTH: usize = 512;
    /// Values that pass from a row's results to its writes, and from the scalars to the kernels.
    pub const HANDED_ON: usize = 64;
    /// Inputs, outputs, coordinates along each axis and among the reduced ones, and values handed on.
    pub const OPERANDS: usize = INPUTS + OUTPUTS + foldsmith_balancer::MAX_RANK + 1 + HANDED_ON;
}
pub(crate) use limits::{OPERANDS, OUTPUTS};

//! Fused reductions: the [`Fuse`] builder, and the lowering of its expressions to a program.
//!
//! A user builds untyped [`Expr`] graphs (`expr`, `operators`, `reducer`, and the layers) and lists them as the outputs
//! of a [`Fuse`] (`describe`). Compiling starts in `program`, which checks shapes and makes the operands. It calls
//! `lower`, which gives each expression a type and translates it to the scalar language of the JIT, and then `stages`,
//! which decides in which stage each value is computed. `kernel` and `call` wrap the compiled program.
//!
//! The code uses the manual's words: a *result* is an output with a value for each row, a *write* is an output with a
//! value for each point, and a *map* is the expression that a reduction is applied to.

mod call;
mod cross_entropy;
mod describe;
mod expr;
mod gather;
mod infer;
mod kernel;
mod layer_gradients;
mod lower;
mod norm;
mod operators;
mod position;
mod program;
mod ragged;
mod reducer;
mod reduction_gradient;
mod shapes;
mod softmax;
mod stages;
mod window;

pub use call::FusedCall;
pub use cross_entropy::CrossEntropy;
pub use describe::Fuse;
pub use expr::Expr;
pub use kernel::FusedKernel;
pub use layer_gradients::NormGradient;
pub(crate) use lower::{Interval, OverflowChecks};
pub use norm::Norm;
pub(crate) use ragged::ragged;
pub use reducer::Reducer;
pub use reduction_gradient::ReductionGradient;
pub use softmax::Softmax;

/// The limits on expressions, in addition to those on any program. `docs/fusion.md` lists them.
mod limits {
    pub use crate::program::limits::*;

    /// The most primitive operations in one function: the maps of a stage, a reducer's step or join, all results, or
    /// all writes. It also limits the distinct nodes of the user's expressions.
    pub const OPERATIONS: usize = 4096;
    /// The deepest nesting of an expression.
    pub const DEPTH: usize = 512;
}

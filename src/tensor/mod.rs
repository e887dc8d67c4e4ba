//! Plain reductions of a tensor: programs with one input and one stage.

mod call;
mod checked;
mod kernel;
mod per_axis;
mod reduce;

pub use call::Call;
pub(crate) use checked::CheckedReduce;
pub use kernel::Kernel;
pub use reduce::Reduce;

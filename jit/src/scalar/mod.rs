//! Pure functions of single elements: the language in which reducers are written.

mod cast;
mod expr;
mod function;
pub mod math;
mod ops;
mod types;

pub use expr::{Expr, Graph};
pub use function::{Function, Node, NodeId};
pub use ops::{Binary, Compare, Operation, Shift, Unary};
pub use types::{Scalar, Type};

//! Pure functions of single elements: the language in which reducers are written.

mod bound;
mod cast;
pub mod elementary;
mod expr;
mod format;
mod function;
pub mod math;
mod narrow;
mod ops;
mod rounding;
mod shift;
pub mod trigonometry;
mod types;

pub use bound::{Bound, Source, Tracer};
pub use expr::{Expr, Graph};
pub use function::{Function, Node, NodeId};
pub use ops::{Binary, Compare, Operation, Shift, Unary};
pub use types::{Scalar, Type};

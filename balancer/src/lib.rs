//! Decides who reduces what, in which loops and with how much scratch. Internal to foldsmith: nothing here is a
//! stable API.
//!
//! [`Workload::balance`] shares equal jobs among threads. [`Plan::new`] simplifies a tensor [`Problem`] and picks its
//! loops; [`Phase::schedule`] then fits those to the lengths of one call and balances them, without allocating.
//! [`grid`] plans the same problem for a GPU, and [`segments`] cuts up rows of unequal length for either.

#![forbid(unsafe_code)]

mod balance;
mod band;
mod boxes;
mod describe;
mod dims;
mod form;
pub mod grid;
mod memory;
mod plan;
mod problem;
mod row_tiles;
mod schedule;
pub mod segments;
mod stage;
mod symbolic;
pub mod tuning;
mod walk;

pub use balance::{Assignment, Balance, Workload, share};
pub use band::Band;
pub use boxes::{Extent, for_each_box};
pub use dims::{Dim, Direction, MAX_DIMS};
pub use form::Form;
pub use memory::{Columns, PADDING, StageMemory};
pub use plan::{Phase, Plan};
pub use problem::{Axis, Machine, Operands, Problem, Strides, Traits, Tuple, Work};
pub use row_tiles::{RowTiles, TileSchedule};
pub use schedule::Schedule;
pub use stage::{Access, Stage, Tile};
pub use symbolic::SymbolicSize;
pub use walk::Walk;

/// The elements in a block of the documented order.
pub const BLOCK: usize = 512;
/// The lanes that a block is dealt into.
pub const LANES: usize = 32;
/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 16;

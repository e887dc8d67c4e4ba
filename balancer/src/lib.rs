//! The planner: it chooses a reduction's loops, tiles, threads and scratch from shapes and strides alone. Internal to
//! foldsmith: nothing here is a stable API.
//!
//! For a CPU, [`Plan::new`] simplifies a [`Problem`] and picks its loops. A plan has one or two [`Phase`]s, a phase has
//! a [`Tier`] for each run of reduced axes, and a tier has a [`Walk`]. On each call, [`Phase::schedule`] fits a phase
//! to the call's lengths without allocating, and [`Workload::balance`] shares it among threads. If a program has
//! several stages, [`RowTiles`] first cuts it into tiles of rows, and each stage is planned as one `Problem`.
//!
//! [`grid`] plans the same problem for a GPU, and [`segments`] cuts up rows of unequal length for either.
//! [`contraction`] has the plans of both for problems that reuse their operands. The glossary in
//! `docs/architecture.md` defines the terms.

#![forbid(unsafe_code)]

mod balance;
mod band;
mod boxes;
pub mod contraction;
mod describe;
mod dims;
mod form;
pub mod grid;
mod joined;
mod memory;
mod plan;
mod problem;
mod row_tiles;
mod schedule;
pub mod segments;
pub mod selection;
mod symbolic;
mod tier;
pub mod tuning;
mod walk;

pub use balance::{Assignment, Balance, Workload, share};
pub use band::{Band, Stagger};
pub use boxes::{Extent, for_each_box};
pub use dims::{Dim, Direction, MAX_DIMS};
pub use form::Form;
pub use joined::Joined;
pub use memory::{Columns, PADDING, TierMemory};
pub use plan::{Phase, Plan};
pub use problem::{Axis, Machine, Operands, Problem, Strides, Traits, Tuple, Work};
pub use row_tiles::{RowTiles, TileSchedule, Windows};
pub use schedule::Schedule;
pub use symbolic::SymbolicSize;
pub use tier::{Access, Tier, Tile};
pub use walk::{Walk, deinterleaves, has_adjacent_sources};

/// The number of elements in a block of the order that `docs/numerics.md` defines.
pub const BLOCK: usize = 512;
/// The number of lanes in a block. Element `i` of a block belongs to lane `i % LANES`.
pub const LANES: usize = 32;
/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 16;

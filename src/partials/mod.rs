//! Combines partial results that the caller computes.

mod accumulator;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
pub(crate) mod gpu;
mod group;
mod progress;
mod reduce2d;
mod run;
mod sweeps;
mod tiling;

pub use accumulator::{Accumulate, Accumulator};
pub use group::{GroupReduce, GroupReducer};
pub use reduce2d::{Reduce2d, Reducer2d};
pub use run::GroupRun;
pub(crate) use sweeps::Tile;
pub use tiling::Tiling;

const CACHE_LINE: usize = 64;

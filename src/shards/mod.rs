//! Unfinished states of parts of an array, which merge into the bits of the whole.
//!
//! Users cut the outermost reduced axis, and count in its *rows*. Inside, *positions* count along the outermost reduced
//! run, of which a row may be many.

mod arithmetic;
mod code;
mod entries;
mod entry;
mod format;
mod kernel;
mod lanes;
mod loose;
mod map;
mod passes;
mod payload;
mod problem;
mod rows;
mod shard;
mod state;
mod words;

pub use shard::Shard;
pub use state::ShardState;

//! Unfinished states of parts of an array, which merge into the bits of the whole.
//!
//! Users cut the outermost reduced axis, and count in its *rows*. Inside, *positions* count along the outermost reduced
//! run. That run may span several axes, and then one row has many positions.
//!
//! A state is a list of *entries*, each for a range of positions. An entry is the reduced state of an aligned subtree of
//! blocks, or is *loose*: a part of one block, kept as elements or as partly folded lanes until the rest arrives.
//! A CPU or a GPU computes a shard's entries. Merging and finishing always run on the host.

mod arithmetic;
mod code;
mod entries;
mod entry;
mod format;
mod kernel;
mod lanes;
mod loose;
mod map;
mod on_cpu;
#[cfg(feature = "gpu")]
mod on_gpu;
mod passes;
mod payload;
mod problem;
mod rows;
mod shard;
mod state;
mod view;
mod words;

pub use shard::Shard;
pub use state::ShardState;

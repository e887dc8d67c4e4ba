//! Calls the exported functions as C would, and compares their bits with the Rust API's.
#![allow(clippy::undocumented_unsafe_blocks, reason = "every pointer here is null or to a local")]

mod support;

mod errors;
mod fused;
mod indexing;
mod many;
mod partials;
mod products;
mod ranges;
mod reduce;
mod segments;
mod shards;
mod source;
mod threads;

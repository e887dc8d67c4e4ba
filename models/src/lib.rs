//! Checks the library's hand-written thread protocols with loom, which tries their interleavings and the stale reads that
//! a weakly ordered CPU allows.
//!
//! The protocols are the library's own source files, included by path. Only `sync`, where they get their primitives, is
//! this crate's.

#![cfg(test)]

#[allow(dead_code, reason = "the protocols use only a part")]
#[path = "../../src/error.rs"]
mod error;
mod partials;
mod pool;
mod rig;
mod sync;

use error::{Error, ErrorKind};

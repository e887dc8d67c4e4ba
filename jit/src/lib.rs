//! What a kernel computes, free of any instruction set. Internal to foldsmith: nothing here is a stable API.
//!
//! [`scalar`] expressions define the [`reducer`]s, and [`loops`] spread those over the lanes of the [`vector`] IR.

#![forbid(unsafe_code)]

pub mod in_order;
pub mod loops;
pub mod ragged;
pub mod reducer;
pub mod scalar;
pub mod vector;

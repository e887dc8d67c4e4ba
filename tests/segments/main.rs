//! Segmented reductions and sparse products, against the plain reference.

#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "../support/mod.rs"]
mod support;

mod errors;
mod products;
mod reductions;
mod rows;

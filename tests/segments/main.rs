//! Segmented reductions, sparse products and lists of tensors, against the plain reference.

#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "../support/mod.rs"]
mod support;

mod errors;
mod many;
mod products;
mod reductions;
mod rows;
mod scatter;

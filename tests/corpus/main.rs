//! One fixed set of cases, whose output bits are equal on every target, in the reference and in the digests kept here.
//!
//! The digests make runs on different machines, and of different releases, comparable. So nothing may change a case:
//! not `FOLDSMITH_TEST_SEED`, not `FOLDSMITH_TEST_SCALE`, and no edit. To cover more, add cases with a digest of their own.

#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "../expressions/harness.rs"]
mod harness;
#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "../segments/rows.rs"]
mod rows;
#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "../tensor/case.rs"]
mod tensor_case;
#[path = "../partials/case.rs"]
mod tile_case;

mod digest;
mod inputs;
mod layers;
mod segments;
mod tensors;
mod tiles;

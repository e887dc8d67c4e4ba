//! Fused expressions as a user writes them, against plain formulas, with equal bits on every target.

#[path = "../corpus/digest.rs"]
mod digest;
#[path = "../../examples/own_reducers.rs"]
mod example;
#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "../support/mod.rs"]
mod support;

mod angles;
mod casts;
mod errors;
mod float8;
mod functions;
mod gradients;
mod harness;
mod layers;
mod losses;
mod onednn;
mod overflow;
mod own_reducers;
mod recipes;
mod several_reducers;
mod shifts;
mod types;
mod wide;

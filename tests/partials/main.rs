//! The balancer and the reducers of partial results, through the public API.

#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "../support/mod.rs"]
mod support;

mod case;

mod balancer;
mod errors;
mod groups;
mod misuse;
mod reduce2d;

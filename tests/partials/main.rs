//! The balancer, the reducers of partial results, ranges and shards, through the public API.

#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "../support/mod.rs"]
mod support;

mod case;

mod balancer;
mod errors;
mod groups;
mod misuse;
mod ranges;
mod reduce2d;
mod shards;
#[cfg(all(target_arch = "aarch64", target_os = "linux"))]
mod vector_length;

//! The wgpu target, on the adapter that wgpu's variables choose. Without one, these tests fail.

#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "../tensor/case.rs"]
mod case;
#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "../support/mod.rs"]
mod support;

mod calls;
mod conversions;
mod emulated_f64;
mod export;
mod first_use;
mod fused;
mod gpu;
mod many;
mod numerics;
mod own_kernels;
mod ranges;
mod refusals;
mod segments;
mod splitting;

//! What the test binaries share.
#![allow(dead_code, reason = "each test binary uses only a part")]

pub mod allocations;
pub mod compare;
pub mod data;
#[cfg(feature = "gpu")]
pub mod exports;
pub mod float_mode;
pub mod guarded;
pub mod pools;
pub mod reference;
pub mod refusals;
pub mod settings;
#[cfg(all(target_arch = "aarch64", target_os = "linux"))]
pub mod vector_length;

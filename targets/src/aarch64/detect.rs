//! Which vector extensions this CPU has.

/// Every 64-bit Arm system that Rust's standard library runs on has NEON.
pub(crate) fn has_neon() -> bool {
    cfg!(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))
}

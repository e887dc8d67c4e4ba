//! Which vector extensions this CPU has.

/// Every 64-bit Arm system that Rust's standard library runs on has NEON.
pub(crate) fn has_neon() -> bool {
    cfg!(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))
}

/// Whether NEON can multiply f16 elements and add them to f32 ones.
pub(crate) fn has_fmlal() -> bool {
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("fhm") {
        return true;
    }
    false
}

/// The bytes of an SVE register, which each thread can set for itself, if the CPU and the system have SVE.
#[inline]
pub(crate) fn sve_bytes() -> Option<usize> {
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    if std::arch::is_aarch64_feature_detected!("sve") {
        let bytes;
        // SAFETY: this is `rdvl x0, #1`, which the CPU has. It is spelled out for assemblers that are not set up for SVE.
        unsafe { std::arch::asm!(".inst 0x04bf5020", out("x0") bytes, options(nomem, nostack, preserves_flags)) };
        return Some(bytes);
    }
    None
}

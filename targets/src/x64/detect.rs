//! Which vector extensions this CPU has and its system saves.

/// AVX2, with FMA and F16C.
#[cfg(target_arch = "x86_64")]
pub(crate) fn has_avx2() -> bool {
    let cpuid = raw_cpuid::CpuId::new();
    let has_basics =
        cpuid.get_feature_info().is_some_and(|f| f.has_oxsave() && f.has_avx() && f.has_fma() && f.has_f16c());
    // SAFETY: OSXSAVE, checked first, says that the instruction exists. Bits 1 and 2 are the xmm and ymm state.
    let is_saved = has_basics && unsafe { std::arch::x86_64::_xgetbv(0) } & 0b110 == 0b110;
    is_saved && cpuid.get_extended_feature_info().is_some_and(|features| features.has_avx2())
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn has_avx2() -> bool {
    false
}

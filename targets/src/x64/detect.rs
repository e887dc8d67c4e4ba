//! What kind of CPU this is, and which vector extensions it has and its system saves.

pub(crate) use host::{has_avx2, has_avx512, prefetching};

#[cfg(target_arch = "x86_64")]
mod host {
    use foldsmith_jit::vector::Prefetching;
    use once_cell::race::OnceBox;
    use raw_cpuid::{CpuId, ExtendedFeatures};

    /// The bits of XCR0 for the xmm and ymm registers.
    const AVX_STATE: u64 = 0b110;
    /// And those for the masks, the upper halves of zmm0 to zmm15, and zmm16 to zmm31.
    const AVX512_STATE: u64 = 0b1110_0000 | AVX_STATE;
    /// Of AMD's cores with AVX-512, this family has only the Zen 4.
    const ZEN_4_FAMILY: u8 = 0x19;

    /// AVX2, with FMA and F16C.
    pub(crate) fn has_avx2() -> bool {
        features_beyond_avx(AVX_STATE).is_some_and(|f| f.has_avx2())
    }

    /// AVX-512 F, VL, BW and DQ, with BMI2.
    pub(crate) fn has_avx512() -> bool {
        features_beyond_avx(AVX512_STATE).is_some_and(|f| {
            f.has_avx512f() && f.has_avx512vl() && f.has_avx512bw() && f.has_avx512dq() && f.has_bmi2()
        })
    }

    /// What suits AVX-512 here. Asks only once, since a hypervisor takes microseconds to answer.
    pub(crate) fn prefetching() -> Prefetching {
        static FOUND: OnceBox<Prefetching> = OnceBox::new();
        let ask = || {
            let cpuid = CpuId::new();
            let is_amd = cpuid.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "AuthenticAMD");
            match cpuid.get_feature_info().filter(|_| is_amd).map(|info| info.family_id()) {
                None => Prefetching::Usual,
                Some(ZEN_4_FAMILY) => Prefetching::IntoL2,
                Some(_) => Prefetching::SparingStreams,
            }
        };
        *FOUND.get_or_init(|| Box::new(ask()))
    }

    /// If the CPU has AVX, FMA and F16C, and the system saves `state`.
    fn features_beyond_avx(state: u64) -> Option<ExtendedFeatures> {
        let cpuid = CpuId::new();
        cpuid.get_feature_info().filter(|f| f.has_oxsave() && f.has_avx() && f.has_fma() && f.has_f16c())?;
        // SAFETY: OSXSAVE, checked first, says that the instruction exists.
        let saved = unsafe { std::arch::x86_64::_xgetbv(0) };
        cpuid.get_extended_feature_info().filter(|_| saved & state == state)
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod host {
    use foldsmith_jit::vector::Prefetching;

    pub(crate) fn has_avx2() -> bool {
        false
    }

    pub(crate) fn has_avx512() -> bool {
        false
    }

    pub(crate) fn prefetching() -> Prefetching {
        Prefetching::Usual
    }
}

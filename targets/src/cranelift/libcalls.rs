//! The functions that Cranelift's code calls on an old x86, in place of instructions that it lacks.

use cranelift_codegen::ir::LibCall;

/// On Windows too, where vectors would otherwise be passed through memory.
pub(super) const CONVENTION: &str = if cfg!(target_arch = "x86_64") { "system_v" } else { "isa_default" };

#[cfg(target_arch = "x86_64")]
pub(super) fn address(call: LibCall) -> Option<usize> {
    use std::arch::x86_64::__m128i;
    use std::mem::transmute;

    extern "sysv64" fn fma(a: f64, b: f64, c: f64) -> f64 {
        libm::fma(a, b, c)
    }

    #[allow(improper_ctypes_definitions, reason = "System V passes these in vector registers")]
    extern "sysv64" fn pshufb(bytes: __m128i, picks: __m128i) -> __m128i {
        // SAFETY: any 16 bytes are valid as either type.
        let [bytes, picks] = unsafe { transmute::<[__m128i; 2], [[u8; 16]; 2]>([bytes, picks]) };
        let picked = picks.map(|pick| if pick < 0x80 { bytes[usize::from(pick % 16)] } else { 0 });
        // SAFETY: as above.
        unsafe { transmute::<[u8; 16], __m128i>(picked) }
    }

    match call {
        LibCall::FmaF64 => Some((fma as *const u8).expose_provenance()),
        LibCall::X86Pshufb => Some((pshufb as *const u8).expose_provenance()),
        _ => None,
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn address(_: LibCall) -> Option<usize> {
    None
}

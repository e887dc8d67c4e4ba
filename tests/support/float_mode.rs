//! The calling thread's rounding and flush-to-zero modes.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

pub use register::{ODD_MODES, read};

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    const DEFAULT: u64 = 0x1f80;
    const EXCEPTION_FLAGS: u32 = 0x3f;

    /// Values of MXCSR.
    pub const ODD_MODES: &[(&str, u64)] = &[
        ("flush to zero", DEFAULT | 0x8000),
        ("subnormals are zero", DEFAULT | 0x40),
        ("round down", DEFAULT | 0x2000),
        ("round up", DEFAULT | 0x4000),
        ("flush and truncate", DEFAULT | 0xe040),
    ];

    pub fn read() -> u64 {
        let mut mode = 0u32;
        // SAFETY: stores four bytes into `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode) };
        u64::from(mode & !EXCEPTION_FLAGS)
    }

    pub fn write(mode: u64) {
        let mode = mode as u32;
        // SAFETY: exceptions stay masked. Rust assumes the default mode, but a C host may call in with any.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    /// Values of FPCR.
    pub const ODD_MODES: &[(&str, u64)] = &[
        ("flush to zero", 1 << 24),
        ("flush f16 to zero", 1 << 19),
        ("alternative f16 and default NaN", 3 << 25),
        ("round up", 1 << 22),
        ("round down", 2 << 22),
        ("flush and truncate", 7 << 22),
    ];

    pub fn read() -> u64 {
        let mode;
        // SAFETY: only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode) };
        mode
    }

    pub fn write(mode: u64) {
        // SAFETY: traps stay off. Rust assumes the default mode, but a C host may call in with any.
        unsafe { asm!("msr fpcr, {}", in(reg) mode) };
    }
}

/// Runs `work` in `mode`, and checks that it leaves the mode as it found it.
pub fn within<T>(mode: u64, work: impl FnOnce() -> T) -> T {
    let original = read();
    register::write(mode);
    // A CPU ignores the bits of features that it lacks.
    let before = read();
    let result = work();
    let after = read();
    register::write(original);
    assert_eq!(after, before, "the floating-point mode was changed");
    result
}

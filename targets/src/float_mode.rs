//! Shields kernels from the calling thread's rounding and flush-to-zero modes.

use std::marker::PhantomData;

/// While this lives, the thread rounds to nearest, keeps subnormals and traps on nothing.
pub struct DefaultFloatMode {
    /// The caller's mode, to be restored. It is `None` if that was already the default, because writing the register is
    /// slow.
    callers: Option<control::Word>,
    on_this_thread: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    /// Switches to the default mode until the result is dropped.
    #[inline]
    pub fn enter() -> Self {
        let found = control::read();
        let callers = (found & control::MODE != control::DEFAULT).then_some(found);
        if callers.is_some() {
            control::write(control::DEFAULT);
        }
        Self { callers, on_this_thread: PhantomData }
    }
}

impl Drop for DefaultFloatMode {
    #[inline]
    fn drop(&mut self) {
        self.callers.into_iter().for_each(control::write);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    /// MXCSR. Its low six bits are status flags.
    pub type Word = u32;
    pub const MODE: Word = !0x3f;
    pub const DEFAULT: Word = 0x1f80;

    #[inline]
    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: stores four bytes in `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the word is the mode that Rust assumes, or the one that the thread came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    /// FPCR.
    pub type Word = u64;
    pub const MODE: Word = !0;
    pub const DEFAULT: Word = 0;

    #[inline]
    pub fn read() -> Word {
        let word;
        // SAFETY: reads a register that user code may read.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack, preserves_flags)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the word is the mode that Rust assumes, or the one that the thread came with.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack, preserves_flags)) };
    }
}

/// Elsewhere the thread is taken to be in the default mode.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Word = u32;
    pub const MODE: Word = !0;
    pub const DEFAULT: Word = 0;

    pub fn read() -> Word {
        DEFAULT
    }

    pub fn write(_: Word) {}
}

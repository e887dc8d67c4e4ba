//! Executable memory. No thread can write and execute it at once, and it is unmapped when dropped.

#[cfg_attr(all(target_os = "macos", target_arch = "aarch64"), path = "apple.rs")]
mod mapping;

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use dynasmrt::cache_control;

pub(crate) struct Pages {
    mapping: mapping::Mapping,
    /// All pages with a lower number were ready before these.
    serial: u64,
}

impl Pages {
    pub fn new(code: &[u8]) -> io::Result<Self> {
        static MADE: AtomicU64 = AtomicU64::new(1);
        let mapping = mapping::executable(code)?;
        flush_instruction_cache(&mapping)?;
        Ok(Self { mapping, serial: MADE.fetch_add(1, Ordering::AcqRel) })
    }

    pub fn address(&self, offset: usize) -> *const u8 {
        self.mapping[offset..].as_ptr()
    }

    /// On Arm and RISC-V, each thread must discard what it has already fetched before it runs new code.
    #[inline]
    pub fn prepare_this_thread(&self) {
        thread_local!(static PREPARED_FOR: Cell<u64> = const { Cell::new(0) });
        if cfg!(any(target_arch = "aarch64", target_arch = "riscv64")) && PREPARED_FOR.get() < self.serial {
            cache_control::prepare_for_execution(&self.mapping);
            PREPARED_FOR.set(self.serial);
        }
    }
}

#[cfg(not(windows))]
fn flush_instruction_cache(code: &[u8]) -> io::Result<()> {
    cache_control::synchronize_icache(code);
    Ok(())
}

/// dynasmrt's flush reads the register `ctr_el0`, which Windows on Arm traps.
#[cfg(windows)]
fn flush_instruction_cache(code: &[u8]) -> io::Result<()> {
    use windows_sys::Win32::System::Diagnostics::Debug::FlushInstructionCache;
    use windows_sys::Win32::System::Threading::GetCurrentProcess;

    // SAFETY: the bytes are mapped in this process.
    let has_flushed = unsafe { FlushInstructionCache(GetCurrentProcess(), code.as_ptr().cast(), code.len()) } != 0;
    if has_flushed { Ok(()) } else { Err(io::Error::last_os_error()) }
}

//! Pages on Apple silicon. A hardened process may only run code from `MAP_JIT` pages, which each thread sees either as
//! writable or as executable.

use std::ops::Deref;
use std::{io, ptr, slice};

pub(super) struct Mapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: the pages are owned, and never written again once they are shared.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

pub(super) fn executable(code: &[u8]) -> io::Result<Mapping> {
    let (protection, flags) =
        (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_JIT);
    // SAFETY: maps new pages, and touches no others.
    let start = unsafe { libc::mmap(ptr::null_mut(), code.len(), protection, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the pages have room for the code, and this thread runs no generated code while it may write to them.
    unsafe {
        libc::pthread_jit_write_protect_np(0);
        start.cast::<u8>().copy_from_nonoverlapping(code.as_ptr(), code.len());
        libc::pthread_jit_write_protect_np(1);
    }
    Ok(Mapping { start: start.cast(), len: code.len() })
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the pages are readable for as long as they are mapped.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: these are the pages that `executable` mapped.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}

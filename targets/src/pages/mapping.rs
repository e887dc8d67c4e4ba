//! Pages that are first writable, and then executable.

use std::io;

pub(super) use memmap2::Mmap as Mapping;
use memmap2::MmapMut;

pub(super) fn executable(code: &[u8]) -> io::Result<Mapping> {
    let mut writable = MmapMut::map_anon(code.len())?;
    writable.copy_from_slice(code);
    writable.make_exec()
}

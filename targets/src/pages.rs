//! Executable memory. It is never writable and executable at once, and is unmapped when dropped.

use std::io;

use memmap2::{Mmap, MmapMut};

pub(crate) struct Pages(Mmap);

impl Pages {
    pub fn new(code: &[u8]) -> io::Result<Self> {
        let mut writable = MmapMut::map_anon(code.len())?;
        writable.copy_from_slice(code);
        writable.make_exec().map(Self)
    }

    pub fn address(&self, offset: usize) -> *const u8 {
        self.0[offset..].as_ptr()
    }
}

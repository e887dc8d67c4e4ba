//! Working memory for calls whose caller brings none.

use std::cell::Cell;

use crate::Error;
use crate::error::error;

/// Scratch is used from its first multiple of this, so a buffer needs that much more room than its contents.
pub(crate) const ALIGNMENT: usize = 64;

thread_local! {
    static KEPT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The buffer that this thread keeps between calls. It is taken out meanwhile, since a pool may run another call here.
pub(crate) struct Kept(Vec<u8>);

impl Kept {
    #[inline]
    pub fn take(bytes: usize) -> Result<Self, Error> {
        // A thread that is exiting keeps none.
        let buffer = KEPT.try_with(Cell::take).unwrap_or_default();
        if buffer.len() >= bytes { Ok(Self(buffer)) } else { Self::allocate(bytes) }
    }

    #[cold]
    fn allocate(bytes: usize) -> Result<Self, Error> {
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(bytes).map_err(|_| error!(Memory, "no memory for {bytes} bytes of scratch"))?;
        buffer.resize(bytes, 0);
        Ok(Self(buffer))
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Kept {
    #[inline]
    fn drop(&mut self) {
        let _ = KEPT.try_with(|kept| kept.set(std::mem::take(&mut self.0)));
    }
}

//! Working memory for calls whose caller brings none.

use std::cell::Cell;

use crate::Error;
use crate::error::error;

/// Scratch is used from its first multiple of this, so a buffer needs that much more room than its contents.
pub(crate) const ALIGNMENT: usize = 64;

thread_local! {
    static KEPT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Lends `work` at least `bytes` from a buffer that the thread keeps for its next call.
#[inline]
pub(crate) fn with_kept<T>(bytes: usize, work: impl FnOnce(&mut [u8]) -> T) -> Result<T, Error> {
    // Taking the buffer lets a pool run another call on this thread meanwhile. While the thread exits, none is kept.
    let mut buffer = KEPT.try_with(Cell::take).unwrap_or_default();
    if buffer.len() < bytes {
        buffer = Vec::new();
        buffer.try_reserve_exact(bytes).map_err(|_| error!(Memory, "no memory for {bytes} bytes of scratch"))?;
        buffer.resize(bytes, 0);
    }
    let result = work(&mut buffer);
    let _ = KEPT.try_with(|kept| kept.set(buffer));
    Ok(result)
}

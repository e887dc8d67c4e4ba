//! A call's working memory.

use std::cell::Cell;

use crate::buffer::{Buffer, Region};
use crate::dtype::DType;
use crate::error::{Error, ensure, error};

/// Scratch is used from its first multiple of this, so a buffer needs that much more room than its contents.
pub(crate) const ALIGNMENT: usize = 64;

thread_local! {
    static KEPT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Working memory in the host's address space, which stays valid while this lives.
pub(crate) struct Scratch {
    /// A multiple of [`ALIGNMENT`].
    pub address: usize,
    _kept: Option<Kept>,
}

impl Scratch {
    /// The caller's memory if there is any, and otherwise the thread's own. `bytes` includes room for the alignment.
    #[inline(always)]
    pub fn new(given: Option<&mut [u8]>, bytes: usize, buffers: &[Buffer]) -> Result<Self, Error> {
        let mut kept = None;
        let start = match given {
            Some(given) => {
                let address = given.as_mut_ptr().expose_provenance();
                check((0, Region { dtype: DType::U8, address, bytes: given.len() }), bytes, buffers)?;
                address
            }
            None => kept.insert(Kept::take(bytes)?).0.as_mut_ptr().expose_provenance(),
        };
        Ok(Self { address: start.next_multiple_of(ALIGNMENT), _kept: kept })
    }
}

/// Refuses a caller's scratch that has fewer than `bytes`, or overlaps a buffer of the call.
#[inline]
pub(crate) fn check((space, scratch): Buffer, bytes: usize, buffers: &[Buffer]) -> Result<(), Error> {
    let used = scratch.first(bytes, DType::U8, "scratch")?;
    let overlaps = |&(own_space, buffer): &Buffer| own_space == space && buffer.overlaps(used);
    ensure!(!buffers.iter().any(overlaps), Buffer, "the scratch overlaps a buffer");
    Ok(())
}

/// The buffer that this thread keeps between calls. It is taken out meanwhile, since a pool may run another call here.
struct Kept(Vec<u8>);

impl Kept {
    #[inline(always)]
    fn take(bytes: usize) -> Result<Self, Error> {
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
}

impl Drop for Kept {
    #[inline(always)]
    fn drop(&mut self) {
        let _ = KEPT.try_with(|kept| kept.set(std::mem::take(&mut self.0)));
    }
}

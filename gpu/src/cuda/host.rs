//! Runs launches on copies of host memory.

use cudarc::driver::{result, sys};

use super::{Allocation, Driver, check, failure};
use crate::{Failure, Launch, Staged};

/// A stream of the current context that waits for no other.
///
/// The driver's per-thread streams are no substitute: with them, threads that exit together deadlocked in driver 580.
struct OwnStream(sys::CUstream);

impl OwnStream {
    fn new() -> Result<Self, Failure> {
        let created = result::stream::create(result::stream::StreamKind::NonBlocking);
        created.map(Self).map_err(|error| failure("make a stream", error))
    }
}

impl Drop for OwnStream {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle. The driver keeps the stream until its work is done.
        let _ = unsafe { result::stream::destroy(self.0) };
    }
}

impl Driver {
    fn has_context(&self) -> bool {
        result::ctx::get_current().is_ok_and(|context| context.is_some())
    }

    /// Runs `launches` on copies of host memory, in the current context or else on the first device, and waits.
    ///
    /// # Safety
    /// The launches must stay within their bindings, and those within the memories.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub unsafe fn run(&self, launches: &[Launch], memories: &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Failure> {
        let _entered = (!self.has_context()).then(|| self.enter(0)).transpose()?;
        let own = OwnStream::new()?;
        let stream = own.0;
        // SAFETY: the stream outlives the allocations, each copy is of a whole allocation, and pageable host memory is
        // done with when a copy returns.
        unsafe {
            let allocations: Vec<Allocation> =
                memories.iter().map(|staged| self.allocate(staged.bytes(), stream.cast())).collect::<Result<_, _>>()?;
            let addresses: Vec<u64> = allocations.iter().map(|allocation| allocation.address).collect();
            for (staged, &address) in memories.iter().zip(&addresses) {
                let bytes = staged.initial().unwrap_or_default();
                check(
                    "copy to its device",
                    sys::cuMemcpyHtoDAsync_v2(address, bytes.as_ptr().cast(), bytes.len(), stream),
                )?;
            }
            self.launch(launches, &addresses, stream.cast())?;
            check("run a kernel", sys::cuStreamSynchronize(stream))?;
            let returned = memories.iter().zip(addresses).filter(|(staged, _)| staged.is_returned());
            let download = |(staged, address): (&Staged, u64)| {
                let mut bytes = Failure::zeros(staged.bytes())?;
                check(
                    "copy from its device",
                    sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), address, bytes.len(), stream),
                )?;
                Ok(bytes)
            };
            returned.map(download).collect()
        }
    }
}

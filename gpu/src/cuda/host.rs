//! Runs launches on copies of host memory.

use std::ffi::c_uint;

use cudarc::driver::sys::{CUstream, CUstream_flags};

use super::api::Api;
use super::capture::OutsideCaptures;
use super::{Allocation, Driver};
use crate::{Failure, Launch, Staged};

/// A stream of the current context that waits for no other.
///
/// The driver's per-thread streams are no substitute: with them, threads that exit together deadlocked in driver 580.
struct OwnStream<'a>(&'a Api, CUstream);

impl<'a> OwnStream<'a> {
    fn new(api: &'a Api) -> Result<Self, Failure> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as c_uint;
        // SAFETY: the call writes the stream.
        Ok(Self(api, unsafe { api.fetch("make a stream", |stream| (api.cuStreamCreate)(stream, flags)) }?))
    }
}

impl Drop for OwnStream<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle. The driver keeps the stream until its work is done.
        unsafe { (self.0.cuStreamDestroy_v2)(self.1) };
    }
}

impl Driver {
    /// Runs `launches` on copies of host memory, in the current context or else on the first device, and waits.
    ///
    /// # Safety
    /// The launches must stay within their bindings, and those within the memories.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub unsafe fn run(&'static self, launches: &[Launch], memories: &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Failure> {
        let api = &self.api;
        let _entered = self.current_context().is_none().then(|| self.enter(0)).transpose()?;
        let (_outside, own) = (OutsideCaptures::enter(api)?, OwnStream::new(api)?);
        let stream = own.1;
        // SAFETY: the stream outlives the allocations, each copy is of a whole allocation, and pageable host memory is
        // done with when a copy returns.
        unsafe {
            let allocations: Vec<Allocation> =
                memories.iter().map(|staged| self.allocate(staged.bytes(), stream.cast())).collect::<Result<_, _>>()?;
            let addresses: Vec<u64> = allocations.iter().map(|allocation| allocation.address).collect();
            for (staged, &address) in memories.iter().zip(&addresses) {
                let bytes = staged.initial().unwrap_or_default();
                api.check(
                    "copy to its device",
                    (api.cuMemcpyHtoDAsync_v2)(address, bytes.as_ptr().cast(), bytes.len(), stream),
                )?;
            }
            self.launch(launches, &addresses, stream.cast())?;
            api.check("run a kernel", (api.cuStreamSynchronize)(stream))?;
            let returned = memories.iter().zip(addresses).filter(|(staged, _)| staged.is_returned());
            let download = |(staged, address): (&Staged, u64)| {
                let mut bytes = Failure::zeros(staged.bytes())?;
                api.check(
                    "copy from its device",
                    (api.cuMemcpyDtoHAsync_v2)(bytes.as_mut_ptr().cast(), address, bytes.len(), stream),
                )?;
                Ok(bytes)
            };
            returned.map(download).collect()
        }
    }
}

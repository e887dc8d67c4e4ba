//! Runs launches on copies of host memory.

use std::ffi::{c_uint, c_void};

use cudarc::driver::sys::{CUstream, CUstream_flags};

use super::api::Api;
use super::capture::{OutsideCaptures, is_capturing};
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
        let _entered = self.current_context().is_none().then(|| self.enter(0)).transpose()?;
        let (_outside, own) = (OutsideCaptures::enter(&self.api)?, OwnStream::new(&self.api)?);
        // SAFETY: passed on, and the stream outlives the call.
        unsafe { self.run_on_stream(launches, &[], memories, own.1.cast()) }
    }

    /// Runs `launches` on `stream`, waits, and returns the contents of the outputs among `memories`. The launches' first
    /// memories are already on the device, at the `resident` addresses, and `memories` are those that follow.
    ///
    /// # Safety
    /// As for [`run`](Self::run). `stream` must be null or a stream of the current context.
    ///
    /// # Errors
    /// If the stream is being captured, if memory runs out, or if the driver fails.
    pub unsafe fn run_on_stream(
        &'static self,
        launches: &[Launch],
        resident: &[u64],
        memories: &[Staged<'_>],
        stream: *mut c_void,
    ) -> Result<Vec<Vec<u8>>, Failure> {
        let (api, stream) = (&self.api, stream.cast());
        // SAFETY: the stream outlives the allocations, each copy is of a whole allocation, and pageable host memory is
        // done with when a copy returns.
        unsafe {
            let _outside = enter_uncaptured(api, stream)?;
            let allocations: Vec<Allocation> =
                memories.iter().map(|staged| self.allocate(staged.bytes(), stream.cast())).collect::<Result<_, _>>()?;
            let addresses: Vec<u64> = allocations.iter().map(|allocation| allocation.address).collect();
            for (staged, &address) in memories.iter().zip(&addresses) {
                staged.initial().map_or(Ok(()), |bytes| self.upload(bytes, address, stream.cast()))?;
            }
            self.launch(launches, &[resident, &addresses].concat(), stream.cast())?;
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

    /// Queues a copy of `bytes` to the device. The driver has read pageable memory when this returns.
    ///
    /// # Safety
    /// `address` must have room for the bytes, and `stream` must be null or a stream. Pinned bytes must last until the
    /// stream has made the copy.
    ///
    /// # Errors
    /// If the stream is being captured, or the driver fails.
    pub unsafe fn upload(&self, bytes: &[u8], address: u64, stream: *mut c_void) -> Result<(), Failure> {
        let (api, stream) = (&self.api, stream.cast());
        // SAFETY: the caller's promise.
        unsafe {
            let _outside = enter_uncaptured(api, stream)?;
            let status = (api.cuMemcpyHtoDAsync_v2)(address, bytes.as_ptr().cast(), bytes.len(), stream);
            api.check("copy to its device", status)
        }
    }
}

/// Refuses a stream that is being captured, since a graph can neither wait for results nor keep our host memory.
///
/// # Safety
/// `stream` must be null or a stream.
unsafe fn enter_uncaptured(api: &Api, stream: CUstream) -> Result<OutsideCaptures<'_>, Failure> {
    // SAFETY: passed on.
    if unsafe { is_capturing(api, stream) }? {
        let message = "this call copies between the host and the device, so it cannot be captured in a graph";
        return Err(Failure::Device(message.to_owned()));
    }
    OutsideCaptures::enter(api)
}

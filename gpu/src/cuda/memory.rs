//! Device memory for one call.

use std::ffi::c_void;

use cudarc::driver::sys::{CUdevice_attribute, CUstream};

use super::api::Api;
use super::capture::{OutsideCaptures, is_capturing};
use super::{Driver, attribute};
use crate::Failure;

/// Virtual GPUs and Windows' TCC mode may have no memory pools.
pub(super) const HAS_POOLS: CUdevice_attribute = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;

/// Device memory that is freed after the work on its stream. Without memory pools, dropping it waits for that work.
pub struct Allocation<'a> {
    /// Its start, aligned to 256 bytes.
    pub address: u64,
    api: &'a Api,
    stream: CUstream,
    is_pooled: bool,
}

impl Drop for Allocation<'_> {
    fn drop(&mut self) {
        let api = self.api;
        // SAFETY: `allocate` made it in the same way, and its caller keeps the stream valid.
        unsafe {
            if self.is_pooled {
                (api.cuMemFreeAsync)(self.address, self.stream);
            } else {
                let _outside = OutsideCaptures::enter(api);
                (api.cuStreamSynchronize)(self.stream);
                (api.cuMemFree_v2)(self.address);
            }
        }
    }
}

impl Driver {
    /// # Safety
    /// `stream` must be null or a stream of the current context, until the allocation is dropped.
    ///
    /// # Errors
    /// If the device has no room, or has no memory pools and the stream is being captured.
    pub unsafe fn allocate(&self, bytes: usize, stream: *mut c_void) -> Result<Allocation<'_>, Failure> {
        let (api, what, stream) = (&self.api, format!("allocate {bytes} bytes"), stream.cast());
        let is_pooled = self.all_have_pools || self.current_device_has_pools()?;
        // SAFETY: the caller vouches for the stream, and either call writes the address.
        let address = unsafe {
            if is_pooled {
                api.fetch(&what, |address| (api.cuMemAllocAsync)(address, bytes.max(1), stream))?
            } else if is_capturing(api, stream)? {
                let message =
                    "this GPU has no memory pools, so a call that is captured in a graph must be given scratch";
                return Err(Failure::Buffer(message.to_owned()));
            } else {
                let _outside = OutsideCaptures::enter(api)?;
                api.fetch(&what, |address| (api.cuMemAlloc_v2)(address, bytes.max(1)))?
            }
        };
        Ok(Allocation { address, api, stream, is_pooled })
    }

    fn current_device_has_pools(&self) -> Result<bool, Failure> {
        let api = &self.api;
        // SAFETY: the call writes the device.
        let device = unsafe { api.fetch("find its device", |device| (api.cuCtxGetDevice)(device)) }?;
        Ok(attribute(api, device, HAS_POOLS)? != 0)
    }
}

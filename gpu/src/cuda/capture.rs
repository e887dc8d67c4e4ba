//! Detects the host's CUDA graph captures, and keeps our own driver calls from invalidating them.

use std::ffi::c_uint;
use std::marker::PhantomData;

use cudarc::driver::sys::{CUstream, CUstreamCaptureMode, CUstreamCaptureStatus};

use super::api::Api;
use crate::Failure;

/// # Safety
/// `stream` must be null or a stream.
pub(super) unsafe fn is_capturing(api: &Api, stream: CUstream) -> Result<bool, Failure> {
    // SAFETY: the caller vouches for the stream, and the call writes the status.
    let status = unsafe { api.fetch("use the stream", |status| (api.cuStreamIsCapturing)(stream, status)) }?;
    Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE as c_uint)
}

/// Tells the driver that what this thread does meanwhile is no part of any capture.
///
/// By default, a thread that waits for or frees anything invalidates the captures of other streams and threads, and we
/// have no way to find out whether there are any.
pub(super) struct OutsideCaptures<'a> {
    api: &'a Api,
    other_mode: c_uint,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl<'a> OutsideCaptures<'a> {
    pub fn enter(api: &'a Api) -> Result<Self, Failure> {
        let mut other_mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as c_uint;
        // SAFETY: the call swaps a valid mode for the thread's.
        api.check("set its capture mode", unsafe { (api.cuThreadExchangeStreamCaptureMode)(&mut other_mode) })?;
        Ok(Self { api, other_mode, stays_on_its_thread: PhantomData })
    }
}

impl Drop for OutsideCaptures<'_> {
    fn drop(&mut self) {
        // SAFETY: as in `enter`.
        unsafe { (self.api.cuThreadExchangeStreamCaptureMode)(&mut self.other_mode) };
    }
}

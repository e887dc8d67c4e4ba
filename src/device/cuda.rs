//! Runs kernels of [`Target::Cuda`] on the caller's device memory and stream.
//!
//! ```no_run
//! use foldsmith::cuda::{Memory, Stream};
//! use foldsmith::{DType, Op, Reduce, Target};
//!
//! # let (x, sums, scratch, stream) = (0, 0, 0, std::ptr::null_mut());
//! let kernel = Reduce::new(Op::Sum, DType::F32, &[4096, 3072]).axes(&[0]).target(Target::Cuda).compile()?;
//! let call = kernel.gpu_call().input(Memory::new(x, 4096 * 3072 * 4)).output(Memory::new(sums, 3072 * 4));
//! // SAFETY: these are allocations of those sizes, which outlive the work on the stream.
//! unsafe { call.scratch(Memory::new(scratch, kernel.scratch_bytes())).launch(Stream::new(stream))? };
//! # Ok::<(), foldsmith::Error>(())
//! ```

use std::ffi::c_void;

use foldsmith_gpu::cuda::Driver;
use smallvec::SmallVec;

use super::GpuCall;
use super::call::{DeviceLocation, Job};
use crate::gpu::refusal;
use crate::{Error, Target};

/// Bytes of device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    address: u64,
    bytes: usize,
}

impl Memory {
    /// The `bytes` from a `CUdeviceptr`.
    pub fn new(address: u64, bytes: usize) -> Self {
        Self { address, bytes }
    }
}

/// Where work is put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    handle: usize,
    device: Option<usize>,
}

impl Stream {
    /// A `CUstream` or `cudaStream_t` of the context that is current at the launch. Null is its default stream.
    pub fn new(handle: *mut c_void) -> Self {
        Self { handle: handle.expose_provenance(), device: None }
    }

    /// Makes the primary context of this device current during the launch. That is the context of CUDA's runtime.
    #[must_use]
    pub fn on_device(self, ordinal: usize) -> Self {
        Self { device: Some(ordinal), ..self }
    }
}

impl GpuCall<'_, Memory> {
    /// Puts the kernel on `stream`, and returns without waiting for it.
    ///
    /// With scratch, it neither copies, allocates device memory nor synchronises, so it can be captured in a graph.
    /// Without, scratch comes from the stream's memory pool, and on a GPU that has no pools the call waits for the stream.
    ///
    /// A kernel's first call may wait for the GPU's queued work, while the driver loads it and unloads dropped ones.
    /// Buffers that are not aligned to 16 bytes need other code, which the first such call compiles.
    ///
    /// # Safety
    /// `stream` must be a stream. Each memory must be what it claims, on that stream's device, and until the kernel
    /// has run no other work may write to the input or touch the results' places or the scratch.
    ///
    /// # Errors
    /// If the kernel is for another target; if a buffer is missing, too short, misaligned or overlaps another; if the
    /// shape does not fit; or if the driver refuses.
    pub unsafe fn launch(self, stream: Stream) -> Result<(), Error> {
        let Job { launches, memories, scratch, scratch_bytes, report } = self
            .check(Target::Cuda, |memory| DeviceLocation { space: 0, address: memory.address, bytes: memory.bytes })?;
        let handle = std::ptr::with_exposed_provenance_mut(stream.handle);
        let launch = || {
            let driver = Driver::get()?;
            let _entered = stream.device.map(|device| driver.enter(device)).transpose()?;
            // SAFETY: the caller vouches for the stream.
            let own = (scratch.is_none() && scratch_bytes > 0)
                .then(|| unsafe { driver.allocate(scratch_bytes, handle) })
                .transpose()?;
            let scratch =
                scratch.map(|(memory, skip)| memory.address + skip as u64).or(own.as_ref().map(|own| own.address));
            // Segments without partial results still bind the scratch, with no bytes.
            let addresses: SmallVec<[u64; 4]> =
                memories.iter().map(|memory| memory.address).chain([scratch.unwrap_or(0)]).collect();
            // SAFETY: the memories were checked to be large enough, and the caller vouches that they are real.
            unsafe { driver.launch(&launches, &addresses, handle) }
        };
        launch().map(|()| report.send(&launches)).map_err(refusal)
    }
}

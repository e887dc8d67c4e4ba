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

use foldsmith_gpu::Failure;
use foldsmith_gpu::cuda::{Driver, Entered};
use smallvec::SmallVec;

use super::GpuCall;
use super::call::{DeviceLocation, Job};
use crate::buffer::Region;
use crate::gpu::refusal;
use crate::{Error, Output, Shard, ShardState, Target};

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

    fn location(&self) -> DeviceLocation {
        DeviceLocation { space: 0, address: self.address, bytes: self.bytes }
    }
}

/// The CUDA stream that work is queued on.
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

    fn handle(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.handle)
    }

    /// Makes the context of the stream's device current, if it names a device, until the result is dropped.
    fn enter(self) -> Result<Option<Entered<'static>>, Failure> {
        let driver = Driver::get()?;
        self.device.map(|device| driver.enter(device)).transpose()
    }

    /// Calls `work` with the driver and the stream's handle, in the stream's context.
    fn with_driver(self, work: impl FnOnce(&'static Driver, *mut c_void) -> Result<(), Failure>) -> Result<(), Error> {
        self.enter().and_then(|_entered| work(Driver::get()?, self.handle())).map_err(refusal)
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
        let Job { launches, memories, scratch, scratch_bytes, report } = self.check(Target::Cuda, Memory::location)?;
        stream.with_driver(|driver, handle| {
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
        })?;
        report.send(&launches);
        Ok(())
    }
}

impl Shard<'_> {
    /// Reduces a shard that lies in device memory, after the work that is on `stream`, and waits for the result. Only the
    /// state and the elements of the two blocks that the shard's ends cut are copied to the host.
    ///
    /// The description's target must be [`Target::Cuda`] or left out. Working memory comes from the stream's memory pool.
    ///
    /// # Safety
    /// `stream` must be a stream. `input` must be what it claims, on that stream's device, and no other work may write
    /// to it until this returns.
    ///
    /// # Errors
    /// As for [`reduce`](Self::reduce). Also if `input` is misaligned, if `stream` is being captured in a graph, or if
    /// the driver refuses.
    pub unsafe fn reduce_cuda(self, input: Memory, stream: Stream) -> Result<ShardState, Error> {
        let (_, Region { address, bytes, .. }) = input.location().bytes()?;
        // Kernels are compiled for the context that is current, so it is entered before they are.
        let _entered = stream.enter().map_err(refusal)?;
        self.reduce_in_cuda_memory(address, bytes, &|launches, others| {
            // SAFETY: the launches stay within the input's bytes and the other memories. The caller vouches for the rest.
            let run = |driver: &'static Driver| unsafe {
                driver.run_on_stream(launches, &[input.address], others, stream.handle())
            };
            Driver::get().and_then(run).map_err(refusal)
        })
    }
}

impl ShardState {
    /// As [`finish`](Self::finish), into device memory. The host computes the results, and `stream` copies them.
    ///
    /// # Safety
    /// `stream` must be a stream. Each output must be what it claims, on that stream's device, and no other work may
    /// touch it until the stream has made the copy.
    ///
    /// # Errors
    /// As for `finish`. Also if `stream` is being captured in a graph, or if the driver refuses.
    pub unsafe fn finish_cuda(&self, outputs: &[Memory], stream: Stream) -> Result<(), Error> {
        let dtype = self.output_dtype();
        let typed = |memory: &Memory| Ok(Region { dtype, ..memory.location().bytes()?.1 });
        let regions = self.check_outputs(&outputs.iter().map(typed).collect::<Result<Vec<_>, Error>>()?)?;
        let room = |region: &Region| Failure::zeros(region.bytes).map_err(refusal);
        let mut results: Vec<Vec<u8>> = regions.iter().map(room).collect::<Result<_, _>>()?;
        self.finish(results.iter_mut().map(|bytes| Output::from_bytes(dtype, bytes)))?;
        stream.with_driver(|driver, handle| {
            let mut copies = outputs.iter().zip(&results).filter(|(_, bytes)| !bytes.is_empty());
            // SAFETY: each output was checked to be large enough, and the caller vouches for the rest.
            copies.try_for_each(|(output, bytes)| unsafe { driver.upload(bytes, output.address, handle) })
        })
    }
}

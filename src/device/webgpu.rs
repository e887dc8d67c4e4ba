//! Runs kernels of [`Target::Wgpu`] on the caller's device, buffers and command encoder.
//!
//! This module takes the types of wgpu 31.
//!
//! ```no_run
//! use foldsmith::{DType, Op, Reduce, Target, webgpu};
//!
//! # fn record(device: &wgpu::Device, x: &wgpu::Buffer, sums: &wgpu::Buffer) -> Result<(), foldsmith::Error> {
//! let gpu = webgpu::Device::new(device);
//! let kernel = Reduce::new(Op::Sum, DType::F32, &[4096, 3072]).axes(&[0]).target(Target::Wgpu).compile()?;
//! let mut encoder = device.create_command_encoder(&Default::default());
//! kernel.gpu_call().input(x.slice(..)).output(sums.slice(..)).encode(&gpu, &mut encoder)?;
//! # Ok(())
//! # }
//! ```

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use foldsmith_gpu::webgpu::{self, Memory};
use smallvec::SmallVec;
use wgpu::{Buffer, BufferSlice, CommandEncoder};

use super::GpuCall;
use super::call::{DeviceLocation, Job};
use crate::gpu::refusal;
use crate::{Error, Target};

/// A `wgpu::Device`, and the pipelines that have been compiled for it. Clones share those, so make one and keep it.
#[derive(Clone)]
pub struct Device(Arc<webgpu::Device>);

impl Device {
    /// Kernels use the features `SUBGROUP`, `SHADER_F64` and `SHADER_INT64` if `device` was requested with them.
    pub fn new(device: &wgpu::Device) -> Self {
        Self(Arc::new(webgpu::Device::new(device.clone())))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").finish_non_exhaustive()
    }
}

impl<'b> GpuCall<'_, BufferSlice<'b>> {
    /// Records the kernel as one compute pass of `encoder`, which must be of `device`. It submits nothing.
    ///
    /// Buffers need the usage `STORAGE`. Slices that do not overlap may be of one buffer. A kernel's first call on a
    /// device compiles its pipelines, and so may the first with another alignment or number of bindings.
    ///
    /// # Errors
    /// If the kernel is for another target; if a buffer is missing, too short, misaligned, overlaps another or cannot
    /// be bound; if the shape does not fit; or if the device lacks a type, has no room or is lost. Then nothing has
    /// been recorded.
    pub fn encode(self, device: &Device, encoder: &mut CommandEncoder) -> Result<(), Error> {
        let seen = RefCell::new(SmallVec::<[&Buffer; 4]>::new());
        let place = |slice: &BufferSlice<'b>| {
            let mut seen = seen.borrow_mut();
            seen.push(slice.buffer());
            let space = seen.iter().take_while(|&&buffer| buffer != slice.buffer()).count() as u64;
            DeviceLocation {
                space,
                address: slice.offset(),
                bytes: usize::try_from(slice.size()).unwrap_or(usize::MAX),
            }
        };
        let Job { launches, memories, scratch, scratch_bytes, report } = self.check(Target::Wgpu, place)?;
        let own = (scratch.is_none() && scratch_bytes > 0).then(|| device.0.allocate(scratch_bytes));
        let own = own.transpose().map_err(refusal)?;
        let scratch = scratch.map(|(slice, skip)| (slice.buffer(), slice.offset() + skip as u64));
        let scratch = scratch.or(own.as_ref().map(|buffer| (buffer, 0)));
        let memories: SmallVec<[Memory; 4]> =
            memories.iter().map(|slice| (slice.buffer(), slice.offset())).chain(scratch).collect();
        device.0.encode(&launches, &memories, encoder).map(|()| report.send(&launches)).map_err(refusal)
    }
}

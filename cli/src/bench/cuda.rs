//! The first NVIDIA GPU, as a device to time.

use std::sync::Arc;

use anyhow::{Context, Result};
use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaSlice, CudaStream, DevicePtr, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use foldsmith::cuda::{Memory, Stream};

use super::gpu::{Device, Work};
use crate::print;

/// These are what read.ptx is written for.
const VECTOR_BYTES: usize = 16;
const THREADS_PER_BLOCK: u32 = 256;
const VECTORS_PER_BLOCK: usize = 1024;

pub struct Cuda {
    name: String,
    stream: Arc<CudaStream>,
    start: CudaEvent,
    end: CudaEvent,
    read: CudaFunction,
    sink: CudaSlice<u32>,
}

impl Cuda {
    /// Without a driver cudarc panics, so `Target::check` has to come first.
    pub fn open() -> Result<Self> {
        let context = CudaContext::new(0).context("cannot open the GPU")?;
        // SAFETY: all work goes on one stream. The events that would order several streams take time of their own.
        unsafe { context.disable_event_tracking() };
        let stream = context.default_stream();
        let event = || context.new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        Ok(Self {
            name: context.name()?,
            start: event()?,
            end: event()?,
            read: context.load_module(Ptx::from_src(include_str!("read.ptx")))?.load_function("read")?,
            sink: stream.alloc_zeros(1)?,
            stream,
        })
    }

    fn sample(&self, evicting: &CudaSlice<u8>, work: &Work<'_, CudaSlice<u8>>) -> Result<f64> {
        self.queue(&Work::Read(evicting))?;
        self.start.record(&self.stream)?;
        self.queue(work)?;
        self.end.record(&self.stream)?;
        Ok(f64::from(self.start.elapsed_ms(&self.end)?) / 1e3)
    }

    fn queue(&self, work: &Work<'_, CudaSlice<u8>>) -> Result<()> {
        match *work {
            Work::Read(buffer) => {
                let vectors = buffer.len() / VECTOR_BYTES;
                let blocks = u32::try_from(vectors.div_ceil(VECTORS_PER_BLOCK).max(1))?;
                let config = LaunchConfig {
                    grid_dim: (blocks, 1, 1),
                    block_dim: (THREADS_PER_BLOCK, 1, 1),
                    shared_mem_bytes: 0,
                };
                let (vectors, mut launch) = (vectors as u64, self.stream.launch_builder(&self.read));
                // SAFETY: these are the kernel's parameters. It reads only the buffer, and writes only the sink.
                unsafe { launch.arg(buffer).arg(&vectors).arg(&self.sink).launch(config) }?;
            }
            Work::Call { kernel, inputs, outputs, scratch } => {
                let memory = |buffer: &CudaSlice<u8>| Memory::new(buffer.device_ptr(&self.stream).0, buffer.len());
                let mut call = inputs.iter().fold(kernel.gpu_call(), |call, input| call.input(memory(input)));
                for output in outputs {
                    call = call.output(memory(output));
                }
                if let Some(scratch) = scratch {
                    call = call.scratch(memory(scratch));
                }
                // SAFETY: the buffers are used and freed on this stream alone, whose context is current.
                unsafe { call.launch(Stream::new(self.stream.cu_stream().cast())) }?;
            }
        }
        Ok(())
    }
}

impl Device for Cuda {
    type Buffer = CudaSlice<u8>;

    fn name(&self) -> &str {
        &self.name
    }

    fn free_bytes(&self) -> Option<usize> {
        self.stream.context().mem_get_info().ok().map(|(free, _)| free)
    }

    fn allocate(&self, bytes: usize) -> Result<Self::Buffer> {
        self.stream.alloc_zeros(bytes).with_context(|| no_room(bytes))
    }

    fn upload(&self, data: &[u8]) -> Result<Self::Buffer> {
        self.stream.clone_htod(data).with_context(|| no_room(data.len()))
    }

    fn download(&self, buffer: &Self::Buffer, data: &mut [u8]) -> Result<()> {
        self.stream.memcpy_dtoh(buffer, data)?;
        Ok(self.stream.synchronize()?)
    }

    fn time(&self, evicting: &Self::Buffer, work: &Work<'_, Self::Buffer>, samples: usize) -> Result<Vec<f64>> {
        (0..samples).map(|_| self.sample(evicting, work)).collect()
    }
}

fn no_room(bytes: usize) -> String {
    format!("cannot get {} of the GPU's memory", print::bytes(bytes as u64))
}

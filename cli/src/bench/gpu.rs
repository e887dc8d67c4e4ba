//! Times a kernel on data that stays on a GPU.
#![cfg_attr(not(any(feature = "cuda", feature = "wgpu")), expect(dead_code, reason = "only a back end has a device"))]

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use foldsmith::Target;

use super::buffers::Buffers;
use super::times::{PlainRead, Samples, TIME_PER_PROBLEM, Times};
use crate::print;
use crate::problem::Compiled;

const FEWEST_SAMPLES: usize = 5;
pub const MOST_SAMPLES: usize = 100;

/// The GPU of `target`, or `None` for a target that runs on the CPU.
pub fn open(target: Target) -> Result<Option<Box<dyn Gpu>>> {
    if !target.is_gpu() || target == Target::GpuInterpreter {
        return Ok(None);
    }
    target.check()?;
    match target {
        #[cfg(feature = "cuda")]
        Target::Cuda => Ok(Some(Box::new(Stopwatch::new(super::cuda::Cuda::open()?)?))),
        #[cfg(feature = "wgpu")]
        Target::Wgpu => Ok(Some(Box::new(Stopwatch::new(super::wgpu::Wgpu::open()?)?))),
        _ => bail!("this build of the command cannot time target {target}"),
    }
}

/// What a back end provides.
pub trait Device {
    type Buffer;
    /// Reading this many bytes empties the caches, and takes longer than the host needs to queue a call.
    const EVICTING_BYTES: usize = 512 << 20;

    fn name(&self) -> &str;
    /// `None` if the device does not tell.
    fn free_bytes(&self) -> Option<usize>;
    fn allocate(&self, bytes: usize) -> Result<Self::Buffer>;
    fn upload(&self, data: &[u8]) -> Result<Self::Buffer>;
    fn download(&self, buffer: &Self::Buffer, data: &mut [u8]) -> Result<()>;
    /// So many times, queues a plain read of `evicting` and then `work`. Waits for the seconds of each `work`.
    fn time(&self, evicting: &Self::Buffer, work: &Work<'_, Self::Buffer>, samples: usize) -> Result<Vec<f64>>;
}

pub enum Work<'a, Buffer> {
    /// Loads a buffer as fast as the device can, and does nothing with it.
    Read(&'a Buffer),
    Call {
        kernel: &'a Compiled,
        inputs: &'a [Buffer],
        outputs: &'a [Buffer],
        scratch: Option<&'a Buffer>,
    },
}

/// A device as the benchmark uses it, whatever its kind of buffer.
pub trait Gpu {
    fn name(&self) -> &str;
    fn ensure_room(&self, bytes: usize) -> Result<()>;
    /// The median samples. It leaves the kernel's results in `buffers`.
    fn time(&self, kernel: &Compiled, buffers: &mut Buffers) -> Result<Times>;
}

struct Stopwatch<D: Device> {
    evicting: D::Buffer,
    device: D,
}

impl<D: Device> Stopwatch<D> {
    fn new(device: D) -> Result<Self> {
        Ok(Self { evicting: device.allocate(D::EVICTING_BYTES)?, device })
    }
}

impl<D: Device> Gpu for Stopwatch<D> {
    fn name(&self) -> &str {
        self.device.name()
    }

    fn ensure_room(&self, bytes: usize) -> Result<()> {
        let free = self.device.free_bytes().unwrap_or(usize::MAX);
        let [needed, available] = [bytes, free].map(|bytes| print::bytes(bytes as u64));
        ensure!(bytes <= free, "needs {needed} of the GPU's memory, and {available} is available");
        Ok(())
    }

    fn time(&self, kernel: &Compiled, buffers: &mut Buffers) -> Result<Times> {
        let Self { device, evicting } = self;
        let inputs: Vec<_> = buffers.inputs.iter().map(|input| device.upload(&input.data)).collect::<Result<_>>()?;
        let outputs: Vec<_> =
            buffers.outputs.iter().map(|output| device.allocate(output.data.len())).collect::<Result<_>>()?;
        let scratch = (kernel.scratch_bytes() > 0).then(|| device.allocate(kernel.scratch_bytes())).transpose()?;
        let call = Work::Call { kernel, inputs: &inputs, outputs: &outputs, scratch: scratch.as_ref() };

        // The first call may still have to compile or load the kernel.
        let start = device.time(evicting, &call, 1).map(|_| Instant::now())?;
        let mut calls = device.time(evicting, &call, 1)?;
        let affordable = TIME_PER_PROBLEM.div_duration_f64(start.elapsed()) as usize;
        let samples = affordable.clamp(FEWEST_SAMPLES, MOST_SAMPLES);
        calls.extend(device.time(evicting, &call, samples)?);
        let largest = buffers.largest_input();
        let reads = Samples(device.time(evicting, &Work::Read(&inputs[largest]), samples)?);
        for (output, on_host) in outputs.iter().zip(&mut buffers.outputs) {
            device.download(output, &mut on_host.data)?;
        }
        let start_seconds = Samples(device.time(evicting, &Work::Read(&device.allocate(1)?), samples)?).median();
        let read = PlainRead { bytes: buffers.inputs[largest].data.len(), seconds: reads.median(), start_seconds };
        let calls = Samples(calls);
        Ok(Times { seconds: calls.median(), noise: calls.noise(), read })
    }
}

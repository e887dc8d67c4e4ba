//! Times a kernel on data that stays on a GPU.
#![cfg_attr(not(any(feature = "cuda", feature = "wgpu")), expect(dead_code, reason = "only a back end has a device"))]

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use foldsmith::{Kernel, Target};

use super::{TIME_PER_PROBLEM, Times};
use crate::print;
use crate::results::Results;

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
    Reduce {
        kernel: &'a Kernel,
        input: &'a Buffer,
        outputs: &'a [Buffer],
        scratch: Option<&'a Buffer>,
    },
}

/// A device as the benchmark uses it, whatever its kind of buffer.
pub trait Gpu {
    fn name(&self) -> &str;
    fn ensure_room(&self, bytes: usize) -> Result<()>;
    /// The median samples. It leaves the kernel's results in `results`.
    fn time(&self, input: &[u8], results: &mut Results) -> Result<Times>;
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

    fn time(&self, input: &[u8], results: &mut Results) -> Result<Times> {
        let (Self { device, evicting }, kernel) = (self, &results.kernel);
        let output_bytes = results.all().len() / kernel.output_count();
        let input = device.upload(input)?;
        let outputs: Vec<_> = results.each().map(|_| device.allocate(output_bytes)).collect::<Result<_>>()?;
        let scratch = (kernel.scratch_bytes() > 0).then(|| device.allocate(kernel.scratch_bytes())).transpose()?;
        let reduce = Work::Reduce { kernel, input: &input, outputs: &outputs, scratch: scratch.as_ref() };

        // The first call may still have to compile or load the kernel.
        let start = device.time(evicting, &reduce, 1).map(|_| Instant::now())?;
        let mut calls = device.time(evicting, &reduce, 1)?;
        let affordable = TIME_PER_PROBLEM.div_duration_f64(start.elapsed()) as usize;
        let samples = affordable.clamp(FEWEST_SAMPLES, MOST_SAMPLES);
        calls.extend(device.time(evicting, &reduce, samples)?);
        let reads = device.time(evicting, &Work::Read(&input), samples)?;
        for (output, data) in outputs.iter().zip(results.all_mut().chunks_mut(output_bytes)) {
            device.download(output, data)?;
        }
        Ok(Times { kernel_seconds: median(calls), read_seconds: median(reads) })
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

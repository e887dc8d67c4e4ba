//! What coalescing gains on adjacent requests and costs on scattered ones, on the first NVIDIA GPU, as a Markdown table.
//!
//! Each row gathers equal requests into one dense buffer: in the source's order, or in a random one.

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr};
use foldsmith::cuda::{Memory, Stream};
use foldsmith::{CopyRanges, DType, Kernel, Op, RangeCopier, RangeRequest, Ranges, Reduce, Target};

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The 4-byte elements in a request.
const SIZES: [usize; 8] = [1, 3, 4, 16, 25, 256, 4096, 1 << 20];
/// A row has as many requests as fit both of these.
const MOST_ELEMENTS: usize = 32 << 20;
const MOST_REQUESTS: usize = 2 << 20;
/// Several times any L2 cache.
const EVICTING_ELEMENTS: usize = 128 << 20;
const SAMPLES: usize = 21;

struct Gpu {
    stream: Arc<CudaStream>,
    /// Reads `evicting` before each sample. That also keeps the GPU busy while the sample is queued.
    evict: Kernel,
    evicting: CudaSlice<u32>,
    sink: CudaSlice<u32>,
    scratch: CudaSlice<u8>,
    source: CudaSlice<u32>,
    destination: CudaSlice<u32>,
}

/// Distinct for each place, and never 0.
fn element(place: usize) -> u32 {
    (place as u32 + 1).wrapping_mul(0x9e37_79b1)
}

impl Gpu {
    fn open() -> Outcome<Self> {
        // Without a driver cudarc panics.
        Target::Cuda.check()?;
        let context = CudaContext::new(0)?;
        // SAFETY: all work goes on one stream.
        unsafe { context.disable_event_tracking() };
        let stream = context.default_stream();
        let evict = Reduce::new(Op::Max, DType::U32, &[EVICTING_ELEMENTS]).axes(&[0]).target(Target::Cuda).compile()?;
        Ok(Self {
            scratch: stream.alloc_zeros(evict.scratch_bytes().max(1))?,
            evict,
            evicting: stream.alloc_zeros(EVICTING_ELEMENTS)?,
            sink: stream.alloc_zeros(1)?,
            source: stream.clone_htod(&(0..MOST_ELEMENTS).map(element).collect::<Vec<_>>())?,
            destination: stream.alloc_zeros(MOST_ELEMENTS)?,
            stream,
        })
    }

    fn memory<T>(&self, buffer: &CudaSlice<T>) -> Memory {
        Memory::new(buffer.device_ptr(&self.stream).0, buffer.num_bytes())
    }

    fn handle(&self) -> Stream {
        Stream::new(self.stream.cu_stream().cast())
    }

    /// The median, in microseconds, from a cold cache.
    fn time(&mut self, mut queue: impl FnMut(&mut Self) -> Outcome<()>) -> Outcome<f64> {
        let event = || self.stream.context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        let (start, end, mut samples) = (event()?, event()?, Vec::new());
        queue(self)?;
        for _ in 0..SAMPLES {
            let evict = self.evict.gpu_call().input(self.memory(&self.evicting)).output(self.memory(&self.sink));
            // SAFETY: the buffers are used and freed on this stream alone, whose context is current.
            unsafe { evict.scratch(self.memory(&self.scratch)).launch(self.handle()) }?;
            start.record(&self.stream)?;
            queue(self)?;
            end.record(&self.stream)?;
            samples.push(f64::from(start.elapsed_ms(&end)?) * 1e3);
        }
        samples.sort_by(f64::total_cmp);
        Ok(samples[SAMPLES / 2])
    }

    fn time_plain_copy(&mut self, len: usize) -> Outcome<f64> {
        self.time(|gpu| Ok(gpu.stream.memcpy_dtod(&gpu.source.slice(..len), &mut gpu.destination.slice_mut(..len))?))
    }

    /// Leaves what the copier wrote in `result`.
    fn time_ranges(&mut self, copier: &RangeCopier, ranges: &Ranges, result: &mut [u32]) -> Outcome<f64> {
        let table = self.stream.clone_htod(ranges.table()?)?;
        self.stream.memset_zeros(&mut self.destination)?;
        let time = self.time(|gpu| {
            let call = copier.gpu_call(ranges).input(gpu.memory(&table)).input(gpu.memory(&gpu.source));
            // SAFETY: as in `time`.
            Ok(unsafe { call.output(gpu.memory(&gpu.destination)).launch(gpu.handle()) }?)
        })?;
        self.stream.memcpy_dtoh(&self.destination.slice(..result.len()), result)?;
        self.stream.synchronize()?;
        Ok(time)
    }
}

fn main() -> Outcome<()> {
    let mut gpu = Gpu::open()?;
    let compile = |coalesce| CopyRanges::new(DType::U32).coalesce(coalesce).target(Target::Cuda).compile();
    let (copiers, mut result) = ([compile(true)?, compile(false)?], vec![0; MOST_ELEMENTS]);
    println!("{}: medians of {SAMPLES}, from a cold cache; every result is checked\n", gpu.stream.context().name()?);
    println!("| Requests | Bytes each | Order | On, µs | Off, µs | Off / on | Plain copy, µs | Plain copy / on |");
    println!("|--:|--:|---|--:|--:|--:|--:|--:|");
    for size in SIZES {
        let count = MOST_REQUESTS.min(MOST_ELEMENTS / size);
        let (result, plain) = (&mut result[..count * size], gpu.time_plain_copy(count * size)?);
        let adjacent: Vec<usize> = (0..count).map(|number| number * size).collect();
        let mut scattered = adjacent.clone();
        fastrand::Rng::with_seed(0).shuffle(&mut scattered);
        for (order, starts) in [("adjacent", adjacent), ("scattered", scattered)] {
            let request = |(number, &source)| RangeRequest { peer: 0, source, destination: number * size, size };
            let ranges = Ranges::new(&[result.len()], result.len(), starts.iter().enumerate().map(request))?;
            let mut measure = |copier| -> Outcome<f64> {
                let time = gpu.time_ranges(copier, &ranges, result)?;
                let is_right =
                    |(range, &start): (&[u32], &usize)| range.iter().copied().eq((start..start + size).map(element));
                let wrong = result.chunks(size).zip(&starts).position(|request| !is_right(request));
                wrong.map_or(Ok(time), |number| Err(format!("{order} request {number} of size {size} is wrong").into()))
            };
            let (on, off) = (measure(&copiers[0])?, measure(&copiers[1])?);
            let (bytes, gain, share) = (size * size_of::<u32>(), off / on, plain / on);
            println!("| {count} | {bytes} | {order} | {on:.1} | {off:.1} | {gain:.2} | {plain:.1} | {share:.2} |");
        }
    }
    Ok(())
}

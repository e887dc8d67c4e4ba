//! The CUDA back end on a real GPU, through the caller's own memory, contexts, streams and graphs. Without one, all fail.

#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "../guest/alone.rs"]
mod alone;
#[allow(dead_code, reason = "this binary uses only a part")]
#[path = "../tensor/case.rs"]
mod case;
#[allow(unused_imports, reason = "this binary uses only a part")]
#[path = "../support/mod.rs"]
mod support;

mod eviction;
mod export;
mod many;
mod segments;
mod shards;

use std::sync::Arc;

use case::{Case, Results};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, result, sys};
use foldsmith::cuda::{Memory, Stream};
use foldsmith::{Accumulate, CopyRanges, DType, Error, ErrorKind, Kernel, Op, RangeRequest, Ranges, Reduce, Target};
use support::reference::load;

fn new_stream() -> Arc<CudaStream> {
    let context = CudaContext::new(0).unwrap();
    // SAFETY: these tests order their work themselves.
    unsafe { context.disable_event_tracking() };
    context.new_stream().unwrap()
}

fn address(slice: &CudaSlice<u8>) -> u64 {
    slice.device_ptr(slice.stream()).0
}

fn memory(slice: &CudaSlice<u8>, skip: usize) -> Memory {
    Memory::new(address(slice) + skip as u64, slice.len() - skip)
}

/// A case's buffers on the device, each `skip` elements into an allocation that ends with it.
struct Resident {
    case: Case,
    kernel: Kernel,
    expected: Results,
    stream: Arc<CudaStream>,
    skip: usize,
    input: CudaSlice<u8>,
    outputs: Vec<CudaSlice<u8>>,
    scratch: CudaSlice<u8>,
}

impl Resident {
    fn new(case: Case, skip: usize) -> Self {
        let (stream, input) = (new_stream(), case.input());
        let kernel = case.compile(Target::Cuda);
        let junk = |bytes: usize| stream.clone_htod(&vec![0xa5u8; bytes]).unwrap();
        let output_bytes = case.output_bytes() + skip * case.result_type().size();
        Self {
            expected: case.run(Target::available()[0], &input),
            input: stream.clone_htod(&[&vec![0; skip * case.problem.dtype.size()], &input[..]].concat()).unwrap(),
            outputs: (0..kernel.output_count()).map(|_| junk(output_bytes)).collect(),
            scratch: junk(kernel.scratch_bytes() + skip + 1),
            case,
            kernel,
            stream,
            skip,
        }
    }

    fn launch(&self, gives_scratch: bool) -> Result<(), Error> {
        let mut call = self.kernel.gpu_call().input(memory(&self.input, self.skip * self.case.problem.dtype.size()));
        for output in &self.outputs {
            call = call.output(memory(output, self.skip * self.case.result_type().size()));
        }
        if gives_scratch {
            call = call.scratch(memory(&self.scratch, self.skip));
        }
        // SAFETY: `self` holds the buffers, and frees them in the order of this stream.
        unsafe { call.launch(Stream::new(self.stream.cu_stream().cast())) }
    }

    /// Checks the outputs, and clears them.
    fn take_results(&mut self) {
        let (dtype, offsets) = (self.case.result_type(), self.case.output().offsets());
        let read = |output: &CudaSlice<u8>| {
            let bytes = self.stream.clone_dtoh(output).unwrap();
            offsets.iter().map(|offset| load(dtype, &bytes, offset + self.skip)).collect()
        };
        self.case.assert_same(Target::Cuda, &self.outputs.iter().map(read).collect(), &self.expected);
        self.outputs.iter_mut().for_each(|output| self.stream.memset_zeros(output).unwrap());
    }
}

fn three_launches() -> Case {
    Case::new(Op::MeanVar, DType::F32, &[6, 4, 200_000], &[0, 2])
}

#[test]
fn buffers_at_every_alignment_with_and_without_scratch() {
    let cases = [
        three_launches(),
        Case::new(Op::SumSq, DType::BF16, &[1024, 4096], &[1]),
        Case::new(Op::Sum, DType::F16, &[4096, 1024], &[0]),
        Case::new(Op::Sum, DType::F8E4M3FN, &[1024, 4096], &[1]),
        Case::new(Op::Max, DType::U8, &[8, 1 << 20], &[0]),
        Case::new(Op::L2, DType::F32, &[1 << 20, 3], &[1]),
        Case::new(Op::Sum, DType::U8, &[1 << 22, 3], &[0]),
    ];
    for (case, skip) in cases.iter().flat_map(|case| [0, 1, 2, 4].map(|skip| (case, skip))) {
        let mut resident = Resident::new(case.clone(), skip);
        for gives_scratch in [true, false] {
            resident.launch(gives_scratch).unwrap();
            resident.take_results();
        }
    }
}

/// Capture refuses any synchronisation, and would record a copy or an allocation as a node of its own.
#[test]
fn a_graph_holds_only_kernels_and_replays() {
    let mut resident = Resident::new(three_launches(), 0);
    resident.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    resident.launch(true).unwrap();
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = resident.stream.end_capture(flags).unwrap().unwrap();
    let mut nodes = 0;
    // SAFETY: with no array, the call only counts.
    unsafe { sys::cuGraphGetNodes(graph.cu_graph(), std::ptr::null_mut(), &mut nodes) }.result().unwrap();
    assert_eq!(nodes, resident.case.reduce(Target::Cuda).export().unwrap().launches.len());
    for _ in 0..3 {
        graph.launch().unwrap();
        resident.take_results();
    }
}

#[test]
fn one_kernel_on_two_streams_at_once() {
    let mut residents = [1, 2].map(|data_seed| Resident::new(Case { data_seed, ..three_launches() }, 0));
    assert_ne!(residents[0].expected, residents[1].expected);
    for _ in 0..5 {
        residents.iter().cycle().take(40).for_each(|resident| resident.launch(true).unwrap());
        residents.iter_mut().for_each(Resident::take_results);
    }
}

#[test]
fn a_context_of_the_callers_own() {
    let kernel = Reduce::new(Op::Sum, DType::I32, &[3]).target(Target::Cuda).compile().unwrap();
    for _ in 0..2 {
        let (mut context, mut sum) = (std::ptr::null_mut(), [0i64]);
        // SAFETY: the context and its allocation live until the end of the block.
        unsafe {
            sys::cuCtxCreate_v3(&mut context, std::ptr::null_mut(), 0, 0, 0).result().unwrap();
            let start = result::malloc_sync(32).unwrap();
            result::memcpy_htod_sync(start, &[1i32, 2, 3]).unwrap();
            let call = kernel.gpu_call().input(Memory::new(start, 12)).output(Memory::new(start + 16, 8));
            call.launch(Stream::new(std::ptr::null_mut())).unwrap();
            assert_eq!(result::ctx::get_current().unwrap(), Some(context));
            result::memcpy_dtoh_sync(&mut sum, start + 16).unwrap();
            sys::cuCtxDestroy_v2(context).result().unwrap();
        }
        assert_eq!(sum, [6]);
    }
}

#[test]
fn the_accumulator_at_every_alignment() {
    let (stream, accumulator) = (new_stream(), Accumulate::new(DType::U8).target(Target::Cuda).compile().unwrap());
    for (skip, len) in [(0, 100_000), (0, 99_999), (3, 100_000), (4, 1000)] {
        let bytes: Vec<u8> = (0..skip + len).map(|at| (at % 101) as u8).collect();
        let [source, destination] = [(); 2].map(|()| stream.clone_htod(&bytes).unwrap());
        let call = accumulator.gpu_call(len).input(memory(&source, skip)).output(memory(&destination, skip));
        // SAFETY: both buffers outlive the copy below.
        unsafe { call.launch(Stream::new(stream.cu_stream().cast()).on_device(0)) }.unwrap();
        let expected: Vec<u8> =
            bytes.iter().enumerate().map(|(at, &byte)| if at < skip { byte } else { 2 * byte }).collect();
        assert_eq!(stream.clone_dtoh(&destination).unwrap(), expected);
    }
}

#[test]
fn ranges_of_separate_allocations_at_every_alignment() {
    let (stream, bytes) = (new_stream(), |seed: usize| (0..5000).map(move |at| ((at + seed) % 101) as u8));
    let copier = CopyRanges::new(DType::U8).accumulate(true).target(Target::Cuda).compile().unwrap();
    let request = |peer: usize| RangeRequest { peer, source: peer, destination: 1500 * peer, size: 1499 };
    let ranges = Ranges::new(&[4000; 3], 4500, (0..3).map(request)).unwrap();
    let table = stream.clone_htod(ranges.table().unwrap()).unwrap();
    for skips in [[0; 4], [3, 0, 5, 0], [1, 2, 3, 7]] {
        let buffers = [0, 1, 2, 3].map(|seed| stream.clone_htod(&bytes(seed).collect::<Vec<_>>()).unwrap());
        let [a, b, c, destination] = [0, 1, 2, 3].map(|at| memory(&buffers[at], skips[at]));
        let call = copier.gpu_call(&ranges).input(memory(&table, 0)).input(a).input(b).input(c).output(destination);
        // SAFETY: all buffers outlive the copy below.
        unsafe { call.launch(Stream::new(stream.cu_stream().cast()).on_device(0)) }.unwrap();
        let mut expected: Vec<u8> = bytes(3).collect();
        for RangeRequest { peer, source, destination, size } in (0..3).map(request) {
            let terms = bytes(peer).skip(skips[peer] + source).take(size);
            expected[skips[3] + destination..].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        assert_eq!(stream.clone_dtoh(&buffers[3]).unwrap(), expected);
    }
}

#[test]
fn no_memory_and_no_such_device_are_errors() {
    let stream = new_stream();
    let buffer = stream.alloc_zeros::<u8>(64).unwrap();
    // One element, broadcast: the states of its inner run, which is too long to be nested, need more than any GPU has.
    let problem = Reduce::new(Op::Var, DType::F32, &[1 << 35, 2, 64]).strides(&[0; 3]).axes(&[0, 2]);
    let kernel = problem.target(Target::Cuda).compile().unwrap();
    assert!(kernel.scratch_bytes() > 1 << 39);
    for (device, kind) in [(0, ErrorKind::Memory), (999, ErrorKind::Target)] {
        let call = kernel.gpu_call().input(Memory::new(address(&buffer), 4)).output(memory(&buffer, 32));
        // SAFETY: the buffer is real.
        let error = unsafe { call.launch(Stream::new(stream.cu_stream().cast()).on_device(device)) }.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }
}

#[test]
fn bad_buffers_are_refused() {
    let kernel = Reduce::new(Op::Sum, DType::F32, &[1 << 20]).target(Target::Cuda).compile().unwrap();
    let [input, output, scratch] =
        [(1 << 30, 4 << 20), (2 << 30, 4), (3 << 30, kernel.scratch_bytes())].map(|(at, bytes)| Memory::new(at, bytes));
    for (memories, complaint) in [
        ([Memory::new(1 << 30, (4 << 20) - 1), output, scratch], "input is too short"),
        ([input, Memory::new((2 << 30) + 2, 4), scratch], "does not start at a multiple of 4"),
        ([input, input, scratch], "output overlaps the input"),
        ([input, output, output], "scratch is too short"),
        ([input, output, input], "scratch overlaps"),
        ([Memory::new(u64::MAX - 3, 4 << 20), output, scratch], "past the last address"),
    ] {
        let call = kernel.gpu_call().input(memories[0]).output(memories[1]).scratch(memories[2]);
        // SAFETY: it is refused.
        let error = unsafe { call.launch(Stream::new(std::ptr::null_mut())) }.unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

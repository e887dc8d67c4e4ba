//! Shards that are reduced where they lie, in device memory.

use std::ops::Range;

use cudarc::driver::sys;
use foldsmith::cuda::{Memory, Stream};
use foldsmith::{DType, ErrorKind, Op, Reduce, Shard, ShardState, Target};

use super::{address, memory, new_stream};

fn elements(len: usize) -> Vec<f32> {
    (0..len).map(|at| 1.0 + (at as f32).sin() / 64.0).collect()
}

/// Cuts an f32 array along axis 0 and reduces each shard on the device. `strides` must be positive.
fn check(op: Op, shape: &[usize], strides: &[isize], axes: &[isize], cuts: &[Range<usize>]) {
    let own = new_stream();
    let stream = Stream::new(own.cu_stream().cast());
    let span = 1 + shape.iter().zip(strides).map(|(len, &stride)| (len - 1) * stride as usize).sum::<usize>();
    let x = elements(span);
    let on_device = own.clone_htod(bytemuck::cast_slice::<f32, u8>(&x)).unwrap();
    let of_rows =
        |rows: usize| Reduce::new(op, DType::F32, &[&[rows], &shape[1..]].concat()).strides(strides).axes(axes);

    let reduce = |rows: &Range<usize>| {
        let (reduce, skip) = (of_rows(rows.len()), rows.start * strides[0] as usize);
        // SAFETY: the stream has uploaded the allocation, which outlives the call.
        let state =
            unsafe { Shard::new(&reduce, rows.start).reduce_cuda(memory(&on_device, 4 * skip), stream) }.unwrap();
        let of_cpu = Shard::new(&reduce.target(Target::available()[0]), rows.start).reduce(&x[skip..]).unwrap();
        assert!(state.to_bytes() == of_cpu.to_bytes(), "{op} of {shape:?}: rows {rows:?} differ from a CPU's");
        state
    };
    let mut state: ShardState = reduce(&cuts[0]);
    cuts[1..].iter().for_each(|rows| state.merge(&reduce(rows)).unwrap());

    let kernel = of_rows(shape[0]).target(Target::available()[0]).compile().unwrap();
    let dtype = kernel.output_dtype();
    let mut expected = vec![vec![0u8; kernel.output_len() * dtype.size()]; kernel.output_count()];
    let outputs: Vec<_> = expected.iter().map(|zeros| own.clone_htod(zeros).unwrap()).collect();
    let call = kernel.call().input(&x);
    expected
        .iter_mut()
        .fold(call, |call, bytes| call.output(foldsmith::Output::from_bytes(dtype, bytes)))
        .run()
        .unwrap();
    // SAFETY: the allocations are read and freed in the order of this stream.
    unsafe { state.finish_cuda(&outputs.iter().map(|output| memory(output, 0)).collect::<Vec<_>>(), stream) }.unwrap();
    let actual: Vec<Vec<u8>> = outputs.iter().map(|output| own.clone_dtoh(output).unwrap()).collect();
    assert!(actual == expected, "{op} of {shape:?}");
}

#[test]
fn states_are_those_of_a_cpu_and_finish_to_the_bits_of_one_reduction() {
    for op in [Op::Sum, Op::MeanStd, Op::LogSumExp, Op::ArgMax] {
        check(op, &[300_001], &[1], &[0], &[0..77, 77..77, 77..131_072, 131_072..300_001]);
        check(op, &[5000, 40], &[40, 1], &[0], &[0..1234, 1234..5000]);
        check(op, &[2100, 2, 130], &[260, 130, 1], &[0, 2], &[0..700, 700..2100]);
        // The rows are padded, so subtrees are packed first.
        check(op, &[900, 7, 3], &[22, 3, 1], &[0, 1], &[0..50, 50..900]);
    }
}

#[test]
fn a_subtree_that_is_too_large_to_pack_at_once() {
    check(Op::Sum, &[12_000, 3, 600], &[1801, 600, 1], &[0, 1], &[0..11_000, 11_000..12_000]);
}

#[test]
fn bad_memory_and_a_capture_are_refused() {
    let (own, reduce) = (new_stream(), Reduce::new(Op::Sum, DType::F32, &[1000]));
    let x = own.clone_htod(&[0u8; 4004][..]).unwrap();
    let stream = Stream::new(own.cu_stream().cast());
    // SAFETY: every memory that is given lies within the allocation.
    let shard = |reduce: &Reduce, input| unsafe { Shard::new(reduce, 0).reduce_cuda(input, stream) };
    assert_eq!(shard(&reduce, memory(&x, 8)).unwrap_err().kind(), ErrorKind::Buffer);
    assert_eq!(shard(&reduce, memory(&x, 1)).unwrap_err().kind(), ErrorKind::Buffer);
    assert_eq!(
        shard(&reduce.clone().target(Target::Interpreter), memory(&x, 0)).unwrap_err().kind(),
        ErrorKind::Target
    );

    let whole = Memory::new(address(&x), 4000);
    let state = shard(&reduce, whole).unwrap();
    own.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    // SAFETY: as above.
    let refusals = [shard(&reduce, whole).map(drop), unsafe { state.finish_cuda(&[whole], stream) }];
    // SAFETY: the stream is being captured, and the graph is destroyed once.
    unsafe {
        cudarc::driver::result::graph::destroy(cudarc::driver::result::stream::end_capture(own.cu_stream()).unwrap())
    }
    .unwrap();
    for refusal in refusals {
        assert!(refusal.unwrap_err().to_string().contains("cannot be captured"));
    }
}

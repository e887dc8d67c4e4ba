//! Whatever a safe caller does, a call stays within its buffers. It either gives the interpreter's bits, or fails as
//! that does and writes nothing.
#![no_main]

mod buffers;
#[path = "../draw.rs"]
mod draw;
#[path = "../../../tests/support/guarded.rs"]
mod guarded;

use buffers::Buffers;
use draw::Draw;
use foldsmith::{CopyRanges, DType, Error, Op, RangeRequest, Ranges, Reduce2d, SegmentReduce, Segments, Spmv, Target};

/// The interpreter is slow, and strides of 0 make any length fit a buffer.
const MOST_ELEMENTS: u128 = 1 << 14;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [generated, interpreted] = [Target::available()[0], Target::Interpreter].map(|target| {
        let mut draw = Draw::new(bytes, 13);
        let mut buffers = Buffers::new(draw.below(256));
        let call = draw.one_of(&[tensor, tensor, fused, fused, segments, product, tile, ranges] as &[Call; 8]);
        let outcome = call(&mut draw, &mut buffers, target).map_err(|error| error.kind());
        assert!(outcome.is_ok() || buffers.outputs_are_untouched(), "a refused call wrote");
        (outcome, buffers.output_bytes())
    });
    assert!(generated == interpreted, "{:?} and {:?} differ, or their bits do", generated.0, interpreted.0);
});

type Call = fn(&mut Draw<'_>, &mut Buffers, Target) -> Result<(), Error>;

fn is_small(shape: &[usize]) -> bool {
    shape.iter().fold(1u128, |product, &len| product.saturating_mul(len.max(1) as u128)) <= MOST_ELEMENTS
}

fn tensor(draw: &mut Draw<'_>, buffers: &mut Buffers, target: Target) -> Result<(), Error> {
    let (reduce, dtype, shape) = draw.reduce();
    let kernel = reduce.target(target).compile()?;
    if !is_small(&shape) || kernel.scratch_bytes() > 1 << 24 {
        return Ok(());
    }
    let dtypes = vec![kernel.output_dtype(); kernel.output_count()];
    buffers.call(&[dtype], &dtypes, |inputs, outputs| {
        outputs.into_iter().fold(kernel.call().input(inputs[0]).shape(&shape), |call, output| call.output(output)).run()
    })
}

fn fused(draw: &mut Draw<'_>, buffers: &mut Buffers, target: Target) -> Result<(), Error> {
    let (fuse, shape, input_dtypes) = draw.fuse();
    let kernel = fuse.target(target).compile()?;
    if !is_small(&shape) || kernel.scratch_bytes() > 1 << 24 {
        return Ok(());
    }
    let dtypes: Vec<DType> = (0..kernel.output_count()).map(|output| kernel.output_dtype(output)).collect();
    buffers.call(&input_dtypes, &dtypes, |inputs, outputs| {
        let call = inputs.iter().fold(kernel.call().scalar(0.75f32), |call, &input| call.input(input));
        outputs.into_iter().fold(call, |call, output| call.output(output)).run()
    })
}

fn rows(draw: &mut Draw<'_>, needs_indices: bool) -> Result<Segments, Error> {
    let (base, mut offsets) = (draw.below(2), vec![draw.size() as i64]);
    for length in draw.list(12, |draw| (draw.size() % 3000) as i64 - i64::from(draw.below(64) == 63)) {
        offsets.push(offsets[offsets.len() - 1] + length);
    }
    let rows = Segments::with_base(&offsets, base)?;
    if !needs_indices && draw.flag() {
        return Ok(rows);
    }
    let (sources, step, stray) = (draw.size() % 5000, draw.below(256), usize::from(draw.below(16) == 15));
    let entries = offsets[offsets.len() - 1].max(0) as usize;
    let indices: Vec<i32> = (0..entries).map(|at| (base + at * step % (sources + stray).max(1)) as i32).collect();
    rows.gathering(&indices, sources)
}

fn segments(draw: &mut Draw<'_>, buffers: &mut Buffers, target: Target) -> Result<(), Error> {
    let (rows, dtype) = (rows(draw, false)?, draw.one_of(DType::ALL));
    let described = SegmentReduce::new(draw.one_of(Op::ALL), dtype).features(draw.one_of(&[1, 1, 0, 2, 9, 33]));
    let kernel = described.threads(draw.size()).target(target).compile()?;
    let dtypes = vec![kernel.output_dtype(0); kernel.output_count()];
    buffers.call(&[dtype], &dtypes, |inputs, outputs| {
        outputs.into_iter().fold(kernel.call(&rows).input(inputs[0]), |call, output| call.output(output)).run()
    })
}

fn product(draw: &mut Draw<'_>, buffers: &mut Buffers, target: Target) -> Result<(), Error> {
    let (pattern, is_complex) = (rows(draw, true)?, draw.flag());
    let pattern = if draw.flag() { pattern.transposed()? } else { pattern };
    let kernel = Spmv::new(DType::F32).complex(is_complex).conjugate(draw.flag()).target(target).compile()?;
    let scalars = draw.list(4, |draw| draw.below(4) as f32);
    buffers.call(&[DType::F32; 2], &[DType::F32], |inputs, mut outputs| {
        let call = kernel.call(&pattern).input(inputs[0]).input(inputs[1]).output(outputs.remove(0));
        scalars.iter().fold(call, |call, &scalar| call.scalar(scalar)).run()
    })
}

fn tile(draw: &mut Draw<'_>, buffers: &mut Buffers, target: Target) -> Result<(), Error> {
    let (dtype, [sources, distance, source_step, step, rows, columns]) =
        (draw.one_of(DType::ALL), [(); 6].map(|()| draw.size()));
    let described = Reduce2d::new(draw.one_of(&[Op::Sum, Op::Min, Op::Max]), dtype).sources(sources, distance);
    let reducer = described.row_steps(source_step, step).accumulate(draw.flag()).target(target).compile()?;
    if !is_small(&[sources, rows, columns]) {
        return Ok(());
    }
    buffers.call(&[dtype], &[dtype], |inputs, mut outputs| reducer.run(inputs[0], outputs.remove(0), rows, columns))
}

fn ranges(draw: &mut Draw<'_>, buffers: &mut Buffers, target: Target) -> Result<(), Error> {
    let (dtype, lens) = (draw.one_of(DType::ALL), [(); 3].map(|()| draw.size()));
    let request = |draw: &mut Draw<'_>| RangeRequest {
        peer: draw.below(3),
        source: draw.size(),
        destination: draw.size(),
        size: draw.size(),
    };
    let ranges = Ranges::new(&lens[..2], lens[2], draw.list(8, request))?;
    let copier = CopyRanges::new(dtype).accumulate(draw.flag()).coalesce(draw.flag()).target(target).compile()?;
    buffers.call(&[dtype; 2], &[dtype], |inputs, mut outputs| {
        copier.run(&ranges, inputs.iter().copied(), outputs.remove(0))
    })
}

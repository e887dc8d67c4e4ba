//! Bad descriptions and bad buffers.

use foldsmith::ErrorKind::{Argument, Buffer, Shape, Type};
use foldsmith::{Accumulate, Balancer, DType, GroupReduce, Input, Op, Output, Reduce2d, Tiling};

use crate::support::refusals::refused;

#[test]
fn bad_descriptions() {
    for threads in [0, 65_537, usize::MAX] {
        refused(Balancer::new(1, 1, 1).threads(threads).balance(), Argument, "threads must be from 1 to 65536");
        refused(GroupReduce::new(Op::Sum, DType::F32, 1, 1, 1).threads(threads).compile(), Argument, "threads must");
        refused(Reduce2d::new(Op::Sum, DType::F32).sources(threads, 1).compile(), Argument, "sources must");
    }
    let sum = || Reduce2d::new(Op::Sum, DType::F32);
    refused(Reduce2d::new(Op::Mean, DType::F32).compile(), Argument, "not mean");
    refused(sum().sources(4096, usize::MAX).compile(), Shape, "distance between sources");
    refused(sum().row_steps(usize::MAX, 1).compile(), Shape, "row step of the sources");
    refused(sum().row_steps(1, 1 << 54).compile(), Shape, "row step of the destination");
    refused(Accumulate::new(DType::F32).output_dtype(DType::F16).compile(), Type, "f32 cannot be combined into f16");
    refused(GroupReduce::new(Op::Prod, DType::F32, 1, 1, 1).compile(), Argument, "not prod");
    refused(GroupReduce::new(Op::Sum, DType::F32, usize::MAX, 2, 1).compile(), Shape, "overflow");

    refused(Tiling::new([4, 4], [0, 2]), Shape, "no elements");
    refused(Tiling::new([usize::MAX, 1], [2, 1]), Shape, "overflows");
    let tiling = Tiling::new([5, 5], [4, 4]).unwrap();
    assert_eq!(tiling.tile(4), None);
    refused(tiling.with_row_step(4), Shape, "less than the 5 columns");
    refused(tiling.with_row_step(usize::MAX), Shape, "overflow");
    refused(GroupReduce::tiled(Op::Sum, DType::F32, tiling, 9).scratch_limit(63).compile(), Argument, "need 64");
}

#[test]
fn bad_buffers_leave_the_destination_alone() {
    let reducer = Reduce2d::new(Op::Sum, DType::I32).sources(2, 10).row_steps(4, 5).compile().unwrap();
    let (sources, mut sums) = ([1; 17], [7; 8]);
    refused(reducer.run(&sources[..16], &mut sums, 2, 3), Buffer, "source is too short");
    refused(reducer.run(&sources, &mut sums[..7], 2, 3), Buffer, "destination is too short");
    refused(reducer.run(&sources, &mut sums, usize::MAX, 3), Buffer, "too short");
    refused(reducer.run(&sources, &mut sums, 1, usize::MAX), Buffer, "too short");
    refused(reducer.run(&sources, &mut sums, 2, 6), Shape, "rows overlap");
    refused(reducer.run(&[1u32; 17], &mut sums, 2, 3), Type, "source has type u32");
    reducer.run(&sources[..0], &mut sums[..0], usize::MAX, 0).unwrap();

    let accumulator = Accumulate::new(DType::I32).compile().unwrap();
    refused(accumulator.run(&sources, &mut sums), Buffer, "has 17 elements, but the destination has 8");
    refused(accumulator.run(&[1f32; 8], &mut sums), Type, "source has type f32");
    refused(accumulator.run(&sources[..8], &mut [0u8; 8]), Type, "destination has type u8");

    let start = sums.as_mut_ptr().cast::<u8>();
    // SAFETY: both lie in `sums`, and calls with them are refused before they touch either.
    let aliased =
        || unsafe { (Input::from_raw(DType::I32, start, 16), Output::from_raw(DType::I32, start.add(4), 16)) };
    refused(accumulator.run(aliased().0, aliased().1), Buffer, "overlaps");
    refused(
        Reduce2d::new(Op::Max, DType::I32).compile().unwrap().run(aliased().0, aliased().1, 1, 4),
        Buffer,
        "overlaps",
    );

    let groups = GroupReduce::new(Op::Sum, DType::I32, 1, 8, 100).threads(3).compile().unwrap();
    refused(groups.start(&mut sums[..7], &mut [0; 16]), Buffer, "destination is too short");
    refused(groups.start(&mut sums, &mut [0; 15]), Buffer, "scratch is too short");
    refused(groups.start(&mut [0f32; 8], &mut [0.; 16]), Type, "has type f32");
    assert_eq!(sums, [7; 8]);
}

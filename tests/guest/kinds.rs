//! One call of each kind of kernel.

use foldsmith::{
    Accumulate, CopyRanges, DType, Error, Expr, Fuse, Op, RangeRequest, Ranges, Reduce, SegmentReduce, Segments,
};

pub const KINDS: usize = 5;

pub fn input() -> Vec<f32> {
    (0..6000).map(|at| (at as f32).sin()).collect()
}

pub fn run_each_kind() -> Result<Vec<u32>, Error> {
    run_each_kind_on(&input())
}

/// The bits of all results, on the default target.
pub fn run_each_kind_on(x: &[f32]) -> Result<Vec<u32>, Error> {
    let mut results = [[0f32; 3]; KINDS];
    let [plain, fused, segmented, accumulated, ranges] = &mut results;

    Reduce::new(Op::Var, DType::F32, &[3, 2000]).axes(&[1]).threads(1).compile()?.run(x, plain)?;
    let fuse = Fuse::new().input(DType::F32, &[3, 2000]).axes(&[1]).result(Expr::input(0).exp().reduce(Op::Sum));
    fuse.compile()?.call().input(x).output(fused).run()?;
    SegmentReduce::new(Op::Sum, DType::F32).compile()?.run(&Segments::new(&[0, 5, 700, 6000])?, x, segmented)?;
    Accumulate::new(DType::F32).compile()?.run(&x[..3], accumulated)?;
    let requests = Ranges::new(&[6000], 3, [RangeRequest { peer: 0, source: 7, destination: 0, size: 3 }])?;
    CopyRanges::new(DType::F32).accumulate(true).compile()?.run(&requests, [x], ranges)?;
    Ok(results.as_flattened().iter().map(|result| result.to_bits()).collect())
}

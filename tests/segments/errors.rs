//! What is refused, and what the message says.

use foldsmith::{DType, Expr, Op, SegmentReduce, Segments, Spmv};

use crate::support::refusals::assert_says;
use crate::support::settings::targets;

#[test]
fn offsets() {
    assert_says(Segments::new(&[0i32; 0]), "n rows need n + 1 offsets");
    assert_says(Segments::new(&[0f32, 1.]), "offsets must be i32, u32, i64 or u64, not f32");
    assert_says(Segments::new(&[-1, 2]), "row 0 starts at -1, which is below 0");
    assert_says(Segments::with_base(&[0, 2], 1), "row 0 starts at 0, which is below 1");
    assert_says(Segments::with_base(&[2, 2], 2), "the base must be 0 or 1");
    assert_says(Segments::new(&[0, 5, -3, 6]), "row 1 starts at 5 and ends at -3");
    assert_says(Segments::with_base(&[1, 5, i64::MIN, 6], 1), "row 1 starts at 5");
    assert_says(Segments::new(&[0, 1, 1i64 << 50]), "row 1 reaches 1125899906842624, and the limit is");
    assert_says(Segments::new(&[0, 1, u64::MAX, 4]), "row 1 reaches 18446744073709551615");
    for row in [4094, 4095, 4096, 9998] {
        let offsets: Vec<u32> = (0..10_000).map(|at| if at == row + 1 { 0 } else { at }).collect();
        assert_says(Segments::new(&offsets), &format!("row {row} starts at {row} and ends at 0"));
    }
}

#[test]
fn indices() {
    let rows = || Segments::new(&[0, 2, 2, 3000, 3001]).unwrap();
    let with =
        |at: usize, index: i64| -> Vec<i64> { (0..3001).map(|entry| if entry == at { index } else { 4 }).collect() };
    assert_says(rows().gathering(&with(2999, 5), 5), "row 2 has the index 5, which is not in 0..5");
    assert_says(rows().gathering(&with(3000, -1), 5), "row 3 has the index -1");
    assert_says(rows().gathering(&with(1, 1 << 32), 5), "row 0 has the index 4294967296");
    assert_says(rows().gathering(&[0; 100], 5), "row 2 runs past the 100 indices");
    assert_says(rows().gathering(&with(0, 0), usize::MAX), "the limit is");
    assert_says(Segments::with_base(&[1, 2], 1).unwrap().gathering(&[0], 5), "the index 0, which is not in 1..6");
    assert_says(rows().transposed(), "only segments with indices");
    assert_eq!(Segments::new(&[7]).unwrap().gathering(&[0i32; 0], 0).unwrap().transposed().unwrap().len(), 0);
}

#[test]
fn descriptions() {
    let x = Expr::input(0);
    assert_says(SegmentReduce::new(Op::BitAnd, DType::F32).compile(), "takes integers or bool");
    assert_says(SegmentReduce::new(Op::Var, DType::F32).correction(f64::NAN).compile(), "must be finite");
    assert_says(
        SegmentReduce::fused(DType::F32, [(&x * Expr::index()).reduce(Op::Sum)]).compile(),
        "no index or count",
    );
    assert_says(
        SegmentReduce::fused(DType::F32, [(&x / Expr::count()).reduce(Op::Sum)]).compile(),
        "no index or count",
    );
    assert_says(SegmentReduce::fused(DType::F32, [&x]).compile(), "outside a reduction");
    assert_says(
        SegmentReduce::fused(DType::F32, [x.reduce(Op::Sum)]).correction(1.0).compile(),
        "in their expressions",
    );
    assert_says(Spmv::new(DType::I32).compile(), "f32 or f64");
}

#[test]
fn calls_write_nothing() {
    let (rows, mut y) = (Segments::new(&[0, 2, 2, 5]).unwrap(), [7f32; 3]);
    let pattern = rows.clone().gathering(&[0; 5], 4).unwrap();
    for target in targets() {
        let sum = SegmentReduce::new(Op::Sum, DType::F32).target(target).compile().unwrap();
        assert_says(sum.run(&rows, &[1f32; 4], &mut y), "row 2 runs past the 4 values");
        assert_says(sum.run(&pattern, &[1f32; 3], &mut y), "the input is too short: it has 3 elements and needs 4");
        assert_says(sum.run(&rows, &[1f64; 5], &mut y), "the input has type f64");
        assert_says(sum.run(&rows, &[1f32; 5], &mut y[..2]), "the output is too short");
        assert_says(sum.call(&rows).input(&[1f32; 5]).output(&mut y).scalar(1f32).run(), "takes no scalars");
        let argmax = SegmentReduce::new(Op::ArgMax, DType::F32).target(target);
        assert_says(argmax.compile().unwrap().run(&rows, &[1f32; 5], &mut [0i64; 3]), "row 1 is empty");
        let (narrow, long) = (argmax.output_dtype(DType::I8).compile().unwrap(), Segments::new(&[0, 129]).unwrap());
        assert_says(narrow.run(&long, &[1f32; 129], &mut [0i8]), "i8 cannot hold the index 128");

        let spmv = Spmv::new(DType::F32).target(target).compile().unwrap();
        assert_says(
            spmv.call(&rows).input(&[1f32; 5]).input(&[1f32; 4]).output(&mut y).run(),
            "needs its column indices",
        );
        assert_says(spmv.run(&pattern, &[1f32; 5], &mut y), "takes 2 input(s)");
        assert_says(
            spmv.call(&pattern).input(&[1f32; 5]).input(&[1f32; 3]).output(&mut y).run(),
            "the vector x is too short",
        );
        assert_says(
            spmv.call(&pattern).input(&[1f32; 5]).input(&[1f32; 4]).output(&mut y).scalar(1f32).run(),
            "are 2 scalars",
        );
    }
    assert_eq!(y, [7.; 3]);
}

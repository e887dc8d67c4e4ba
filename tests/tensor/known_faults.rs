//! Kinds of fault that other libraries have had. The expected values are written out, not taken from the reference.

use foldsmith::DType::{self, BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use foldsmith::Op;

use crate::case::{Case, encode};
use crate::support::reference::load;
use crate::support::settings::{rng, sample, targets};

const FLOATS: [DType; 4] = [F16, BF16, F32, F64];
const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

fn expect(case: &Case, input: &[u8], expected: &[f64]) {
    let result = case.result_type();
    let expected = encode(result, expected.iter().copied());
    let bits = (0..case.problem.results()).map(|i| load(result, &expected, i)).collect();
    let expected = vec![bits];
    for target in targets() {
        case.assert_same(target, &case.run(target, input), &expected);
    }
}

/// `line` gives `expected` alone, as rows, as narrow and as wide columns, and when read in steps.
fn expect_of_line(op: Op, dtype: DType, line: &[f64], expected: f64) {
    let n = line.len();
    let bytes = encode(dtype, line.iter().copied());
    let columns = |count| bytes.chunks(dtype.size()).flat_map(|x| x.repeat(count)).collect::<Vec<u8>>();
    expect(&Case::new(op, dtype, &[n], &[0]), &bytes, &[expected]);
    expect(&Case::new(op, dtype, &[n, 2], &[0]), &columns(2), &[expected; 2]);
    let mut stepped = Case::new(op, dtype, &[n], &[0]);
    stepped.problem.input.strides = vec![2];
    expect(&stepped, &columns(2), &[expected]);
    if n < 1000 {
        expect(&Case::new(op, dtype, &[9, n], &[1]), &bytes.repeat(9), &[expected; 9]);
        expect(&Case::new(op, dtype, &[n, 35], &[0]), &columns(35), &[expected; 35]);
    }
}

fn line_with(n: usize, background: f64, marks: &[(usize, f64)]) -> Vec<f64> {
    let mut line = vec![background; n];
    marks.iter().for_each(|&(index, value)| line[index] = value);
    line
}

/// A running f32 sum stalls at 2^24. `huge` has the case of twenty million ones.
#[test]
fn small_terms_are_not_lost_in_a_large_sum() {
    let case = Case::new(Op::Sum, F32, &[20_000, 2], &[0]);
    let input = encode(F32, line_with(40_000, 1.0, &[(0, 16_777_216.0), (1, 16_777_216.0)]));
    for target in targets() {
        for sum in case.numbers(&case.run(target, &input)[0]) {
            assert!((sum - 16_797_215.0).abs() <= 16.0, "{target} gave {sum}");
        }
    }
}

#[test]
fn narrow_types_accumulate_in_wide_ones() {
    for dtype in [F16, BF16, I8, U8, Bool] {
        expect_of_line(Op::Sum, dtype, &[1.0; 4096], 4096.0);
    }
    expect_of_line(Op::Mean, F16, &[60000.0; 40], 60000.0);
    for (dtype, x) in [(U8, 255.0), (I8, -128.0), (U16, 65535.0), (I16, -32768.0)] {
        expect_of_line(Op::SumSq, dtype, &[x; 600], 600.0 * x * x);
        expect_of_line(Op::Mean, dtype, &[x; 600], x);
    }
}

#[test]
fn variance_does_not_cancel() {
    for (dtype, offset) in [(F32, 4e4), (F32, 1.6e7), (F64, 1e15), (F16, 2000.0), (I32, 2e9), (U64, 1e15)] {
        let line = [offset, offset + 1.0, offset + 2.0, offset + 3.0];
        expect_of_line(Op::Var, dtype, &line, 1.25);
        expect_of_line(Op::Var, dtype, &line.repeat(512), 1.25);
    }
}

#[test]
fn the_first_nan_wins() {
    let mut rng = rng("nan");
    let places = [(0, 1), (7, 8), (31, 32), (33, 64), (511, 512), (513, 1024), (1099, 1099)];
    for dtype in FLOATS {
        for (op, expected) in [(Op::Max, NAN), (Op::Min, NAN), (Op::AbsMax, NAN), (Op::ArgMax, 1.0), (Op::ArgMin, 1.0)]
        {
            expect_of_line(op, dtype, &[3.0, NAN, 1.0, 5.0], expected);
            for (first, second) in sample(&mut rng, places) {
                let line = line_with(1100, 2.0, &[(2, INFINITY), (3, -INFINITY), (first, NAN), (second, NAN)]);
                expect_of_line(op, dtype, &line, if expected.is_nan() { NAN } else { first as f64 });
            }
        }
    }
}

#[test]
fn the_first_of_equal_extremes_wins() {
    let mut rng = rng("ties");
    for &dtype in DType::ALL {
        expect_of_line(Op::ArgMax, dtype, &line_with(257, 0.0, &[(1, 1.0), (256, 1.0)]), 1.0);
        for (first, second) in sample(&mut rng, [(7, 8), (31, 32), (255, 256), (300, 512), (1023, 1024)]) {
            let marks = |x| [(first, x), (second, x)];
            expect_of_line(Op::ArgMax, dtype, &line_with(1025, 0.0, &marks(1.0)), first as f64);
            expect_of_line(Op::ArgMin, dtype, &line_with(1025, 1.0, &marks(0.0)), first as f64);
        }
    }
}

#[test]
fn signed_zeros() {
    for dtype in FLOATS {
        for line in [[0.0, -0.0], [-0.0, 0.0]] {
            for (op, expected) in
                [(Op::Max, 0.0), (Op::Min, -0.0), (Op::ArgMax, 0.0), (Op::ArgMin, 0.0), (Op::Any, 0.0)]
            {
                expect_of_line(op, dtype, &line, expected);
            }
        }
        expect_of_line(Op::Sum, dtype, &[-0.0; 3], 0.0);
        expect_of_line(Op::Max, dtype, &[-0.0; 3], -0.0);
    }
}

#[test]
fn infinities_are_values_like_any_other() {
    for dtype in FLOATS {
        for n in [5, 600] {
            for (op, expected) in
                [(Op::LogSumExp, -INFINITY), (Op::Max, -INFINITY), (Op::ArgMax, 0.0), (Op::L2, INFINITY)]
            {
                expect_of_line(op, dtype, &vec![-INFINITY; n], expected);
            }
        }
        expect_of_line(Op::Min, dtype, &[INFINITY; 5], INFINITY);
        expect_of_line(Op::LogSumExp, dtype, &[INFINITY, -INFINITY, 1.0, INFINITY], INFINITY);
        expect_of_line(Op::LogSumExp, dtype, &[INFINITY, NAN, -INFINITY], NAN);
        expect_of_line(Op::LogSumExp, dtype, &[-INFINITY, 3.0, -INFINITY], 3.0);
        expect_of_line(Op::Sum, dtype, &[INFINITY, -INFINITY], NAN);
    }
}

#[test]
fn the_lowest_integer_has_a_magnitude() {
    for (dtype, magnitude) in [(I8, 128.0), (I16, 32768.0), (I32, 2147483648.0), (I64, 9223372036854775808.0)] {
        expect_of_line(Op::AbsMax, dtype, &[-magnitude, 5.0], magnitude);
        expect_of_line(Op::L2, dtype, &[-magnitude, 0.0], magnitude);
    }
    expect_of_line(Op::L1, I32, &[-2147483648.0, 5.0], 2147483653.0);
}

#[test]
fn l2_neither_overflows_nor_underflows() {
    for x in [1e30f32, 1e-30] {
        expect_of_line(Op::L2, F32, &[x.into(); 2], f64::from(x) * std::f64::consts::SQRT_2);
    }
    for (dtype, exponent) in [(F16, 12), (F16, -22), (BF16, 120), (BF16, -130), (F32, -149), (F64, 1000), (F64, -1000)]
    {
        let unit = 2f64.powi(exponent);
        expect_of_line(Op::L2, dtype, &[3.0 * unit, -4.0 * unit], 5.0 * unit);
    }
}

#[test]
fn integers_never_pass_through_floats() {
    for dtype in [I32, U32, I64, U64] {
        expect_of_line(Op::Sum, dtype, &[16_777_217.0, 0.0], 16_777_217.0);
        expect_of_line(Op::ArgMax, dtype, &[16_777_216.0, 16_777_217.0], 1.0);
    }
    let odd = (1 << 62) + 1;
    for (op, line) in [(Op::Sum, [odd - 1, 1]), (Op::Max, [odd - 1, odd]), (Op::Prod, [odd, 1])] {
        let case = Case::new(op, I64, &[2], &[0]);
        for target in targets() {
            case.assert_same(target, &case.run(target, line.map(u64::to_le_bytes).as_flattened()), &vec![vec![odd]]);
        }
    }
}

#[test]
fn an_empty_axis_still_has_results() {
    for (op, expected) in [(Op::Sum, 0.0), (Op::Prod, 1.0), (Op::Max, -INFINITY), (Op::Mean, NAN), (Op::All, 1.0)] {
        expect(&Case::new(op, F32, &[1, 0], &[1]), &[], &[expected]);
    }
    expect(&Case::new(Op::Min, I8, &[0, 2], &[0]), &[], &[127.0; 2]);
}

#[test]
fn a_lone_element_is_still_mapped_and_finished() {
    let table = [
        (Op::SumSq, [4.0, 9.0]),
        (Op::L2, [2.0, 3.0]),
        (Op::Var, [0.0; 2]),
        (Op::ArgMax, [0.0; 2]),
        (Op::Any, [1.0; 2]),
    ];
    for (op, expected) in table {
        for dtype in [F32, I16] {
            let input = encode(dtype, [2.0, -3.0]);
            expect(&Case::new(op, dtype, &[2], &[]), &input, &expected);
            expect(&Case::new(op, dtype, &[2, 1], &[1]), &input, &expected);
        }
    }
}

#[test]
fn every_tail_counts_each_element_once() {
    let ones = |dtype| encode(dtype, [1.0; 3300]);
    let inputs = [F32, F64, F16, U8].map(|dtype| (dtype, ones(dtype)));
    for n in 0..=1100 {
        expect(&Case::new(Op::Sum, F32, &[n], &[0]), &inputs[0].1, &[n as f64]);
    }
    for n in sample(&mut rng("ones"), 0..=1100) {
        let (dtype, input) = &inputs[n / 32 % inputs.len()];
        expect(&Case::new(Op::Sum, *dtype, &[2, n], &[1]), input, &[n as f64; 2]);
        expect(&Case::new(Op::Sum, *dtype, &[n, 3], &[0]), input, &[n as f64; 3]);
    }
}

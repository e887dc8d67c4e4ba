//! Every reducer against the reference, with a count of the cases whose bits are equal.
//!
//! Exact reducers must have equal bits. So must the others on lavapipe, unless they use fma on f64, which it does not
//! fuse. Elsewhere a driver may round otherwise and flush subnormals, within [`tolerances`].

use foldsmith::{DType, Op, Target};

use crate::case::{Case, Extras, Results, ops_and_dtypes};
use crate::gpu::ADAPTER;
use crate::support::data::Data;
use crate::support::reference::{Value, is_float};
use crate::support::settings::{rng, say, scaled, with_context};

/// Shapes and reduced axes. Between them they use every way of sharing a result among threads.
const LAYOUTS: [(&[usize], &[isize]); 7] = [
    (&[3, 1061], &[1]),
    (&[37, 48], &[1]),
    (&[41, 76], &[0]),
    (&[1100, 3], &[0]),
    (&[70, 3], &[1]),
    (&[5, 3, 40], &[0, 2]),
    (&[70_001], &[0]),
];

/// What any driver gets nearly right. In the other kinds, one rounding or one flushed subnormal can decide between a
/// number, an infinity and NaN.
const STABLE_DATA: [Data; 5] = [Data::Ordinary, Data::Positive, Data::Factors, Data::Offset, Data::Ties];

/// f32, and then as many of the other types as the scale asks for.
fn cases(op: Op) -> Vec<Case> {
    let rng = &mut rng(&format!("wgpu {op}"));
    let mut dtypes: Vec<DType> = ops_and_dtypes().into_iter().filter(|pair| pair.0 == op).map(|pair| pair.1).collect();
    rng.shuffle(&mut dtypes);
    dtypes.sort_by_key(|&dtype| dtype != DType::F32);
    let layouts = LAYOUTS.into_iter().cycle().skip(rng.usize(..LAYOUTS.len()));
    let case = |(&dtype, (shape, axes))| Case::new(op, dtype, shape, axes);
    dtypes.iter().cycle().zip(layouts).map(case).take(scaled(2)).collect()
}

/// For each result: 64 steps of the accumulator at the scale of the problem, and one step of the result's type.
fn tolerances(case: &Case, input: &[u8], output: usize, expected: &[f64]) -> Vec<f64> {
    let step = |dtype| match dtype {
        DType::F8E4M3FN => 2f64.powi(-3),
        DType::F8E5M2 => 2f64.powi(-2),
        DType::F16 => 2f64.powi(-10),
        DType::BF16 => 2f64.powi(-7),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    };
    let (problem, mut magnitudes) = (&case.problem, Vec::new());
    problem.for_each_result(input, |x| {
        magnitudes.push(x.iter().map(|x| x.to_f64().abs()).filter(|x| !x.is_nan()).sum::<f64>())
    });
    let tolerance = |(magnitude, expected): (f64, &f64)| {
        let scale = match (problem.op, output) {
            (Op::Sum | Op::NanSum, _) => magnitude,
            (Op::Mean | Op::NanMean | Op::MeanVar | Op::MeanStd, 0) => magnitude / problem.n() as f64,
            (Op::LogSumExp, _) => expected.abs().max(1.0),
            _ => expected.abs(),
        };
        let flushed = f64::from(f32::MIN_POSITIVE);
        64.0 * step(problem.accumulator()) * scale + step(case.result_type()) * expected.abs() + flushed
    };
    magnitudes.into_iter().zip(expected).map(tolerance).collect()
}

fn assert_close(case: &Case, input: &[u8], actual: &Results, expected: &Results) {
    for (output, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let (numbers, wanted) = (case.numbers(actual), case.numbers(expected));
        for (i, tolerance) in tolerances(case, input, output, &wanted).into_iter().enumerate() {
            let is_close = wanted[i].is_finite() && (numbers[i] - wanted[i]).abs() <= tolerance;
            assert!(
                actual[i] == expected[i] || is_close,
                "[{i}] of output {output} is {}, not {}",
                numbers[i],
                wanted[i]
            );
        }
    }
}

fn must_be_equal(case: &Case) -> bool {
    let problem = &case.problem;
    let uses_fma = matches!(problem.op, Op::SumSq | Op::L2 | Op::LogSumExp) || problem.op.has_correction();
    let is_lavapipe = ADAPTER.get_info().driver == "llvmpipe";
    problem.is_exact() || is_lavapipe && !(uses_fma && problem.accumulator() == DType::F64)
}

fn has_subnormals(dtype: DType, input: &[u8]) -> bool {
    let least = if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
    let number = |i| Value::from_bits(dtype, crate::support::reference::load(dtype, input, i)).to_f64().abs();
    is_float(dtype) && (0..input.len() / dtype.size()).map(number).any(|x| 0.0 < x && x < least)
}

fn compare(ops: impl Iterator<Item = Op>) {
    for op in ops {
        // Equal and all runs: with f32 or no accumulator, with f64, and with subnormal elements.
        let mut counts = [[0; 2]; 3];
        for case in cases(op) {
            let kernel = with_context(&case, || case.compile(Target::Wgpu));
            for &data in Data::ALL {
                let case = Case { data, ..case.clone() };
                let (problem, input) = (&case.problem, case.input());
                let expected = case.expected(&input);
                let actual = with_context(&case, || case.run_with(&kernel, &input, Extras::default()));
                if must_be_equal(&case) {
                    case.assert_same(Target::Wgpu, &actual, &expected);
                } else if STABLE_DATA.contains(&data) && (op != Op::Prod || data == Data::Factors) {
                    with_context(&case, || assert_close(&case, &input, &actual, &expected));
                }
                let in_f64 = !problem.is_exact() && problem.accumulator() == DType::F64;
                let [equal, all] =
                    &mut counts[if has_subnormals(problem.dtype, &input) { 2 } else { usize::from(in_f64) }];
                (*equal, *all) = (*equal + usize::from(actual == expected), *all + 1);
            }
        }
        let [narrow, wide, subnormal] = counts.map(|[equal, all]| format!("{equal:3} of {all:3}"));
        let (op, adapter) = (op.to_string(), ADAPTER.get_info().name);
        say(format_args!("bit-equal on {adapter}: {op:9} {narrow}, in f64 {wide}, with subnormals {subnormal}"));
    }
}

fn is_exact(op: Op) -> bool {
    Case::new(op, DType::F32, &[1], &[0]).problem.is_exact()
}

#[test]
fn exact_reducers_give_the_same_bits() {
    compare(Op::ALL.iter().copied().filter(|&op| is_exact(op)));
}

#[test]
fn rounding_reducers_are_close() {
    compare(Op::ALL.iter().copied().filter(|&op| !is_exact(op)));
}

/// Additions that make an infinity, NaN or a zero do not depend on rounding, but fast-math would lose them.
#[test]
fn infinities_nan_and_zeros_survive_arithmetic() {
    const INF: f64 = f64::INFINITY;
    let rows = [[-0.0, -0.0], [INF, 1.0], [INF, -INF], [f64::NAN, 1.0], [-INF, -INF], [0.0, INF], [f64::NAN, INF]];
    for op in [Op::Sum, Op::Prod, Op::LogSumExp, Op::MeanVar] {
        let rows = &rows[usize::from(op == Op::LogSumExp)..];
        let input = crate::case::encode(DType::F32, rows.concat());
        Case::new(op, DType::F32, &[rows.len(), 2], &[1]).check_on(&[Target::Wgpu], &input);
    }
}

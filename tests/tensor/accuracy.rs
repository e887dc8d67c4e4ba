//! The documented formulas give the right numbers: the textbook definitions in f64 are the measure.

use foldsmith::{DType, Op};

use crate::case::{Case, encode};
use crate::layouts::Layout;
use crate::random::length;
use crate::support::data::{Data, ORDERED, pick, with_each_type};
use crate::support::reference::{Value, is_float, plain_twin, skips_nan};
use crate::support::settings::{compiled_targets, rng, runs_huge, sample, targets, with_context};

/// Keeps the error of each addition, so that it is good enough to judge an f64 result.
fn compensated_sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, error) = terms.fold((0.0, 0.0), |(sum, error), x| {
        let next: f64 = sum + x;
        let taken = next - sum;
        (next, error + ((sum - (next - taken)) + (x - taken)))
    });
    sum + error
}

/// Each output's true value, and the magnitude that its error is relative to.
fn truth(op: Op, x: &[f64]) -> Vec<(f64, f64)> {
    let x: Vec<f64> = x.iter().copied().filter(|x| !(skips_nan(op) && x.is_nan())).collect();
    let n = x.len() as f64;
    let sum = |term: &dyn Fn(f64) -> f64| compensated_sum(x.iter().map(|&x| term(x)));
    let relative = |value: f64| (value, value.abs());
    let mean = || (sum(&|x| x) / n, sum(&f64::abs) / n);
    let var = || {
        let mean = mean().0;
        relative(sum(&|x| (x - mean).powi(2)) / n - (sum(&|x| x - mean) / n).powi(2))
    };
    match plain_twin(op) {
        Op::Sum => vec![(sum(&|x| x), sum(&f64::abs))],
        Op::Mean => vec![mean()],
        Op::L1 => vec![relative(sum(&f64::abs))],
        Op::SumSq => vec![relative(sum(&|x| x * x))],
        Op::Prod => vec![(x.iter().product(), n * x.iter().product::<f64>().abs())],
        Op::L2 => {
            let largest = x.iter().fold(f64::MIN_POSITIVE, |largest, x| x.abs().max(largest));
            vec![relative(sum(&|x| (x / largest).powi(2)).sqrt() * largest)]
        }
        Op::LogSumExp => {
            let max = x.iter().copied().fold(f64::MIN, f64::max);
            let value = max + sum(&|x| (x - max).exp()).ln();
            vec![(value, value.abs().max(max.abs()).max(1.0))]
        }
        Op::Var => vec![var()],
        Op::MeanVar => vec![mean(), var()],
        Op::Std => vec![relative(var().0.sqrt())],
        Op::MeanStd => vec![mean(), relative(var().0.sqrt())],
        _ => panic!("{op} is exact"),
    }
}

/// Allows 16 roundings in the accumulator (2e-6 in f32), and then the rounding to the result type.
fn check_accuracy(case: &Case, input: &[u8]) {
    let epsilon = if case.problem.accumulator() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let in_result_type = |x| Value::from_bits(case.result_type(), Value::Float(x).to_bits(case.result_type())).to_f64();
    let mut truths = Vec::new();
    case.problem.for_each_result(input, |elements| {
        truths.push(truth(case.problem.op, &elements.iter().map(|x| x.to_f64()).collect::<Vec<_>>()));
    });
    for target in if case.problem.input.elements() > 50_000 { compiled_targets() } else { targets() } {
        for (output, bits) in case.run(target, input).iter().enumerate() {
            with_context(&(target, case), || {
                for (actual, truth) in case.numbers(bits).into_iter().zip(&truths) {
                    let (value, magnitude) = truth[output];
                    let slack = 16.0 * epsilon * magnitude;
                    let allowed = in_result_type(value - slack)..=in_result_type(value + slack);
                    assert!(allowed.contains(&actual), "output {output} is {actual:e}, and should be {value:e}");
                }
            });
        }
    }
}

/// Checks `line` alone, and as a row and a column among copies of itself.
fn check_line(op: Op, dtype: DType, line: &[f64]) {
    let n = line.len();
    check_accuracy(&Case::new(op, dtype, &[n], &[0]), &encode(dtype, line.iter().copied()));
    if n < 10_000 {
        check_accuracy(&Case::new(op, dtype, &[3, n], &[1]), &encode(dtype, line.repeat(3)));
        check_accuracy(&Case::new(op, dtype, &[n, 3], &[0]), &encode(dtype, line.iter().flat_map(|&x| [x; 3])));
    }
}

#[test]
fn every_rounding_reducer_is_accurate() {
    let mut rng = rng("accuracy");
    for (op, dtype) in sample(&mut rng, with_each_type(&ORDERED)) {
        for data in [Data::Ordinary, Data::Positive, Data::Offset] {
            let long = length(&mut rng, 3000);
            let mut case = pick(&mut rng, Layout::ALL).case(op, dtype, long, length(&mut rng, 5));
            if !is_float(dtype) {
                case.problem.named_result = Some(DType::F64);
            }
            case.data = if op == Op::Prod { Data::Factors } else { data };
            case.data_seed = rng.u64(..);
            // A product of thousands of integers is not finite.
            if op != Op::Prod || is_float(dtype) {
                check_accuracy(&case, &case.input());
            }
        }
    }
}

#[test]
fn the_error_stays_small_over_millions_of_elements() {
    if runs_huge("accuracy over millions of elements") {
        for op in [Op::Sum, Op::L2, Op::LogSumExp, Op::MeanVar] {
            let case = Case { data: Data::Offset, threads: 3, ..Case::new(op, DType::F32, &[3_000_001], &[0]) };
            check_accuracy(&case, &case.input());
        }
    }
}

#[test]
fn variance_survives_an_offset_and_an_outlier_in_first_place() {
    let mut rng = rng("variance");
    let lengths = [2, 3, 33, 512, 513, 1025, 5000, 100_003];
    let grid = lengths.into_iter().flat_map(|n| [0.0, 1e3, 1e6, -1e6].map(|offset| (n, offset)));
    for (n, offset) in sample(&mut rng, grid) {
        let mut line: Vec<f64> = (0..n).map(|_| offset + 2.0 * rng.f64()).collect();
        for first in [line[0], offset + 1e4, 0.0, -1e9] {
            line[0] = first;
            check_line(Op::MeanVar, DType::F32, &line);
            check_line(Op::Var, DType::F64, &line);
        }
    }
}

/// NaNs that fill a block's sample, or whole blocks, must not cost the estimate of the mean.
#[test]
fn variance_survives_an_offset_behind_nans() {
    let mut rng = rng("variance behind NaNs");
    for (leading, n) in sample(&mut rng, [(1, 5), (8, 40), (64, 512), (500, 513), (1100, 3000)]) {
        let element = |at| if at < leading || at % 7 == 6 { f64::NAN } else { 1e6 + 2.0 * rng.f64() };
        let line: Vec<f64> = (0..n).map(element).collect();
        check_line(Op::NanVar, DType::F32, &line);
        check_line(Op::NanStd, DType::F64, &line);
        for equal in [0.1, -1e30, f32::MAX.into()] {
            check_line(Op::NanStd, DType::F32, &line.iter().map(|x| x * 0.0 + equal).collect::<Vec<_>>());
        }
    }
}

/// The worst case for taking deviations from the mean of a block's first elements.
#[test]
fn variance_survives_a_change_of_level_after_the_sample() {
    let mut rng = rng("level");
    let grid = [(7, 1), (63, 8), (511, 64), (512, 64), (2048, 64)].into_iter().flat_map(|block| [block; 200]);
    for (n, head) in sample(&mut rng, grid) {
        let (early, late, noise) = (1e3 * rng.f64(), 1e3 * rng.f64(), [0.0, 1e-3, 1.0][rng.usize(..3)]);
        let line: Vec<f64> = (0..n).map(|i| noise * rng.f64() + if i % 512 < head { early } else { late }).collect();
        let line: Vec<f64> = line.into_iter().map(|x| f64::from(x as f32)).collect();
        let (case, expected) = (Case::new(Op::Var, DType::F32, &[n], &[0]), truth(Op::Var, &line)[0].0);
        for target in targets() {
            let actual = case.numbers(&case.run(target, &encode(DType::F32, line.iter().copied()))[0])[0];
            assert!((actual - expected).abs() < 1e-5 * expected, "{actual:e} for {expected:e}, with {n} elements");
        }
    }
}

#[test]
fn variance_of_equal_values_is_exactly_zero() {
    let mut rng = rng("constants");
    let grid = DType::ALL.iter().flat_map(|&dtype| Layout::ALL.iter().map(move |&layout| (dtype, layout)));
    for (dtype, layout) in sample(&mut rng, grid) {
        for data in [Data::Ordinary, Data::Wide, Data::Huge, Data::Tiny] {
            let case = layout.case(Op::Var, dtype, length(&mut rng, 1600), length(&mut rng, 3));
            let element = data.generate(&mut rng, dtype, 1, 1);
            for target in targets() {
                let actual = case.run(target, &element.repeat(case.problem.input.span()));
                with_context(&element, || case.assert_same(target, &actual, &vec![vec![0; case.problem.results()]]));
            }
        }
    }
}

#[test]
fn l2_is_right_whenever_the_result_is_representable() {
    let mut rng = rng("l2");
    let magnitudes: [(DType, &[f64]); 4] = [
        (DType::F16, &[1e-7, 1e-4, 1e3]),
        (DType::BF16, &[1e-39, 1e-25, 1e25, 1e36]),
        (DType::F32, &[1e-44, 1e-38, 1e-25, 1e25, 1e36]),
        (DType::F64, &[1e-322, 1e-308, 1e-170, 1.0, 1e170, 1e306]),
    ];
    for (dtype, magnitudes) in magnitudes {
        let pairs = magnitudes.iter().flat_map(|&a| magnitudes.iter().map(move |&b| (a, b)));
        for (first, second) in sample(&mut rng, pairs) {
            for n in [2, 70, 1500] {
                let line: Vec<f64> =
                    (0..n).map(|i| (rng.f64() - 2.0) * if i < n / 2 { first } else { second }).collect();
                check_line(Op::L2, dtype, &line);
            }
        }
    }
    check_line(Op::L2, DType::F64, &[f64::MAX, 1.0]);
    check_line(Op::L2, DType::F32, &[f32::MAX.into(), 1.0]);
}

#[test]
fn logsumexp_neither_overflows_nor_underflows() {
    let mut rng = rng("logsumexp");
    let centres = [0.0, 88.0, -104.0, 710.0, -750.0, 3e38, -3e38];
    let grid = centres.into_iter().flat_map(|centre| [0.0, 1.0, 30.0, 2000.0, 1e37].map(|spread| (centre, spread)));
    for (centre, spread) in sample(&mut rng, grid) {
        for n in [1, 2, 45, 1300] {
            let line: Vec<f64> = (0..n).map(|_| centre + spread * rng.f64()).collect();
            check_line(Op::LogSumExp, pick(&mut rng, &[DType::F32, DType::F64, DType::BF16]), &line);
        }
    }
    check_line(Op::LogSumExp, DType::F64, &[f64::MIN, f64::MAX, f64::MAX]);
    // As under an attention mask: whole blocks add nothing.
    let masked: Vec<f64> =
        (0..3000).map(|i| if (1100..1200).contains(&i) { rng.f64() } else { f64::NEG_INFINITY }).collect();
    check_line(Op::LogSumExp, DType::F32, &masked);
}

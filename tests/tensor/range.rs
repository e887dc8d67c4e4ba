//! Variances, products and norms are right wherever the true result is representable, however large or small their
//! intermediates are. These tests judge by the textbook definitions, not by the documented formulas.

use std::iter::repeat_n;

use fastrand::Rng;
use foldsmith::{DType, Expr, Fuse, Input, Norm, Op, Output, SegmentReduce, Segments, Shard, Target};

use crate::case::{Case, encode};
use crate::layouts::Layout;
use crate::random::length;
use crate::support::data::{Data, pick};
use crate::support::reference::{Value, load};
use crate::support::settings::{rng, sample, targets, with_context};

const WIDE_TYPES: [DType; 3] = [DType::F32, DType::BF16, DType::F64];

fn decode(dtype: DType, bytes: &[u8]) -> Vec<f64> {
    (0..bytes.len() / dtype.size()).map(|at| Value::from_bits(dtype, load(dtype, bytes, at)).to_f64()).collect()
}

fn rounded(dtype: DType, x: f64) -> f64 {
    decode(dtype, &encode(dtype, [x]))[0]
}

/// Allows an error of `1e-5 * magnitude` in f32, and then the rounding to `dtype`.
#[track_caller]
fn assert_close(dtype: DType, actual: f64, (value, magnitude): (f64, f64)) {
    let (relative, least) = if dtype == DType::F64 { (1e-13, 5e-324) } else { (1e-5, 1.5e-45) };
    let slack = relative * magnitude.min(f64::MAX) + 2.0 * least;
    let allowed = rounded(dtype, value - slack)..=rounded(dtype, value + slack);
    assert!(allowed.contains(&actual), "{actual:e} should be {value:e}");
}

/// A line in units of a power of two near its largest magnitude, so that f64 can hold its squares.
struct InUnits {
    x: Vec<f64>,
    exponent: i32,
}

impl InUnits {
    fn of(line: &[f64]) -> Self {
        let exponent = libm::frexp(line.iter().fold(0.0, |largest, x| x.abs().max(largest))).1;
        Self { x: line.iter().map(|&x| libm::ldexp(x, -exponent)).collect(), exponent }
    }

    fn mean_of(&self, term: impl Fn(f64) -> f64) -> f64 {
        // Added one by one, thousands of equal terms round the same way, by more than an f64 result may.
        let sum_of = |chunk: &[f64]| chunk.iter().map(|&x| term(x)).sum::<f64>();
        self.x.chunks(64).map(sum_of).sum::<f64>() / self.x.len() as f64
    }

    fn mean(&self) -> f64 {
        let estimate = self.mean_of(|x| x);
        estimate + self.mean_of(|x| x - estimate)
    }

    fn variance(&self) -> f64 {
        let mean = self.mean();
        self.mean_of(|x| (x - mean).powi(2)) - self.mean_of(|x| x - mean).powi(2)
    }
}

/// Each result of `op`, and the magnitude that its error is relative to.
fn truth(op: Op, line: &[f64]) -> Vec<(f64, f64)> {
    let relative = |value: f64| (value, value.abs());
    if op == Op::Prod {
        let (significand, exponent) = line.iter().fold((1.0, 0), |(significand, exponent), &x| {
            let (own, own_exponent) = libm::frexp(x);
            let (significand, carried) = libm::frexp(significand * own);
            (significand, exponent + own_exponent + carried)
        });
        return vec![relative(libm::ldexp(significand, exponent))];
    }
    let units = InUnits::of(line);
    let restored = |value: f64, power: i32| libm::ldexp(value, power * units.exponent);
    let mean = (restored(units.mean(), 1), restored(units.mean_of(f64::abs), 1));
    let is_root = matches!(op, Op::Std | Op::MeanStd);
    let spread = if is_root { restored(units.variance().sqrt(), 1) } else { restored(units.variance(), 2) };
    [mean, relative(spread)][2 - op.results()..].to_vec()
}

fn check_case(case: &Case, input: &[u8]) {
    let (dtype, mut truths) = (case.problem.dtype, Vec::new());
    case.problem.for_each_result(input, |elements| {
        truths.push(truth(case.problem.op, &elements.iter().map(|x| x.to_f64()).collect::<Vec<_>>()));
    });
    for target in targets() {
        let results = case.run(target, input);
        case.assert_same(target, &results, &case.expected(input));
        for (output, bits) in results.iter().enumerate() {
            let pairs = case.numbers(bits).into_iter().zip(&truths);
            with_context(&(target, case), || pairs.for_each(|(x, truth)| assert_close(dtype, x, truth[output])));
        }
    }
}

/// Checks `line` alone, as a column beside ordinary ones, as a segment, and cut into shards.
fn check_line(op: Op, dtype: DType, line: &[f64]) {
    let (n, bytes) = (line.len(), encode(dtype, line.iter().copied()));
    let alone = Case::new(op, dtype, &[n], &[0]);
    check_case(&alone, &bytes);
    check_case(&Case::new(op, dtype, &[n, 3], &[0]), &encode(dtype, line.iter().flat_map(|&x| [1.0, x, 1.0])));

    let (size, expected) = (dtype.size(), alone.expected(&bytes));
    let mut outputs = vec![vec![0u8; size]; op.results()];
    let bits = |outputs: &[Vec<u8>]| outputs.iter().map(|output| vec![load(dtype, output, 0)]).collect();
    for target in targets() {
        let (rows, kernel) = (Segments::new(&[0, n as i64]), SegmentReduce::new(op, dtype).target(target).compile());
        let (rows, kernel) = (rows.unwrap(), kernel.unwrap());
        let call = kernel.call(&rows).input(Input::from_bytes(dtype, &bytes));
        outputs.iter_mut().fold(call, |call, output| call.output(Output::from_bytes(dtype, output))).run().unwrap();
        alone.assert_same(target, &bits(&outputs), &expected);
    }

    let state = |start: usize, end: usize| {
        let reduce = foldsmith::Reduce::new(op, dtype, &[end - start]);
        Shard::new(&reduce, start).reduce(Input::from_bytes(dtype, &bytes[start * size..end * size])).unwrap()
    };
    let mut whole = foldsmith::ShardState::from_bytes(&state(n / 3, n).to_bytes().unwrap()).unwrap();
    whole.merge(&state(0, n / 3)).unwrap();
    whole.finish(outputs.iter_mut().map(|output| Output::from_bytes(dtype, output))).unwrap();
    alone.assert_same(Target::Interpreter, &bits(&outputs), &expected);
}

#[test]
fn spreads_of_large_and_tiny_values() {
    let largest = f64::from(f32::MAX);
    let lines = [
        vec![1e19, 2e19, 4e19],
        vec![1e-25, 2e-25, 4e-25],
        vec![1e-44, 3e-44, 0.0],
        [1e18, -1e18].repeat(500),
        vec![-3.3e38, 0.0, 0.0, 0.0],
        [3.3e38, -3.3e38].repeat(700),
        // Each block alone has no spread.
        repeat_n(3.3e38, 1024).chain(repeat_n(-3.3e38, 1024)).collect(),
        repeat_n(1e-30, 1024).chain(repeat_n(2e-30, 700)).collect(),
        // The sample that a block's mean is estimated from tells nothing of the rest.
        repeat_n(0.0, 1500).chain([1e-30, -1e-30]).collect(),
        repeat_n(1.0, 1500).chain([1e20, -1e20]).collect(),
    ];
    for line in &lines {
        for (op, dtype) in [(Op::MeanVar, DType::F32), (Op::MeanStd, DType::F32), (Op::Std, DType::BF16)] {
            check_line(op, dtype, line);
        }
        let as_far_in_f64 = |&x: &f64| x * 2f64.powi(if x.abs() < 1.0 { -920 } else { 895 });
        check_line(Op::MeanStd, DType::F64, &line.iter().map(as_far_in_f64).collect::<Vec<_>>());
    }
    for n in [3, 600, 1537, 3333] {
        check_line(Op::MeanVar, DType::F32, &vec![largest; n]);
        check_line(Op::MeanStd, DType::F64, &vec![-f64::MAX; n]);
    }
}

#[test]
fn spreads_of_every_magnitude_in_every_layout() {
    let mut rng = rng("range of spreads");
    let kinds = [Data::Wide, Data::Tiny, Data::Huge];
    for (layout, data) in sample(&mut rng, Layout::ALL.iter().flat_map(|&layout| kinds.map(|data| (layout, data)))) {
        let (op, dtype) = (pick(&mut rng, &[Op::MeanVar, Op::MeanStd]), pick(&mut rng, &WIDE_TYPES));
        let case = layout.case(op, dtype, length(&mut rng, 2000), length(&mut rng, 5));
        let case = Case { data, data_seed: rng.u64(..), ..case };
        check_case(&case, &case.input());
    }
}

/// A short run is unrolled. Its states pass through scratch, a tile at a time, and only some tiles need scales.
#[test]
fn spreads_of_every_magnitude_in_short_runs() {
    let mut rng = rng("range of short runs");
    let kinds = [Data::Wide, Data::Tiny, Data::Huge];
    let reducers = [(Op::MeanVar, DType::F32), (Op::Std, DType::BF16), (Op::MeanStd, DType::F64)];
    for (data, (op, dtype)) in kinds.into_iter().flat_map(|data| reducers.map(|reducer| (data, reducer))) {
        let (results, run) = (rng.usize(1030..1500), rng.usize(2..=4));
        for (shape, axis) in [([1, results, run], 2), ([1, run, results], 1), ([results / 20, run, 21], 1)] {
            let case = Case { data, data_seed: rng.u64(..), ..Case::new(op, dtype, &shape, &[axis]) };
            check_case(&case, &case.input());
        }
    }
}

/// A short inner run is unrolled, and repeated with scales only for the tiles that need it.
#[test]
fn spreads_of_every_magnitude_in_channels_last_groups() {
    let mut rng = rng("range of groups");
    let kinds = [Data::Wide, Data::Tiny, Data::Huge];
    for (data, dtype) in kinds.into_iter().flat_map(|data| WIDE_TYPES.map(|dtype| (data, dtype))) {
        let shape = [length(&mut rng, 600), pick(&mut rng, &[5, 32, 40]), rng.usize(2..=10)];
        let case = Case::new(pick(&mut rng, &[Op::MeanVar, Op::MeanStd]), dtype, &shape, &[0, 2]);
        let case = Case { data, data_seed: rng.u64(..), ..case };
        check_case(&case, &case.input());
    }
}

#[test]
fn products_whose_parts_overflow_or_underflow() {
    for dtype in [DType::F32, DType::F64, DType::F16] {
        check_line(Op::Prod, dtype, &(0..100).map(f64::from).collect::<Vec<_>>());
        check_line(Op::Prod, dtype, &[16.0, 0.0625].repeat(2000));
    }
    check_line(Op::Prod, DType::F32, &[10.0, 0.1].repeat(64));
    check_line(Op::Prod, DType::F32, &[1e-44, 3e38, -1e-40, 2e38]);
    check_line(Op::Prod, DType::F32, &[1e-30, 1e-30, 1e20]);
    check_line(Op::Prod, DType::F32, &[1e30, -1e30, 1e-20]);
    check_line(Op::Prod, DType::F64, &[5e-324, 1.7e308, 1e300, 1e-290]);
    let far_and_back: Vec<f64> = repeat_n(2f64.powi(127), 3000).chain(repeat_n(2f64.powi(-127), 3000)).collect();
    check_line(Op::Prod, DType::F32, &[&far_and_back[..], &[-3.0]].concat());
}

/// The output and the rstd of each of `rows`, which are of equal length.
fn normalise(centres: bool, dtype: DType, rows: &[Vec<f64>], epsilon: f64, target: Target) -> [Vec<f64>; 2] {
    let (x, wide) = (Expr::input(0), if dtype == DType::F64 { dtype } else { DType::F32 });
    let norm = if centres { Norm::layer(&x, Expr::scalar(0)) } else { Norm::rms(&x, Expr::scalar(0)) };
    let fuse = Fuse::new().input(dtype, &[rows.len(), rows[0].len()]).scalar(DType::F64).axes(&[1]).target(target);
    let kernel = fuse.write(norm.output()).result(norm.rstd()).compile().unwrap();
    let mut outputs = [rows.len() * rows[0].len(), rows.len()].map(|len| vec![0; len * wide.size()]);
    let input = encode(dtype, rows.concat());
    let call = kernel.call().input(Input::from_bytes(dtype, &input)).scalar(epsilon);
    outputs.iter_mut().fold(call, |call, output| call.output(Output::from_bytes(wide, output))).run().unwrap();
    outputs.map(|output| decode(wide, &output))
}

fn check_norms(dtype: DType, rows: &[Vec<f64>], epsilon: f64) {
    let rows: Vec<Vec<f64>> = rows.iter().map(|row| row.iter().map(|&x| rounded(dtype, x)).collect()).collect();
    let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
    for (target, centres) in targets().into_iter().flat_map(|target| [(target, false), (target, true)]) {
        let [outputs, rstds] = normalise(centres, dtype, &rows, epsilon, target);
        for (number, row) in rows.iter().enumerate() {
            // The root of epsilon takes part in the choice of the unit.
            let mut units = InUnits::of(&[&row[..], &[epsilon.sqrt()]].concat());
            let root = units.x.pop().unwrap();
            let (centre, spread) =
                if centres { (units.mean(), units.variance()) } else { (0.0, units.mean_of(|x| x * x)) };
            let rstd = 1.0 / (spread + root * root).sqrt();
            with_context(&(target, centres, dtype, epsilon, number, &row[..2]), || {
                let restored = libm::ldexp(rstd, -units.exponent);
                assert_close(wide, rstds[number], (restored, restored));
                let offset = if centres { units.mean_of(f64::abs) } else { 0.0 };
                for (&y, x) in outputs[number * row.len()..].iter().zip(&units.x) {
                    assert_close(wide, y, ((x - centre) * rstd, (x.abs() + offset) * rstd));
                }
            });
        }
    }
}

#[test]
fn norms_of_large_and_tiny_rows() {
    check_norms(DType::F32, &[[1e18, 2e18].repeat(2048)], 1e-6);
    check_norms(DType::F32, &[vec![3.3e38, -3.3e38, -3.3e38, 1e5]], 1e-6);
    for epsilon in [0.0, 2f64.powi(-20)] {
        let least = f64::from(f32::from_bits(1));
        check_norms(DType::F32, &[vec![4.0 * least, 8.0 * least, 16.0 * least]], epsilon);
        check_norms(DType::F32, &[(0..1500).map(|at| f64::from(at / 7 % 100) * least).collect()], epsilon);
    }

    let mut rng = rng("range of norms");
    for (dtype, n) in WIDE_TYPES.into_iter().zip([1300, 7, 200]).chain([(DType::F32, 70)]) {
        let widest = if dtype == DType::F64 { 1023 } else { 127 };
        let row = |rng: &mut Rng, exponent: i32| (0..n).map(|_| libm::ldexp(rng.f64() - 0.4, exponent)).collect();
        let rows: Vec<Vec<f64>> = (-8..=8).map(|eighths| row(&mut rng, widest * eighths / 8)).collect();
        for epsilon in [0.0, 2f64.powi(-120), 2f64.powi(-20)] {
            check_norms(dtype, &rows, epsilon);
        }
    }
}

//! Each segment has the bits of the dense reduction of its values.

use fastrand::Rng;
use foldsmith::{DType, Expr, Fuse, Input, Op, Output, Reducer, SegmentKernel, SegmentReduce, Segments, Target};

use crate::rows::Rows;
use crate::support::allocations;
use crate::support::compare::same_bits;
use crate::support::data::{Data, with_each_type};
use crate::support::guarded::{Edge, Guarded};
use crate::support::pools::Serial;
use crate::support::reference::{Problem, load, row_major};
use crate::support::settings::{compiled_targets, rng, runs_huge, sample, scaled, targets, with_context};

const FEATURES: [usize; 12] = [1, 1, 1, 1, 1, 1, 2, 3, 8, 17, 64, 75];

fn dense(op: Op, dtype: DType) -> Problem {
    Problem { op, dtype, named_result: None, input: row_major(&[1]), axes: vec![0], correction: 0.0 }
}

/// The bits of each output. Every buffer ends, or starts, at a page that may not be touched.
fn run(kernel: &SegmentKernel, segments: &Segments, features: usize, values: Input<'_>, edge: Edge) -> Vec<Vec<u64>> {
    let dtypes: Vec<DType> = (0..kernel.output_count()).map(|output| kernel.output_dtype(output)).collect();
    let (len, scratch_bytes) = (segments.len() * features, kernel.scratch_bytes(segments));
    let mut outputs: Vec<Guarded> = dtypes.iter().map(|dtype| Guarded::new(len * dtype.size())).collect();
    let mut scratch = Guarded::new(scratch_bytes);
    scratch.at(Edge::End, scratch_bytes).fill(0xa5);
    let mut call = kernel.call(segments).input(values).scratch(scratch.at(Edge::End, scratch_bytes));
    for (output, &dtype) in outputs.iter_mut().zip(&dtypes) {
        call = call.output(Output::from_bytes(dtype, output.at(edge, len * dtype.size())));
    }
    call.run().unwrap();
    let bits = |(output, dtype): (&mut Guarded, DType)| {
        let bytes = output.at(edge, len * dtype.size());
        (0..len).map(|at| load(dtype, bytes, at)).collect()
    };
    outputs.iter_mut().zip(dtypes).map(bits).collect()
}

fn check(rng: &mut Rng, problem: &Problem, rows: &Rows, features: usize, targets: &[Target]) {
    let (dtype, data, threads) = (problem.dtype, Data::ALL[rng.usize(..Data::ALL.len())], [1, 2, 5][rng.usize(..3)]);
    let edge = if rng.u8(..4) == 0 { Edge::Start } else { Edge::End };
    let values = data.generate(rng, dtype, rows.sources() * features, rows.entries() / rows.ranges().len().max(1));
    let expected = rows.expected(problem, features, &values);
    let (segments, mut guarded) = (rows.analyse(), Guarded::new(values.len()));
    guarded.at(edge, values.len()).copy_from_slice(&values);
    let described =
        SegmentReduce::new(problem.op, dtype).features(features).correction(problem.correction).threads(threads);
    let described = problem.named_result.into_iter().fold(described, SegmentReduce::output_dtype);
    for &target in targets {
        with_context(&(problem, features, data, threads, target, &segments), || {
            let kernel = described.clone().target(target).compile().unwrap();
            let actual =
                run(&kernel, &segments, features, Input::from_bytes(dtype, guarded.at(edge, values.len())), edge);
            for (at, (&actual, &expected)) in
                actual.iter().zip(&expected).flat_map(|(a, b)| a.iter().zip(b).enumerate())
            {
                let (row, is_same) = (at / features, same_bits(kernel.output_dtype(0), actual, expected));
                assert!(is_same, "{actual:#x} for {expected:#x} in row {row}: {:?}", &rows.offsets[row..row + 2]);
            }
        });
    }
}

fn check_random(rng: &mut Rng, mut problem: Problem, elements: usize, targets: &[Target]) {
    let (features, needs_entries) =
        (FEATURES[rng.usize(..FEATURES.len())], matches!(problem.op, Op::ArgMin | Op::ArgMax));
    let mut rows = Rows::random(rng, elements / features.isqrt(), needs_entries.into());
    if rng.u8(..3) == 0 {
        let sources = rng.usize(1..300);
        rows = rows.gathering(rng, sources);
    }
    problem.correction = [0.0, 1.0, 0.5, -2.0][rng.usize(..4)];
    if !needs_entries && rng.u8(..5) == 0 {
        problem.named_result = rng.choice([DType::F16, DType::BF16, DType::F32, DType::F64]);
    }
    check(rng, &problem, &rows, features, targets);
}

fn every_problem() -> Vec<Problem> {
    let all = with_each_type(Op::ALL).map(|(op, dtype)| dense(op, dtype));
    all.filter(|problem| problem.result_type().is_some()).collect()
}

#[test]
fn every_reducer_and_type() {
    let mut rng = rng("segments");
    for problem in sample(&mut rng, every_problem()) {
        check_random(&mut rng, problem, 5000, &targets());
    }
}

#[test]
fn reducers_whose_order_shows() {
    let mut rng = rng("ordered segments");
    for _ in 0..scaled(150) {
        let op = [Op::Sum, Op::Sum, Op::MeanVar, Op::LogSumExp, Op::ArgMax][rng.usize(..5)];
        check_random(&mut rng, dense(op, DType::F32), 7000, &targets());
    }
}

#[test]
fn every_length() {
    let mut rng = rng("segment lengths");
    for (op, features) in sample(&mut rng, [(Op::Sum, 1), (Op::Var, 1), (Op::Sum, 2)]) {
        check(&mut rng, &dense(op, DType::F32), &Rows::of_lengths(0, 0..=530), features, &compiled_targets());
    }
    let no_rows = [Rows::of_lengths(3, []), Rows::of_lengths(0, [0; 1500]), Rows::of_lengths(0, [0, 600, 0])];
    no_rows.iter().for_each(|rows| check(&mut rng, &dense(Op::Mean, DType::F32), rows, 1, &targets()));
}

#[test]
fn enough_for_threads_tiles_and_levels_of_merges() {
    if !runs_huge("segments of millions of entries") {
        return;
    }
    let mut rng = rng("large segments");
    let giant = Rows::of_lengths(1, [3, 2048 * 512 + 1, 0, 2048 * 512, 70_000, 5]);
    check(&mut rng, &dense(Op::Sum, DType::F32), &giant, 1, &compiled_targets());
    check(&mut rng, &dense(Op::ArgMin, DType::F16), &Rows::of_lengths(0, [1, 1_500_000]), 2, &compiled_targets());
    let wide = Rows::of_lengths(0, [40, 0, 2100, 1, 600]).gathering(&mut rng, 50);
    check(&mut rng, &dense(Op::MeanVar, DType::F32), &wide, 1031, &compiled_targets());
    for op in [Op::Sum, Op::Max, Op::MeanVar, Op::LogSumExp].repeat(3) {
        check_random(&mut rng, dense(op, DType::F32), 200_000, &compiled_targets());
    }
}

#[test]
fn entries_and_sources_past_32_bits() {
    if !runs_huge("segments past 2^32") {
        return;
    }
    let (first, len) = ((1 << 32) - 10, (1 << 32) + 6000);
    let mut pages = Guarded::new(len);
    let values = pages.at(Edge::End, len);
    values[first..].iter_mut().zip((0..200).cycle()).for_each(|(value, number)| *value = number);
    let far = Rows { index_type: DType::I64, ..Rows::of_lengths(first, [4, 20, 0, 5000, 986]) };
    let named = Rows {
        indices: Some(((first..len).collect(), len)),
        offsets: far.offsets.iter().map(|at| at - first).collect(),
        ..far
    };
    let sum = |row: std::ops::Range<usize>| values[row].iter().map(|&value| u64::from(value)).sum();
    let expected: Vec<u64> = far.ranges().map(sum).collect();
    for target in compiled_targets() {
        let kernel = SegmentReduce::new(Op::Sum, DType::U8).target(target).compile().unwrap();
        for rows in [&far, &named] {
            assert_eq!(run(&kernel, &rows.analyse(), 1, (&*values).into(), Edge::End)[0], expected, "{target}");
        }
    }
}

#[test]
fn expressions_and_own_reducers_have_the_bits_of_fuse() {
    let (mut rng, x) = (rng("fused segments"), Expr::input(0));
    let top_two =
        Reducer::new([f64::NEG_INFINITY; 2], |a, b| vec![a[0].max(&b[0]), a[0].min(&b[0]).max(a[1].max(&b[1]))]);
    let bins = Reducer::new([0.0; 20], |a, b| a.iter().zip(b).map(|(a, b)| a + b).collect()).step(1, |sums, x| {
        (0..20)
            .map(|bin| x[0].lt(f64::from(bin) / 4.0).select(&sums[bin as usize] + &x[0], &sums[bin as usize]))
            .collect()
    });
    let several =
        vec![x.abs().sqrt().reduce(Op::Sum) / Expr::count(), x.mean_var(1.0)[1].clone(), x.reduce(Op::ArgMax)];
    let joined_in_f64 = Reducer::new([-0.0], |a, b| vec![(a[0].cast(DType::F64) + &b[0]).cast(DType::F32)])
        .step(1, |sum, x| vec![&sum[0] + &x[0]]);
    let lengths = [1, 3, 40, 700, 2500];
    let rows = Rows::of_lengths(0, lengths);
    let values = Data::Ordinary.generate(&mut rng, DType::F32, rows.entries(), 100);
    let top_two = top_two.over([x.clone(), f64::NEG_INFINITY.into()]);
    for results in [several, top_two, bins.over([&x])[12..].to_vec(), joined_in_f64.over([&x])] {
        let mut expected = vec![Vec::new(); results.len()];
        for row in rows.ranges() {
            let fuse = results.iter().fold(Fuse::new().input(DType::F32, &[row.len()]), Fuse::result);
            let (kernel, mut bytes) =
                (fuse.target(Target::available()[0]).compile().unwrap(), vec![[0; 8]; results.len()]);
            let call = kernel.call().input(Input::from_bytes(DType::F32, &values[4 * row.start..]));
            let outputs =
                bytes.iter_mut().enumerate().map(|(at, bytes)| Output::from_bytes(kernel.output_dtype(at), bytes));
            outputs.fold(call, |call, output| call.output(output)).run().unwrap();
            expected.iter_mut().zip(bytes).for_each(|(all, bytes)| all.push(u64::from_le_bytes(bytes)));
        }
        for target in targets() {
            let kernel = SegmentReduce::fused(DType::F32, &results).target(target).compile().unwrap();
            assert_eq!(
                run(&kernel, &rows.analyse(), 1, Input::from_bytes(DType::F32, &values), Edge::End),
                expected,
                "{target}"
            );
        }
    }
}

#[test]
fn one_analysis_serves_many_threads_and_a_call_allocates_nothing() {
    let segments = Rows::of_lengths(0, [5, 30_000, 0, 900].repeat(3)).analyse();
    for target in compiled_targets().into_iter().filter(|target| !target.is_gpu()) {
        let kernel = SegmentReduce::new(Op::Sum, DType::I32).threads(4).target(target).compile().unwrap();
        let sum_of = |value: i32| {
            let (values, mut sums, pool) = (vec![value; segments.entries()], [0i64; 12], Serial::new());
            let mut scratch = vec![0; kernel.scratch_bytes(&segments)];
            let call = kernel.call(&segments).input(&values).output(&mut sums).scratch(&mut scratch).pool(&pool);
            assert_eq!((allocations::count(|| call.run().unwrap()), pool.uses()), (0, 1));
            assert_eq!(sums[8..], [5, 30_000, 0, 900].map(|len| len * i64::from(value)));
        };
        std::thread::scope(|scope| (1..5).for_each(|value| drop(scope.spawn(move || sum_of(value)))));
    }
}

#[test]
fn explain_shows_the_blocks() {
    let segments = Rows::of_lengths(0, [3, 0, 4, 1000, 5000, 2]).analyse();
    let explanation = SegmentReduce::new(Op::Sum, DType::F32).target(Target::Neon).explain(&segments).unwrap();
    assert!(explanation.plan().starts_with(&segments.explain()) && explanation.ir().contains("load.u16"));
    let expected = "6 rows, 6009 entries, the longest row 5000
stream: 2 blocks, 4 rows, 9 entries
vector: 1 blocks, 1 rows, 1000 entries
long: 3 blocks, 1 rows, 5000 entries
merges: 3 partial results, in 1 level(s)
  block 0: stream, rows 0..3, entries 0..7
  block 1: vector, rows 3..4, entries 7..1007
  block 2: long, rows 4..5, entries 1007..3055
  block 3: long, rows 4..5, entries 3055..5103
  block 4: long, rows 4..5, entries 5103..6007
  block 5: stream, rows 5..6, entries 6007..6009
";
    assert_eq!(segments.explain(), expected);
}

//! Each tensor of a list has the bits of its own plain reduction.

use fastrand::Rng;
use foldsmith::{DType, ErrorKind, Expr, Input, Op, Output, ReduceMany, Target};

use crate::support::compare::same_bits;
use crate::support::data::{Data, pick};
use crate::support::guarded::{Edge, Guarded};
use crate::support::pools::Serial;
use crate::support::reference::{self, Problem, load, row_major};
use crate::support::settings::{compiled_targets, rng, sample, targets, with_context};

fn problem(op: Op, dtype: DType) -> Problem {
    Problem { op, dtype, named_result: None, input: row_major(&[1]), axes: vec![0], correction: 0.0 }
}

/// Each tensor starts or ends at a page that may not be touched, so some are aligned and some are not.
fn check(rng: &mut Rng, problem: &Problem, lens: &[usize], data: Data, threads: usize, targets: &[Target]) {
    let (dtype, result_type) = (problem.dtype, problem.result_type().unwrap());
    let values: Vec<Vec<u8>> = lens.iter().map(|&len| data.generate(rng, dtype, len, len)).collect();
    let alone = |(values, &len): (&Vec<u8>, &usize)| {
        reference::reduce(&Problem { input: row_major(&[len]), ..problem.clone() }, values)
    };
    let expected: Vec<_> = values.iter().zip(lens).map(alone).collect();
    let mut pages: Vec<Guarded> = values.iter().map(|values| Guarded::new(values.len())).collect();
    let mut tensors = Vec::new();
    for (number, (pages, values)) in pages.iter_mut().zip(&values).enumerate() {
        let tensor = pages.at(if number % 2 == 0 { Edge::Start } else { Edge::End }, values.len());
        tensor.copy_from_slice(values);
        tensors.push(Input::from_bytes(dtype, tensor));
    }
    let described = ReduceMany::new(problem.op, dtype).correction(problem.correction).threads(threads);
    let described = problem.named_result.into_iter().fold(described, ReduceMany::output_dtype);
    for &target in targets {
        with_context(&(problem, lens, data, threads, target), || {
            let kernel = described.clone().target(target).compile().unwrap();
            let mut outputs = vec![vec![0xa5; lens.len() * result_type.size()]; problem.output_count()];
            let call = tensors.iter().fold(kernel.call(), |call, &tensor| call.input(tensor));
            let typed = outputs.iter_mut().map(|bytes| Output::from_bytes(result_type, bytes));
            typed.fold(call, |call, output| call.output(output)).run().unwrap();
            for (tensor, expected) in expected.iter().enumerate() {
                for (output, expected) in outputs.iter().zip(expected) {
                    let (actual, expected) = (load(result_type, output, tensor), expected[0]);
                    assert!(
                        same_bits(result_type, actual, expected),
                        "{actual:#x} for {expected:#x} in tensor {tensor}"
                    );
                }
            }
        });
    }
}

#[test]
fn every_reducer_and_type() {
    let mut rng = rng("many");
    let all = Op::ALL.iter().flat_map(|&op| DType::ALL.iter().map(move |&dtype| problem(op, dtype)));
    for mut problem in sample(&mut rng, all.filter(|problem| problem.result_type().is_some())) {
        let gives_an_index = matches!(problem.op, Op::ArgMin | Op::ArgMax);
        if !gives_an_index && rng.u8(..5) == 0 {
            problem.named_result = rng.choice([DType::F16, DType::BF16, DType::F32, DType::F64]);
        }
        problem.correction = pick(&mut rng, &[0.0, 1.0, 0.5]);
        // The first tensor has a whole chunk of any GPU kernel, and a part of another.
        let long = (32 << 10) / problem.dtype.size().min(4) + rng.usize(1..700);
        let lens = [long, rng.usize(1..1500), gives_an_index.into(), rng.usize(1..40)];
        let data = pick(&mut rng, Data::ALL);
        check(&mut rng, &problem, &lens, data, 1, &targets());
    }
}

#[test]
fn threads_share_small_tensors_and_subtrees_of_large_ones() {
    let mut rng = rng("many on threads");
    let lens = [576, 230_001, 1, 65_536, 40_000, 98_305];
    let ops = [Op::Sum, Op::L2, Op::MeanVar, Op::LogSumExp, Op::ArgMax, Op::ArgMin, Op::All];
    for (op, threads) in ops.into_iter().zip([2, 5].into_iter().cycle()) {
        check(&mut rng, &problem(op, DType::F32), &lens, Data::Ordinary, threads, &compiled_targets());
    }

    let (pool, mut sums) = (Serial::new(), [0f32; 20]);
    let kernel = ReduceMany::new(Op::Sum, DType::F32).threads(2).target(Target::available()[0]).compile().unwrap();
    let ones = vec![1f32; 100_000];
    (0..20).fold(kernel.call(), |call, _| call.input(&ones)).output(&mut sums).pool(&pool).run().unwrap();
    assert_eq!((sums, pool.uses()), ([100_000.; 20], 1));
}

#[test]
fn lists_from_none_to_more_than_a_launch_holds() {
    let mut rng = rng("long lists");
    let long: Vec<usize> = (0..330).map(|tensor| if tensor % 7 == 0 { 0 } else { tensor % 50 }).collect();
    for lens in [&[][..], &[0], &[0, 0, 33_000, 20_001, 0], &long] {
        check(&mut rng, &problem(Op::Sum, DType::F32), lens, Data::Ordinary, 2, &targets());
    }
}

#[test]
fn fused_results_go_to_their_places() {
    let (x, tensors) = (Expr::input(0), [&[1f32, -2., 3.][..], &[], &[-4.]]);
    let results = [(x.abs() * &x).reduce(Op::Sum), Expr::count().cast(DType::I32)];
    for target in targets() {
        let kernel = ReduceMany::fused(DType::F32, results.clone()).target(target).compile().unwrap();
        let (mut sums, mut counts) = ([9f32; 6], [9i32; 5]);
        let call = tensors.into_iter().fold(kernel.call(), |call, tensor| call.input(tensor));
        call.output(&mut sums).output(&mut counts).places(&[1, 2, 4]).run().unwrap();
        assert_eq!((sums, counts), ([9., 6., 0., 9., -16., 9.], [9, 3, 0, 9, 1]), "{target}");
    }
}

#[test]
fn a_refused_call_writes_nothing() {
    for target in targets() {
        let kernel = ReduceMany::new(Op::ArgMax, DType::F32).output_dtype(DType::I8).target(target).compile().unwrap();
        let refused = |second: Input, places: &[usize], kind: ErrorKind, words: &str| {
            let mut output = [9i8; 2];
            let call = kernel.call().input(&[1f32]).input(second).output(&mut output);
            let error = call.places(places).run().unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
            assert_eq!(output, [9; 2]);
        };
        let usual = Input::from(&[1f32]);
        refused(Input::from(&[0f32; 0]), &[0, 1], ErrorKind::Shape, "tensor 1 is empty");
        refused(Input::from(&[0f32; 129]), &[0, 1], ErrorKind::Type, "cannot hold the index 128");
        refused(Input::from(&[1f64]), &[0, 1], ErrorKind::Type, "has type f64");
        refused(Input::from_bytes(DType::F32, &[0; 6]), &[0, 1], ErrorKind::Buffer, "tensor is too short");
        refused(usual, &[0, 2], ErrorKind::Buffer, "output is too short");
        refused(usual, &[0], ErrorKind::Argument, "1 places for 2");
        refused(usual, &[1, 1], ErrorKind::Argument, "greater than the one before");
        refused(usual, &[0, usize::MAX], ErrorKind::Shape, "the limit is");
        assert_eq!(kernel.call().input(usual).run().unwrap_err().kind(), ErrorKind::Buffer);
    }
}

//! `Order::Memory` gives up the independence from layout, and nothing else.

use foldsmith::{DType, Op, Order};

use crate::case::{Case, Results};
use crate::random;
use crate::support::data::{Data, pick};
use crate::support::settings::{compiled_targets, rng, scaled, targets, with_context};

fn assert_close(case: &Case, actual: &Results, logical: &Results) {
    let epsilon = if case.problem.accumulator() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    // The errors of a product add up, and those of a tree of sums do not.
    let tolerance = epsilon * if case.problem.op == Op::Prod { case.problem.n() as f64 } else { 64.0 };
    for (actual, logical) in actual.iter().zip(logical) {
        for (index, (x, y)) in case.numbers(actual).into_iter().zip(case.numbers(logical)).enumerate() {
            let neighbours = actual[index].abs_diff(logical[index]) <= 1;
            assert!(neighbours || (x - y).abs() <= tolerance * y.abs(), "[{index}] is {x}, and {y} in logical order");
        }
    }
}

#[test]
fn results_are_right_and_the_same_on_every_target_and_thread_count() {
    let mut rng = rng("memory order");
    for index in 0..scaled(600) {
        let large = index % 12 == 11;
        let mut case = random::case(&mut rng, if large { 400_000 } else { 3000 });
        case.problem.input = random::view(&mut rng, &case.problem.input.shape);
        case.order = Order::Memory;
        if !case.problem.is_exact() {
            case.data = if case.problem.op == Op::Prod { Data::Factors } else { Data::Positive };
        }
        let input = case.input();
        let logical = case.expected(&input);
        let mut first = case.problem.is_exact().then(|| logical.clone());
        for target in if large { compiled_targets() } else { targets() } {
            for threads in [1, pick(&mut rng, &[2, 3, 7, 64, 512])] {
                case.threads = threads;
                let actual = case.run(target, &input);
                case.assert_same(target, &actual, first.get_or_insert_with(|| actual.clone()));
                with_context(&(target, &case), || assert_close(&case, &actual, &logical));
            }
        }
    }
}

/// The bits may not depend on the batch either.
#[test]
fn a_transposed_total_is_the_same_alone_and_in_a_batch() {
    let mut batch = Case { order: Order::Memory, ..Case::new(Op::Sum, DType::F32, &[5, 37, 45], &[1, 2]) };
    batch.problem.input.strides = vec![37 * 45, 1, 37];
    let mut alone = batch.clone();
    alone.problem.input.shape[0] = 1;
    let input = batch.input();
    for target in targets() {
        let each = input.chunks(37 * 45 * 4).map(|matrix| alone.run(target, matrix)[0][0]).collect();
        batch.assert_same(target, &batch.run(target, &input), &vec![each]);
    }
}

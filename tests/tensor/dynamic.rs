//! One kernel for every shape up to a bound.

use fastrand::Rng;
use foldsmith::{DType, Kernel, Op, Order, Target};

use crate::case::{Case, Extras};
use crate::layouts::{Layout, banded_case, transposed_case};
use crate::random::{self, length};
use crate::support::allocations;
use crate::support::pools::Serial;
use crate::support::reference::row_major;
use crate::support::settings::{compiled_targets, rng, sample, scaled, targets, with_context};

/// Runs one kernel on several shapes. Strides that were given stay; without any, each shape is row-major.
fn check_shapes(rng: &mut Rng, bound: &Case, targets: &[Target]) {
    let rank = bound.problem.input.shape.len();
    let always = rng.choice(0..rank);
    let dynamic: Vec<usize> = (0..rank).filter(|&axis| Some(axis) == always || rng.bool()).collect();
    let axes: Vec<isize> = dynamic.iter().map(|&axis| axis as isize).collect();
    let compile =
        |&target| with_context(&(target, bound, &axes), || bound.reduce(target).dynamic(&axes).compile().unwrap());
    let kernels: Vec<_> = targets.iter().map(compile).collect();
    let whole_input = bound.input();
    for round in 0..6 {
        let mut case = bound.clone();
        for &axis in &dynamic {
            let limit = bound.problem.input.shape[axis];
            case.problem.input.shape[axis] = match round {
                0 => limit,
                1 if Some(axis) == always => 0,
                _ if limit == 0 => 0,
                _ => length(rng, limit),
            };
        }
        if bound.problem.input.is_row_major() {
            case.problem.input = row_major(&case.problem.input.shape);
        }
        if case.problem.result_type().is_none() {
            continue;
        }
        let input = &whole_input[..case.problem.input.span() * case.problem.dtype.size()];
        let expected = case.expected(input);
        // On a CPU, the second call with a small shape records its steps, and the third replays them.
        let is_small = case.problem.input.shape.iter().product::<usize>() <= 4096;
        let calls = |kernel: &Kernel| if is_small && !kernel.target().is_gpu() { 3 } else { 1 };
        for kernel in kernels.iter().flat_map(|kernel| std::iter::repeat_n(kernel, calls(kernel))) {
            let (pool, scratch) = (Serial::new(), &mut vec![0xff; kernel.scratch_bytes()]);
            // This pool keeps all the work on the thread whose allocations are counted.
            let extras = Extras { shape: Some(&case.problem.input.shape), scratch: Some(scratch), pool: Some(&pool) };
            with_context(&("dynamic", &axes, "up to", &bound.problem.input.shape, &case), || {
                let actual = case.collect(|outputs| {
                    let count = allocations::count(|| case.call(kernel, input, outputs, extras).unwrap());
                    let may_allocate = kernel.target() == Target::Interpreter || kernel.target().is_gpu();
                    assert!(count == 0 || may_allocate, "the run allocated {count} times");
                });
                case.assert_same(kernel.target(), &actual, &expected);
            });
        }
    }
}

#[test]
fn random_kernels_run_any_shape_up_to_their_bound() {
    let mut rng = rng("dynamic");
    for index in 0..scaled(600) {
        let (elements, targets) = if index % 10 == 9 { (400_000, compiled_targets()) } else { (2500, targets()) };
        let mut bound = random::case(&mut rng, elements);
        if bound.problem.is_exact() && rng.bool() {
            bound.order = Order::Memory;
        }
        check_shapes(&mut rng, &bound, &targets);
    }
}

#[test]
fn every_layout_runs_any_shape_up_to_its_bound() {
    let mut rng = rng("dynamic layouts");
    let grid = Layout::ALL.iter().flat_map(|&layout| (0..12).map(move |round| (layout, round)));
    for (layout, round) in sample(&mut rng, grid) {
        let (elements, targets) = if round < 2 { (200_000, compiled_targets()) } else { (2500, targets()) };
        let (op, dtype) = random::op_and_dtype(&mut rng);
        let short = length(&mut rng, 100);
        let bound = random::vary(&mut rng, layout.case(op, dtype, elements / short, short));
        check_shapes(&mut rng, &bound, &targets);
    }
}

#[test]
fn a_run_in_bands_takes_any_shape_up_to_its_bound() {
    let mut rng = rng("dynamic bands");
    for _ in 0..scaled(12) {
        let bound = banded_case(&mut rng, 300_000);
        check_shapes(&mut rng, &bound, &compiled_targets());
        let bound = transposed_case(&mut rng, 5000);
        check_shapes(&mut rng, &bound, &targets());
    }
}

#[test]
fn the_default_pool_allocates_nothing_once_it_has_started() {
    let case = Case { threads: 2, ..Case::new(Op::LogSumExp, DType::F32, &[3, 100_000], &[1]) };
    let input = case.input();
    for target in compiled_targets() {
        let kernel = case.reduce(target).dynamic(&[1]).compile().unwrap();
        assert_eq!(kernel.threads(), 2);
        let scratch = &mut vec![0; kernel.scratch_bytes()];
        let actual = case.collect(|outputs| {
            let mut run = || {
                let extras = Extras { shape: Some(&[3, 100_000]), scratch: Some(scratch), pool: None };
                case.call(&kernel, &input, outputs, extras).unwrap();
            };
            run();
            assert_eq!(allocations::count(run), 0);
        });
        case.assert_same(target, &actual, &case.expected(&input));
    }
}

#[test]
fn the_allocation_counter_counts() {
    assert_eq!(allocations::count(|| drop(std::hint::black_box(Box::new(1)))), 1);
}

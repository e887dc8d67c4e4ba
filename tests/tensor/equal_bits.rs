//! Every target gives the bits that `docs/numerics.md` defines.

use fastrand::Rng;
use foldsmith::{DType, Op, Target};

use crate::case::{Case, Extras, ops_and_dtypes};
use crate::layouts::{Layout, banded_case, transposed_case};
use crate::random::{self, THREADS, length, vary};
use crate::support::data::{Data, pick};
use crate::support::pools::Serial;
use crate::support::reference::{Value, is_float};
use crate::support::settings::{compiled_targets, rng, runs_huge, sample, scaled, targets, with_context};

#[test]
fn small_random_cases() {
    let mut rng = rng("small");
    for _ in 0..scaled(4000) {
        let elements = pick(&mut rng, &[8, 100, 700, 3000]);
        random::case(&mut rng, elements).check(&targets());
    }
}

#[test]
fn medium_random_cases() {
    let mut rng = rng("medium");
    for index in 0..scaled(1000) {
        random::case(&mut rng, 100_000).check(&if index % 10 == 0 { targets() } else { compiled_targets() });
    }
}

#[test]
fn large_random_cases() {
    if !runs_huge("random cases of millions of elements") {
        return;
    }
    let mut rng = rng("large");
    for _ in 0..scaled(20) {
        let large = |case: &Case| case.problem.input.elements() > 1_000_000;
        std::iter::repeat_with(|| random::case(&mut rng, 4_000_000)).find(large).unwrap().check(&compiled_targets());
    }
}

/// The smaller ones are in bands only for the GPU interpreter, which plans for one multiprocessor.
#[test]
fn runs_in_bands() {
    let mut rng = rng("bands");
    for _ in 0..scaled(40) {
        banded_case(&mut rng, 300_000).check(&compiled_targets());
        transposed_case(&mut rng, 5000).check(&targets());
    }
}

/// Every reducer and type, each with a drawn half of `choices`. All pairs would take minutes.
fn crossed_with_half<T: Copy>(rng: &mut Rng, choices: &[T]) -> Vec<((Op, DType), T)> {
    let mut grid = Vec::new();
    for pair in ops_and_dtypes() {
        let half = rng.choose_multiple(choices, choices.len().div_ceil(2));
        grid.extend(half.into_iter().map(|&choice| (pair, choice)));
    }
    sample(rng, grid)
}

#[test]
fn every_reducer_and_type_in_many_layouts() {
    let mut rng = rng("layouts");
    for ((op, dtype), layout) in crossed_with_half(&mut rng, Layout::ALL) {
        let long = length(&mut rng, 1700);
        let case = layout.case(op, dtype, long, length(&mut rng, 3400 / long));
        vary(&mut rng, case).check(&targets());
    }
}

#[test]
fn every_reducer_and_type_on_many_kinds_of_data() {
    let mut rng = rng("data");
    for ((op, dtype), data) in crossed_with_half(&mut rng, Data::ALL) {
        let (shape, axis) = pick(&mut rng, &[([70, 2], 1), ([9, 45], 1), ([3, 1100], 1), ([5, 70], 0), ([600, 3], 0)]);
        Case { data, data_seed: rng.u64(..), ..Case::new(op, dtype, &shape, &[axis]) }.check(&targets());
    }
}

#[test]
fn named_result_types() {
    let mut rng = rng("result types");
    for ((op, dtype), result) in crossed_with_half(&mut rng, DType::ALL) {
        let (shape, axis) = pick(&mut rng, &[([1, 101], 0), ([3, 70], 0), ([37, 2], 1), ([11, 41], 1)]);
        let mut case = Case::new(op, dtype, &shape, &[axis]);
        case.problem.named_result = Some(result);
        case.data = pick(&mut rng, &[Data::Wide, Data::Wide, Data::Ordinary, Data::Special, Data::Tiny]);
        case.data_seed = rng.u64(..);
        if case.problem.result_type().is_some() {
            case.check(&targets());
        }
    }
}

/// Values on and next to the midpoints of the result type tell one rounding from two.
#[test]
fn narrowing_rounds_once() {
    let mut rng = rng("narrowing");
    for dtype in [DType::F64, DType::F32, DType::I32, DType::U32, DType::I64, DType::U64] {
        for result in [DType::F8E4M3FN, DType::F8E5M2, DType::F16, DType::BF16, DType::F32, DType::F64] {
            let mut input = Vec::new();
            for _ in 0..500 {
                let integer = Value::Integer((rng.u64(..) >> (64 - 8 * dtype.size()) >> rng.u32(..20)).into());
                let infinity = Value::Float(f64::INFINITY).to_bits(result);
                let below = if is_float(dtype) {
                    length(&mut rng, 2000) as u64 * (infinity / 2000)
                } else {
                    integer.to_bits(result)
                };
                let below = pick(&mut rng, &[below, below, below, 0, 1, 2]).min(infinity - 2);
                let [low, high] = [below, below + 1].map(|bits| Value::from_bits(result, bits).to_f64());
                let midpoint = low + (high - low) / 2.0;
                let midpoint = if is_float(dtype) { Value::Float(midpoint) } else { Value::Integer(midpoint as i128) };
                for nudge in [-1, 0, 1] {
                    input.extend(&midpoint.to_bits(dtype).wrapping_add_signed(nudge).to_le_bytes()[..dtype.size()]);
                }
            }
            let mut case = Case::new(Op::Max, dtype, &[1500], &[]);
            case.problem.named_result = Some(result);
            case.check_on(&targets(), &input);
        }
    }
}

#[test]
fn empty_axes_give_the_identity() {
    let mut rng = rng("empty");
    let shapes: [(&[usize], &[isize]); 5] =
        [(&[0], &[0]), (&[3, 0], &[1]), (&[0, 37], &[0]), (&[2, 3, 0], &[0, 2]), (&[0, 5, 0], &[0, 1])];
    for (op, dtype) in sample(&mut rng, ops_and_dtypes()) {
        for (shape, axes) in shapes {
            let case = Case::new(op, dtype, shape, axes);
            if case.problem.result_type().is_some() {
                vary(&mut rng, case).check(&targets());
            }
        }
    }
}

/// Checks every thread count against one run of the reference. Returns the most threads that a plan used.
fn check_thread_counts(mut case: Case, targets: &[Target], thread_counts: &[usize]) -> usize {
    let input = case.input();
    let expected = case.expected(&input);
    let mut most = 0;
    for &target in targets {
        for &threads in thread_counts {
            case.threads = threads;
            let kernel = with_context(&(target, &case), || case.compile(target));
            most = most.max(kernel.threads());
            // Scratch is full of NaNs, in case a kernel reads what it has not written.
            let scratch = &mut vec![0xff; kernel.scratch_bytes()];
            let pool = Serial::new();
            let extras = if threads == 7 { Extras::pool(&pool) } else { Extras::default() };
            let extras = Extras { scratch: Some(scratch), ..extras };
            let actual = with_context(&(target, &case), || case.run_with(&kernel, &input, extras));
            case.assert_same(target, &actual, &expected);
        }
    }
    most
}

#[test]
fn every_layout_split_among_threads() {
    let mut rng = rng("threads");
    let grid = Layout::ALL.iter().flat_map(|&layout| (0..8).map(move |round| (layout, round)));
    let mut most = 0;
    for (layout, round) in sample(&mut rng, grid) {
        let (op, dtype) = random::op_and_dtype(&mut rng);
        let dtype = if round == 0 { pick(&mut rng, &[DType::I64, DType::U64]) } else { dtype };
        let elements = if round == 0 { 100_000 } else { rng.usize(400_000..1_200_000) / dtype.size() };
        let short = if round % 2 == 0 { length(&mut rng, 12) } else { length(&mut rng, elements / 20) };
        let case = vary(&mut rng, layout.case(op, dtype, elements / short, short));
        let (targets, threads) = if round == 0 { (targets(), &[3][..]) } else { (compiled_targets(), THREADS) };
        most = most.max(check_thread_counts(case, &targets, threads));
    }
    assert!(most > 1 || compiled_targets().is_empty(), "no case was large enough for a second thread");
}

#[test]
fn plans_for_hundreds_of_threads() {
    if !runs_huge("plans for hundreds of threads") {
        return;
    }
    let mut rng = rng("hundreds");
    // Sliding windows make 64 MiB of elements from a small buffer.
    for (shape, strides, axis) in [([3, 2_900_001], [5, 1], 1), ([70_001, 130], [7, 1], 0), ([9001, 1001], [3, 1], 1)] {
        let op = pick(&mut rng, &[Op::Sum, Op::MeanVar, Op::ArgMax, Op::L2]);
        let mut case = Case::new(op, DType::F64, &shape, &[axis]);
        case.problem.input.strides = strides.to_vec();
        let most = check_thread_counts(case, &compiled_targets(), &[64, 512]);
        assert!(most > 64 || compiled_targets().is_empty(), "{shape:?} used only {most} threads");
    }
}

/// Keeps the list of layouts honest: at the sizes that even the interpreter gets, it reaches each loop that a plan can name.
#[test]
fn the_layouts_reach_every_loop() {
    for target in targets().into_iter().filter(|target| !target.is_gpu()) {
        let mut plans = String::new();
        for layout in Layout::ALL {
            for (long, short) in [(1100, 3), (170, 19), (5, 600)] {
                plans += layout.case(Op::MeanVar, DType::F32, long, short).reduce(target).explain().unwrap().plan();
            }
        }
        for word in ["pack", "along", "direct", "wide", "narrow", "gathered", "broadcast"] {
            assert!(plans.contains(word), "no plan for {target} says {word:?}");
        }
    }
}

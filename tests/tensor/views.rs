//! The paths that only some views take: transposed copies, reordered results, broadcasts, searches, and stopping early.

use foldsmith::{DType, Op, Reduce, Target};
use region::Protection;

use crate::case::{Case, encode};
use crate::support::data::{Data, pick};
use crate::support::reference::{View, is_float};
use crate::support::settings::{compiled_targets, rng, runs_huge, sample, scaled, targets};

fn viewed(op: Op, dtype: DType, shape: &[usize], strides: &[usize], axes: &[isize]) -> Case {
    let mut case = Case::new(op, dtype, shape, axes);
    case.problem.input = View { shape: shape.to_vec(), strides: strides.iter().map(|&step| step as isize).collect() };
    case
}

/// The plan and the kernels on any machine.
fn explained(case: &Case) -> String {
    let explanation = case.reduce(Target::Avx2).explain().unwrap();
    format!("{}\n{}", explanation.plan(), explanation.ir())
}

#[test]
fn a_transposed_run_is_copied_in_squares() {
    let mut rng = rng("squares");
    let sides = [4, 5, 7, 8, 9, 16, 23, 130];
    let shapes = sides.iter().flat_map(|&rows| sides.map(|columns| (rows, columns)));
    for (rows, columns) in sample(&mut rng, shapes) {
        let (dtype, pitch) = (pick(&mut rng, DType::ALL), rows + rng.usize(..2));
        let op = if is_float(dtype) { Op::Sum } else { Op::Var };
        let case = viewed(op, dtype, &[3, rows, columns], &[pitch * columns, 1, pitch], &[1, 2]);
        assert!(explained(&case).contains(", transpose:"), "{case:?}");
        case.check(&targets());
    }
}

/// Only the chunks that cross from one row to the next are copied.
#[test]
fn long_rows_with_gaps_make_one_run() {
    let mut rng = rng("long rows");
    for _ in 0..scaled(20) {
        let (dtype, width) = (pick(&mut rng, &[DType::F16, DType::F32, DType::F64]), rng.usize(8000..40_000));
        let (op, pitch) = (pick(&mut rng, &[Op::Sum, Op::MeanVar, Op::LogSumExp]), width as isize + 3);
        let mut case = Case::new(op, dtype, &[2, 2, 3, width], &[1, 2, 3]);
        let outer = pick(&mut rng, &[[6, 3, 1], [1, -2, 4], [0, 1, 0]]);
        case.problem.input.strides = outer.map(|rows| rows * pitch).into_iter().chain([1]).collect();
        case.threads = pick(&mut rng, &[1, 3]);
        case.check(&compiled_targets());
    }
}

#[test]
fn results_are_put_in_order_afterwards_if_that_fuses_loops() {
    let mut rng = rng("reordered");
    for _ in 0..scaled(40) {
        let (channels, rows, columns) = (rng.usize(2..6), rng.usize(16..700), rng.usize(2..12));
        let op = pick(&mut rng, &[Op::Sum, Op::MeanVar, Op::ArgMax, Op::LogSumExp, Op::Any]);
        let mut case = viewed(op, DType::F32, &[channels, rows, columns], &[1, channels * columns, channels], &[1]);
        case.threads = pick(&mut rng, &[1, 3]);
        assert!(explained(&case).contains(&format!("length {}, input step 1, kept", channels * columns)), "{case:?}");
        case.check(&targets());
    }
}

#[test]
fn threads_do_not_share_out_a_loop_whose_results_are_neighbours() {
    let mut rng = rng("neighbours");
    for _ in 0..scaled(12) {
        let (run, rows, columns) = (rng.usize(2..7), rng.usize(2000..5000), rng.usize(9..30));
        let (op, step) = (pick(&mut rng, &[Op::Sum, Op::MeanVar, Op::ArgMax]), pick(&mut rng, &[0, run * rows]));
        let case = Case { threads: 3, ..viewed(op, DType::F32, &[run, rows, columns], &[rows, 1, step], &[0]) };
        let plan = explained(&case);
        let place = |len: usize| plan.find(&format!("length {len}, ")).unwrap();
        assert!(place(rows) < place(columns), "{plan}");
        case.check(&compiled_targets());
    }
}

#[test]
fn results_that_a_broadcast_repeats_are_computed_once() {
    let mut rng = rng("repeated");
    for _ in 0..scaled(24) {
        let (copies, rows, columns) = (rng.usize(30..40), rng.usize(60..90), rng.usize(40..60));
        let op = pick(&mut rng, &[Op::Sum, Op::MeanVar, Op::ArgMax, Op::LogSumExp, Op::Any]);
        let (mut shape, mut strides, place) = (vec![rows, columns], vec![columns, 1], rng.usize(..3));
        shape.insert(place, copies);
        strides.insert(place, 0);
        let mut axes: Vec<isize> = (0..3).filter(|&axis| axis != place as isize).collect();
        if rng.bool() {
            axes.remove(rng.usize(..2));
        }
        let case = Case { threads: pick(&mut rng, &[1, 3]), ..viewed(op, DType::F32, &shape, &strides, &axes) };
        assert!(explained(&case).split_once("phase 1").is_some_and(|(first, _)| !first.contains("step 0")), "{case:?}");
        case.check(&targets());
    }
}

#[test]
fn a_broadcast_is_read_once_if_reading_it_again_changes_nothing() {
    for op in [Op::Max, Op::ArgMin, Op::AbsMax, Op::All, Op::BitOr] {
        let case = viewed(op, DType::I32, &[5, 777, 40], &[40, 0, 1], &[1, 2]);
        assert!(!case.reduce(Target::Avx2).explain().unwrap().plan().contains("777"), "{case:?}");
        case.check(&targets());
    }
}

#[test]
fn a_position_among_short_axes_is_found_in_a_copy() {
    let mut rng = rng("searches");
    for _ in 0..scaled(40) {
        let (op, dtype) = (pick(&mut rng, &[Op::ArgMin, Op::ArgMax]), pick(&mut rng, DType::ALL));
        let [kept, outer, middle, nearest] = [1..4, 2..40, 2..300, 2..12].map(|lens| rng.usize(lens));
        let strides = [nearest * middle * outer, nearest * middle, 1, nearest];
        let case = viewed(op, dtype, &[kept, outer, nearest, middle], &strides, &[1, 2, 3]);
        assert!(explained(&case).contains("pack"), "{case:?}");
        Case { threads: pick(&mut rng, &[1, 3]), data_seed: rng.u64(..), ..case }.check(&targets());
    }
}

#[test]
fn short_rows_inside_a_step_of_the_run_are_swept_together() {
    let mut rng = rng("inside");
    for _ in 0..scaled(24) {
        let op = pick(&mut rng, &[Op::Sum, Op::MeanVar, Op::ArgMax, Op::Min]);
        let (len, rows, columns) = (rng.usize(130..1100), rng.usize(20..60), rng.usize(6..9));
        let case = viewed(op, DType::F32, &[len, rows, columns], &[rows * (columns + 2), columns + 2, 1], &[0]);
        assert!(explained(&case).contains("wide"), "{case:?}");
        Case { threads: pick(&mut rng, &[1, 3]), data_seed: rng.u64(..), ..case }.check(&targets());
    }
}

#[test]
fn any_and_all_read_on_while_one_result_is_open() {
    let mut rng = rng("undecided");
    for _ in 0..scaled(24) {
        let (shape, axes) = pick(&mut rng, &[([1, 300_000], 1), ([3, 150_000], 1), ([100_000, 3], 0), ([700, 600], 0)]);
        let (op, data) = pick(&mut rng, &[(Op::Any, Data::RareNonzero), (Op::All, Data::RareClear)]);
        let case = Case::new(op, pick(&mut rng, &[DType::I32, DType::F32, DType::F64]), &shape, &[axes]);
        Case { data, data_seed: rng.u64(..), threads: pick(&mut rng, &[1, 4]), ..case }.check(&compiled_targets());
    }
    let negative_zeros_then_one = encode(DType::F32, (0..300_000).rev().map(|left| if left > 0 { -0.0 } else { 1.0 }));
    Case::new(Op::Any, DType::F32, &[300_000], &[0]).check_on(&compiled_targets(), &negative_zeros_then_one);
}

#[test]
fn any_and_all_stop_once_they_are_decided() {
    let (readable, len) = (2 << 20, 64 << 20);
    let mut pages = region::alloc(len, Protection::READ_WRITE).unwrap();
    // SAFETY: the pages are this test's own. A read of the later ones ends the process, which is the failure.
    unsafe {
        pages.as_mut_ptr::<u8>().write(1);
        region::protect(pages.as_ptr::<u8>().add(readable), len - readable, Protection::NONE).unwrap();
    }
    for target in compiled_targets().into_iter().filter(|target| !target.is_gpu()) {
        for (op, expected) in [(Op::Any, true), (Op::All, false)] {
            let (kernel, mut result) = (Reduce::new(op, DType::U8, &[len]).threads(1).target(target), [!expected]);
            // SAFETY: as above.
            let input = unsafe { foldsmith::Input::from_raw(DType::U8, pages.as_ptr(), len) };
            kernel.compile().unwrap().call().input(input).output(&mut result).run().unwrap();
            assert_eq!(result, [expected]);
        }
    }
}

#[test]
fn an_inner_run_of_one_element_takes_no_stage_unless_it_changes_bits() {
    for &op in Op::ALL.iter().filter(|op| !matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor)) {
        let case = Case::new(op, DType::F32, &[1100, 5, 1, 1], &[0, 2, 3]);
        let changes_bits =
            matches!(op, Op::Prod | Op::SumSq | Op::L2 | Op::LogSumExp | Op::NanMean) || op.has_correction();
        assert_eq!(explained(&case).contains("length 1,"), changes_bits, "{case:?}");
        case.check(&targets());
    }
}

#[test]
fn a_copy_from_beyond_the_cache_is_prefetched() {
    let cropped = |rows| viewed(Op::Sum, DType::F32, &[rows, 171], &[200, 1], &[0, 1]);
    let prefetches = |rows| explained(&cropped(rows)).contains("prefetch");
    assert!(prefetches(20_000) && !prefetches(2000));
    if runs_huge("a cropped total of 13 MiB") {
        cropped(20_000).check(&compiled_targets());
    }
}

//! Kernels touch nothing outside their buffers. A fault ends the process: `FOLDSMITH_TEST_TRACE=true` finds its case.

use foldsmith::{DType, Op, Target};
use foldsmith_balancer::Form;

use crate::case::{Case, Extras, UNTOUCHED, ops_and_dtypes};
use crate::layouts::{Layout, banded_case};
use crate::random::{self, length, vary};
use crate::support::data::pick;
use crate::support::guarded::{Edge, Guarded};
use crate::support::settings::{compiled_targets, rng, runs_huge, sample, scaled, targets, with_context};

const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

struct Buffers {
    input: Guarded,
    outputs: [Guarded; 2],
    scratch: Guarded,
}

impl Buffers {
    fn new() -> Self {
        let buffer = || Guarded::new(512 << 20);
        Self { input: buffer(), outputs: [buffer(), buffer()], scratch: buffer() }
    }

    /// Runs with every buffer at its exact size, first ending at a guard page and then starting at one.
    fn check(&mut self, case: &Case, targets: &[Target]) {
        let elements = case.input();
        let expected = case.expected(&elements);
        for (&target, edge) in targets.iter().flat_map(|target| [(target, Edge::End), (target, Edge::Start)]) {
            let actual = with_context(&(target, edge, case), || {
                let kernel = case.compile(target);
                let input = self.input.at(edge, elements.len());
                input.copy_from_slice(&elements);
                let outputs = self.outputs.iter_mut().take(kernel.output_count());
                let mut outputs: Vec<&mut [u8]> = outputs.map(|output| output.at(edge, case.output_bytes())).collect();
                outputs.iter_mut().for_each(|output| output.fill(UNTOUCHED));
                let extras =
                    Extras { scratch: Some(self.scratch.at(edge, kernel.scratch_bytes())), ..Extras::default() };
                case.call(&kernel, input, &mut outputs, extras).unwrap();
                outputs.into_iter().map(|output| case.take_results(output)).collect()
            });
            case.assert_same(target, &actual, &expected);
        }
    }
}

/// Each tail up to 64, which is a 512-bit vector of bytes, alone and after whole vectors or blocks.
#[test]
fn every_tail_of_every_element_size_in_every_layout() {
    let (mut rng, mut buffers, pairs) = (rng("tails"), Buffers::new(), ops_and_dtypes());
    let grid = Layout::ALL
        .iter()
        .flat_map(|&layout| (1..=64).flat_map(move |tail| [1, 2, 4, 8].map(|size| (layout, tail, size))));
    for (layout, tail, size) in sample(&mut rng, grid) {
        let (op, dtype) =
            rng.choice(pairs.iter().filter(|(_, dtype)| dtype.size() == size).collect::<Vec<_>>()).unwrap();
        let (long, short) = match rng.u8(..4) {
            0 => (tail + pick(&mut rng, &[64, 192, 512]), length(&mut rng, 3)),
            _ => (tail, length(&mut rng, 18)),
        };
        let case = layout.case(*op, *dtype, long, if layout == Layout::Total { 1 } else { short });
        buffers.check(&vary(&mut rng, case), &targets());
    }
}

/// Tiny rows and narrow columns are read several at a time, so their tails depend on both lengths.
#[test]
fn every_small_matrix() {
    let (mut rng, mut buffers) = (rng("small matrices"), Buffers::new());
    let grid = (1..=33).flat_map(|rows| (1..=17).flat_map(move |columns| [0, 1].map(|axis| ([rows, columns], axis))));
    for (shape, axis) in sample(&mut rng, grid) {
        for (op, dtype) in [(Op::Sum, DType::F32), random::op_and_dtype(&mut rng)] {
            buffers.check(&Case::new(op, dtype, &shape, &[axis]), &targets());
        }
    }
}

#[test]
fn random_cases() {
    let (mut rng, mut buffers) = (rng("guarded"), Buffers::new());
    for index in 0..scaled(600) {
        let (elements, targets) = if index % 8 == 7 { (300_000, compiled_targets()) } else { (1500, targets()) };
        buffers.check(&random::case(&mut rng, elements), &targets);
    }
}

#[test]
fn runs_in_bands() {
    let (mut rng, mut buffers) = (rng("bands"), Buffers::new());
    for _ in 0..scaled(30) {
        buffers.check(&banded_case(&mut rng, 140_000), &compiled_targets());
    }
    if runs_huge("a run with more blocks than a band keeps states for") {
        let mut case = Case::new(Op::MeanVar, DType::F64, &[9, 500_009], &[0, 1]);
        case.problem.input.strides = vec![1, 9];
        buffers.check(&case, &compiled_targets());
    }
}

/// A view does not own the gaps between its rows: they may be unmapped, or another thread's.
#[test]
fn gaps_between_rows_are_not_read() {
    let (mut rng, page) = (rng("gaps"), region::page::size());
    let mut memory = Guarded::new(10 * page);
    let pages = memory.at(Edge::Start, 10 * page).as_mut_ptr();
    for row in 0..5 {
        // SAFETY: the page lies inside `memory`, which is only reached through `pages` from here on.
        unsafe { region::protect(pages.add((2 * row + 1) * page), page, region::Protection::NONE) }.unwrap();
    }
    let grid = (1..=70).flat_map(|columns| [&[0][..], &[1], &[0, 1]].map(|axes| (columns, axes)));
    for (columns, axes) in sample(&mut rng, grid) {
        let (op, dtype) = random::op_and_dtype(&mut rng);
        let mut case = Case::new(op, dtype, &[5, columns], axes);
        let (elements, row_bytes) = (case.input(), columns * dtype.size());
        let expected = case.expected(&elements);
        case.problem.input.strides[0] = (2 * page / dtype.size()) as isize;
        let first = pages.wrapping_add(page - row_bytes);
        for (index, row) in elements.chunks(row_bytes).enumerate() {
            // SAFETY: each row ends where a writable page does.
            unsafe { first.add(2 * page * index).copy_from(row.as_ptr(), row_bytes) };
        }
        for target in targets() {
            let kernel = case.compile(target);
            let run = |outputs: &mut [&mut [u8]]| {
                // SAFETY: every element of the view is readable.
                let input = unsafe { foldsmith::Input::from_raw(dtype, first, 8 * page + row_bytes) };
                let outputs =
                    outputs.iter_mut().map(|output| foldsmith::Output::from_bytes(case.result_type(), output));
                outputs.fold(kernel.call().input(input), |call, output| call.output(output)).run().unwrap();
            };
            case.assert_same(target, &with_context(&(target, &case), || case.collect(run)), &expected);
        }
    }
}

/// A CPU loads several elements of each such row at once, and transposes them. The last load overlaps the one before.
#[test]
fn short_rows_of_every_length_with_any_step_between_them() {
    let (mut rng, mut buffers) = (rng("short rows"), Buffers::new());
    let pairs = [
        (Op::Sum, DType::F32),
        (Op::Var, DType::F16),
        (Op::ArgMax, DType::F32),
        (Op::L2, DType::F64),
        (Op::Max, DType::U8),
    ];
    let grid = pairs
        .into_iter()
        .flat_map(|pair| (3..=17).flat_map(move |len| [len, len + 3, -len, 4, 70].map(|step| (pair, len, step))));
    for ((op, dtype), len, step) in sample(&mut rng, grid) {
        let mut case = Case::new(op, dtype, &[rng.usize(128..192), len as usize], &[1]);
        case.problem.input.strides[0] = step;
        buffers.check(&case, &targets());
    }
}

/// A CPU keeps the even and the odd lanes of such a row apart, until its last whole group.
#[test]
fn rows_of_bf16_around_every_number_of_groups() {
    let (mut rng, mut buffers) = (rng("pairs"), Buffers::new());
    let lens = (1..=17).flat_map(|groups| [32 * groups - 1, 32 * groups, 32 * groups + 17]);
    let grid = lens.flat_map(|len| [Op::Sum, Op::SumSq, Op::Var, Op::LogSumExp].map(|op| (op, len)));
    for (op, len) in sample(&mut rng, grid) {
        buffers.check(&Case::new(op, DType::BF16, &[3, len], &[1]), &targets());
    }
}

/// A staggered band reads each row on into the next, and there is none after a matrix's last.
#[test]
fn staggered_bands_of_every_alignment() {
    let (mut rng, mut buffers) = (rng("staggered"), Buffers::new());
    let widths = [512, 576 + 128, 768, 769, 800, 1023, 1024 + 31];
    let grid = widths.into_iter().flat_map(|width| [2, 3, 8, 17, 70].map(|height| (width, height)));
    for (width, height) in sample(&mut rng, grid) {
        let (op, dtype) = (pick(&mut rng, &[Op::Sum, Op::SumSq, Op::Prod, Op::NanMean]), pick(&mut rng, &FLOATS));
        let (matrices, pitch) = (rng.usize(1..4), height + usize::from(height >= 8 && rng.bool()));
        let mut case = Case::new(op, dtype, &[2, matrices, height, width], &[1, 2, 3]);
        case.problem.input.strides =
            [matrices * pitch * width, pitch * width, 1, pitch].map(|step| step as isize).into();
        case.threads = pick(&mut rng, &[1, 2, 5]);
        assert!(case.reduce(Target::Avx512).explain().unwrap().forms().contains(&Form::BandsInPlace), "{case:?}");
        buffers.check(&case, &compiled_targets());
    }
}

#[test]
fn a_staggered_matrix_of_several_bands() {
    let mut case = Case::new(Op::Sum, DType::F32, &[scaled(1100).max(8), 768], &[0, 1]);
    case.problem.input.strides = vec![1, case.problem.input.shape[0] as isize];
    Buffers::new().check(&case, &compiled_targets());
}

/// Tiles of the outer run cut the joined loop at any point.
#[test]
fn poolings_and_group_norms_take_one_long_loop() {
    let (mut rng, mut buffers) = (rng("joined"), Buffers::new());
    let mut left = scaled(30);
    for _ in 0..1000 {
        let (op, dtype) = (pick(&mut rng, &[Op::Sum, Op::MeanVar, Op::LogSumExp]), pick(&mut rng, &FLOATS));
        let (inner, kept, outer) = (rng.usize(2..20), rng.usize(2..12), pick(&mut rng, &[2, 3, 50, 700]));
        // With this many states, they are not all stored.
        let shape = [40_000usize.div_ceil(outer * kept), outer, kept, inner];
        let case = Case { threads: pick(&mut rng, &[1, 1, 3]), ..Case::new(op, dtype, &shape, &[1, 3]) };
        if left > 0 && case.reduce(Target::Avx2).explain().unwrap().forms().contains(&Form::JoinedLoops) {
            buffers.check(&case, &compiled_targets());
            left -= 1;
        }
    }
    assert_eq!(left, 0, "too few cases have joined loops");
}

//! Counts, indices and offsets that do not fit in 24 or 32 bits.

use foldsmith::{DType, Op, Target};

use crate::case::{Case, Extras, Results, encode};
use crate::support::guarded::{Edge, Guarded};
use crate::support::reference::load;
use crate::support::settings::{compiled_targets, runs_huge, targets, with_context};

const FOUR_GIB: usize = 1 << 32;

/// Unlike `Case::run`, does not copy the input.
fn run_in_place(case: &Case, target: Target, input: &[u8]) -> Results {
    with_context(&(target, case), || {
        case.collect(|outputs| case.call(&case.compile(target), input, outputs, Extras::default()).unwrap())
    })
}

/// An f32 holds neither a running sum of these, nor every count or index.
#[test]
fn twenty_million_ones() {
    if !runs_huge("20,000,000 x 2 ones") {
        return;
    }
    let mut input = encode(DType::F32, [1.0]).repeat(40_000_000);
    let check = |op, input: &[u8], expected: [f64; 2]| {
        for (target, threads) in compiled_targets().into_iter().flat_map(|target| [(target, 1), (target, 7)]) {
            let case = Case { threads, ..Case::new(op, DType::F32, &[20_000_000, 2], &[0]) };
            assert_eq!(case.numbers(&run_in_place(&case, target, input)[0]), expected, "{op} on {target}");
        }
    };
    check(Op::Sum, &input, [2e7; 2]);
    check(Op::Mean, &input, [1.0; 2]);
    check(Op::Var, &input, [0.0; 2]);
    input[4 * 39_999_999..].fill(0);
    check(Op::ArgMin, &input, [0.0, 19_999_999.0]);
}

#[test]
fn indices_pass_32_bits() {
    if !runs_huge("argmax over 2^32 elements") {
        return;
    }
    let mut memory = Guarded::new(FOUR_GIB + 77);
    let input = memory.at(Edge::End, FOUR_GIB + 77);
    input[FOUR_GIB - 1] = 1;
    input[FOUR_GIB + 70] = 2;
    for target in compiled_targets() {
        for (n, threads, index) in [(FOUR_GIB, 7, 4_294_967_295), (FOUR_GIB + 77, 1, 4_294_967_366)] {
            let case = Case { threads, ..Case::new(Op::ArgMax, DType::U8, &[n], &[0]) };
            case.assert_same(target, &run_in_place(&case, target, input), &vec![vec![index]]);
        }
    }
}

#[test]
fn counts_pass_32_bits() {
    if !runs_huge("the mean of over 2^32 elements") {
        return;
    }
    let mut case = Case { threads: 2, ..Case::new(Op::Mean, DType::U8, &[4097, 1 << 20], &[0, 1]) };
    case.problem.input.strides = vec![0, 1];
    for target in compiled_targets() {
        assert_eq!(case.numbers(&run_in_place(&case, target, &vec![255; 1 << 20])[0]), [255.0], "{target}");
    }
}

/// Narrow partial sums must be widened before they wrap.
#[test]
fn long_sums_of_extreme_integers_are_exact() {
    let n = if runs_huge("sums of extreme integers, in full length") { 20_000_000 } else { 70_000 };
    for (dtype, x) in [(DType::U8, 255i64), (DType::I8, -128), (DType::U16, 65535), (DType::I16, -32768)] {
        let input = encode(dtype, [x as f64]).repeat(n);
        for (op, term) in [(Op::Sum, x), (Op::L1, x.abs()), (Op::SumSq, x * x)] {
            for columns in [1, 2, 100] {
                let case = Case::new(op, dtype, &[n / columns, columns], &[0]);
                let expected = vec![vec![(term * (n / columns) as i64) as u64; columns]];
                for target in compiled_targets() {
                    case.assert_same(target, &run_in_place(&case, target, &input), &expected);
                }
            }
        }
    }
}

/// A few elements that lie far apart, which even the slowest target can afford.
#[test]
fn offsets_pass_32_bits() {
    let bytes = 2 * FOUR_GIB + 4096;
    let (mut input_memory, mut output_memory) = (Guarded::new(bytes), Guarded::new(bytes));
    let (input, output) = (input_memory.at(Edge::Start, bytes), output_memory.at(Edge::Start, bytes));
    let far = FOUR_GIB as isize + 24;
    for (op, dtype) in [(Op::Max, DType::U8), (Op::Sum, DType::F32), (Op::ArgMin, DType::F64)] {
        let size = dtype.size();
        for (row_step, step) in [(far, 1), (-far, 1), (far / 2 + 4, 1), (far, 2)] {
            for axes in [&[0][..], &[1], &[0, 1]] {
                let mut case = Case::new(op, dtype, &[3, 40], axes);
                let elements = case.input();
                let expected = case.expected(&elements);
                case.problem.input.strides = vec![row_step / size as isize, step];
                for (offset, element) in case.problem.input.offsets().into_iter().zip(elements.chunks(size)) {
                    input[offset * size..][..size].copy_from_slice(element);
                }
                for target in targets() {
                    case.assert_same(target, &run_in_place(&case, target, input), &expected);
                    if axes == [1] {
                        let case = Case { output_strides: Some(vec![far / size as isize]), ..case.clone() };
                        case.call(&case.compile(target), input, &mut [output], Extras::default()).unwrap();
                        let take = |offset| {
                            let bits = load(case.result_type(), output, offset);
                            output[offset * size..][..size].fill(0);
                            bits
                        };
                        case.assert_same(
                            target,
                            &vec![case.output().offsets().into_iter().map(take).collect()],
                            &expected,
                        );
                    }
                }
            }
        }
    }
}

//! A result depends on its own elements and nothing else. These tests compare the library with itself.

use foldsmith::{DType, Op};

use crate::case::{Case, Results, encode, ops_and_dtypes};
use crate::random::{self, length};
use crate::support::data::pick;
use crate::support::reference::row_major;
use crate::support::settings::{compiled_targets, rng, sample, scaled, targets};

#[test]
fn a_row_is_the_same_alone_and_in_any_batch() {
    let mut rng = rng("batch");
    let floats = ops_and_dtypes().into_iter().filter(|&(_, dtype)| matches!(dtype, DType::F32 | DType::BF16));
    for (op, dtype) in sample(&mut rng, floats) {
        for (n, targets) in [(length(&mut rng, 40), targets()), (length(&mut rng, 1500), compiled_targets())] {
            let case = |rows| Case { threads: 3, ..Case::new(op, dtype, &[rows, n], &[1]) };
            let (input, row_bytes) = (case(512).input(), n * dtype.size());
            for target in targets {
                let whole = case(512).run(target, &input);
                for (first, rows) in [(0, 1), (511, 1), (300, 2), (101, 9)] {
                    let part: Results = whole.iter().map(|output| output[first..first + rows].to_vec()).collect();
                    let actual = case(rows).run(target, &input[first * row_bytes..][..rows * row_bytes]);
                    case(rows).assert_same(target, &actual, &part);
                }
            }
        }
    }
}

#[test]
fn a_view_is_the_same_as_its_contiguous_copy() {
    let mut rng = rng("layout");
    for _ in 0..scaled(300) {
        let mut view = random::case(&mut rng, 3000);
        view.problem.input = random::view(&mut rng, &view.problem.input.shape);
        let mut copy = Case { output_strides: None, ..view.clone() };
        copy.problem.input = row_major(&view.problem.input.shape);
        let (input, size) = (view.input(), view.problem.dtype.size());
        let copied: Vec<u8> =
            view.problem.input.offsets().iter().flat_map(|i| &input[i * size..][..size]).copied().collect();
        for target in targets() {
            view.assert_same(target, &view.run(target, &input), &copy.run(target, &copied));
        }
    }
}

#[test]
fn padding_the_end_with_the_identity_keeps_the_bits() {
    let mut rng = rng("padding");
    let identities =
        [(Op::Sum, 0.0), (Op::L2, 0.0), (Op::SumSq, 0.0), (Op::Prod, 1.0), (Op::LogSumExp, f64::NEG_INFINITY)];
    for _ in 0..scaled(100) {
        let (op, identity) = pick(&mut rng, &identities);
        let dtype = pick(&mut rng, &[DType::F32, DType::F64]);
        let (n, padding) = (length(&mut rng, 3000), length(&mut rng, 3000));
        let (case, padded) = (Case::new(op, dtype, &[n], &[0]), Case::new(op, dtype, &[n + padding], &[0]));
        let input = [case.input(), encode(dtype, vec![identity; padding])].concat();
        for target in targets() {
            padded.assert_same(target, &padded.run(target, &input), &case.run(target, &input));
        }
    }
}

#[test]
fn neighbouring_axes_are_one_run_and_a_kept_axis_of_length_1_parts_them() {
    // Rows that cancel exactly, unless an element meets one of the other row first.
    let input = encode(DType::F32, [1e30, -1e30, 1.0, 1.0]);
    let table: [(&[usize], &[isize], f64); 3] =
        [(&[4], &[0], 0.0), (&[2, 2], &[0, 1], 0.0), (&[2, 1, 2], &[0, 2], 2.0)];
    for (shape, axes, expected) in table {
        let case = Case::new(Op::Sum, DType::F32, shape, axes);
        for target in targets() {
            assert_eq!(case.numbers(&case.run(target, &input)[0]), [expected], "{shape:?} on {target}");
        }
    }
}

//! The 2D reducer and the accumulator, with every pair of types.

use foldsmith::{Accumulate, DType, Input, Op, Output, Target};

use crate::digest::assert_recorded;
use crate::inputs::{Elements, Random, TYPES};
use crate::support::compare::first_difference;
use crate::support::settings::{targets, with_context};
use crate::tile_case::Case;

const REDUCER_RECORDS: &[(Op, u64)] =
    &[(Op::Sum, 0x2fe1_e8da_cac7_ad94), (Op::Min, 0x0b9a_0095_d4d5_bba8), (Op::Max, 0xdb6f_5a5c_18db_f557)];
const ACCUMULATOR_RECORDS: &[(&str, u64)] = &[("accumulate", 0x91fe_61be_7d2f_8d0d)];

fn type_pairs() -> impl Iterator<Item = (DType, DType)> {
    TYPES.into_iter().map(|dtype| (dtype, dtype)).chain([(DType::F16, DType::F32), (DType::BF16, DType::F32)])
}

/// The destination that plain loops give, and `run` on each target.
fn agreed_output(random: &mut Random, case: Case, tile: [usize; 2], run: impl Fn(Case, Input, Output)) -> Vec<u8> {
    let ([source_len, destination_len], elements) = (case.lens(tile[0], tile[1]), random.pick(&Elements::MIXED));
    let sources = elements.generate(random, case.from, source_len, case.sources);
    let before = elements.generate(random, case.to, destination_len, case.sources);
    let expected = case.expected(&sources, &before, tile[0], tile[1]);
    for target in targets() {
        let (case, mut output) = (Case { target, ..case }, before.clone());
        with_context(&(case, tile, elements), || {
            run(case, Input::from_bytes(case.from, &sources), Output::from_bytes(case.to, &mut output));
            assert_eq!(first_difference(case.to, &output, &expected), None, "the first wrong element");
        });
    }
    expected
}

fn one_row(op: Op, (from, to): (DType, DType), len: usize) -> Case {
    Case { op, from, to, sources: 1, distance: len, row_steps: [len; 2], accumulate: true, target: Target::Interpreter }
}

#[test]
fn every_targets_2d_reducer_gives_the_recorded_bits() {
    let output = |op: Op, types: (DType, DType)| {
        let random = &mut Random::named(&format!("2d {op} {} {}", types.0, types.1));
        let (rows, columns) = (1 + random.below(3), 65 + random.below(100));
        let case = Case {
            sources: random.pick(&[1, 2, 5, 8, 9, 19]),
            distance: rows * (columns + 2) + 1,
            row_steps: [columns + 2, columns + 1],
            accumulate: random.pick(&[false, true]),
            ..one_row(op, types, columns)
        };
        agreed_output(random, case, [rows, columns], |case, sources, destination| {
            case.describe().compile().unwrap().run(sources, destination, rows, columns).unwrap();
        })
    };
    assert_recorded(REDUCER_RECORDS, |op| type_pairs().flat_map(|types| output(op, types)).collect());
}

#[test]
fn every_targets_accumulator_gives_the_recorded_bits() {
    let output = |types: (DType, DType)| {
        let random = &mut Random::named(&format!("accumulate {} {}", types.0, types.1));
        let len = 257 + random.below(400);
        agreed_output(random, one_row(Op::Sum, types, len), [1, len], |case, source, destination| {
            let accumulator = Accumulate::new(case.from).output_dtype(case.to).target(case.target).compile().unwrap();
            accumulator.run(source, destination).unwrap();
        })
    };
    assert_recorded(ACCUMULATOR_RECORDS, |_| type_pairs().flat_map(output).collect());
}

//! Every reducer over rows of unequal length, and every kind of sparse product.

use foldsmith::{DType, Element, Input, Op, Output, SegmentReduce};

use crate::digest::assert_recorded;
use crate::inputs::{Elements, Random, TYPES};
use crate::rows::Rows;
use crate::support::compare::same_bits;
use crate::support::reference::sparse::Product;
use crate::support::reference::{Problem, Real, Value, load, row_major, skips_nan};
use crate::support::settings::{targets, with_context};

const REDUCER_RECORDS: &[(Op, u64)] = &[
    (Op::Sum, 0x4e82_6c3e_ee63_89c0),
    (Op::Mean, 0xd43f_658d_513d_cb7b),
    (Op::Prod, 0x19e7_b0e5_1fd3_5e82),
    (Op::Min, 0x246b_e58d_325e_40ab),
    (Op::Max, 0xdd1a_fc4f_0a74_d37f),
    (Op::AbsMax, 0x447b_7d1a_a5e6_999c),
    (Op::ArgMin, 0x11ca_da3f_9e01_e033),
    (Op::ArgMax, 0x5540_d55f_2f48_21ac),
    (Op::L1, 0xed4f_227d_a258_b703),
    (Op::L2, 0x7f76_9844_58e9_9087),
    (Op::SumSq, 0xd74d_2d03_222c_c7dd),
    (Op::LogSumExp, 0xa696_e210_13d7_da30),
    (Op::Var, 0xf547_0c00_3730_612a),
    (Op::MeanVar, 0x6fa9_3eaf_c1c7_29e4),
    (Op::Any, 0x8f68_af87_0777_91c5),
    (Op::All, 0x4b22_2e00_4e9f_e665),
    (Op::BitAnd, 0xec3b_614f_9431_6eb0),
    (Op::BitOr, 0xbe0f_1f8c_c720_24b1),
    (Op::BitXor, 0x7105_bd14_a9b6_99fa),
    (Op::Std, 0xcf63_5d69_a758_7d3e),
    (Op::MeanStd, 0x55df_e85c_34bb_bea3),
    (Op::NanSum, 0x149a_07fd_3a8b_a49b),
    (Op::NanMean, 0x2287_03bd_6312_8670),
    (Op::NanMin, 0x90bc_f62b_f1c4_c0e2),
    (Op::NanMax, 0xbc16_dbe6_191e_c2b6),
    (Op::NanVar, 0xf8f6_e505_fb61_2f72),
    (Op::NanStd, 0xd5eb_36f2_6fc3_09d1),
];
const FLOAT8_RECORDS: &[(DType, u64)] =
    &[(DType::F8E4M3FN, 0xa031_d38f_54fe_5d69), (DType::F8E5M2, 0xf8fb_2898_4bf5_7f26)];
const PRODUCT_RECORDS: &[(DType, u64)] = &[(DType::F32, 0x1295_a0a3_1e11_1857), (DType::F64, 0x82ea_3fce_4fc3_be89)];

/// Rows for every kind of block: stream, vector and long.
const LENGTHS: [usize; 14] = [3, 0, 1, 2, 8, 31, 33, 0, 64, 200, 513, 7, 2100, 5];

fn gathering(rows: Rows, random: &mut Random, sources: usize) -> Rows {
    Rows { indices: Some(((0..rows.entries()).map(|_| random.below(sources)).collect(), sources)), ..rows }
}

/// The bits that the reference and all the targets give, or none if the reducer refuses the type.
fn reduction(op: Op, dtype: DType, varied: bool) -> Vec<u8> {
    let random = &mut Random::named(&format!("segments {op} {dtype} {varied}"));
    let correction = if op.has_correction() { random.pick(&[0.0, 1.0]) } else { 0.0 };
    let problem = Problem { op, dtype, named_result: None, input: row_major(&[1]), axes: vec![0], correction };
    let Some(result_type) = problem.result_type() else { return Vec::new() };
    let elements = match op {
        Op::Prod => Elements::Factors,
        Op::Any | Op::BitOr => Elements::Sparse,
        Op::All | Op::BitAnd => Elements::Dense,
        _ if skips_nan(op) => Elements::Missing,
        _ if varied => random.pick(&[Elements::Ordinary, Elements::Ordinary, Elements::Ties, Elements::NotFinite]),
        _ => Elements::Ordinary,
    };
    let shortest = usize::from(matches!(op, Op::ArgMin | Op::ArgMax));
    let rows = Rows::of_lengths(0, LENGTHS.map(|len| len.max(shortest)));
    let rows = if varied && random.below(2) == 0 { gathering(rows, random, 300) } else { rows };
    let features = if varied { random.pick(&[1, 3]) } else { 1 };
    let values = elements.generate(random, dtype, rows.sources() * features, 200);

    let (segments, expected) = (rows.analyse(), rows.expected(&problem, features, &values));
    for target in targets() {
        let described = SegmentReduce::new(op, dtype).features(features).correction(correction);
        let kernel = described.target(target).compile().unwrap();
        let mut outputs = vec![vec![0; LENGTHS.len() * features * result_type.size()]; expected.len()];
        let call = kernel.call(&segments).input(Input::from_bytes(dtype, &values));
        outputs.iter_mut().fold(call, |call, bytes| call.output(Output::from_bytes(result_type, bytes))).run().unwrap();
        for (actual, expected) in outputs.iter().zip(&expected) {
            let wrong =
                (0..expected.len()).find(|&at| !same_bits(result_type, load(result_type, actual, at), expected[at]));
            assert_eq!(wrong, None, "the first wrong result of {op} of {dtype} on {target}");
        }
    }
    expected.into_iter().flatten().flat_map(u64::to_le_bytes).collect()
}

#[test]
fn every_targets_segments_give_the_recorded_bits() {
    assert!(Op::ALL.iter().all(|op| REDUCER_RECORDS.iter().any(|(known, _)| known == op)), "a reducer has no cases");
    assert_recorded(REDUCER_RECORDS, |op| {
        let is_bitwise = matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor);
        let [usual, wide] = if is_bitwise { [DType::I32, DType::U64] } else { [DType::F32, DType::F64] };
        let number = REDUCER_RECORDS.iter().position(|&(recorded, _)| recorded == op).unwrap();
        let in_turn = TYPES[2 + number % (TYPES.len() - 2)];
        [reduction(op, usual, false), reduction(op, wide, true), reduction(op, in_turn, true)].concat()
    });
}

#[test]
fn every_targets_segments_give_the_recorded_bits_for_8_bit_floats() {
    let ops = [Op::Sum, Op::Max, Op::ArgMin, Op::MeanVar];
    assert_recorded(FLOAT8_RECORDS, |dtype| ops.into_iter().flat_map(|op| reduction(op, dtype, true)).collect());
}

fn products<A: Real + Element>() -> Vec<u8> {
    let plain = Product { complex: false, transposed: false, conjugate: false, alpha: [1.0, 0.0], beta: [0.0; 2] };
    let complex = Product { complex: true, ..plain };
    let cases = [
        (plain, Elements::Ordinary),
        (Product { alpha: [0.3, 0.0], beta: [-1.7, 0.0], ..plain }, Elements::Ordinary),
        (Product { transposed: true, alpha: [0.3, 0.0], ..plain }, Elements::NotFinite),
        (Product { alpha: [0.3, 0.0], beta: [1.1, 0.0], ..complex }, Elements::NotFinite),
        (Product { alpha: [-1.7, 0.9], ..complex }, Elements::Ordinary),
        (Product { transposed: true, conjugate: true, beta: [0.2, 0.7], ..complex }, Elements::Ordinary),
    ];
    let output = |(number, (product, elements)): (usize, (Product, Elements))| {
        let random = &mut Random::named(&format!("spmv {} {number}", A::DTYPE));
        let rows = gathering(Rows::of_lengths(0, LENGTHS), random, 40);
        let operands = rows.operand_lens(product).map(|len| {
            let bytes = elements.generate(random, A::DTYPE, len, 400);
            (0..len).map(|at| A::of(Value::from_bits(A::DTYPE, load(A::DTYPE, &bytes, at)).to_f64())).collect()
        });
        with_context(&(product, A::DTYPE), || rows.checked_product::<A>(product, operands, 1, &targets()))
    };
    cases.into_iter().enumerate().flat_map(output).flat_map(u64::to_le_bytes).collect()
}

#[test]
fn every_targets_sparse_product_gives_the_recorded_bits() {
    assert_recorded(PRODUCT_RECORDS, |dtype| if dtype == DType::F32 { products::<f32>() } else { products::<f64>() });
}

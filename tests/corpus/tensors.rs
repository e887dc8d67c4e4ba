//! Every reducer, with every element type and in every loop shape.

use foldsmith::{DType, Op, Target};

use crate::digest::assert_recorded;
use crate::inputs::{Elements, FLOAT8_TYPES, Random, TYPES};
use crate::support::reference::{View, skips_nan};
use crate::support::settings::{say, targets, with_context};
use crate::tensor_case::{Case, Extras, Results};

const RECORDS: &[(Op, u64)] = &[
    (Op::Sum, 0xe40d_8137_5e50_0b1f),
    (Op::Mean, 0x99c9_a328_413e_2917),
    (Op::Prod, 0xc6d9_2ea4_8b7b_43e6),
    (Op::Min, 0x0624_e94e_e36b_e734),
    (Op::Max, 0x5e58_b938_69b6_d55c),
    (Op::AbsMax, 0xc553_a79b_795f_05d6),
    (Op::ArgMin, 0xf230_0c68_da46_c508),
    (Op::ArgMax, 0x1f8b_40d5_4f4e_b95d),
    (Op::L1, 0xc06d_11e5_c181_8a5f),
    (Op::L2, 0xca84_fab7_c91f_90f4),
    (Op::SumSq, 0xcc2b_31cc_9843_4338),
    (Op::LogSumExp, 0x8de5_e57f_7b83_c9a6),
    (Op::Var, 0xfad5_78cc_248c_bea5),
    (Op::MeanVar, 0x9366_29e7_e0b2_472b),
    (Op::Any, 0x59f8_63c7_06b5_8050),
    (Op::All, 0x1559_f09b_a7ba_b778),
    (Op::BitAnd, 0x9dd6_1114_db03_0370),
    (Op::BitOr, 0x06b5_86df_cef5_f2b4),
    (Op::BitXor, 0x905b_ff3a_95a3_ee77),
    (Op::Std, 0xeb86_97f0_2b94_476c),
    (Op::MeanStd, 0xb951_5a9a_3752_b6ea),
    (Op::NanSum, 0xfd54_9fd1_8763_c113),
    (Op::NanMean, 0xe46f_c0e2_b375_a784),
    (Op::NanMin, 0x6d8e_5a6a_a9c4_6aac),
    (Op::NanMax, 0x6dc4_6c2f_2c83_8268),
    (Op::NanVar, 0x3b3e_aa3d_47d2_1b7e),
    (Op::NanStd, 0x7633_776a_5ba5_ea1a),
];
/// The reducers of `RECORDS` up to `MeanStd`, together.
const FLOAT8_RECORDS: &[(DType, u64)] =
    &[(DType::F8E4M3FN, 0xb35c_cccb_14ce_f840), (DType::F8E5M2, 0x1c11_16c8_f8dd_bd9d)];

/// A shape, its strides and the reduced axes.
type Layout = (&'static [usize], &'static [isize], &'static [isize]);

/// One for each walk. Every reducer meets all of them with a type of 4 bytes.
const WALKS: [Layout; 5] = [
    (&[3, 1061], &[1061, 1], &[1]),         // along
    (&[3, 83], &[83, 1], &[0]),             // direct
    (&[41, 75], &[75, 1], &[0]),            // wide
    (&[1100, 3], &[3, 1], &[0]),            // narrow
    (&[2, 19, 37], &[703, 1, 19], &[1, 2]), // pack
];

/// A reducer's types take turns with these and with `WALKS`.
const OTHER_LAYOUTS: [Layout; 11] = [
    (&[2591], &[1], &[0]),                          // a total
    (&[37, 45], &[45, 1], &[1]),                    // short rows
    (&[70, 3], &[3, 1], &[1]),                      // rows shorter than a vector
    (&[200, 5], &[7, 1], &[0]),                     // narrow columns with gaps
    (&[3, 170], &[341, 2], &[1]),                   // no stride of 1
    (&[5, 131], &[131, -1], &[1]),                  // reversed rows
    (&[21, 35], &[-35, -1], &[0]),                  // reversed columns
    (&[5, 3, 170], &[510, 170, 1], &[0, 2]),        // two runs, the inner one along memory
    (&[3, 2, 20, 21], &[840, 420, 21, 1], &[0, 2]), // and across it
    (&[9, 600], &[1, 0], &[1]),                     // broadcast
    (&[101], &[1], &[]),                            // no axes
];

#[derive(Debug)]
struct Entry {
    case: Case,
    elements: Elements,
    /// Whether the kernel learns the lengths only when it runs.
    dynamic: bool,
    name: String,
}

impl Entry {
    /// `None` if the reducer refuses the type. Only the `varied` ones stray from the defaults.
    fn new(op: Op, dtype: DType, (shape, strides, axes): Layout, varied: bool) -> Option<Self> {
        let name = format!("{op} {dtype} {shape:?} {varied}");
        let random = &mut Random::named(&name);
        let mut case = Case::new(op, dtype, shape, axes);
        case.problem.input = View { shape: shape.to_vec(), strides: strides.to_vec() };
        case.problem.result_type()?;
        let elements = match op {
            Op::Prod => Elements::Factors,
            Op::Any | Op::BitOr => Elements::Sparse,
            Op::All | Op::BitAnd => Elements::Dense,
            _ if skips_nan(op) => Elements::Missing,
            _ if varied => random.pick(&Elements::MIXED),
            _ => Elements::Ordinary,
        };
        if varied && random.below(4) == 0 {
            case.problem.named_result = Some(random.pick(&TYPES));
            case.problem.named_result = case.problem.result_type();
        }
        if varied && op.has_correction() {
            case.problem.correction = random.pick(&[0.0, 1.0]);
        }
        case.misalignment = random.pick(&[0, 0, 1, 24]);
        Some(Self { case, elements, dynamic: varied && random.below(4) == 0, name })
    }

    fn run(&self, target: Target, input: &[u8]) -> Results {
        let shape = &self.case.problem.input.shape;
        let dynamic: Vec<isize> = (0..shape.len() as isize).filter(|_| self.dynamic).collect();
        with_context(&(target, self), || {
            let kernel = self.case.reduce(target).dynamic(&dynamic).compile().unwrap();
            assert_eq!(kernel.target(), target);
            self.case.run_with(&kernel, input, Extras { shape: self.dynamic.then_some(shape), ..Extras::default() })
        })
    }

    /// The bits that the reference and all the targets give.
    fn agreed_output(&self, targets: &[Target]) -> Vec<u8> {
        let problem = &self.case.problem;
        let random = &mut Random::named(&format!("elements of {}", self.name));
        let input = self.elements.generate(random, problem.dtype, problem.input.span(), problem.n());
        let expected = self.case.expected(&input);
        for &target in targets {
            let actual = self.run(target, &input);
            with_context(&(self.elements, self.dynamic), || self.case.assert_same(target, &actual, &expected));
        }
        expected.into_iter().flatten().flat_map(u64::to_le_bytes).collect()
    }
}

fn entries(op: Op) -> impl Iterator<Item = Entry> {
    let usual = if matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor) { DType::I32 } else { DType::F32 };
    let first = RECORDS.iter().position(|&(recorded, _)| recorded == op).unwrap();
    let layouts = WALKS.into_iter().chain(OTHER_LAYOUTS).cycle().skip(first);
    let every_walk = WALKS.into_iter().map(move |layout| Entry::new(op, usual, layout, false));
    let every_type = TYPES.into_iter().zip(layouts).map(move |(dtype, layout)| Entry::new(op, dtype, layout, true));
    every_walk.chain(every_type).flatten()
}

#[test]
fn every_target_gives_the_recorded_bits() {
    let targets = targets();
    say(format_args!("the corpus runs on {targets:?}"));
    assert_recorded(RECORDS, |op| entries(op).flat_map(|entry| entry.agreed_output(&targets)).collect());
}

#[test]
fn every_target_gives_the_recorded_bits_for_8_bit_floats() {
    let targets = targets();
    assert_recorded(FLOAT8_RECORDS, |dtype| {
        let layouts = WALKS.into_iter().chain(OTHER_LAYOUTS).cycle().skip(if dtype == DType::F8E5M2 { 8 } else { 0 });
        let entries =
            RECORDS[..21].iter().zip(layouts).filter_map(|(&(op, _), layout)| Entry::new(op, dtype, layout, true));
        entries.flat_map(|entry| entry.agreed_output(&targets)).collect()
    });
}

#[test]
fn the_cases_reach_every_reducer_type_and_loop() {
    assert!(Op::ALL.iter().all(|op| RECORDS.iter().any(|(recorded, _)| recorded == op)), "a reducer has no cases");
    assert!(
        DType::ALL.iter().all(|dtype| TYPES.contains(dtype) || FLOAT8_TYPES.contains(dtype)),
        "a type has no cases"
    );
    for &target in Target::available() {
        let plan = |entry: Entry| entry.case.reduce(target).explain().unwrap().plan().to_owned();
        let plans: String = entries(Op::Sum).chain(entries(Op::L1)).map(plan).collect();
        for word in ["pack", "along", "direct", "wide", "narrow", "gathered", "broadcast", "the tier before"] {
            assert!(plans.contains(word), "no plan for {target} says {word:?}");
        }
    }
}

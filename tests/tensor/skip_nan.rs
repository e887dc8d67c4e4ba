//! What the reducers that skip NaN promise beyond their formulas.

use foldsmith::{DType, Op};

use crate::case::{Case, encode};
use crate::support::data::Data;
use crate::support::reference::plain_twin;
use crate::support::settings::{rng, sample, targets};

const OPS: [Op; 6] = [Op::NanSum, Op::NanMean, Op::NanMin, Op::NanMax, Op::NanVar, Op::NanStd];

#[test]
fn without_nans_the_bits_are_the_plain_reducers() {
    let cases = OPS.into_iter().flat_map(|op| [DType::F32, DType::BF16, DType::F64].map(|dtype| (op, dtype)));
    for (op, dtype) in sample(&mut rng("plain twins"), cases) {
        let [mut skipping, mut plain] = [op, plain_twin(op)].map(|op| Case::new(op, dtype, &[2, 1100], &[1]));
        (skipping.problem.correction, plain.problem.correction) = (1.0, 1.0);
        for data in [Data::Ordinary, Data::Offset, Data::Ties, Data::Tiny, Data::Huge] {
            let input = Case { data, ..plain.clone() }.input();
            assert_eq!(skipping.run(targets()[0], &input), plain.run(targets()[0], &input), "{op} of {data:?} {dtype}");
        }
    }
}

#[test]
fn a_row_of_nans_differs_from_one_with_an_infinity() {
    let (nan, infinity) = (f64::NAN, f64::INFINITY);
    let input = encode(DType::F32, [nan, nan, nan, nan, -infinity, nan, infinity, nan, nan, 1.0, nan, 4.0]);
    for (op, expected) in OPS.into_iter().zip([
        [0.0, -infinity, infinity, 5.0],
        [nan, -infinity, infinity, 2.5],
        [nan, -infinity, infinity, 1.0],
        [nan, -infinity, infinity, 4.0],
        [nan, nan, nan, 2.25],
        [nan, nan, nan, 1.5],
    ]) {
        let case = Case::new(op, DType::F32, &[4, 3], &[1]);
        for target in targets() {
            let found = case.numbers(&case.run(target, &input)[0]);
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{op} on {target}");
        }
    }
}

//! The logarithm of a sum of exponentials. The state is (maximum, sum of exp(x - maximum)).
//!
//! An infinite or NaN maximum is the result by itself, so the sum beside it may be anything finite.

use super::{Monoid, Pass, Reducer, ReducerTypes, pairwise};
use crate::scalar::math::{exp_factors, log_from_one};
use crate::scalar::{Binary, Function, Scalar};

/// `ln(sum(exp(x)))`, without overflow.
pub fn logsumexp(types: ReducerTypes) -> Reducer {
    let ty = types.accumulator();
    let (max, add) = (Monoid { op: Binary::Max, ty }, Monoid { op: Binary::Add, ty });
    let add_exponentials = Pass {
        identity: vec![add.identity()],
        context: vec![ty],
        position: None,
        is_sampled: false,
        scale_words: Vec::new(),
        step: Function::new(&[ty, ty, types.input], |_, v| {
            let &[sum, maximum, x] = v else { unreachable!() };
            let (fraction, power_of_two) = exp_factors(x.cast(ty) - maximum);
            vec![fraction.fma(power_of_two, sum)]
        }),
        join: add.join(),
        close: Function::new(&[ty; 2], |_, v| vec![v[1], v[0]]),
    };
    Reducer {
        passes: vec![max.over(types.input, |x| x.cast(ty)), add_exponentials],
        block_info: Vec::new(),
        identity: vec![max.identity(), Scalar::number(ty, 0.0)],
        merge: pairwise(&[ty; 2], |a, b| {
            let (fraction, power_of_two) = exp_factors(-(a[0] - b[0]).abs());
            let later_is_higher = b[0].gt(a[0]);
            let (high, low) = (later_is_higher.select(b[1], a[1]), later_is_higher.select(a[1], b[1]));
            vec![a[0].max(b[0]), low.fma(fraction * power_of_two, high)]
        }),
        finish_parameters: Vec::new(),
        finish: Function::new(&[ty; 2], |_, v| {
            let &[maximum, sum] = v else { unreachable!() };
            vec![(maximum + log_from_one(sum.at_least(1.0))).result(types.output)]
        }),
        exact: false,
        idempotent: false,
        joins_commute: true,
        ranks_blocks: false,
        decided: None,
        in_one_pass: None,
    }
}

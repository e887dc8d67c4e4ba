//! Tests the `init` of a user's reducer on sample values, so that a wrong `init` gives an error and not a wrong result.
//!
//! `join(init, x) == x` need only hold for the states that the user's data can reach, and those are unknown here: 0 is
//! a fine `init` for the maximum of magnitudes. So an `init` is refused only if it is wrong whatever the data.

use foldsmith_jit::scalar::{Function, Scalar, Type};

use crate::Error;
use crate::error::ensure;
use crate::inspect::joined;

/// Refuses an `init` that changes when it is joined with itself, such as 1 for a sum. Every lane starts from `init`, so
/// the result would count it once for each lane.
pub(super) fn check_init_is_not_counted(init: &[Scalar], step: &Function, join: &Function) -> Result<(), Error> {
    let apply = |function: &Function, a: &[Scalar], b: &[Scalar]| function.evaluate(&[a, b].concat());
    let twice = apply(join, init, init);
    // The difference may be in a word that means nothing in an empty state, such as the mean of no elements.
    let shows_beside = |sample: f64| {
        let word = |&ty: &Type| Scalar::number(ty, if ty.is_float() { sample } else { 1.0 });
        let state = apply(step, init, &step.parameters()[init.len()..].iter().map(word).collect::<Vec<_>>());
        !are_equal(&apply(join, &state, init), &apply(join, &state, &twice))
    };
    ensure!(
        are_equal(init, &twice) || ![1.0, 1e-30].into_iter().any(shows_beside),
        Argument,
        "the reducer's init must be the state of no elements, but joining ({}) with itself gives ({}); two empty \
         states may meet, and a starting value belongs in finish",
        joined(init, ", "),
        joined(&twice, ", ")
    );
    Ok(())
}

/// Refuses a one-word `init` that absorbs every element, as 0 does in a product. It applies only to a reducer without a
/// step, whose elements are states.
pub(super) fn check_init_does_not_absorb(init: Scalar, join: &Function) -> Result<(), Error> {
    let ty = init.ty;
    let mut samples = vec![Scalar::number(ty, 0.0), Scalar::number(ty, 1.0)];
    if ty != Type::Bool {
        let largest_finite = |sign: u64| Scalar::from_bits(ty, sign | ty.largest_finite());
        let ends = if ty.is_float() {
            [ty.sign_bit(), 0].map(largest_finite)
        } else {
            [Scalar::lowest(ty), Scalar::highest(ty)]
        };
        samples.extend(ends);
        samples.push(Scalar::number(ty, -1.0));
    }
    let gives_init = |a: Scalar, b: Scalar| are_equal(&join.evaluate(&[a, b]), &[init]);
    let always_wins = samples.iter().all(|&sample| gives_init(init, sample) && gives_init(sample, init));
    // A join may treat every value outside some range as an empty state, and the samples may all be such values.
    let are_samples_empty = samples.iter().all(|&sample| gives_init(sample, sample));
    ensure!(
        !always_wins || are_samples_empty,
        Argument,
        "the reducer's init must be the state of no elements, but joining {init} with any element gives {init} again"
    );
    Ok(())
}

/// Compares as numbers, not as bits: -0 equals +0, and a NaN equals a NaN.
fn are_equal(a: &[Scalar], b: &[Scalar]) -> bool {
    a.iter().zip(b).all(|(a, b)| match a.ty.is_float() {
        true => a.float() == b.float() || (a.float().is_nan() && b.float().is_nan()),
        false => a == b,
    })
}

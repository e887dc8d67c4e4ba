//! Tries a reducer's `init`, so that one which cannot be the state of no elements is an error and not a wrong number.
//!
//! `join(init, x) == x` need only hold for the states that the user's data can reach, and those are unknown here:
//! 0 is a fine `init` for the maximum of magnitudes. So only what is wrong for any data is refused.

use foldsmith_jit::scalar::{Function, Scalar, Type};

use crate::Error;
use crate::error::ensure;
use crate::inspect::joined;

/// Refuses an `init` that a result would count once for each lane. Every lane starts from it, so two of them do meet.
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

/// Refuses an `init` of one word that wins over every element, as 0 does in a product. An element must be a state.
pub(super) fn check_init_does_not_absorb(init: Scalar, join: &Function) -> Result<(), Error> {
    let ty = init.ty;
    let mut samples = vec![Scalar::number(ty, 0.0), Scalar::number(ty, 1.0)];
    if ty != Type::Bool {
        // A float's last finite values are one step inside its infinities.
        let ends = [Scalar::lowest(ty), Scalar::highest(ty)];
        samples.extend(ends.map(|end| Scalar::from_bits(ty, end.bits - u64::from(ty.is_float()))));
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

/// As numbers: the sign of a zero does not count, and a NaN equals a NaN.
fn are_equal(a: &[Scalar], b: &[Scalar]) -> bool {
    a.iter().zip(b).all(|(a, b)| match a.ty.is_float() {
        true => a.float() == b.float() || (a.float().is_nan() && b.float().is_nan()),
        false => a == b,
    })
}

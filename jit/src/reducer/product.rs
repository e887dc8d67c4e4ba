//! Products.
//!
//! A partial product of floats can overflow or underflow although the whole is an ordinary number. So significands
//! and exponents are kept apart: the state is (significand, low, high), which stands for
//! `significand * 2^(high * 2^LOW_BITS + low)`. Splitting off a power of two is exact, so a product whose every part
//! is in range has the bits of plain multiplications.

use super::{Monoid, Pass, Reducer, ReducerTypes, pairwise};
use crate::scalar::{Binary, Expr, Function, Scalar, Type};

/// An exponent takes two words because 32 bits are too few, and some GPUs have no wider integers.
const LOW_BITS: u8 = 16;

/// The product.
pub fn product(types: ReducerTypes) -> Reducer {
    if !types.output.is_float() {
        let multiply = Monoid { op: Binary::Mul, ty: Type::U64 };
        return multiply.reducer(multiply.over(types.input, |x| x.cast(Type::U64)), |all| all.result(types.output));
    }
    let ty = types.accumulator();
    let (fold, state) = ([ty, ty.signed()], [ty, ty.signed(), ty.signed()]);
    let [one, zero] = [Scalar::number(ty, 1.0), Scalar::from_bits(ty.signed(), 0)];
    let pass = Pass {
        identity: vec![one, zero],
        context: Vec::new(),
        position: None,
        is_sampled: false,
        scale_words: Vec::new(),
        // A lane has at most 16 significands, each below 4, so their product needs no splitting.
        step: Function::new(&[ty, ty.signed(), types.input], |_, v| {
            let (significand, exponent) = split_any(v[2].cast(ty));
            vec![v[0] * significand, v[1] + exponent]
        }),
        join: pairwise(&fold, |a, b| {
            let (significand, exponent) = split(a[0] * b[0]);
            vec![significand, a[1] + b[1] + exponent]
        }),
        close: Function::new(&fold, |_, v| normalised(v[0], v[1], v[1].pattern(0))),
    };
    Reducer {
        passes: vec![pass],
        block_info: Vec::new(),
        identity: vec![one, zero, zero],
        merge: pairwise(&state, |a, b| normalised(a[0] * b[0], a[1] + b[1], a[2] + b[2])),
        finish_parameters: Vec::new(),
        finish: Function::new(&state, |_, v| vec![value(v[0], v[1], v[2]).result(types.output)]),
        exact: false,
        idempotent: false,
        joins_commute: true,
        ranks_blocks: false,
        decided: None,
        in_one_pass: None,
    }
}

/// The function that normalises a state of these types, whose significand may be any float.
pub fn normalising(state: &[Type]) -> Function {
    Function::new(state, |_, v| {
        let (significand, exponent) = split_any(v[0]);
        normalised(significand, v[1] + exponent, v[2])
    })
}

/// `x` as a significand and an exponent. The significand of a normal number is in [1, 2), or in [2, 4) in the highest
/// binade, whose reciprocal would be subnormal. Zeros, infinities and NaN stay as they are, beside any exponent.
fn split(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let ty = x.ty();
    let (bits, bias) = (x.bitcast(ty.signed()), ty.bias() as u64);
    let unit = (bits & bits.pattern(ty.infinity())).min(bits.pattern((2 * bias - 1) << ty.fraction_bits()));
    (x * unit.bitcast(ty).reciprocal_of_power_of_two(), (unit >> ty.fraction_bits()) - bits.pattern(bias))
}

/// As [`split`], for subnormal numbers too.
fn split_any(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let (is_subnormal, lift) = (x.abs().lt(x.constant(Scalar::least_normal(x.ty()))), x.ty().fraction_bits());
    let (significand, exponent) = split(is_subnormal.select(x * x.number(2f64.powi(lift.into())), x));
    (significand, is_subnormal.select(exponent - exponent.pattern(lift.into()), exponent))
}

/// The canonical state of a value. Its significand is in [1, 2), or else is zero or not finite and has the exponent 0.
fn normalised<'g>(significand: Expr<'g>, low: Expr<'g>, high: Expr<'g>) -> Vec<Expr<'g>> {
    let (significand, exponent) = split(significand);
    let (low, zero) = (low + exponent, low.pattern(0));
    let has_exponent = significand.is_finite() & significand.ne(significand.number(0.0));
    let words = [low & low.pattern((1 << LOW_BITS) - 1), high + (low >> LOW_BITS)];
    [significand].into_iter().chain(words.map(|word| has_exponent.select(word, zero))).collect()
}

/// The float nearest to a state.
fn value<'g>(significand: Expr<'g>, low: Expr<'g>, high: Expr<'g>) -> Expr<'g> {
    let ty = significand.ty();
    let bias = i64::from(ty.bias());
    let integer = |value: i64| low.pattern(value as u64);
    // Beyond these bounds every value rounds to 0 or to infinity, and within them each half is a normal number's.
    let exponent = (high.max(integer(-2)).min(integer(1)) << LOW_BITS) + low;
    let exponent = exponent.max(integer(2 - 2 * bias)).min(integer(2 * bias));
    let power_of_two = |exponent: Expr<'g>| ((exponent + integer(bias)) << ty.fraction_bits()).bitcast(ty);
    significand * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1))
}

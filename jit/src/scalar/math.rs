//! The quick exponential and logarithm of logsumexp, each for part of the range.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::RangeInclusive;

use super::{Expr, Scalar, Type};

/// The minimax polynomial for exp on [-ln 2 / 2, ln 2 / 2] that is exactly 1 at 0. Its relative error is 9.5e-8.
const EXP_F32: [f64; 6] = [1.0, 0.999999702, 0.499991506, 0.166676357, 0.0418979302, 0.00829031412];

/// `exp(x)` for `x <= 0` as two factors, so that the caller can fuse their product into an addition.
///
/// It is exactly 1 at 0. It is 0 for NaN and where the result would be subnormal. The argument is reduced with a
/// one-word ln 2, so the error is small beside 1 but not beside a tiny result: this suits sums whose largest term is 1.
pub fn exp_factors(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let ty = x.ty();
    let (floor, coefficients) = match ty {
        Type::F32 => (-88.0, EXP_F32.to_vec()),
        _ => (-709.0, (0..=13).map(|k| 1.0 / (1..=k).product::<u64>() as f64).collect()),
    };
    let x = x.at_least(floor);
    // Adding this rounds to an integer, and leaves its biased exponent in the low bits.
    let rounder = x.number(1.5 * 2f64.powi(ty.fraction_bits().into()) + f64::from(ty.bias()));
    let rounded = x.fma(x.number(LOG2_E), rounder);
    let remainder = (rounded - rounder).fma(x.number(-LN_2), x);
    let power_of_two = (rounded.bitcast(ty.unsigned()) << ty.fraction_bits()).bitcast(ty);
    (polynomial(remainder, &coefficients), power_of_two)
}

/// `ln(x)` for a finite `x >= 1`.
pub fn log_from_one(x: Expr<'_>) -> Expr<'_> {
    let ty = x.ty();
    let bits = x.bitcast(ty.unsigned());
    let exponent = (bits - bits.pattern(Scalar::number(ty, FRAC_1_SQRT_2).bits)) >> ty.fraction_bits();
    let near_one = (bits - (exponent << ty.fraction_bits())).bitcast(ty);
    let unit_last_place = x.number(2f64.powi(ty.fraction_bits().into()));
    let exponent = (exponent | unit_last_place.bitcast(ty.unsigned())).bitcast(ty) - unit_last_place;

    // ln(near_one) = 2 atanh(z)
    let z = (near_one - x.number(1.0)) / (near_one + x.number(1.0));
    let series = atanh_series(0..=if ty == Type::F32 { 4 } else { 10 });
    exponent.fma(x.number(LN_2), z * polynomial(z * z, &series))
}

/// Coefficients of `2 atanh(s) / s`, as a series in `s * s`.
pub(super) fn atanh_series(terms: RangeInclusive<i32>) -> Vec<f64> {
    terms.map(|n| 2.0 / f64::from(2 * n + 1)).collect()
}

/// Horner's rule, with the constant term first in `coefficients`.
pub(super) fn polynomial<'g>(x: Expr<'g>, coefficients: &[f64]) -> Expr<'g> {
    let terms = coefficients.iter().rev().map(|&coefficient| x.number(coefficient));
    terms.reduce(|sum, coefficient| sum.fma(x, coefficient)).expect("a polynomial has a term")
}

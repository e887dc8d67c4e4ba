//! Elementary functions over the whole range of f32 and f64, from correctly rounded operations alone, so that they give
//! the same bits everywhere. `docs/fusion.md` has their measured errors.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use super::math::polynomial;
use super::{Binary, Expr, Scalar, Type};

/// ln 2 beyond the precision of an f64.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;

fn by_type<T>(x: Expr<'_>, single: T, double: T) -> T {
    if x.ty() == Type::F32 { single } else { double }
}

fn bias(x: Expr<'_>) -> u64 {
    by_type(x, 127, 1023)
}

/// ln 2 as two words. The first is so short that its product with any exponent is exact.
fn ln_2(x: Expr<'_>) -> [Expr<'_>; 2] {
    let high = f64::from_bits(LN_2.to_bits() & u64::MAX << by_type(x, 38, 21));
    [x.number(high), x.number(LN_2 - high + LN_2_REST)]
}

/// NaN stays.
fn within(x: Expr<'_>, lowest: f64, highest: f64) -> Expr<'_> {
    x.number(highest).binary(Binary::Smaller, x.number(lowest).binary(Binary::Larger, x))
}

fn power_of_two<'g>(biased_exponent: Expr<'g>, ty: Type) -> Expr<'g> {
    (biased_exponent << ty.fraction_bits()).bitcast(ty)
}

/// `exp(x + rest)` as `2^k * (1 + q)`: returns `k + 2 * bias` as an integer, and `q`.
fn exp_parts<'g>(x: Expr<'g>, rest: Option<Expr<'g>>) -> (Expr<'g>, Expr<'g>) {
    let ty = x.ty();
    // Adding this rounds to an integer, which it leaves in the low bits.
    let rounder = x.number(1.5 * 2f64.powi(ty.fraction_bits().into()) + 2.0 * bias(x) as f64);
    let rounded = x.fma(x.number(LOG2_E), rounder);
    let (k, [high, low]) = (rounded - rounder, ln_2(x));
    let reduced = k.fma(-high, x);
    let r = rest.map_or_else(|| k.fma(-low, reduced), |rest| reduced + k.fma(-low, rest));
    let series: Vec<f64> = (2..=by_type(x, 7, 13)).map(|n| 1.0 / (1..=n).product::<u64>() as f64).collect();
    let bits = rounded.bitcast(ty.unsigned());
    (bits & bits.pattern(0xfff), (r * r).fma(polynomial(r, &series), r))
}

fn exp_of_sum<'g>(x: Expr<'g>, rest: Option<Expr<'g>>) -> Expr<'g> {
    let (lowest, highest) = by_type(x, (-104.0, 89.0), (-746.0, 710.0));
    let (exponent, q) = exp_parts(within(x, lowest, highest), rest);
    // Two factors reach the subnormals and infinity with one rounding.
    let [first, second] = [exponent >> 1, exponent - (exponent >> 1)].map(|half| power_of_two(half, x.ty()));
    q.fma(first, first) * second
}

/// `e^x`
pub fn exp(x: Expr<'_>) -> Expr<'_> {
    exp_of_sum(x, None)
}

/// A positive finite `x` as `2^k * (1 + f)`, with `1 + f` within a factor of the root of 2 of 1: returns `k` and `f`.
fn log_parts(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let (ty, digits) = (x.ty(), i32::from(x.ty().fraction_bits()));
    let is_subnormal = x.lt(x.pattern(1 << digits));
    let bits = is_subnormal.select(x * x.number(2f64.powi(digits)), x).bitcast(ty.unsigned());
    let lowest = Scalar::number(ty, FRAC_1_SQRT_2).bits;
    let shifted = bits + bits.pattern(Scalar::number(ty, 1.0).bits - lowest);
    let near_one = ((shifted & bits.pattern((1 << digits) - 1)) + bits.pattern(lowest)).bitcast(ty);
    let unit = 2f64.powi(digits);
    let biased = ((shifted >> digits as u8) | bits.pattern(Scalar::number(ty, unit).bits)).bitcast(ty);
    let offset = unit + bias(x) as f64;
    (biased - is_subnormal.select(x.number(offset + f64::from(digits)), x.number(offset)), near_one - x.number(1.0))
}

/// `2 atanh(s) / s - 2`, for `z = s * s`.
fn atanh_tail(z: Expr<'_>) -> Expr<'_> {
    let series: Vec<f64> = (1..=by_type(z, 4, 11)).map(|n| 2.0 / f64::from(2 * n + 1)).collect();
    z * polynomial(z, &series)
}

/// `regular` where `x` is positive and finite, and otherwise what its logarithm is.
fn with_log_limits<'g>(x: Expr<'g>, regular: Expr<'g>) -> Expr<'g> {
    let (zero, infinity) = (x.number(0.0), x.number(f64::INFINITY));
    zero.lt(x).select(x.lt(infinity).select(regular, infinity), x.eq(zero).select(-infinity, x.number(f64::NAN)))
}

/// The natural logarithm.
pub fn log(x: Expr<'_>) -> Expr<'_> {
    let ((k, f), [high, low]) = (log_parts(x), ln_2(x));
    // ln(1 + f) = 2 atanh(s) = f - s (f - tail), whose leading term is exact.
    let s = f / (f + x.number(2.0));
    let small = s.fma(atanh_tail(s * s) - f, k * low);
    with_log_limits(x, k.fma(high, f + small))
}

/// `magnitude`, with the sign of `x`.
pub(super) fn with_sign_of<'g>(x: Expr<'g>, magnitude: Expr<'g>) -> Expr<'g> {
    magnitude | (x & x.pattern(x.ty().sign_bit()))
}

/// The hyperbolic tangent.
pub fn tanh(x: Expr<'_>) -> Expr<'_> {
    let doubled = x.number(by_type(x, 20.0, 40.0)).binary(Binary::Smaller, x.abs() + x.abs());
    let (exponent, q) = exp_parts(doubled, None);
    let scale = power_of_two(exponent - exponent.pattern(bias(x)), x.ty());
    let exp_less_one = scale.fma(q, scale - x.number(1.0));
    with_sign_of(x, exp_less_one / (exp_less_one + x.number(2.0)))
}

/// The error function, from a series whose terms are all positive. It takes over a hundred operations.
pub fn erf(x: Expr<'_>) -> Expr<'_> {
    let (saturated, terms, one) = (by_type(x, 3.92, 5.93), by_type(x, 44, 100), x.number(1.0));
    let a = x.number(saturated).binary(Binary::Smaller, x.abs());
    let square = a * a;
    let series = (1..=terms).rev().fold(one, |sum, n| (square * x.number(2.0 / f64::from(2 * n + 1))).fma(sum, one));
    let value = one.binary(Binary::Smaller, a * (x.number(FRAC_2_SQRT_PI) * (exp(-square) * series)));
    with_sign_of(x, a.eq(x.number(saturated)).select(one, value))
}

/// `x` to the power of `y`, with C's special cases. An f32 is computed as an f64.
pub fn pow<'g>(x: Expr<'g>, y: Expr<'g>) -> Expr<'g> {
    let [base, exponent] = [x.abs(), y].map(|value| value.cast(Type::F64));
    let magnitude =
        if x.ty() == Type::F32 { exp(exponent * log(base)).cast(Type::F32) } else { power_of_positive(base, exponent) };
    let (zero, one) = (x.number(0.0), x.number(1.0));
    let magnitude = (y.eq(zero) | (x.abs().eq(one) & y.eq(y)) | x.eq(one)).select(one, magnitude);

    let (is_whole, half) = (y.round().eq(y), y * x.number(0.5));
    let signed = (is_whole & half.round().ne(half)).select(with_sign_of(x, magnitude), magnitude);
    (x.lt(zero) & x.gt(x.number(f64::NEG_INFINITY)) & !is_whole).select(x.number(f64::NAN), signed)
}

/// The logarithm is carried in two words, since the exponential multiplies its error by up to 745.
fn power_of_positive<'g>(x: Expr<'g>, y: Expr<'g>) -> Expr<'g> {
    let ((k, f), [high, low], two) = (log_parts(x), ln_2(x), x.number(2.0));
    let divisor = f + two;
    let s = f / divisor;
    let s_rest = (-s).fma(f - (divisor - two), (-s).fma(divisor, f)) / divisor;
    let leading = k.fma(high, s + s);
    let rest = (k.fma(high, -leading) + (s + s)) + s.fma(atanh_tail(s * s), s_rest.fma((s * s).fma(two, two), k * low));
    let log = leading + rest;
    let product = y * with_log_limits(x, log);
    let error = y.fma(rest - (log - leading), y.fma(log, -product));
    exp_of_sum(product, Some(product.abs().lt(x.number(746.0)).select(error, x.number(0.0))))
}

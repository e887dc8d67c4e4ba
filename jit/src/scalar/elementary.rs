//! Elementary functions over the whole range of f32 and f64, from correctly rounded operations alone, so that they give
//! the same bits everywhere. `docs/fusion.md` has their measured errors.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::math::{atanh_series, polynomial};
use super::{Binary, Expr, Scalar, Type};

/// ln 2 beyond the precision of an f64.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;

/// 2/3 beyond the precision of an f64.
const TWO_THIRDS_REST: f64 = 3.700_743_415_417_188e-17;

/// Least-squares fits of `erf(x) / x - 1` as a polynomial in `x * x`, from 0 to 1.
const ERF_NEAR_F32: &[f64] = &[
    1.28379166e-01,
    -3.76126289e-01,
    1.12836182e-01,
    -2.68551242e-02,
    5.19072590e-03,
    -8.03065428e-04,
    7.91990169e-05,
];
const ERF_NEAR_F64: &[f64] = &[
    0.1283791670955126,
    -0.37612638903183876,
    0.11283791670958783,
    -0.026866170645631897,
    0.00522397762924565,
    -0.0008548327199358272,
    0.00012055338161400656,
    -1.4925748180206354e-05,
    1.6463247307130268e-06,
    -1.6372371891698225e-07,
    1.4798357234369911e-08,
    -1.1876555591839105e-09,
    6.762801638832501e-11,
];
/// Those of `ln(erfc(x)) + x * x` in `x - 1`, from 1 to where erf rounds to 1, weighted by `erfc(x)`.
const ERF_FAR_F32: &[f64] = &[
    -8.49605501e-01,
    -6.38966680e-01,
    1.56875297e-01,
    -4.14625816e-02,
    9.80842579e-03,
    -1.75339181e-03,
    1.63526871e-04,
];
const ERF_FAR_F64: &[f64] = &[
    -0.8496055099332482,
    -0.6389675142347893,
    0.1568927436413114,
    -0.041561098040826694,
    0.010033825358144826,
    -0.001977902433171531,
    0.00023732180660479785,
    2.6280106522852844e-05,
    -2.716423742356101e-05,
    9.61734059255219e-06,
    -2.069934850695995e-06,
    1.519172167104139e-07,
    9.158773537001633e-08,
    -4.914394898729273e-08,
    1.3892188487737183e-08,
    -2.611391136209355e-09,
    3.265482878879259e-10,
    -2.470936905890018e-11,
    8.569084167892962e-13,
];

pub(super) fn by_type<T>(x: Expr<'_>, single: T, double: T) -> T {
    if x.ty() == Type::F32 { single } else { double }
}

fn bias(x: Expr<'_>) -> u64 {
    x.ty().bias() as u64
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

/// The whole number `k` nearest to `x / ln 2`: returns `k + 2 * bias` as an integer, and `k` as a float.
fn doublings(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let ty = x.ty();
    // Adding this rounds to an integer, which it leaves in the low bits.
    let rounder = x.number(1.5 * 2f64.powi(ty.fraction_bits().into()) + 2.0 * bias(x) as f64);
    let rounded = x.fma(x.number(LOG2_E), rounder);
    let bits = rounded.bitcast(ty.unsigned());
    (bits & bits.pattern(0xfff), rounded - rounder)
}

/// `(exp(r) - 1 - r) / r^2`, for `r` up to half of ln 2 in magnitude.
fn exp_curvature(r: Expr<'_>) -> Expr<'_> {
    let series: Vec<f64> = (2..=by_type(r, 7, 13)).map(|n| 1.0 / (1..=n).product::<u64>() as f64).collect();
    polynomial(r, &series)
}

/// `exp(x + rest)` as `2^k * (1 + q)`: returns `k + 2 * bias` as an integer, and `q`.
fn exp_parts<'g>(x: Expr<'g>, rest: Option<Expr<'g>>) -> (Expr<'g>, Expr<'g>) {
    let ((exponent, k), [high, low]) = (doublings(x), ln_2(x));
    let reduced = k.fma(-high, x);
    let r = rest.map_or_else(|| k.fma(-low, reduced), |rest| reduced + k.fma(-low, rest));
    (exponent, (r * r).fma(exp_curvature(r), r))
}

/// `2^k` as two factors, from `k + 2 * bias`. They reach the subnormals and infinity with one rounding.
fn power_of_two_in_halves<'g>(exponent: Expr<'g>, ty: Type) -> [Expr<'g>; 2] {
    [exponent >> 1, exponent - (exponent >> 1)].map(|half| power_of_two(half, ty))
}

/// `2^k` and `q`, where `exp(x)` is a normal number.
fn moderate_exp_parts(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let (exponent, q) = exp_parts(x, None);
    (power_of_two(exponent - exponent.pattern(bias(x)), x.ty()), q)
}

fn exp_of_sum<'g>(x: Expr<'g>, rest: Option<Expr<'g>>) -> Expr<'g> {
    let (lowest, highest) = by_type(x, (-104.0, 89.0), (-746.0, 710.0));
    let (exponent, q) = exp_parts(within(x, lowest, highest), rest);
    let [first, second] = power_of_two_in_halves(exponent, x.ty());
    q.fma(first, first) * second
}

/// `e^x`
pub fn exp(x: Expr<'_>) -> Expr<'_> {
    exp_of_sum(x, None)
}

/// `e^x - 1`, which keeps its digits for a small `x`.
pub fn expm1(x: Expr<'_>) -> Expr<'_> {
    let bounded = within(x, -40.0, by_type(x, 89.0, 710.0));
    let ((exponent, k), [high, low]) = (doublings(bounded), ln_2(x));
    let (reduced, correction) = (k.fma(-high, bounded), k * -low);
    let r = reduced + correction;
    let [first, second] = power_of_two_in_halves(exponent, x.ty());
    // The subtraction of 1 can cancel, so it meets only the exact part of the series.
    let linear = reduced.fma(first, first - second.reciprocal_of_power_of_two());
    with_sign_of(x, (r * r).fma(exp_curvature(r), correction).fma(first, linear) * second)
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

/// `regular` where `x` is positive and finite, and otherwise what its logarithm is.
fn with_log_limits<'g>(x: Expr<'g>, regular: Expr<'g>) -> Expr<'g> {
    let (zero, infinity) = (x.number(0.0), x.number(f64::INFINITY));
    zero.lt(x).select(x.lt(infinity).select(regular, infinity), x.eq(zero).select(-infinity, x.number(f64::NAN)))
}

/// `ln(2^k * (1 + f)) + rest`, for a tiny `rest`.
fn log_of_parts<'g>(k: Expr<'g>, f: Expr<'g>, rest: Expr<'g>) -> Expr<'g> {
    let [high, low] = ln_2(f);
    // ln(1 + f) = 2 atanh(s) = f - s (f - tail), whose leading term is exact.
    let s = f / (f + f.number(2.0));
    let tail = s * s * polynomial(s * s, &atanh_series(1..=by_type(f, 4, 11)));
    k.fma(high, f + s.fma(tail - f, k.fma(low, rest)))
}

/// The natural logarithm.
pub fn log(x: Expr<'_>) -> Expr<'_> {
    let (k, f) = log_parts(x);
    with_log_limits(x, log_of_parts(k, f, x.number(-0.0)))
}

/// `ln(1 + x)`, which keeps its digits for a small `x`.
pub fn log1p(x: Expr<'_>) -> Expr<'_> {
    let (zero, one) = (x.number(0.0), x.number(1.0));
    let sum = one + x;
    let (k, f) = log_parts(sum);
    // Near 0, `x` is the exact `f`. Elsewhere, what the sum has lost is put back through the logarithm's slope.
    let (is_near_zero, lost) = (k.eq(zero), (x - (sum - one)) / sum);
    let regular = log_of_parts(k, is_near_zero.select(x, f), is_near_zero.select(zero, lost));
    with_sign_of(x, with_log_limits(sum, regular))
}

/// `magnitude`, with the sign of `x`.
pub(super) fn with_sign_of<'g>(x: Expr<'g>, magnitude: Expr<'g>) -> Expr<'g> {
    magnitude | (x & x.pattern(x.ty().sign_bit()))
}

/// The hyperbolic tangent.
pub fn tanh(x: Expr<'_>) -> Expr<'_> {
    let doubled = x.number(by_type(x, 20.0, 40.0)).binary(Binary::Smaller, x.abs() + x.abs());
    let (scale, q) = moderate_exp_parts(doubled);
    let exp_less_one = scale.fma(q, scale - x.number(1.0));
    with_sign_of(x, exp_less_one / (exp_less_one + x.number(2.0)))
}

/// The error function.
pub fn erf(x: Expr<'_>) -> Expr<'_> {
    let (a, one) = (x.number(by_type(x, 4.0, 6.0)).binary(Binary::Smaller, x.abs()), x.number(1.0));
    let near = a.fma(polynomial(a * a, by_type(x, ERF_NEAR_F32, ERF_NEAR_F64)), a);
    let (scale, q) = moderate_exp_parts((-a).fma(a, polynomial(a - one, by_type(x, ERF_FAR_F32, ERF_FAR_F64))));
    with_sign_of(x, one.le(a).select(one - scale.fma(q, scale), near))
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

    // 2 atanh(s) = 2 s + 2/3 s^3 + ..., where the first two terms need both words.
    let (z, two_thirds) = (s * s, x.number(2.0 / 3.0));
    let cube = z * s;
    let cube_rest = s.fma(s.fma(s, -z), z.fma(s, -cube));
    let cubic = cube * two_thirds;
    let cubic_rest = cube_rest.fma(two_thirds, cube.fma(x.number(TWO_THIRDS_REST), cube.fma(two_thirds, -cubic)));
    let tail = (cube * z).fma(polynomial(z, &atanh_series(2..=12)), cubic_rest);
    let linear = k.fma(high, s + s);
    let leading = linear + cubic;
    let lost = (k.fma(high, -linear) + (s + s)) + ((linear - leading) + cubic);
    let rest = tail + (lost + s_rest.fma(z.fma(z, z).fma(two, two), k * low));

    let log = leading + rest;
    let product = y * with_log_limits(x, log);
    let error = y.fma(rest - (log - leading), y.fma(log, -product));
    exp_of_sum(product, Some(product.abs().lt(x.number(746.0)).select(error, x.number(0.0))))
}

//! Reads and changes the exponent of a float, which keeps intermediate values in range without rounding them.

use foldsmith_jit::scalar::{Expr, Type};

/// The exponent that is stored in `x`, without its bias, as a float of the same type.
pub(super) fn exponent(x: Expr<'_>) -> Expr<'_> {
    let (ty, bits) = (x.ty(), x.abs().bitcast(x.ty().unsigned()));
    (bits >> ty.fraction_bits()).cast(Type::I32).cast(ty) - x.number(ty.bias().into())
}

/// `x * 2^exponent` for a whole `exponent`. It takes two steps, since the power alone may be out of range.
pub(super) fn times_power_of_two<'g>(x: Expr<'g>, exponent: Expr<'g>) -> Expr<'g> {
    let (ty, bias) = (x.ty(), f64::from(x.ty().bias()));
    // Adding this to a whole number leaves that number's biased exponent in the low bits.
    let rounder = x.number(1.5 * 2f64.powi(ty.fraction_bits().into()) + bias);
    let power_of_two = |whole: Expr<'g>| ((whole + rounder).bitcast(ty.unsigned()) << ty.fraction_bits()).bitcast(ty);
    let exponent = exponent.max(x.number(2.0 - 2.0 * bias)).min(x.number(2.0 * bias));
    let half = (exponent * x.number(0.5)).floor();
    x * power_of_two(half) * power_of_two(exponent - half)
}

//! The [primitive conversions](super::Operation::Convert) between narrow floats and `F32`, for targets that have no
//! instruction for them. No step makes a subnormal f32, as those are slow on some cores.

use super::Type::{self, BF16, F16, F32, I16, I32, U32};
use super::{Binary, Expr, Function, Scalar};

impl Function {
    /// The conversion from `from` to `to`, in simpler operations. One type is `F32`, and the other a narrow float.
    pub fn narrow_conversion(from: Type, to: Type) -> Self {
        Self::new(&[from], |_, v| {
            vec![match from {
                F32 if to.format().upper_bits_of == Some(F32) => round_to_upper_bits(v[0], to),
                F32 => round_to_narrow(v[0], to),
                F16 => widen_f16(v[0]),
                _ => widen_through_f16(v[0]),
            }]
        })
    }

    /// The same function with an `F32` for its last parameter, if that is a `BF16` and is only ever widened.
    pub fn taking_widened_bf16(&self) -> Option<Self> {
        let (&BF16, others) = self.parameters().split_last()? else { return None };
        let with_both = Self::new(&[self.parameters(), &[F32]].concat(), |graph, arguments| {
            let (widened, given) = (arguments[others.len()].cast(F32), arguments[others.len() + 1]);
            let apply = |operation, ty, operands: &[_]| {
                let value = graph.apply(operation, ty, operands);
                if value.is_same_as(widened) { given } else { value }
            };
            self.fold(|position| arguments[position], |value| graph.constant(value), apply)
        });
        let kept: Vec<usize> = (0..others.len()).chain([others.len() + 1]).collect();
        (!with_both.uses(others.len())).then(|| with_both.with_parameters(&kept))
    }
}

fn power_of_two(exponent: i32) -> u64 {
    Scalar::number(F32, 2f64.powi(exponent)).bits
}

fn widen_f16(half: Expr<'_>) -> Expr<'_> {
    let moved = (half.bitcast(I16).cast(I32) << (F32.fraction_bits() - F16.fraction_bits())).bitcast(F32);
    let sign = moved & moved.pattern(F32.sign_bit());
    // With the exponent's three new bits set, infinities and NaNs are right already, and the rest 2^112 too large.
    let normal = ((moved ^ sign) | moved.pattern(0x7000_0000)) * moved.pattern(power_of_two(-112));
    // A subnormal has been given a leading one. Taking that off makes only subnormals smaller.
    let subnormal = (normal + normal) - normal.pattern(power_of_two(F16.min_exponent()));
    subnormal.binary(Binary::Smaller, normal) | sign
}

/// For a format without infinities whose exponent has one bit less than an f16's. In an f16's places, its bits stand
/// for its value times a power of two, subnormals included.
fn widen_through_f16(x: Expr<'_>) -> Expr<'_> {
    let ty = x.ty();
    assert!(!ty.format().has_infinities && ty.format().exponent_bits + 1 == F16.format().exponent_bits);
    let shift = F16.fraction_bits() - ty.fraction_bits();
    let moved = x.bitcast(ty.signed()).cast(I16) << shift;
    // The exponent's spare bit now copies the sign, and must instead be set exactly for a NaN. A NaN's magnitude is
    // all ones, so adding one flips the spare bit only there.
    let flipped_for_nan = (moved + moved.pattern(1 << shift)) & moved.pattern(F16.sign_bit() >> 1);
    let scaled = (moved ^ flipped_for_nan).bitcast(F16).cast(F32);
    scaled * scaled.pattern(power_of_two(F16.bias() - ty.bias()))
}

/// Rounds to nearest even by an integer addition. A carry out of the fraction raises the exponent, as it should.
fn round_to_upper_bits(x: Expr<'_>, to: Type) -> Expr<'_> {
    let (bits, dropped) = (x.bitcast(U32), F32.bits() - to.bits());
    let under_half = bits.pattern((1 << (dropped - 1)) - 1);
    let rounded = (bits + under_half + ((bits >> dropped) & bits.pattern(1))) >> dropped;
    x.ne(x).select(bits.pattern(to.canonical_nan()), rounded).cast(to.unsigned()).bitcast(to)
}

fn round_to_narrow(x: Expr<'_>, to: Type) -> Expr<'_> {
    let dropped = F32.fraction_bits() - to.fraction_bits();
    // Clamped to this power of two, a value rounds to the bits of infinity.
    let limit = to.decode(to.highest_magnitude()).min(2f64.powi(to.max_exponent()));
    let bits = x.bitcast(I32);
    let magnitude = x.magnitude_bits().bitcast(I32).min(bits.pattern(Scalar::number(F32, limit).bits));
    let least_normal = power_of_two(to.min_exponent());
    let binade = (magnitude & bits.pattern(F32.infinity())).max(bits.pattern(least_normal));

    // The last place of `anchor` is that of the result, so the sum rounds as wanted and counts those places in its low
    // bits. The anchor's own low bits turn the f32's exponent, which is added next, into the result's.
    let rebias = (least_normal >> dropped).wrapping_neg() & to.all_ones();
    let anchor = binade + bits.pattern(u64::from(dropped) << F32.fraction_bits() | rebias);
    let sum = magnitude.bitcast(F32) + anchor.bitcast(F32);
    let rounded = sum.bitcast(U32) + (binade.bitcast(U32) >> dropped);

    let sign = (x.bitcast(U32) >> (F32.bits() - to.bits())) & rounded.pattern(to.sign_bit());
    x.ne(x).select(rounded.pattern(to.canonical_nan()), rounded | sign).cast(to.unsigned()).bitcast(to)
}

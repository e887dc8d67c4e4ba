//! Rounds floats to whole numbers. Adding a large power of two pushes the fraction out of the significand.

use super::elementary::with_sign_of;
use super::{Binary, Expr, Scalar, Type};

impl Expr<'_> {
    /// The nearest whole number, ties to even.
    pub fn round(self) -> Self {
        let (magnitude, whole) = (self.abs(), self.number(2f64.powi(self.ty().fraction_bits().into())));
        magnitude.lt(whole).select(with_sign_of(self, (magnitude + whole) - whole), self)
    }

    /// The largest whole number that is not above the value.
    pub fn floor(self) -> Self {
        let nearest = self.round();
        nearest.gt(self).select(nearest - self.number(1.0), nearest)
    }

    /// As Rust's `as`: towards zero, saturating, and 0 for NaN.
    pub(super) fn float_to_integer(self, to: Type) -> Self {
        let x = self.cast(if to.size() <= 2 && self.ty() != Type::F64 { Type::F32 } else { Type::F64 });
        let [lowest, highest] = [Scalar::lowest(to), Scalar::highest(to)].map(|end| x.number(end.integer() as f64));
        let within = x.eq(x).select(x, x.number(0.0)).binary(Binary::Larger, lowest).binary(Binary::Smaller, highest);
        let whole = with_sign_of(within, within.abs().floor());
        if to.size() < 8 {
            return whole.small_integer().cast(to);
        }
        // As a float, `highest` has been rounded up to a value that the integer type cannot hold.
        let unit = 2f64.powi(32);
        let upper = (whole * x.number(1.0 / unit)).floor();
        let joined = ((upper.small_integer() << 32) + upper.fma(x.number(-unit), whole).small_integer()).bitcast(to);
        whole.lt(highest).select(joined, x.constant(Scalar::highest(to)))
    }

    /// A whole number far inside the float's precision, as a signed integer of the same size.
    fn small_integer(self) -> Self {
        let anchor = self.number(1.5 * 2f64.powi(self.ty().fraction_bits().into()));
        (self + anchor).bitcast(self.ty().signed()) - anchor.bitcast(self.ty().signed())
    }
}

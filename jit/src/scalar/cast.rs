//! Casts between all element types, built from the few conversions that targets provide. Each rounds once.

use super::{Expr, Scalar, Type};

/// An f64 becomes a narrow float by way of an f32, and is first rounded to odd with this many fraction bits. That is at
/// least two more than any narrow float has, so the result is that of a single rounding. It is also few enough for an
/// f32 to hold the value exactly, even where bf16 is subnormal.
const KEPT_FRACTION_BITS: u8 = 13;

impl Type {
    /// Whether a [cast](Expr::cast) from another type gives no NaN but the [canonical one](Self::canonical_nan).
    pub fn rounding_gives_canonical_nan(self) -> bool {
        self.is_float8() || self.float_format().is_some_and(|format| format.upper_bits_of == Some(format.computed_in))
    }
}

impl Expr<'_> {
    /// Converts to `to`: floats round once to nearest even, integers wrap, and anything but zero is true. A float
    /// becomes an integer as with Rust's `as`.
    pub fn cast(self, to: Type) -> Self {
        let from = self.ty();
        match (from, to) {
            (Type::Mask, Type::Bool) => self.cast(Type::U8).bitcast(to),
            (Type::Mask, _) if to.is_narrow_float() => self.cast(to.computed_in()).cast(to),
            (Type::Mask, _) => {
                self.select(self.constant(Scalar::number(to, 1.0)), self.constant(Scalar::number(to, 0.0)))
            }
            (Type::Bool, Type::Bool) => self.cast(Type::U8).bitcast(to),
            (Type::Bool, _) => {
                let byte = self.bitcast(Type::U8);
                byte.min(byte.pattern(1)).cast(to)
            }
            _ if from == to => self,
            (_, Type::Bool) => {
                let bits = self.magnitude_bits();
                bits.min(bits.pattern(1)).cast(Type::U8).bitcast(to)
            }
            _ if from.is_float() && to.is_float() => self.float_to_float(to),
            _ if from.is_float() => self.float_to_integer(to),
            _ if to.is_float() => self.integer_to_float(to),
            _ if from.size() == to.size() => self.bitcast(to),
            _ => self.convert(to),
        }
    }

    /// Casts to the type of a result, whose only NaN is the canonical one.
    pub fn result(self, to: Type) -> Self {
        let value = self.cast(to);
        if !to.is_float() || (self.ty() != to && to.rounding_gives_canonical_nan()) {
            value
        } else if to.is_narrow_float() {
            let (bits, magnitude) = (value.bitcast(to.signed()), value.magnitude_bits().bitcast(to.signed()));
            let is_nan = magnitude.gt(bits.pattern(to.highest_magnitude()));
            is_nan.select(bits.pattern(to.canonical_nan()), bits).bitcast(to)
        } else {
            value.ne(value).select(value.pattern(to.canonical_nan()), value)
        }
    }

    /// The bits as an unsigned integer, without the sign of a float. They are zero only for a zero.
    pub fn magnitude_bits(self) -> Self {
        let bits = self.bitcast(self.ty().unsigned());
        if self.ty().is_float() { bits & bits.pattern(!self.ty().sign_bit()) } else { bits }
    }

    fn float_to_float(self, to: Type) -> Self {
        let from = self.ty();
        match from.format().upper_bits_of {
            Some(wide) => {
                let bits = self.bitcast(from.unsigned()).cast(wide.unsigned());
                (bits << (wide.bits() - from.bits())).bitcast(wide).cast(to)
            }
            _ if from.is_narrow_float() => self.convert(from.computed_in()).cast(to),
            _ if from == Type::F64 && to.is_narrow_float() => {
                let dropped = from.fraction_bits() - KEPT_FRACTION_BITS;
                self.bitcast(Type::U64).round_to_odd(dropped).bitcast(from).cast(to.computed_in()).cast(to)
            }
            _ => self.convert(to),
        }
    }

    fn integer_to_float(self, to: Type) -> Self {
        match (self.ty(), to) {
            (Type::I32, Type::F32 | Type::F64) | (Type::I64 | Type::U64, Type::F64) => self.convert(to),
            (from, Type::F64) if from.size() < 4 => self.cast(Type::I32).cast(to),
            (from, _) if from.size() < 4 => self.cast(Type::I32).cast(Type::F32).cast(to),
            (Type::U32, Type::F64) => {
                let shifted = (self ^ self.pattern(1 << 31)).bitcast(Type::I32).cast(to);
                shifted + shifted.number(2f64.powi(31))
            }
            (Type::I32 | Type::U32, _) => self.cast(Type::F64).cast(to),
            _ => {
                let magnitude = self.abs().bitcast(Type::U64);
                let fits_f64 = magnitude.lt(magnitude.pattern(1 << 53));
                fits_f64.select(self, self.round_to_odd(11)).cast(Type::F64).cast(to)
            }
        }
    }

    /// Clears the low bits and, if any was set, sets the next. A later, coarser rounding then acts as the only one.
    fn round_to_odd(self, dropped_bits: u8) -> Self {
        let low = self.pattern((1 << dropped_bits) - 1);
        (self | ((self & low) + low)) & !low
    }
}

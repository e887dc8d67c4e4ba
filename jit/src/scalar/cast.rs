//! Casts between all element types, built from the few conversions that targets provide. Each rounds once.

use super::{Expr, Scalar, Type};

/// Significand bits that an f64 keeps on its way to f16 or bf16. That is two more than f16 has, so the last rounding
/// decides alone, and few enough for an f32 to hold exactly even where bf16 is subnormal.
const KEPT_FRACTION_BITS: u8 = 13;

impl Expr<'_> {
    /// Converts to `to`: floats round once to nearest even, integers wrap, and anything but zero is true. A float
    /// becomes an integer as with Rust's `as`.
    pub fn cast(self, to: Type) -> Self {
        let from = self.ty();
        match (from, to) {
            (Type::Mask, Type::Bool) => self.cast(Type::U8).bitcast(to),
            (Type::Mask, Type::F16 | Type::BF16) => self.cast(Type::F32).cast(to),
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
        match to {
            Type::F32 | Type::F64 => value.ne(value).select(value.pattern(to.canonical_nan()), value),
            // Rounding to bf16 has already replaced any NaN.
            Type::BF16 if self.ty() != to => value,
            Type::F16 | Type::BF16 => {
                let (bits, magnitude) = (value.bitcast(Type::I16), value.magnitude_bits().bitcast(Type::I16));
                magnitude.gt(bits.pattern(to.infinity())).select(bits.pattern(to.canonical_nan()), bits).bitcast(to)
            }
            _ => value,
        }
    }

    /// The bits as an unsigned integer, without the sign of a float. They are zero only for a zero.
    pub fn magnitude_bits(self) -> Self {
        let bits = self.bitcast(self.ty().unsigned());
        if self.ty().is_float() { bits & bits.pattern(!self.ty().sign_bit()) } else { bits }
    }

    fn float_to_float(self, to: Type) -> Self {
        match (self.ty(), to) {
            (Type::F16, _) => self.convert(Type::F32).cast(to),
            (Type::BF16, _) => (self.bitcast(Type::U16).cast(Type::U32) << 16).bitcast(Type::F32).cast(to),
            (Type::F64, Type::F16 | Type::BF16) => {
                let dropped = Type::F64.fraction_bits() - KEPT_FRACTION_BITS;
                self.bitcast(Type::U64).round_to_odd(dropped).bitcast(Type::F64).cast(Type::F32).cast(to)
            }
            (_, Type::BF16) => {
                let bits = self.bitcast(Type::U32);
                let rounded = (bits + bits.pattern(0x7fff) + ((bits >> 16) & bits.pattern(1))) >> 16;
                self.ne(self).select(bits.pattern(to.canonical_nan()), rounded).cast(Type::U16).bitcast(to)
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

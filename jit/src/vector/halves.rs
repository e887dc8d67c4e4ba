//! Conversions between `F16` and `F32`, for targets that have none. No step makes a subnormal, as those are slow.

use super::{Builder, Value};
use crate::scalar::{Binary, Compare, Scalar, Shift, Type};

/// The bits of a significand that an `F16` lacks.
const DROPPED: u8 = Type::F32.fraction_bits() - Type::F16.fraction_bits();
/// The exponent of the least normal `F16`.
const LEAST_NORMAL: i32 = Type::F16.min_exponent();

fn power_of_two(exponent: i32) -> u64 {
    Scalar::number(Type::F32, 2f64.powi(exponent)).bits
}

impl Builder {
    pub(super) fn half_to_single(&mut self, half: Value) -> Value {
        let extended = self.convert(half.bitcast(Type::I16), Type::I32);
        let moved = self.shift(Shift::Left, extended, DROPPED).bitcast(Type::F32);
        let sign = self.with_bits(Binary::And, moved, Type::F32.sign_bit());
        // With the exponent's three new bits set, infinities and NaNs are right already, and the rest 2^112 too large.
        let unsigned = self.binary(Binary::Xor, moved, sign);
        let large = self.with_bits(Binary::Or, unsigned, 0x7000_0000);
        let normal = self.with_bits(Binary::Mul, large, power_of_two(-112));
        // A subnormal has been given a leading one. Taking that off makes only subnormals smaller.
        let doubled = self.binary(Binary::Add, normal, normal);
        let subnormal = self.with_bits(Binary::Sub, doubled, power_of_two(LEAST_NORMAL));
        let magnitude = self.binary(Binary::Smaller, subnormal, normal);
        self.binary(Binary::Or, magnitude, sign)
    }

    pub(super) fn single_to_half(&mut self, single: Value) -> Value {
        let magnitude = self.with_bits(Binary::And, single, !Type::F32.sign_bit());
        let overflow = self.pattern(single, power_of_two(16));
        let bounded = self.binary(Binary::Smaller, magnitude, overflow);
        let binade = self.with_bits(Binary::And, bounded, Type::F32.infinity());
        let binade = self.with_bits(Binary::Larger, binade, power_of_two(LEAST_NORMAL));

        // The last place of `anchor` is that of the result, so the sum rounds as wanted, and counts those places.
        let anchor = self.with_bits(Binary::Mul, binade, power_of_two(DROPPED.into()));
        let sum = self.binary(Binary::Add, bounded, anchor);
        let significand = self.binary(Binary::Sub, sum.bitcast(Type::U32), anchor.bitcast(Type::U32));
        // One too low for a normal number, whose leading one is carried into it.
        let exponent = self.with_bits(Binary::Sub, binade.bitcast(Type::U32), power_of_two(LEAST_NORMAL));
        let exponent = self.shift(Shift::Right, exponent, DROPPED);
        let number = self.binary(Binary::Add, exponent, significand);

        let (is_nan, nan) =
            (self.compare(Compare::Ne, single, single), self.pattern(number, Type::F16.canonical_nan()));
        let unsigned = self.select(is_nan, nan, number);
        let upper = self.shift(Shift::Right, single.bitcast(Type::U32), 16);
        let sign = self.with_bits(Binary::And, upper, Type::F16.sign_bit());
        let half = self.binary(Binary::Or, unsigned, sign);
        self.convert(half, Type::U16).bitcast(Type::F16)
    }
}

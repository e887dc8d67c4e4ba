//! The table of floating-point formats, and everything that follows from a row of it.

use super::Type;

/// A binary floating-point format: a sign bit, a biased exponent and a fraction, with subnormals and two zeros.
#[derive(Clone, Copy)]
pub(super) struct FloatFormat {
    pub exponent_bits: u8,
    pub fraction_bits: u8,
    /// If so, the highest exponent is kept for infinities and NaNs, as in IEEE 754. Otherwise it holds ordinary
    /// numbers, except that a fraction of all ones is NaN.
    pub has_infinities: bool,
    /// The type in which arithmetic on these values is done.
    pub computed_in: Type,
    /// A wider format whose upper bits these are, so that a shift widens them.
    pub upper_bits_of: Option<Type>,
}

impl Type {
    #[inline]
    pub(super) const fn float_format(self) -> Option<FloatFormat> {
        let (exponent_bits, fraction_bits, has_infinities, computed_in, upper_bits_of) = match self {
            Self::F8E4M3FN => (4, 3, false, Self::F32, None),
            Self::F8E5M2 => (5, 2, true, Self::F32, Some(Self::F16)),
            Self::F16 => (5, 10, true, Self::F32, None),
            Self::BF16 => (8, 7, true, Self::F32, Some(Self::F32)),
            Self::F32 => (8, 23, true, Self::F32, None),
            Self::F64 => (11, 52, true, Self::F64, None),
            _ => return None,
        };
        Some(FloatFormat { exponent_bits, fraction_bits, has_infinities, computed_in, upper_bits_of })
    }

    #[inline]
    pub(super) const fn format(self) -> FloatFormat {
        self.float_format().expect("the type is a float")
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        self.float_format().is_some()
    }

    /// The type in which arithmetic on values of this type is done. Only narrow floats have another than their own.
    pub fn computed_in(self) -> Self {
        self.float_format().map_or(self, |format| format.computed_in)
    }

    /// Whether this is a float that is only stored, and is widened for arithmetic.
    pub fn is_narrow_float(self) -> bool {
        self.computed_in() != self
    }

    /// Whether this is a float of 8 bits.
    pub const fn is_float8(self) -> bool {
        self.is_float() && self.size() == 1
    }

    /// The number of stored significand bits of a float.
    #[inline]
    pub const fn fraction_bits(self) -> u8 {
        self.format().fraction_bits
    }

    /// The number that a float adds to an exponent in order to store it: 127 for `F32`.
    pub const fn bias(self) -> i32 {
        (1 << (self.format().exponent_bits - 1)) - 1
    }

    /// The exponent of the least normal number of a float: -126 for `F32`.
    pub const fn min_exponent(self) -> i32 {
        1 - self.bias()
    }

    /// The exponent of the least power of two that overflows a float: 128 for `F32`.
    pub const fn max_exponent(self) -> i32 {
        (self.largest_finite() >> self.fraction_bits()) as i32 + 1 - self.bias()
    }

    /// The bits of a float's positive infinity, which are also the mask of its exponent. The format must have one.
    pub const fn infinity(self) -> u64 {
        assert!(self.format().has_infinities);
        self.sign_bit() - (1 << self.fraction_bits())
    }

    /// The bits of a float's largest finite value.
    pub const fn largest_finite(self) -> u64 {
        if self.format().has_infinities { self.infinity() - 1 } else { self.canonical_nan() - 1 }
    }

    /// The bits of a float's highest value: infinity, or the largest finite value in a format without infinities.
    /// Every greater magnitude is a NaN.
    pub const fn highest_magnitude(self) -> u64 {
        self.largest_finite() + self.format().has_infinities as u64
    }

    /// The bits of the only NaN that results hold: positive, quiet, without payload.
    pub const fn canonical_nan(self) -> u64 {
        if self.format().has_infinities {
            self.infinity() | 1 << (self.fraction_bits() - 1)
        } else {
            self.sign_bit() - 1
        }
    }

    /// The bits of the float nearest to `value`, ties to even. A value past the range gives the
    /// [highest magnitude](Self::highest_magnitude).
    #[inline]
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::F64 => value.to_bits(),
            Self::F32 => (value as f32).to_bits().into(),
            _ if value.is_nan() => self.canonical_nan(),
            _ => {
                let exponent = libm::ilogb(value).clamp(self.min_exponent(), self.max_exponent());
                let significand = libm::scalbn(value.abs(), i32::from(self.fraction_bits()) - exponent);
                // The leading one of a normal significand carries into the exponent, which is one too low until then.
                let lower_exponent = ((exponent - self.min_exponent()) as u64) << self.fraction_bits();
                let magnitude = lower_exponent.saturating_add(significand.round_ties_even() as u64);
                let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
                sign | magnitude.min(self.highest_magnitude())
            }
        }
    }

    /// The value of the float with these bits.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            _ => {
                let magnitude = bits & !self.sign_bit();
                let value = if magnitude > self.highest_magnitude() {
                    f64::NAN
                } else if magnitude > self.largest_finite() {
                    f64::INFINITY
                } else {
                    let lower_exponent = (magnitude >> self.fraction_bits()).saturating_sub(1);
                    let significand = magnitude - (lower_exponent << self.fraction_bits());
                    let last_place = lower_exponent as i32 + self.min_exponent() - i32::from(self.fraction_bits());
                    libm::scalbn(significand as f64, last_place)
                };
                if magnitude == bits { value } else { -value }
            }
        }
    }
}

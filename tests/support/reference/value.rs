//! Elements as numbers, and the one conversion to a result type.

use foldsmith::{DType, bf16, f16};

use super::float8;
use super::real::{exponent, power_of_two};
use super::types::{is_float, is_float8};

/// Holds an element of any type exactly.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Float(f64),
    Integer(i128),
}

/// The bits of the element at `offset`.
pub fn load(dtype: DType, bytes: &[u8], offset: usize) -> u64 {
    let size = dtype.size();
    bytes[offset * size..][..size].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

impl Value {
    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        match dtype {
            DType::F64 => Self::Float(f64::from_bits(bits)),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F16 => Self::Float(f16::from_bits(bits as u16).to_f64()),
            DType::BF16 => Self::Float(f32::from_bits((bits as u32) << 16).into()),
            _ if is_float8(dtype) => Self::Float(float8::value(dtype, bits as u8)),
            DType::I8 => Self::Integer((bits as i8).into()),
            DType::I16 => Self::Integer((bits as i16).into()),
            DType::I32 => Self::Integer((bits as i32).into()),
            DType::I64 => Self::Integer((bits as i64).into()),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => Self::Integer(bits.into()),
            DType::Bool => Self::Integer((bits != 0).into()),
            _ => panic!("the reference has no {dtype}"),
        }
    }

    /// Floats round once, integers wrap, and bool is true for anything but zero.
    pub fn to_bits(self, dtype: DType) -> u64 {
        match (self, dtype) {
            (_, DType::Bool) => self.is_true().into(),
            _ if !is_float(dtype) => self.to_integer() as u64 & (u64::MAX >> (64 - 8 * dtype.size())),
            _ if is_float8(dtype) => float8::nearest(dtype, self.to_f64()).into(),
            (Self::Float(x), DType::F64) if x.is_nan() => 0x7ff8 << 48,
            (Self::Float(x), DType::F32) if x.is_nan() => 0x7fc0 << 16,
            (Self::Float(x), DType::F16) if x.is_nan() => 0x7e00,
            (Self::Float(x), DType::BF16) if x.is_nan() => 0x7fc0,
            (_, DType::F64) => self.to_f64().to_bits(),
            (_, DType::F32) => (self.to_sticky_f64() as f32).to_bits().into(),
            // `half` may round twice, so it gets values that need no rounding.
            (_, DType::F16) => f16::from_f32(round(self.to_sticky_f64(), 10, -14) as f32).to_bits().into(),
            _ => bf16::from_f32(round(self.to_sticky_f64(), 7, -126) as f32).to_bits().into(),
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(x) => x,
            Self::Integer(x) => x as f64,
        }
    }

    pub fn to_integer(self) -> i128 {
        match self {
            Self::Float(x) => panic!("{x} is a float, and has no integer result"),
            Self::Integer(x) => x,
        }
    }

    pub fn is_true(self) -> bool {
        self != Self::Float(0.0) && self != Self::Integer(0)
    }

    /// An f64 that rounds to a narrower float as the value itself would: dropped bits set the last kept one.
    fn to_sticky_f64(self) -> f64 {
        let Self::Integer(x) = self else { return self.to_f64() };
        let magnitude = x.unsigned_abs();
        let dropped = (128 - magnitude.leading_zeros()).saturating_sub(f64::MANTISSA_DIGITS);
        let kept = magnitude >> dropped | u128::from(magnitude.trailing_zeros() < dropped);
        (kept << dropped) as f64 * x.signum() as f64
    }
}

/// The nearest value, ties to even, of a format with these many fraction bits and no largest exponent.
fn round(x: f64, fraction_bits: i32, smallest_exponent: i32) -> f64 {
    let spacing = power_of_two(exponent(x).max(smallest_exponent) - fraction_bits);
    (x / spacing).round_ties_even() * spacing
}

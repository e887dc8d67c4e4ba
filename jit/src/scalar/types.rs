//! Element types and constants.

use std::fmt;

use half::{bf16, f16};

/// The type of one element. `F16`, `BF16` and `Bool` are for storage: arithmetic needs a cast first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Type {
    F16,
    BF16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    /// A byte, true unless it is zero.
    Bool,
    /// The result of a comparison. It has no form in memory.
    Mask,
}

impl Type {
    /// The size of an element in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool | Self::Mask => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// The size of an element in bits.
    pub const fn bits(self) -> u8 {
        self.size() as u8 * 8
    }

    /// Whether this is one of the four floating-point types.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The integer type of `size` bytes.
    pub const fn integer(size: usize, signed: bool) -> Self {
        let types = if signed {
            [Self::I8, Self::I16, Self::I32, Self::I64]
        } else {
            [Self::U8, Self::U16, Self::U32, Self::U64]
        };
        types[size.ilog2() as usize]
    }

    /// The signed integer of the same size.
    pub const fn signed(self) -> Self {
        Self::integer(self.size(), true)
    }

    /// The unsigned integer of the same size.
    pub const fn unsigned(self) -> Self {
        Self::integer(self.size(), false)
    }

    /// Every bit of an element set.
    pub const fn all_ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The highest bit of an element.
    pub const fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The number of stored significand bits of a float.
    pub const fn fraction_bits(self) -> u8 {
        match self {
            Self::F16 => 10,
            Self::BF16 => 7,
            Self::F32 => 23,
            Self::F64 => 52,
            _ => panic!("not a float"),
        }
    }

    /// The exponent of the least power of two that overflows a float: 128 for `F32`.
    pub const fn max_exponent(self) -> i32 {
        1 << (self.bits() - self.fraction_bits() - 2)
    }

    /// The bits of a float's positive infinity.
    pub const fn infinity(self) -> u64 {
        self.sign_bit() - (1 << self.fraction_bits())
    }

    /// The bits of the only NaN that results hold: positive, quiet, without payload.
    pub const fn canonical_nan(self) -> u64 {
        self.infinity() | 1 << (self.fraction_bits() - 1)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    /// How to read `bits`.
    pub ty: Type,
    /// The value, extended with zeros.
    pub bits: u64,
}

impl Scalar {
    /// The low bits of `bits` as a `ty`.
    pub const fn from_bits(ty: Type, bits: u64) -> Self {
        Self { ty, bits: bits & ty.all_ones() }
    }

    /// The `ty` nearest to `value`.
    pub fn number(ty: Type, value: f64) -> Self {
        let bits = match ty {
            Type::F16 => f16::from_f64(value).to_bits().into(),
            Type::BF16 => bf16::from_f64(value).to_bits().into(),
            Type::F32 => (value as f32).to_bits().into(),
            Type::F64 => value.to_bits(),
            _ => value as i64 as u64,
        };
        Self::from_bits(ty, bits)
    }

    /// The value that no other is below.
    pub const fn lowest(ty: Type) -> Self {
        let bits = match (ty.is_float(), ty.is_signed()) {
            (true, _) => ty.sign_bit() | ty.infinity(),
            (_, true) => ty.sign_bit(),
            _ => 0,
        };
        Self { ty, bits }
    }

    /// The value that no other is above.
    pub const fn highest(ty: Type) -> Self {
        Self::from_bits(ty, if ty.is_float() { ty.infinity() } else { !Self::lowest(ty).bits })
    }

    /// The least positive float that is not subnormal.
    pub const fn least_normal(ty: Type) -> Self {
        Self { ty, bits: 1 << ty.fraction_bits() }
    }

    /// The value of an integer.
    pub const fn integer(self) -> i128 {
        let negative = self.ty.is_signed() && self.bits & self.ty.sign_bit() != 0;
        self.bits as i128 - ((negative as i128) << self.ty.bits())
    }

    /// The value of a float.
    pub fn float(self) -> f64 {
        match self.ty {
            Type::F16 => f16::from_bits(self.bits as u16).to_f64(),
            Type::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            Type::F32 => f32::from_bits(self.bits as u32).into(),
            _ => f64::from_bits(self.bits),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Type::F64 => write!(f, "{:?}", self.float()),
            ty if ty.is_float() => write!(f, "{:?}", self.float() as f32),
            _ if self.integer().abs() < 256 => write!(f, "{}", self.integer()),
            _ => write!(f, "{:#x}", self.bits),
        }
    }
}

//! Element types and constants.

use std::fmt;

/// The type of one element. [Narrow floats](Self::is_narrow_float) and `Bool` are for storage: arithmetic needs a
/// cast first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Type {
    F8E4M3FN,
    F8E5M2,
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
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 => 4,
            Self::I64 | Self::U64 => 8,
            _ => (1 + self.format().exponent_bits + self.fraction_bits()) as usize / 8,
        }
    }

    /// The size of an element in bits.
    pub const fn bits(self) -> u8 {
        self.size() as u8 * 8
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
        Self::from_bits(ty, if ty.is_float() { ty.encode(value) } else { value as i64 as u64 })
    }

    /// The least value of a type. For a float with infinities, that is the negative one.
    pub const fn lowest(ty: Type) -> Self {
        let bits = match (ty.is_float(), ty.is_signed()) {
            (true, _) => ty.sign_bit() | ty.highest_magnitude(),
            (_, true) => ty.sign_bit(),
            _ => 0,
        };
        Self { ty, bits }
    }

    /// The greatest value of a type. For a float with infinities, that is the positive one.
    pub const fn highest(ty: Type) -> Self {
        Self::from_bits(ty, if ty.is_float() { ty.highest_magnitude() } else { !Self::lowest(ty).bits })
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
        self.ty.decode(self.bits)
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

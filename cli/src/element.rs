//! Single elements of any type, for printing and checking.

use std::fmt;

use foldsmith::DType;
use serde::{Serialize, Serializer};

#[derive(Clone, Copy)]
pub enum Element {
    /// An f32, or a narrower float widened exactly.
    Single(f32),
    Double(f64),
    Signed(i64),
    Unsigned(u64),
    Bool(bool),
}

impl Element {
    #[inline(always)]
    pub fn read(dtype: DType, data: &[u8], index: usize) -> Self {
        macro_rules! read {
            ($type:ty) => {
                <$type>::from_ne_bytes(data.as_chunks().0[index])
            };
        }
        match dtype {
            DType::F32 => Self::Single(read!(f32)),
            DType::F64 => Self::Double(read!(f64)),
            DType::I8 => Self::Signed(read!(i8).into()),
            DType::I16 => Self::Signed(read!(i16).into()),
            DType::I32 => Self::Signed(read!(i32).into()),
            DType::I64 => Self::Signed(read!(i64)),
            DType::U8 => Self::Unsigned(read!(u8).into()),
            DType::U16 => Self::Unsigned(read!(u16).into()),
            DType::U32 => Self::Unsigned(read!(u32).into()),
            DType::U64 => Self::Unsigned(read!(u64)),
            DType::Bool => Self::Bool(data[index] != 0),
            _ => {
                let bits = data[index * dtype.size()..][..dtype.size()]
                    .iter()
                    .rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
                Self::Single(dtype.scalar().decode(bits) as f32)
            }
        }
    }

    #[inline(always)]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
            Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Bool(value) => u8::from(value).into(),
        }
    }
}

/// Stores `value`, converted as by `as`.
#[inline(always)]
pub fn write(dtype: DType, data: &mut [u8], index: usize, value: f64) {
    macro_rules! store {
        ($element:expr) => {
            data.as_chunks_mut().0[index] = $element.to_ne_bytes()
        };
    }
    match dtype {
        DType::F32 => store!(value as f32),
        DType::F64 => store!(value),
        DType::I8 => store!(value as i8),
        DType::I16 => store!(value as i16),
        DType::I32 => store!(value as i32),
        DType::I64 => store!(value as i64),
        DType::U8 => store!(value as u8),
        DType::U16 => store!(value as u16),
        DType::U32 => store!(value as u32),
        DType::U64 => store!(value as u64),
        DType::Bool => store!(u8::from(value >= 1.0)),
        _ => {
            let bytes = dtype.scalar().encode(value).to_le_bytes();
            data[index * dtype.size()..][..dtype.size()].copy_from_slice(&bytes[..dtype.size()]);
        }
    }
}

/// Floats get the fewest digits that give their bits back.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Single(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
            Self::Signed(value) => write!(f, "{value}"),
            Self::Unsigned(value) => write!(f, "{value}"),
            Self::Bool(value) => write!(f, "{value}"),
        }
    }
}

/// Many JSON readers hold every number in an f64, and none has to know NaN. What they would lose becomes a string.
impl Serialize for Element {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const LARGEST_SAFE_INTEGER: u64 = (1 << 53) - 1;
        match *self {
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Signed(value) if value.unsigned_abs() <= LARGEST_SAFE_INTEGER => serializer.serialize_i64(value),
            Self::Unsigned(value) if value <= LARGEST_SAFE_INTEGER => serializer.serialize_u64(value),
            Self::Signed(_) | Self::Unsigned(_) => serializer.collect_str(self),
            Self::Single(_) | Self::Double(_) => match self.to_f64() {
                f64::INFINITY => serializer.serialize_str("Infinity"),
                f64::NEG_INFINITY => serializer.serialize_str("-Infinity"),
                value if value.is_nan() => serializer.serialize_str("NaN"),
                value => serializer.serialize_f64(value),
            },
        }
    }
}

#[test]
fn every_type_reads_back_what_was_written() {
    for &dtype in DType::ALL {
        let mut data = [0; 24];
        write(dtype, &mut data, 1, 1.0);
        assert_eq!([0, 1, 2].map(|index| Element::read(dtype, &data, index).to_f64()), [0.0, 1.0, 0.0], "{dtype}");
    }
}

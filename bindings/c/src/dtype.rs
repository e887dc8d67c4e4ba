//! Element types, numbered as DLPack lays them out.

use foldsmith::DType;

use crate::status::{Failure, Result, failure};

/// An element type: the bytes of DLPack's `DLDataType`, which are `code | bits << 8 | lanes << 16`.
pub type DataType = u32;

/// `float`
pub const FOLDSMITH_F32: DataType = 0x1_2002;
/// `double`
pub const FOLDSMITH_F64: DataType = 0x1_4002;
/// IEEE half precision.
pub const FOLDSMITH_F16: DataType = 0x1_1002;
/// bfloat16.
pub const FOLDSMITH_BF16: DataType = 0x1_1004;
/// An 8-bit float with 4 exponent bits and no infinities. A cast to it saturates at 448.
pub const FOLDSMITH_F8E4M3FN: DataType = 0x1_080a;
/// An 8-bit float with 5 exponent bits.
pub const FOLDSMITH_F8E5M2: DataType = 0x1_080c;
/// `int8_t`
pub const FOLDSMITH_I8: DataType = 0x1_0800;
/// `uint8_t`
pub const FOLDSMITH_U8: DataType = 0x1_0801;
/// `int16_t`
pub const FOLDSMITH_I16: DataType = 0x1_1000;
/// `uint16_t`
pub const FOLDSMITH_U16: DataType = 0x1_1001;
/// `int32_t`
pub const FOLDSMITH_I32: DataType = 0x1_2000;
/// `uint32_t`
pub const FOLDSMITH_U32: DataType = 0x1_2001;
/// `int64_t`
pub const FOLDSMITH_I64: DataType = 0x1_4000;
/// `uint64_t`
pub const FOLDSMITH_U64: DataType = 0x1_4001;
/// One byte, true unless it is 0.
pub const FOLDSMITH_BOOL: DataType = 0x1_0806;
/// Two `float`s, for sparse products only.
pub const FOLDSMITH_COMPLEX64: DataType = 0x1_4005;
/// Two `double`s, for sparse products only.
pub const FOLDSMITH_COMPLEX128: DataType = 0x1_8005;

/// The type of an element's parts, and how many it has.
pub(crate) fn parts_of(dtype: DataType) -> Result<(DType, usize)> {
    Ok(match dtype {
        FOLDSMITH_F32 => (DType::F32, 1),
        FOLDSMITH_F64 => (DType::F64, 1),
        FOLDSMITH_F16 => (DType::F16, 1),
        FOLDSMITH_BF16 => (DType::BF16, 1),
        FOLDSMITH_F8E4M3FN => (DType::F8E4M3FN, 1),
        FOLDSMITH_F8E5M2 => (DType::F8E5M2, 1),
        FOLDSMITH_I8 => (DType::I8, 1),
        FOLDSMITH_U8 => (DType::U8, 1),
        FOLDSMITH_I16 => (DType::I16, 1),
        FOLDSMITH_U16 => (DType::U16, 1),
        FOLDSMITH_I32 => (DType::I32, 1),
        FOLDSMITH_U32 => (DType::U32, 1),
        FOLDSMITH_I64 => (DType::I64, 1),
        FOLDSMITH_U64 => (DType::U64, 1),
        FOLDSMITH_BOOL => (DType::Bool, 1),
        FOLDSMITH_COMPLEX64 => (DType::F32, 2),
        FOLDSMITH_COMPLEX128 => (DType::F64, 2),
        _ => return Err(unsupported(dtype)),
    })
}

pub(crate) fn real(dtype: DataType) -> Result<DType> {
    match parts_of(dtype)? {
        (dtype, 1) => Ok(dtype),
        _ => Err(failure!(FOLDSMITH_ERROR_TYPE, "only a sparse product takes complex numbers")),
    }
}

pub(crate) fn type_name(dtype: DataType) -> String {
    match parts_of(dtype) {
        Ok((dtype, 1)) => dtype.to_string(),
        Ok((dtype, _)) => format!("complex {dtype}"),
        Err(_) => format!("{dtype:#x}"),
    }
}

fn unsupported(dtype: DataType) -> Failure {
    let (code, bits, lanes) = (dtype & 0xff, dtype >> 8 & 0xff, dtype >> 16);
    failure!(FOLDSMITH_ERROR_TYPE, "DLPack's type with code {code}, {bits} bits and {lanes} lane(s) is not supported")
}

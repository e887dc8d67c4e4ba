//! Reading and writing .npy files.

use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldsmith::{DType, bf16};
use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};
use py_literal::Value;

use super::Tensor;
use crate::memory;

const TYPE_CODES: [(&str, DType); 12] = [
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("b1", DType::Bool),
];

pub fn read(contents: &[u8]) -> Result<Tensor<'_>> {
    // The header's parser is slow on nested brackets. Past its opening brace, a plain array has only those of its shape.
    let header_text = contents.iter().skip(12).take_while(|&&byte| byte != b'\n');
    ensure!(
        header_text.filter(|byte| b"([{".contains(byte)).count() <= 2,
        "the array holds records, not plain numbers"
    );

    let mut data = contents;
    let header = Header::from_reader(&mut data).map_err(|error| match error {
        ReadHeaderError::Io(_) => anyhow!("the file is truncated inside its .npy header"),
        ReadHeaderError::Parse(cause) => anyhow!("invalid .npy header: {cause}"),
    })?;
    let Value::String(descriptor) = &header.type_descriptor else {
        bail!("the array holds records, not plain numbers")
    };
    let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
    let Some(&(_, dtype)) = TYPE_CODES.iter().find(|(known, _)| *known == code) else {
        bail!("foldsmith has no element type for NumPy's '{descriptor}'");
    };
    let bytes = memory::byte_count(dtype, &header.shape)?;
    ensure!(data.len() >= bytes, "the file is truncated: it has {} of the array's {bytes} bytes", data.len());
    Ok(Tensor {
        name: None,
        dtype: Ok(dtype),
        shape: header.shape,
        column_major: header.layout.is_fortran(),
        big_endian: descriptor.starts_with('>') || (cfg!(target_endian = "big") && !descriptor.starts_with('<')),
        data: &data[..bytes],
    })
}

/// The format has no bf16, so that is widened to f32, which is exact.
pub fn stored_type(dtype: DType) -> DType {
    if dtype == DType::BF16 { DType::F32 } else { dtype }
}

pub fn write(out: &mut dyn Write, dtype: DType, shape: &[usize], data: &[u8]) -> Result<()> {
    let stored = stored_type(dtype);
    let (code, _) =
        TYPE_CODES.iter().find(|(_, known)| *known == stored).context("a .npy file cannot hold this type")?;
    let byte_order = match stored.size() {
        1 => '|',
        _ if cfg!(target_endian = "big") => '>',
        _ => '<',
    };
    let type_descriptor = Value::String(format!("{byte_order}{code}"));
    out.write_all(&Header { type_descriptor, layout: Layout::Standard, shape: shape.into() }.to_bytes()?)?;
    if dtype == DType::BF16 {
        for &element in data.as_chunks().0 {
            out.write_all(&bf16::from_ne_bytes(element).to_f32().to_ne_bytes())?;
        }
        return Ok(());
    }
    Ok(out.write_all(data)?)
}

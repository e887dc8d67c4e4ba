//! Reading and writing .npy files.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldsmith::{DType, bf16};
use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};
use py_literal::Value;

use super::{Contents, Tensor};
use crate::doubles::Doubles;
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

/// With the type of their real and imaginary parts.
const COMPLEX_TYPE_CODES: [(&str, DType); 2] = [("c8", DType::F32), ("c16", DType::F64)];

/// Opens a file that can be of no other kind.
pub fn open(path: &Path) -> Result<Contents> {
    fn check_start(start: &[u8]) -> Result<()> {
        ensure!(start.starts_with(b"\x93NUMPY"), "this is not a .npy file");
        Ok(())
    }
    let contents = super::map_or_read(path, check_start)?;
    check_start((*contents).as_ref())?;
    Ok(contents)
}

pub fn read(contents: &[u8]) -> Result<Tensor<'_>> {
    Ok(read_with(contents, &[])?.0)
}

/// Also says whether the array is complex. Then each element is two numbers of the tensor's type.
pub fn read_real_or_complex(contents: &[u8]) -> Result<(Tensor<'_>, bool)> {
    read_with(contents, &COMPLEX_TYPE_CODES)
}

fn read_with<'a>(contents: &'a [u8], complex_codes: &[(&str, DType)]) -> Result<(Tensor<'a>, bool)> {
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
    let Some(&(_, dtype)) = TYPE_CODES.iter().chain(complex_codes).find(|(known, _)| *known == code) else {
        bail!("foldsmith has no element type for NumPy's '{descriptor}'");
    };
    let complex = code.starts_with('c');
    let bytes = memory::byte_count(dtype, &header.shape)?.saturating_mul(1 + usize::from(complex));
    ensure!(data.len() >= bytes, "the file is truncated: it has {} of the array's {bytes} bytes", data.len());
    let tensor = Tensor {
        name: None,
        dtype: Ok(dtype),
        shape: header.shape,
        column_major: header.layout.is_fortran(),
        big_endian: descriptor.starts_with('>'),
        data: &data[..bytes],
    };
    Ok((tensor, complex))
}

/// The format has no bf16, so that is widened to f32, which is exact.
pub fn stored_type(dtype: DType) -> DType {
    if dtype == DType::BF16 { DType::F32 } else { dtype }
}

pub fn write(out: &mut dyn Write, dtype: DType, shape: &[usize], data: &[u8]) -> Result<()> {
    let stored = stored_type(dtype);
    let (code, _) =
        TYPE_CODES.iter().find(|(_, known)| *known == stored).context("a .npy file cannot hold this type")?;
    write_header(out, code, stored.size(), shape)?;
    if dtype == DType::BF16 {
        for &element in data.as_chunks().0 {
            out.write_all(&bf16::from_ne_bytes(element).to_f32().to_ne_bytes())?;
        }
        return Ok(());
    }
    Ok(out.write_all(data)?)
}

pub fn write_doubles(out: &mut dyn Write, shape: &[usize], doubles: &Doubles) -> Result<()> {
    write_header(out, if doubles.complex { "c16" } else { "f8" }, size_of::<f64>(), shape)?;
    Ok(doubles.parts.iter().try_for_each(|part| out.write_all(&part.to_ne_bytes()))?)
}

fn write_header(out: &mut dyn Write, code: &str, number_bytes: usize, shape: &[usize]) -> Result<()> {
    let byte_order = if number_bytes == 1 { '|' } else { '<' };
    let type_descriptor = Value::String(format!("{byte_order}{code}"));
    Ok(out.write_all(&Header { type_descriptor, layout: Layout::Standard, shape: shape.into() }.to_bytes()?)?)
}

//! Reading and writing .npy files.

use std::io::{ErrorKind, Read, Write};
use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use foldsmith::DType;
use ndarray_npy::npy::header::{Header as Dictionary, Layout};
use py_literal::Value;

use super::{ElementType, Tensor};
use crate::doubles::Doubles;
use crate::element::Element;
use crate::memory;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// All that version 1 of the format can hold. NumPy itself stops at 10,000 bytes unless told otherwise.
const MOST_HEADER_BYTES: usize = u16::MAX as usize;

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

pub fn read(contents: Bytes) -> Result<Tensor> {
    let header = Header::read(&mut &contents[..], contents.len())?;
    Ok(header.into_tensor(None, move || Ok(contents.clone())))
}

pub struct Header {
    dictionary: Dictionary,
    element_type: ElementType,
    big_endian: bool,
    /// Where the elements lie in the file.
    data: Range<usize>,
}

impl Header {
    /// Reads the start of a file that is `file_bytes` long, and checks that the rest can hold the array.
    pub fn read(file: &mut dyn Read, file_bytes: usize) -> Result<Self> {
        let (text, data_start) = read_header_text(file)?;
        let dictionary = parse_dictionary(&text).with_context(|| {
            let example = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}";
            format!("invalid .npy header: expected one such as {example}, found {:.100}", text.trim())
        })?;
        let descriptor = dictionary.type_descriptor.as_string().map_or("records", String::as_str);
        let element_type = element_type(descriptor);
        let present = file_bytes.saturating_sub(data_start);
        let bytes = match element_type {
            ElementType::Real(dtype) => memory::byte_count(dtype, &dictionary.shape)?,
            ElementType::Complex(part) => memory::byte_count(part, &dictionary.shape)?.saturating_mul(2),
            ElementType::Unsupported(_) => present,
        };
        ensure!(present >= bytes, "the file is truncated: it has {present} of the array's {bytes} bytes");
        let big_endian = descriptor.starts_with('>');
        Ok(Self { dictionary, element_type, big_endian, data: data_start..data_start + bytes })
    }

    /// `read_file` gives the whole file, header included.
    pub fn into_tensor(self, name: Option<String>, read_file: impl Fn() -> Result<Bytes> + 'static) -> Tensor {
        let Self { dictionary, element_type, big_endian, data } = self;
        Tensor {
            name,
            element_type,
            shape: dictionary.shape,
            column_major: dictionary.layout.is_fortran(),
            big_endian,
            read_stored: Box::new(move || Ok(read_file()?.slice(data.clone()))),
        }
    }
}

/// Also gives the position at which the header ends.
fn read_header_text(file: &mut dyn Read) -> Result<(String, usize)> {
    let mut read = |buffer: &mut [u8]| {
        file.read_exact(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => anyhow!("the file is truncated inside its .npy header"),
            _ => anyhow!("the file is damaged inside its .npy header: {error}"),
        })
    };
    let mut start = [0; MAGIC.len() + 2];
    read(&mut start)?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => bail!("the .npy format has no version {major}.{minor}"),
        _ => bail!("this is not a .npy file"),
    };
    let mut length = [0; 4];
    read(&mut length[..length_bytes])?;
    let length = u32::from_le_bytes(length) as usize;
    ensure!(length <= MOST_HEADER_BYTES, "the .npy header claims {length} bytes, and the limit is {MOST_HEADER_BYTES}");
    let mut text = vec![0; length];
    read(&mut text)?;
    Ok((String::from_utf8_lossy(&text).into(), start.len() + length_bytes + length))
}

fn parse_dictionary(text: &str) -> Option<Dictionary> {
    // The parser's time is exponential in the depth of brackets, so it does not get to see the fields of records.
    let text = match (text.find("[("), text.rfind(")]")) {
        (Some(start), Some(end)) if start < end => [&text[..start], "[]", &text[end + 2..]].concat(),
        _ => text.into(),
    };
    if text.matches(['{', '(', '[']).count() > 3 {
        return None;
    }
    // Python 2 wrote some lengths as long integers: (2L, 3L).
    let pieces = text.trim().split_inclusive(|c: char| c.is_ascii_digit());
    let text: String = pieces.map(|piece| piece.strip_prefix('L').unwrap_or(piece)).chain(["\n"]).collect();
    // The parser takes only a whole header. In version 3 its text is UTF-8.
    let header = [MAGIC, &[3, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    Dictionary::from_reader(&mut &header[..]).ok()
}

fn element_type(descriptor: &str) -> ElementType {
    let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
    let find = |codes: &[(&str, DType)]| codes.iter().find(|(known, _)| *known == code).map(|&(_, dtype)| dtype);
    let known = find(&TYPE_CODES).map(ElementType::Real).or(find(&COMPLEX_TYPE_CODES).map(ElementType::Complex));
    known.unwrap_or_else(|| ElementType::Unsupported(descriptor.into()))
}

/// A narrow float for which the format has no code is widened to f32, which is exact.
pub fn stored_type(dtype: DType) -> DType {
    let has_code = TYPE_CODES.iter().any(|&(_, known)| known == dtype);
    if dtype.is_float() && !has_code { DType::F32 } else { dtype }
}

pub fn write(out: &mut dyn Write, dtype: DType, shape: &[usize], data: &[u8]) -> Result<()> {
    let stored = stored_type(dtype);
    let (code, _) =
        TYPE_CODES.iter().find(|(_, known)| *known == stored).context("a .npy file cannot hold this type")?;
    write_header(out, code, stored.size(), shape)?;
    if stored != dtype {
        for index in 0..data.len() / dtype.size() {
            out.write_all(&(Element::read(dtype, data, index).to_f64() as f32).to_ne_bytes())?;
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
    Ok(out.write_all(&Dictionary { type_descriptor, layout: Layout::Standard, shape: shape.into() }.to_bytes()?)?)
}

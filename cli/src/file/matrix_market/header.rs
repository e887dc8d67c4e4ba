//! The banner and the size line.

use anyhow::{Context, Result, bail, ensure};

use super::lines::{Lines, quoted, whole_number, words};
use crate::print;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Coordinate,
    Array,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Real,
    Integer,
    Complex,
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

const FORMATS: &[(&str, Format)] = &[("coordinate", Format::Coordinate), ("array", Format::Array)];
const FIELDS: &[(&str, Field)] = &[
    ("real", Field::Real),
    ("double", Field::Real),
    ("integer", Field::Integer),
    ("unsigned-integer", Field::Integer),
    ("complex", Field::Complex),
    ("pattern", Field::Pattern),
];
const SYMMETRIES: &[(&str, Symmetry)] = &[
    ("general", Symmetry::General),
    ("symmetric", Symmetry::Symmetric),
    ("skew-symmetric", Symmetry::Skew),
    ("hermitian", Symmetry::Hermitian),
];

pub struct Header {
    pub format: Format,
    pub field: Field,
    pub symmetry: Symmetry,
    pub shape: [usize; 2],
    /// How many entries the file claims to list.
    pub listed: usize,
}

impl Header {
    pub fn read(lines: &mut Lines) -> Result<Self> {
        let (format, field, symmetry) = banner(lines.next_filled()?.unwrap_or_default())?;
        let line = lines.next_data()?.context("the file ends before its size line")?;
        let names: &[_] = if format == Format::Array { &["ROWS", "COLUMNS"] } else { &["ROWS", "COLUMNS", "ENTRIES"] };
        let [rows, columns, entries, ..] = words(line, names)?;
        let [rows, columns] = [count(rows, "rows", u32::MAX as usize)?, count(columns, "columns", u32::MAX as usize)?];
        ensure!(
            symmetry == Symmetry::General || rows == columns,
            "a matrix with a symmetry must be square, and this one is {rows}x{columns}"
        );
        let listed = match (format, symmetry) {
            (Format::Coordinate, _) => count(entries, "entries", usize::MAX)?,
            (Format::Array, Symmetry::General) => rows.saturating_mul(columns),
            (Format::Array, Symmetry::Skew) => rows.saturating_mul(rows.saturating_sub(1)) / 2,
            (Format::Array, _) => rows.saturating_mul(rows.saturating_add(1)) / 2,
        };
        Ok(Self { format, field, symmetry, shape: [rows, columns], listed })
    }
}

fn banner(line: &[u8]) -> Result<(Format, Field, Symmetry)> {
    // Some collections write one percent sign.
    let text = line.strip_prefix(b"%%").or(line.strip_prefix(b"%")).unwrap_or_default().trim_ascii_start();
    if !text.get(.."MatrixMarket".len()).is_some_and(|word| word.eq_ignore_ascii_case(b"MatrixMarket")) {
        bail!("expected a banner such as `%%MatrixMarket matrix coordinate real general`, found {}", quoted(line));
    }
    let [_, object, format, field, symmetry] = words(text, &["MatrixMarket", "matrix", "FORMAT", "FIELD", "SYMMETRY"])?;
    keyword(object, "object", &[("matrix", ())])?;
    let (format, field) = (keyword(format, "format", FORMATS)?, keyword(field, "field", FIELDS)?);
    ensure!((format, field) != (Format::Array, Field::Pattern), "a pattern needs the coordinate format");
    Ok((format, field, keyword(symmetry, "symmetry", SYMMETRIES)?))
}

fn keyword<T: Copy>(word: &[u8], what: &str, known: &[(&str, T)]) -> Result<T> {
    match known.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes())) {
        Some(&(_, meaning)) => Ok(meaning),
        None => bail!("the {what} is {}; expected {}", quoted(word), print::join(known.iter().map(|k| k.0), " or ")),
    }
}

fn count(word: &[u8], what: &str, most: usize) -> Result<usize> {
    let count = whole_number(word).filter(|&count| count <= most);
    count.with_context(|| format!("the number of {what} is {}; expected a whole number up to {most}", quoted(word)))
}

//! The lines after the header, with the triangle that a symmetry leaves out.

use anyhow::{Context, Result, bail, ensure};

use super::header::{Field, Format, Header, Symmetry};
use super::lines::{Lines, quoted, real_number, whole_number, words};
use crate::csr::{Csr, Entry};
use crate::{memory, print};

/// The whole text is at most `most_bytes` long.
pub fn read(header: &Header, lines: &mut Lines, most_bytes: usize) -> Result<Vec<Entry>> {
    let (size_line, listed) = (lines.number, header.listed);
    let names = word_names(header);
    let mut entries = reserve(header, most_bytes.div_ceil(2 * names.len()))?;
    let mut array_positions = array_positions(header);
    let mut first_off_diagonal = None;
    for done in 0..listed {
        let Some(line) = lines.next_data()? else {
            bail!("the file ends after {done} of the {listed} entries that line {size_line} promises");
        };
        let [a, b, c, d, _] = words(line, &names)?;
        let (row, column, value) = match header.format {
            Format::Coordinate => {
                let [rows, columns] = header.shape;
                (index(a, "row", rows)?, index(b, "column", columns)?, value(header.field, c, d)?)
            }
            Format::Array => {
                let (row, column) = array_positions.next().expect("an array lists one entry for each position");
                match value(header.field, a, b)? {
                    [0.0, 0.0] => continue,
                    value => (row, column, value),
                }
            }
        };
        entries.push(Entry { row, column, value });
        if row == column {
            ensure!(
                header.symmetry != Symmetry::Skew || value == [0.0; 2],
                "the diagonal of a skew-symmetric matrix must be zero"
            );
        } else if let Some(value) = mirrored(header.symmetry, value) {
            let (is_lower, other_line) = *first_off_diagonal.get_or_insert((row > column, lines.number));
            ensure!(
                is_lower == (row > column),
                "this entry and that of line {other_line} are on opposite sides of the diagonal; \
                 list one triangle, or call the matrix `general`"
            );
            entries.push(Entry { row: column, column: row, value });
        }
    }
    ensure!(lines.next_data()?.is_none(), "more entries than the {listed} that line {size_line} promises");
    Ok(entries)
}

fn word_names(header: &Header) -> Vec<&'static str> {
    let position: &[_] = if header.format == Format::Coordinate { &["ROW", "COLUMN"] } else { &[] };
    let value: &[_] = match header.field {
        Field::Real | Field::Integer => &["VALUE"],
        Field::Complex => &["REAL", "IMAGINARY"],
        Field::Pattern => &[],
    };
    [position, value].concat()
}

/// The header is believed only as far as the file's length bears it out.
fn reserve(header: &Header, most_lines: usize) -> Result<Vec<Entry>> {
    let count = header.listed.min(most_lines).saturating_mul(if header.symmetry == Symmetry::General { 1 } else { 2 });
    let this_matrix = || format!("a {} matrix", print::shape(&header.shape));
    memory::ensure_room(Csr::peak_bytes(header.shape, count)).with_context(this_matrix)?;
    let mut entries = Vec::new();
    entries.try_reserve_exact(count).with_context(this_matrix)?;
    Ok(entries)
}

/// An array goes down each column in turn, and with a symmetry covers only the lower triangle.
fn array_positions(header: &Header) -> impl Iterator<Item = (u32, u32)> {
    let [rows, columns] = header.shape.map(|len| len as u32);
    (0..columns).flat_map(move |column| {
        let top = match header.symmetry {
            Symmetry::General => 0,
            Symmetry::Symmetric | Symmetry::Hermitian => column,
            Symmetry::Skew => column + 1,
        };
        (top..rows).map(move |row| (row, column))
    })
}

fn index(word: &[u8], what: &str, len: usize) -> Result<u32> {
    match whole_number(word) {
        Some(index) if (1..=len).contains(&index) => Ok((index - 1) as u32),
        _ => bail!("the {what} is {}; expected a whole number from 1 to {len}", quoted(word)),
    }
}

fn value(field: Field, real: &[u8], imaginary: &[u8]) -> Result<[f64; 2]> {
    Ok(match field {
        Field::Real => [real_number(real)?, 0.0],
        Field::Integer => {
            // Some writers print a round integer as 1e+05.
            let number = real_number(real)?;
            ensure!(number.fract() == 0.0, "{} is not an integer, which the banner promises", quoted(real));
            [number, 0.0]
        }
        Field::Complex => [real_number(real)?, real_number(imaginary)?],
        Field::Pattern => [1.0, 0.0],
    })
}

fn mirrored(symmetry: Symmetry, [real, imaginary]: [f64; 2]) -> Option<[f64; 2]> {
    match symmetry {
        Symmetry::General => None,
        Symmetry::Symmetric => Some([real, imaginary]),
        Symmetry::Skew => Some([-real, -imaginary]),
        Symmetry::Hermitian => Some([real, -imaginary]),
    }
}

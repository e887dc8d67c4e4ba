//! Reading the sparse matrices of `scipy.sparse.save_npz`.

use std::iter::repeat_n;

use anyhow::{Context, Result, bail, ensure};

use super::npz::Archive;
use super::tensor_file::Collection;
use crate::csr::{Csr, Entry};
use crate::{memory, print};

pub fn read(archive: &Archive) -> Result<Csr> {
    let format = archive.tensor("format").context("this is not a matrix from scipy.sparse.save_npz")?;
    // A name of three letters, in bytes or, from old versions of SciPy, in UTF-32.
    let format: Vec<u8> = (format.read_stored)()?.iter().copied().filter(|&byte| byte != 0).take(3).collect();
    let [rows, columns] = whole_numbers(archive, "shape", u32::MAX as usize + 1)?[..] else {
        bail!("the sparse array does not have two axes");
    };
    let shape = [rows as usize, columns as usize];
    let values = archive.tensor("data")?;
    let count = values.shape.first().copied().unwrap_or_default();
    memory::ensure_room(Csr::peak_bytes(shape, count)).with_context(|| format!("a {} matrix", print::shape(&shape)))?;

    let [rows, columns] = match &format[..] {
        b"csr" => [expand_offsets(archive, rows, count)?, whole_numbers(archive, "indices", shape[1])?],
        b"csc" => [whole_numbers(archive, "indices", shape[0])?, expand_offsets(archive, columns, count)?],
        b"coo" => [whole_numbers(archive, "row", shape[0])?, whole_numbers(archive, "col", shape[1])?],
        other => bail!("the matrix is in the format `{}`: save its .tocsr() instead", other.escape_ascii()),
    };
    ensure!(
        values.shape == [rows.len()] && rows.len() == columns.len(),
        "the matrix has {} values, {} row indices and {} column indices",
        print::shape(&values.shape),
        rows.len(),
        columns.len()
    );
    let values = values.read_doubles().context("array `data`")?;
    let entry = |((row, column), value)| Entry { row, column, value };
    let entries = rows.into_iter().zip(columns).zip(values.elements()).map(entry).collect();
    let complex = values.complex;
    drop(values);
    Csr::from_entries(shape, complex, entries)
}

/// The elements of an array, which must all be below `limit`.
fn whole_numbers(archive: &Archive, name: &str, limit: usize) -> Result<Vec<u32>> {
    let array = archive.tensor(name)?;
    let mut misfit = None;
    let numbers = array.read_numbers().with_context(|| format!("array `{name}`"))?.map(|number| {
        if f64::from(number as u32) != number || number as usize >= limit {
            misfit.get_or_insert(number);
        }
        number as u32
    });
    let numbers = memory::collect(numbers)?;
    if let Some(number) = misfit {
        bail!("array `{name}` holds {number}; expected whole numbers below {limit}");
    }
    Ok(numbers)
}

/// The row of each of a CSR matrix's `count` entries, or the column of each in a CSC matrix.
fn expand_offsets(archive: &Archive, lines: u32, count: usize) -> Result<Vec<u32>> {
    let offsets = whole_numbers(archive, "indptr", count + 1)?;
    ensure!(
        offsets.len() == lines as usize + 1 && offsets[0] == 0 && offsets.is_sorted(),
        "array `indptr` must hold {} offsets that rise from 0",
        lines as usize + 1
    );
    Ok((0..lines)
        .zip(offsets.windows(2))
        .flat_map(|(line, ends)| repeat_n(line, (ends[1] - ends[0]) as usize))
        .collect())
}

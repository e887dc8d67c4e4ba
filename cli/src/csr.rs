//! A sparse matrix in canonical CSR form: each row sorted by column, with no column twice.

use anyhow::Result;

use crate::doubles::Doubles;

pub struct Entry {
    pub row: u32,
    pub column: u32,
    /// The real and the imaginary part.
    pub value: [f64; 2],
}

pub struct Csr {
    pub shape: [usize; 2],
    pub offsets: Vec<u64>,
    pub columns: Vec<u32>,
    pub values: Doubles,
}

impl Csr {
    /// About the most memory that building and multiplying such a matrix takes.
    pub fn peak_bytes([rows, columns]: [usize; 2], entries: usize) -> usize {
        // A row or column has an offset here, one in the analysis, and an element of x or y.
        let for_shape = rows.saturating_add(columns).saturating_mul(2 * size_of::<u64>() + size_of::<[f64; 2]>());
        entries.saturating_mul(2 * size_of::<Entry>()).saturating_add(for_shape)
    }

    /// The entries must lie within `shape`.
    pub fn from_entries(shape: [usize; 2], complex: bool, mut entries: Vec<Entry>) -> Result<Self> {
        let position = |entry: &Entry| u64::from(entry.row) << 32 | u64::from(entry.column);
        // A stable sort, so that repeats are added in the order in which they came.
        entries.sort_by_key(position);
        entries.dedup_by(|later, first| {
            let repeats = position(later) == position(first);
            if repeats {
                first.value = [0, 1].map(|part| first.value[part] + later.value[part]);
            }
            repeats
        });
        let mut offsets = vec![0; shape[0] + 1];
        for entry in &entries {
            offsets[entry.row as usize + 1] += 1;
        }
        for row in 0..shape[0] {
            offsets[row + 1] += offsets[row];
        }
        let columns = entries.iter().map(|entry| entry.column).collect();
        let values = Doubles::collect(complex, entries.iter().map(|entry| entry.value))?;
        Ok(Self { shape, offsets, columns, values })
    }
}

//! Groups entries by their indices on the host, with a counting sort.

use std::iter;

use foldsmith_jit::scalar::Type;

use super::Segments;
use super::indices::{Indices, no_memory, shown, with_integers};
use crate::error::{ensure, error};
use crate::{Error, Input};

/// Positions and rows then fit 32 bits, with room to spare for a GPU's idle threads.
const LIMIT: usize = i32::MAX as usize;

pub(crate) fn check_grouping(entries: usize, rows: usize) -> Result<(), Error> {
    ensure!(
        entries.max(rows) <= LIMIT,
        Shape,
        "{entries} entries go to {rows} rows, and the limit for each is {LIMIT}"
    );
    Ok(())
}

impl Segments {
    /// Groups entries by key: row `i` of `rows` has the entries whose `index` is `i`, in their own order. The index may be
    /// i32, u32, i64 or u64. A kernel's values and weights stay in the order of the index.
    ///
    /// ```
    /// use foldsmith::{DType, Op, SegmentReduce, Segments};
    ///
    /// let (groups, mut largest) = (Segments::grouping(&[2, 0, 2], 3)?, [0f32; 3]);
    /// SegmentReduce::new(Op::Max, DType::F32).fill(-1).compile()?.run(&groups, &[5f32, 6., 7.], &mut largest)?;
    /// assert_eq!(largest, [6., -1., 7.]);
    /// # Ok::<(), foldsmith::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range; the message names it. If there are 2^31 entries or rows, or more.
    pub fn grouping<'a>(index: impl Into<Input<'a>>, rows: usize) -> Result<Self, Error> {
        let index = index.into();
        with_integers!(index, "the index", |integers, value| {
            check_grouping(integers.len(), rows)?;
            let bad = |entry: usize| {
                let found = shown(value(integers[entry]), index.0.dtype);
                error!(Shape, "entry {entry} has the index {found}, which is not in 0..{rows}")
            };
            let (offsets, order) = sorted(integers.iter().map(|&bytes| value(bytes) as usize), rows, bad)?;
            Ok(Self::new(&offsets[..=rows])?.in_order(order))
        })
    }
}

/// The offsets of the rows, and the entries' positions, row by row. `bad` makes the error for an entry that names no row.
fn sorted(
    named_rows: impl ExactSizeIterator<Item = usize> + Clone,
    rows: usize,
    bad: impl Fn(usize) -> Error,
) -> Result<(Vec<u32>, Indices), Error> {
    // Row `i` is counted in `offsets[i + 2]`, so after the prefix sum `offsets[i + 1]` is its start. Filling the row advances
    // that to its end.
    let mut offsets: Vec<u32> = Vec::new();
    offsets.try_reserve_exact(rows + 2).map_err(|_| no_memory("the groups' offsets"))?;
    offsets.resize(rows + 2, 0);
    let counts = &mut offsets[2..];
    for (entry, row) in named_rows.clone().enumerate() {
        *counts.get_mut(row).ok_or_else(|| bad(entry))? += 1;
    }
    counts.iter_mut().fold(0, |before, count| {
        *count += before;
        *count
    });

    let (mut order, ends) = (Indices::new(named_rows.len(), named_rows.len(), iter::empty())?, &mut offsets[1..]);
    for (entry, row) in named_rows.enumerate() {
        order.set(ends[row] as usize, entry);
        ends[row] += 1;
    }
    Ok((offsets, order))
}

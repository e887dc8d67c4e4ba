//! Packs a transposed run: one whose neighbours in memory are far apart in its logical order, as in the sum of a whole
//! channels-last image.
//!
//! Seen as a matrix in its logical order, such a run is contiguous down each column, and not along each row. One chunk
//! of it has too few rows to use the cache lines that it reads. So a *band* of rows is packed together, a *window* of
//! columns at a time. The states of its blocks are kept until their neighbours in the order are known too.
//!
//! If the rows are long and the reducer has one pass, nothing need be packed: a *staggered* band is folded where it lies, with
//! vectors across its rows.

use crate::memory::{CACHE_LINE, Ledger, PADDING};
use crate::tuning::{
    BAND_BYTES, L1_WAY_BYTES, LEAST_STAGGERED_ROWS, STAGGERED_RECORDS_BYTES, STREAMS, TRANSPOSED_ROWS,
};
use crate::{BLOCK, Columns, Dim, LANES, SymbolicSize, Tier, Tuple, Walk};

/// How a tier takes its run in bands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    /// The run's dimension with the smallest step in memory. It and the dimensions outside it number the rows, and
    /// those inside it number the columns.
    pub dim: usize,
    /// The most rows in a band.
    pub rows: usize,
    /// The width of a window, in columns. A window owns the blocks that start in it, which may end up to a block past
    /// it.
    pub window: usize,
    /// The number of elements whose blocks' states fit in `states`. It is a block times a power of two.
    pub chunk: usize,
    /// Where the states of the blocks wait to be merged.
    pub states: Columns,
    /// Set if bands of enough rows are staggered, and not packed.
    pub stagger: Option<Stagger>,
}

/// The size and the buffers of staggered bands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stagger {
    /// The most rows in such a band.
    pub rows: usize,
    /// The fewest. All rows of a matrix without gaps are enough, however few.
    pub least_rows: usize,
    /// A power of two that divides the width of a row, and the columns at which blocks start.
    pub alignment: usize,
    /// For each of the order's lanes in each row: two folds and a count.
    pub records: Columns,
    /// For each row, the state of the block that has last ended.
    pub closed: Columns,
}

impl Stagger {
    /// For a run whose `rows` are followed by only one dimension, the `columns`.
    fn book(tier: &Tier, [rows, columns]: [Dim; 2], vector_bytes: usize, ledger: &mut Ledger) -> Option<Self> {
        let traits = tier.traits;
        let has_one_plain_pass = traits.passes == 1
            && !traits.retries
            && !traits.positional
            && traits.joins_commute
            && traits.element.words == 1;
        let least_rows =
            if columns.input == rows.len { LEAST_STAGGERED_ROWS.min(rows.len as usize) } else { LEAST_STAGGERED_ROWS };
        let width = columns.len as usize;
        // A call may take any part of a dynamic run.
        let alignment = if tier.known_len.is_some() { 1 << (width | BLOCK).trailing_zeros() } else { 1 };
        // Each row is read on to the end of its last block. If a block may end in any group, a step takes four operations,
        // which with narrower vectors is up to twice as slow as a pack.
        let pays = width >= BLOCK.max(3 * (BLOCK - alignment) / 2) && (alignment > LANES || vector_bytes >= CACHE_LINE);
        (has_one_plain_pass && rows.input == 1 && rows.len as usize >= least_rows && pays).then(|| {
            let record = Tuple { words: 2 * traits.working.words + 1, word_bytes: traits.working.word_bytes.max(4) };
            let most = (STAGGERED_RECORDS_BYTES / LANES / record.bytes()).next_multiple_of(PADDING);
            let rows = most.min(rows.len as usize);
            Self {
                rows,
                least_rows,
                alignment,
                records: ledger.book(record, LANES * rows),
                closed: ledger.book(traits.state, rows),
            }
        })
    }
}

impl Band {
    /// The band for a tier that a pack feeds, if it needs one. The feed and the states take about `bytes` each.
    /// `is_mapped` tells whether the pack computes the elements, and does not just copy them.
    pub(crate) fn book(
        tier: &Tier,
        symbolic_dims: &[Dim<SymbolicSize>],
        dims: &[Dim],
        is_mapped: bool,
        [bytes, vector_bytes]: [usize; 2],
        ledger: &mut Ledger,
    ) -> Option<Self> {
        if tier.walk != Walk::Along || !tier.fed || tier.over_states || tier.traits.exact {
            return None;
        }
        let dim = tier.run.clone().rev().min_by_key(|&dim| dims[dim].distance())?;
        let columns =
            symbolic_dims[dim + 1..tier.run.end].iter().map(|dim| dim.len.known()).product::<Option<isize>>()?;
        let (len, feed) = (dims[dim].len as usize, bytes / tier.traits.element.bytes());
        let step = dims[dim].distance().checked_mul(tier.traits.element.word_bytes)?;
        let (columns, wanted_rows) = (columns as usize, len.min(BAND_BYTES / step));
        // A chunk's rows lie side by side in the feed, and only a band's are padded.
        let shares_sets = (columns * tier.traits.element.word_bytes).is_multiple_of(L1_WAY_BYTES) && len > STREAMS;
        let sides = dims[dim..tier.run.end].try_into().ok().filter(|_| !is_mapped);
        let stagger = sides.and_then(|sides| Stagger::book(tier, sides, vector_bytes, ledger));
        if columns < BLOCK || (feed / columns >= wanted_rows && !shares_sets && stagger.is_none()) {
            return None;
        }

        let most = (BAND_BYTES / step).min(feed / (2 * BLOCK)).max(1);
        let rows = len.div_ceil(len.div_ceil(most));
        let rows = if rows < len { rows.next_multiple_of(TRANSPOSED_ROWS).min(most) } else { rows };
        let window = (feed / rows).checked_sub(BLOCK)? / BLOCK * BLOCK;
        let blocks = tier.run_len(dims).div_ceil(BLOCK).next_power_of_two();
        let blocks = blocks.min(1 << (bytes / tier.traits.state.bytes()).ilog2());
        (rows > 1 && window > 0).then(|| Self {
            dim,
            rows,
            window,
            chunk: blocks * BLOCK,
            states: ledger.book(tier.traits.state, blocks),
            stagger,
        })
    }

    /// The elements from one row of the feed to the next. Rows a whole number of pages apart would share cache sets.
    pub fn pitch(&self) -> usize {
        self.window + BLOCK + PADDING
    }

    /// The elements in a row of `tier`'s run.
    pub fn columns(&self, tier: &Tier, dims: &[Dim]) -> usize {
        dims[self.dim + 1..tier.run.end].iter().map(|dim| dim.len as usize).product()
    }
}

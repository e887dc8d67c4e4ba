//! Packs a transposed run: one whose neighbours in memory are far apart in its logical order, as in the sum of a whole
//! channels-last image.
//!
//! Seen as a matrix in its logical order, such a run is contiguous down each column, and not along each row. One chunk
//! of it has too few rows to use the cache lines that it reads. So a *band* of rows is packed together, a *window* of
//! columns at a time. The states of its blocks are kept until their neighbours in the order are known too.

use crate::memory::{Ledger, PADDING};
use crate::tuning::{ALIASING_ROW_BYTES, BAND_BYTES, STREAMS, TRANSPOSED_SIDE};
use crate::{BLOCK, Columns, Dim, SymbolicSize, Tier, Walk};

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
}

impl Band {
    /// The band for a tier that a pack feeds, if it needs one. The feed and the states take about `bytes` each.
    pub(crate) fn book(
        tier: &Tier,
        symbolic_dims: &[Dim<SymbolicSize>],
        dims: &[Dim],
        bytes: usize,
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
        let shares_sets =
            (columns * tier.traits.element.word_bytes).is_multiple_of(ALIASING_ROW_BYTES) && len > STREAMS;
        if columns < BLOCK || (feed / columns >= wanted_rows && !shares_sets) {
            return None;
        }

        let most = (BAND_BYTES / step).min(feed / (2 * BLOCK)).max(1);
        let rows = len.div_ceil(len.div_ceil(most));
        let rows = if rows < len { rows.next_multiple_of(TRANSPOSED_SIDE).min(most) } else { rows };
        let window = (feed / rows).checked_sub(BLOCK)? / BLOCK * BLOCK;
        let blocks = tier.run_len(dims).div_ceil(BLOCK).next_power_of_two();
        let blocks = blocks.min(1 << (bytes / tier.traits.state.bytes()).ilog2());
        (rows > 1 && window > 0).then(|| Self {
            dim,
            rows,
            window,
            chunk: blocks * BLOCK,
            states: ledger.book(tier.traits.state, blocks),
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

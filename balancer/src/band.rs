//! Packs a run whose nearest elements are far apart in its order, as in the total of a channels-last image.
//!
//! Such a run is a matrix whose columns, and not its rows, are neighbours in memory. A chunk of it holds too few rows to
//! use the cache lines that it reads. So a *band* of rows is packed side by side, a window of columns at a time, and the
//! states of its blocks wait until their neighbours in the order are known too.

use crate::memory::{Ledger, PADDING};
use crate::tuning::{BAND_BYTES, TRANSPOSED_SIDE};
use crate::{BLOCK, Columns, Dim, Stage, SymbolicSize, Walk};

/// How a stage takes its run in bands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    /// The run's nearest dimension. It and those outside it count the rows, and those inside it the columns.
    pub dim: usize,
    /// The most rows.
    pub rows: usize,
    /// The columns in which the blocks of a window start. They end up to a block further on.
    pub window: usize,
    /// The elements whose blocks' states there is room for: a block times a power of two.
    pub chunk: usize,
    /// Those states.
    pub states: Columns,
}

impl Band {
    /// The band for a stage that a pack feeds, if it needs one. The feed and the states take about `bytes` each.
    pub(crate) fn book(
        stage: &Stage,
        terms: &[Dim<SymbolicSize>],
        dims: &[Dim],
        bytes: usize,
        ledger: &mut Ledger,
    ) -> Option<Self> {
        if stage.walk != Walk::Along || !stage.fed || stage.over_states || stage.traits.exact {
            return None;
        }
        let dim = stage.run.clone().rev().min_by_key(|&dim| dims[dim].distance())?;
        let columns = terms[dim + 1..stage.run.end].iter().map(|dim| dim.len.known()).product::<Option<isize>>()?;
        let (len, feed) = (dims[dim].len as usize, bytes / stage.traits.element.bytes());
        let step = dims[dim].distance().checked_mul(stage.traits.element.word_bytes)?;
        if (columns as usize) < BLOCK || feed / columns as usize >= len.min(BAND_BYTES / step) {
            return None;
        }

        let most = (BAND_BYTES / step).min(feed / (2 * BLOCK)).max(1);
        let rows = len.div_ceil(len.div_ceil(most));
        let rows = if rows < len { rows.next_multiple_of(TRANSPOSED_SIDE).min(most) } else { rows };
        let window = (feed / rows).checked_sub(BLOCK)? / BLOCK * BLOCK;
        let blocks = stage.run_len(dims).div_ceil(BLOCK).next_power_of_two();
        let blocks = blocks.min(1 << (bytes / stage.traits.state.bytes()).ilog2());
        (rows > 1 && window > 0).then(|| Self {
            dim,
            rows,
            window,
            chunk: blocks * BLOCK,
            states: ledger.book(stage.traits.state, blocks),
        })
    }

    /// The elements from one row of the feed to the next. Rows a whole number of pages apart would share cache sets.
    pub fn pitch(&self) -> usize {
        self.window + BLOCK + PADDING
    }

    /// The elements in a row of `stage`'s run.
    pub fn columns(&self, stage: &Stage, dims: &[Dim]) -> usize {
        dims[self.dim + 1..stage.run.end].iter().map(|dim| dim.len as usize).product()
    }
}

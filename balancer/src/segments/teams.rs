//! How many of a GPU's threads share a row. None of this changes a bit of any result.

use super::BLOCK_ENTRIES;
use crate::{BLOCK, LANES};

/// The threads of a workgroup: one for each lane of each block of the order.
pub const THREADS: usize = BLOCK_ENTRIES / BLOCK * LANES;
/// If no row of a stream block is longer than one of these, each gets a thread for every `SHORT_SPANS[0]` of that.
pub const SHORT_SPANS: [usize; 3] = [8, 16, LANES];
/// From this mean length on, each row of a stream block gets a thread for every lane.
pub const WIDE_MEAN: usize = 64;

/// The threads for each row where there is no analysis: about one for every four entries of the mean row.
pub fn slice_width(rows: usize, entries: usize) -> usize {
    entries.div_ceil(4 * rows.max(1)).next_power_of_two().clamp(2, LANES)
}

//! Reserves enough room for the blocks and the slots of any offsets, so that a GPU can analyse them in one pass.

use super::{BLOCK_ENTRIES, BLOCK_ROWS, FAN_IN};
use crate::BLOCK;

/// The levels of merges that the longest row can need.
pub const LEVELS: usize = 3;

/// The entries that a slot of this level stands for. Only a longer row has such slots.
pub const fn slot_entries(level: usize) -> usize {
    BLOCK_ENTRIES * FAN_IN.pow(level as u32)
}

/// Where each region starts, and where the last ends.
#[derive(Clone, Copy, Debug)]
pub struct Regions<T> {
    /// In the table: the blocks that read entries, and then each level of merges.
    pub blocks: [T; LEVELS + 2],
    /// The slots of each level. There is one slot for every `slot_entries(level) / 2` entries, so a row's first slot
    /// can be computed from its first entry.
    pub slots: [T; LEVELS + 1],
}

impl Regions<usize> {
    /// For rows that are analysed [`BLOCK_ROWS`] at a time.
    pub fn new(rows: usize, entries: usize) -> Self {
        // A block starts with each such chunk, at and after each long row, and after at least 1536 entries.
        let heads = 2 * (rows / BLOCK_ROWS + 1) + 2 * entries / BLOCK + entries / (BLOCK_ENTRIES - BLOCK);
        let mut regions = Self { blocks: [0; _], slots: [0; _] };
        regions.blocks[1] = heads.min(rows) + entries / BLOCK_ENTRIES;
        for level in 0..LEVELS {
            regions.blocks[level + 2] = regions.blocks[level + 1] + entries / slot_entries(level);
            regions.slots[level + 1] = regions.slots[level] + 2 * entries / slot_entries(level);
        }
        regions
    }
}

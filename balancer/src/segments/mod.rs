//! Cuts rows of unequal length into blocks of about equal work, for CPUs and GPUs alike.
//!
//! A [`Block`] here is a unit of work, and not the [`BLOCK`] of 512 elements in the order. A row that is too long for
//! one block is cut into several. Each stores its partial state in a *slot* in scratch, and further blocks merge those.

mod describe;
mod regions;
mod teams;

use std::ops::Range;

pub use regions::{LEVELS, Regions, slot_entries};
pub use teams::{SHORT_SPANS, THREADS, WIDE_MEAN, slice_width};

use crate::BLOCK;

/// The most entries in a block: a whole subtree of the documented order.
pub const BLOCK_ENTRIES: usize = 4 * BLOCK;
/// The most rows in a block. Their starts and the last row's end make 512 numbers, a power of two.
pub const BLOCK_ROWS: usize = 511;
/// The most partial results that one block merges: a power of two.
pub const FAN_IN: usize = 512;
/// The zeros after the last start, so that vectors may be read there.
const SPARE_STARTS: usize = 64;
/// Offsets that are checked at once, while they are in cache.
const CHECKED_TOGETHER: usize = 4096;

/// What is done with a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Whole rows of up to [`BLOCK`] entries each. None is longer than `extent`.
    Stream,
    /// One longer row. `extent` is its length.
    Vector,
    /// A part of a row, whose state goes to a slot. `extent` is the number of the row's entries before this part.
    Long,
    /// Slots that are merged into a further one.
    Merge,
    /// Slots that are merged into a row's result. `extent` is the row's length.
    LastMerge,
}

/// What one workgroup does, and the least that a CPU thread takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// What the block does.
    pub kind: Kind,
    /// The first entry, or slot, that is read.
    pub first: usize,
    /// The number of entries, or slots, that are read.
    pub count: usize,
    /// The first row, or the slot, that is written.
    pub target: usize,
    /// The number of rows that are written.
    pub rows: usize,
    /// A length or an offset, whose meaning each [`Kind`] gives.
    pub extent: usize,
}

/// Why offsets were refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This row ends before it starts.
    Decreases(usize),
    /// There is no room for the analysis.
    Memory,
}

/// The blocks of some rows.
#[derive(Debug, Default)]
pub struct Analysis {
    /// The blocks that read entries, in the order of their entries.
    pub blocks: Vec<Block>,
    /// The blocks that merge slots, by level. Each level reads slots that earlier levels wrote.
    pub merges: Vec<Vec<Block>>,
    /// The low 16 bits of each row's first entry, and of the last row's end. Blocks are short enough that these
    /// determine the rows within one.
    pub starts: Vec<u16>,
    /// The number of rows.
    pub rows: usize,
    /// The entries of all rows.
    pub entries: Range<usize>,
    /// The length of the longest row.
    pub longest: usize,
    /// The number of slots for partial results.
    pub slots: usize,
}

impl Analysis {
    /// Cuts the rows into blocks. `entry` gives the value of an offset; that of the first offset must not be negative.
    ///
    /// # Errors
    /// See [`Fault`].
    pub fn new<T: Copy>(offsets: &[T], entry: impl Fn(T) -> i64 + Copy) -> Result<Self, Fault> {
        let (rows, at) = (offsets.len() - 1, |row: usize| entry(offsets[row]) as usize);
        let starts = checked_starts(offsets, entry)?;
        let mut analysis = Self { starts, rows, entries: at(0)..at(rows), ..Self::default() };
        let usual_blocks = analysis.entries.len() / (BLOCK_ENTRIES - BLOCK) + rows / BLOCK_ROWS + 1;
        analysis.blocks.try_reserve(usual_blocks).map_err(|_| Fault::Memory)?;
        let mut row = 0;
        while row < rows {
            let (first, len) = (at(row), at(row + 1) - at(row));
            if len > BLOCK {
                analysis.add_long_row(row, first, len);
                row += 1;
                continue;
            }
            let ends = &offsets[row + 1..=rows.min(row + BLOCK_ROWS)];
            let fitting = ends.partition_point(|&end| entry(end) as usize - first <= BLOCK_ENTRIES);
            let (taken, extent) = short_rows(&analysis.starts[row..=row + fitting]);
            let count = at(row + taken) - first;
            analysis.blocks.push(Block { kind: Kind::Stream, first, count, target: row, rows: taken, extent });
            analysis.longest = analysis.longest.max(extent);
            row += taken;
        }
        Ok(analysis)
    }

    fn add_long_row(&mut self, row: usize, first: usize, len: usize) {
        self.longest = self.longest.max(len);
        let whole = Block { kind: Kind::Vector, first, count: len, target: row, rows: 1, extent: len };
        if len <= BLOCK_ENTRIES {
            return self.blocks.push(whole);
        }
        let mut slots = cut(first..first + len, BLOCK_ENTRIES, Kind::Long, &mut self.slots, &mut self.blocks);
        for level in 0.. {
            self.merges.resize(self.merges.len().max(level + 1), Vec::new());
            if slots.len() <= FAN_IN {
                let last = Block { kind: Kind::LastMerge, first: slots.start, count: slots.len(), ..whole };
                return self.merges[level].push(last);
            }
            slots = cut(slots, FAN_IN, Kind::Merge, &mut self.slots, &mut self.merges[level]);
        }
    }

    /// Visits the entries of each row, in order.
    pub fn for_each_row(&self, mut visit: impl FnMut(Range<usize>)) {
        for row in self.blocks.chunk_by(|_, next| next.kind == Kind::Long && next.extent > 0) {
            let (block, last) = (row[0], row[row.len() - 1]);
            if block.kind != Kind::Stream {
                visit(block.first..last.first + last.count);
                continue;
            }
            let entry = |start: u16| block.first + usize::from(start.wrapping_sub(block.first as u16));
            let starts = &self.starts[block.target..=block.target + block.rows];
            starts.windows(2).for_each(|pair| visit(entry(pair[0])..entry(pair[1])));
        }
    }

    /// The blocks of part `number` of `parts`, which have about as many entries and rows each.
    pub fn share(&self, number: usize, parts: usize) -> &[Block] {
        // Each block counts as `BLOCK` entries more, as a stand-in for the cost of its rows.
        let work = |position: usize| (self.blocks[position].first - self.entries.start + position * BLOCK) as u128;
        let total = (self.entries.len() + self.blocks.len() * BLOCK) as u128;
        let [start, end] = [number, number + 1].map(|number| {
            self.blocks.partition_point(|block| {
                let position = self.blocks.element_offset(block).expect("it is one of them");
                work(position) * (parts as u128) < total * number as u128
            })
        });
        &self.blocks[start..end]
    }
}

fn checked_starts<T: Copy>(offsets: &[T], entry: impl Fn(T) -> i64) -> Result<Vec<u16>, Fault> {
    let mut starts = Vec::new();
    starts.try_reserve_exact(offsets.len() + SPARE_STARTS).map_err(|_| Fault::Memory)?;
    for (own, first) in offsets.chunks(CHECKED_TOGETHER).zip((0..).step_by(CHECKED_TOGETHER)) {
        let mut decreases = own.iter().zip(&offsets[first + 1..]).map(|(&start, &end)| entry(end) < entry(start));
        // Without an early exit, the usual case is vector code.
        if decreases.clone().fold(false, |any, one| any | one) {
            return Err(Fault::Decreases(first + decreases.position(|one| one).expect("one does")));
        }
        starts.extend(own.iter().map(|&offset| entry(offset) as u16));
    }
    starts.resize(offsets.len() + SPARE_STARTS, 0);
    Ok(starts)
}

/// How many rows come before the first that is too long for a stream, and the longest of those.
fn short_rows(starts: &[u16]) -> (usize, usize) {
    let mut lens = starts.iter().zip(&starts[1..]).map(|(start, end)| end.wrapping_sub(*start) as i16);
    match lens.clone().fold(0, i16::max) as usize {
        longest @ ..=BLOCK => (lens.len(), longest),
        _ => short_rows(&starts[..=lens.position(|len| len as usize > BLOCK).expect("one is longer")]),
    }
}

/// Adds a block for each `size` of `range`, and returns their new slots.
fn cut(range: Range<usize>, size: usize, kind: Kind, slots: &mut usize, blocks: &mut Vec<Block>) -> Range<usize> {
    let own = *slots..*slots + range.len().div_ceil(size);
    blocks.extend(range.clone().step_by(size).zip(own.clone()).map(|(first, target)| Block {
        kind,
        first,
        count: size.min(range.end - first),
        target,
        rows: 0,
        extent: first - range.start,
    }));
    *slots = own.end;
    own
}

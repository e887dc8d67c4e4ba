//! The few parts of scratch that the walk reads or writes itself: the block info, and the states that steer the walk.

use std::ptr;

use foldsmith_jit::loops::Stream;
use foldsmith_jit::reducer::{BlockInfo, Decided};
use foldsmith_jit::scalar::{Scalar, Type};

use super::Callee;
use super::tier::{Chunk, Tier};

/// Blocks of equal length, laid out as the rows and columns of a stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Blocks {
    pub rows: usize,
    pub columns: usize,
    pub len: usize,
    /// The index of the first block's first element, and how it changes from row to row and from column to column.
    pub first_index: [i64; 3],
}

impl Tier<'_> {
    /// The block info of a chunk that is one block for each point of its tile.
    pub fn info_of_one_block(&self, chunk: &Chunk) -> Stream {
        let tile = chunk.tile;
        let block_info =
            self.task.buffer(self.plan.memory.block_info).stepping(1, self.plan.row_pitch(tile.columns()) as i64);
        let first_index = [chunk.first_index, tile.y.index as i64, tile.x.index as i64];
        let blocks = Blocks { rows: tile.rows(), columns: tile.columns(), len: chunk.len, first_index };
        // One tile's block info is often the next one's too.
        if self.info_written.get() != Some(blocks) {
            self.write_info(chunk, block_info, blocks);
            self.info_written.set(Some(blocks));
        }
        block_info
    }

    /// The block info of a chunk whose blocks are the rows of `block_info`, and whose tile is one row.
    pub fn write_info_of_blocks(&self, chunk: &Chunk, block_info: Stream) {
        let (block, columns) = (self.plan.block, chunk.tile.columns());
        let (whole, rest) = (chunk.len >> block.ilog2(), chunk.len & (block - 1));
        let per_block = block as i64 * chunk.index_step;
        for (first, rows, len) in [(0, whole, block), (whole as i64, rest.min(1), rest)] {
            let first_index = [chunk.first_index + first * per_block, per_block, chunk.tile.x.index as i64];
            self.write_info(
                chunk,
                block_info.skip(first * block_info.y_step),
                Blocks { rows, columns, len, first_index },
            );
        }
    }

    fn write_info(&self, chunk: &Chunk, block_info: Stream, blocks: Blocks) {
        self.info_written.set(None);
        for (word, &fact) in self.kernels.block_info.iter().enumerate() {
            let values = match fact {
                BlockInfo::Count(ty) => [Scalar::number(ty, blocks.len as f64).bits as i64, 0, 0],
                BlockInfo::FirstIndex => blocks.first_index,
                BlockInfo::IndexStep => [chunk.index_step, 0, 0],
            };
            self.fill(
                Stream { base: block_info.base + word as i64 * block_info.pitch, ..block_info },
                fact.ty(),
                [blocks.rows, blocks.columns],
                values,
            );
        }
    }

    /// Sets the first word of `rows` by `columns` tuples in the task's scratch to `first + row * per_row + column * per_column`.
    pub fn fill(&self, to: Stream, ty: Type, [rows, columns]: [usize; 2], [first, per_row, per_column]: [i64; 3]) {
        if rows == 0 {
            return;
        }
        // The longer side makes the inner loop.
        let mut sides = [(rows, to.y_step, per_row), (columns, to.x_step, per_column)];
        if rows > columns {
            sides.reverse();
        }
        let ramp = Ramp { start: to.base + to.offset * ty.size() as i64, word_bytes: ty.size(), sides, first };
        match self.task.run.call.callee {
            // SAFETY: the stream is an aligned buffer of the task's own, which the plan booked for a tile of this size.
            Callee::Module(_) => unsafe { ramp.write(ramp.start) },
            Callee::Recorder(recorder) => recorder.fill(ramp),
        }
    }
}

/// Words that change evenly over a tile.
pub(in crate::cpu) struct Ramp {
    pub start: i64,
    word_bytes: usize,
    /// For the outer and the inner loop: points, step in words, change in value.
    sides: [(usize, i64, i64); 2],
    first: i64,
}

impl Ramp {
    /// # Safety
    /// The tile at the address `start` must be aligned and writable.
    #[inline]
    pub unsafe fn write(&self, start: i64) {
        // SAFETY: passed on.
        unsafe {
            match self.word_bytes {
                2 => self.write_as(start, |value| value as u16),
                4 => self.write_as(start, |value| value as u32),
                _ => self.write_as(start, |value| value),
            }
        }
    }

    unsafe fn write_as<T>(&self, start: i64, narrow: impl Fn(i64) -> T) {
        let ([outer, inner], words) = (self.sides, ptr::with_exposed_provenance_mut::<T>(start as usize));
        for line in 0..outer.0 as i64 {
            let write_line = |step: i64, change: i64| {
                for point in 0..inner.0 as i64 {
                    let value = narrow(self.first + line * outer.2 + point * change);
                    // SAFETY: this is a point of the tile.
                    unsafe { words.offset((line * outer.1 + point * step) as isize).write(value) };
                }
            };
            // The compiler vectorises the common case, if it sees the constants.
            if (inner.1, inner.2) == (1, 0) { write_line(1, 0) } else { write_line(inner.1, inner.2) }
        }
    }
}

/// The position of the first highest of `count` consecutive signed words that a kernel has written to the task's scratch.
pub(super) fn first_highest(words: Stream, word_bytes: usize, count: usize) -> i64 {
    fn search<T: Ord>(words: Stream, count: usize) -> i64 {
        let start = ptr::with_exposed_provenance::<T>(words.base as usize);
        // SAFETY: as for `fill`, and nothing writes to the buffer meanwhile.
        let words = unsafe { std::slice::from_raw_parts(start.offset(words.offset as isize), count) };
        let highest = words.iter().max();
        words.iter().position(|word| Some(word) == highest).unwrap_or(0) as i64
    }
    [search::<i8>, search::<i16>, search::<i32>, search::<i64>][word_bytes.ilog2() as usize](words, count)
}

/// Whether that holds of all `rows` by `columns` states that a kernel has written to the task's scratch.
pub(super) fn all_decided(states: Stream, [rows, columns]: [usize; 2], Decided { mask, if_zero }: Decided) -> bool {
    let size = mask.ty.size();
    let is_decided = |place: i64| {
        let (at, mut bytes) =
            (ptr::with_exposed_provenance::<u8>((states.base + place * size as i64) as usize), [0; 8]);
        // SAFETY: as for `first_highest`.
        unsafe { at.copy_to_nonoverlapping(bytes.as_mut_ptr(), size) };
        (u64::from_le_bytes(bytes) & mask.bits == 0) == if_zero
    };
    let starts = (0..rows as i64).map(|row| states.offset + row * states.y_step);
    starts.flat_map(|start| (0..columns as i64).map(move |column| start + column * states.x_step)).all(is_decided)
}

/// Copies tuples with words of these `sizes` from one buffer in the task's scratch to another. Each of `places` has a tuple's
/// position in both.
pub(super) fn copy_tuples(buffers: [Stream; 2], sizes: &[usize], places: impl Iterator<Item = [usize; 2]> + Clone) {
    fn copy<T>([from, to]: [*mut u8; 2], places: impl Iterator<Item = [usize; 2]>) {
        for [source, destination] in places {
            // SAFETY: as for `fill`.
            unsafe { to.cast::<T>().add(destination).write(from.cast::<T>().add(source).read()) };
        }
    }
    for (word, &size) in (0..).zip(sizes) {
        let start = |buffer: Stream| buffer.base + word * buffer.pitch + buffer.offset * size as i64;
        let columns = buffers.map(|buffer| ptr::with_exposed_provenance_mut(start(buffer) as usize));
        match size {
            1 => copy::<u8>(columns, places.clone()),
            2 => copy::<u16>(columns, places.clone()),
            4 => copy::<u32>(columns, places.clone()),
            _ => copy::<u64>(columns, places.clone()),
        }
    }
}

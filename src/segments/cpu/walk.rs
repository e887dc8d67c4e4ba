//! Calls the kernels for each block.

use std::ops::Range;
use std::{array, ptr};

use foldsmith_balancer::BLOCK;
use foldsmith_balancer::segments::{BLOCK_ENTRIES, BLOCK_ROWS, Block, Kind};
use foldsmith_jit::loops::{Arguments, Field, OVERREAD, Role, Stream};
use foldsmith_jit::ragged::Ragged;

use super::CpuCode;
use super::kernels::{ACCUMULATED, LONGEST, output_role};
use super::memory::ThreadScratch;
use crate::buffer::Region;
use crate::cpu::KernelId;
use crate::program::limits::OUTPUTS;
use crate::segments::definition::Numbers;
use crate::segments::indices::Indices;

/// An argument block with room for the streams of every output and of the first output's previous contents.
type Wide = Arguments<{ foldsmith_jit::loops::argument_words(1 + OUTPUTS) }>;

/// How many blocks of the order fit in one block of the analysis.
const PIECES: usize = BLOCK_ENTRIES / BLOCK;

/// One thread's work on a tile of features. Only [`CpuCode::run`] makes one, and its caller vouches for the memory.
pub(super) struct Walk<'a> {
    pub code: &'a CpuCode,
    pub ragged: &'a Ragged,
    pub starts: &'a [u16],
    pub lookups: &'a [Option<&'a Indices>],
    /// The inputs, and then the outputs.
    pub buffers: &'a [Region],
    pub numbers: &'a Numbers,
    pub room: ThreadScratch,
    pub features: usize,
    pub tile: Range<usize>,
}

/// Rows of at most a block of the order each.
struct ShortRows<'a> {
    /// The rows' starts and the last row's end. More values follow, so that kernels may read whole vectors.
    starts: &'a [u16],
    count: usize,
    longest: usize,
    /// The index of each row's first entry within the user's row, which may be longer. More values follow here too.
    first_indices: &'a [i64],
}

/// The first indices of rows that are whole.
static ZEROS: [i64; BLOCK_ROWS + 1 + OVERREAD] = [0; _];

fn stream_of<T>(values: &[T]) -> Stream {
    Stream { base: values.as_ptr().expose_provenance() as i64, pitch: size_of::<T>() as i64, ..Stream::default() }
}

impl Walk<'_> {
    /// # Safety
    /// The blocks must be of the segments, and no other thread may have them for this tile.
    pub unsafe fn reduce(&self, blocks: &[Block]) {
        let arguments = &mut Wide::default();
        for block in blocks {
            let elements = self.elements(block, arguments);
            if block.kind == Kind::Stream {
                self.stream(block, elements, arguments);
            } else {
                self.pieces(block, elements, arguments);
            }
        }
    }

    /// # Safety
    /// As for `reduce`, and the slots that they read must have been written.
    pub unsafe fn merge(&self, blocks: &[Block]) {
        let arguments = &mut Wide::default();
        blocks.iter().for_each(|block| self.deliver(block, self.slots(block.first), block.count, arguments));
    }

    fn call(&self, kernel: KernelId, arguments: &Wide) {
        // SAFETY: see the type. Each caller sets the streams that the kernel was made for.
        unsafe { self.code.module.call(kernel, arguments.words()) }
    }

    /// A caller's buffer, from the tile's first feature of a value on.
    #[inline(always)]
    fn buffer(&self, number: usize, value: usize) -> Stream {
        let is_weight = (self.lookups.len() - self.ragged.weights..self.lookups.len()).contains(&number);
        let (features, first) = if is_weight { (1, 0) } else { (self.features, self.tile.start) };
        let (Region { dtype, address, .. }, step) = (self.buffers[number], (features * self.ragged.words) as i64);
        let (base, pitch, offset) = (address as i64, dtype.size() as i64, value as i64 * step + first as i64);
        Stream { base, pitch, offset, x_step: self.ragged.words as i64, y_step: step, source_step: step }
    }

    fn slots(&self, first: usize) -> Stream {
        self.room.slots.skip((first * self.features + self.tile.start) as i64).stepping(1, self.features as i64)
    }

    /// An input and its indices, for the entries from `first` on. Returned through memory, they could be read back only
    /// once the last block's results have reached the cache.
    #[inline(always)]
    fn input(&self, number: usize, first: usize) -> [Stream; 2] {
        match self.lookups[number] {
            Some(indices) => [self.buffer(number, 0), stream_of(indices.bytes()).skip(first as i64)],
            None => [self.buffer(number, first), Stream::default()],
        }
    }

    /// Where a block's elements are, and the indices that still have to be looked up.
    fn elements(&self, block: &Block, arguments: &mut Wide) -> [Stream; 2] {
        let made = [self.room.elements, Stream::default()];
        if let Some(gather) = self.code.kernels.gather {
            let gathered = usize::from(self.features > 1)..self.lookups.len();
            for (number, role) in gathered.zip((0..).step_by(2)) {
                let [values, indices] = self.input(number, block.first);
                arguments.stream(Role::Further(role), values).stream(Role::Further(role + 1), indices);
            }
            self.call(gather, arguments.tile(1, block.count).stream(Role::Output, made[0]));
            if self.features == 1 {
                return made;
            }
        }
        let (Region { address, bytes, .. }, size) = (self.buffers[0], self.ragged.input.size());
        if self.features > 1 || (block.first + block.count + OVERREAD) * size <= bytes {
            return self.input(0, block.first);
        }
        let from = ptr::with_exposed_provenance::<u8>(address + block.first * size);
        // SAFETY: the block's entries are in the input, and there is room for them.
        unsafe { from.copy_to(ptr::with_exposed_provenance_mut(made[0].base as usize), block.count * size) };
        made
    }

    fn stream(&self, block: &Block, elements: [Stream; 2], arguments: &mut Wide) {
        let together = self.room.points / self.tile.len();
        for first in (block.target..block.target + block.rows).step_by(together) {
            let count = together.min(block.target + block.rows - first);
            let rows = ShortRows { starts: &self.starts[first..], count, longest: block.extent, first_indices: &ZEROS };
            self.fold(&rows, elements, arguments.field(Field::Position, block.first as i64));
            self.call(self.code.kernels.finish_rows, self.finishing(first, arguments));
        }
    }

    /// For a row that is longer than a block of the order, or a part of one.
    fn pieces(&self, block: &Block, elements: [Stream; 2], arguments: &mut Wide) {
        let starts: [u16; PIECES + OVERREAD] = array::from_fn(|piece| block.count.min(piece * BLOCK) as u16);
        let before = if block.kind == Kind::Long { block.extent } else { 0 };
        let first_indices: [i64; OVERREAD] = array::from_fn(|piece| (before + piece * BLOCK) as i64);
        let rows = ShortRows {
            starts: &starts,
            count: block.count.div_ceil(BLOCK),
            longest: BLOCK,
            first_indices: &first_indices,
        };
        self.fold(&rows, elements, arguments.field(Field::Position, 0));

        let passes = &self.code.kernels.passes;
        let states = self.per_point(self.room.contexts[passes.len() % 2]);
        self.call(passes[passes.len() - 1].close, arguments.stream(Role::Output, states));
        self.deliver(block, states, rows.count, arguments);
    }

    fn per_point(&self, buffer: Stream) -> Stream {
        buffer.stepping(1, self.tile.len() as i64)
    }

    /// Runs each pass, and leaves the arguments for closing the last.
    fn fold(&self, rows: &ShortRows, [elements, indices]: [Stream; 2], arguments: &mut Wide) {
        let (folds, starts) =
            (self.per_point(self.room.folds), Stream { source_step: 1, ..stream_of(rows.starts) }.stepping(1, 1));
        let class = LONGEST.iter().position(|&longest| rows.longest <= longest).expect("no row is longer");
        let passes = &self.code.kernels.passes;
        for (number, pass) in passes.iter().enumerate() {
            let context = self.per_point(self.room.contexts[number % 2]);
            arguments.stream(Role::Context, context).tile(rows.count, self.tile.len());
            arguments.stream(Role::Input, elements.stepping(1, 0)).stream(Role::Further(0), indices);
            arguments.stream(Role::Further(1), self.room.elements);
            arguments.stream(Role::Uniforms, starts).stream(Role::Extra, self.room.waiting).stream(Role::Output, folds);
            let points = [1, rows.count * self.tile.len()];
            // SAFETY: closing the pass before has written a context for each point, in this thread's scratch.
            if !pass.scales.as_ref().is_some_and(|scales| unsafe { scales.are_one(context, points) }) {
                self.call(pass.folds[class], arguments);
            }

            if self.features == 1 {
                arguments.tile(1, rows.count);
            }
            arguments.stream(Role::Input, folds).stream(Role::Extra, starts);
            arguments.stream(Role::Uniforms, stream_of(rows.first_indices).stepping(1, 1));
            if number + 1 < passes.len() {
                self.call(
                    pass.close,
                    arguments.stream(Role::Output, self.per_point(self.room.contexts[(number + 1) % 2])),
                );
            }
        }
    }

    /// Adds the outputs, from `row` on, and the numbers.
    fn finishing<'b>(&self, row: usize, arguments: &'b mut Wide) -> &'b mut Wide {
        let inputs = self.lookups.len();
        for output in inputs..self.buffers.len() {
            arguments.stream(output_role(output - inputs), self.buffer(output, row));
        }
        arguments.stream(ACCUMULATED, self.buffer(inputs, row)).stream(Role::Uniforms, stream_of(self.numbers))
    }

    /// Merges `count` rows of states in place, neighbour with neighbour. The merged state goes to the block's slot, or
    /// is finished into its row's results.
    fn deliver(&self, block: &Block, states: Stream, count: usize, arguments: &mut Wide) {
        let kernels = &self.code.kernels;
        for distance in (0..count.next_power_of_two().ilog2()).map(|level| 1 << level) {
            let step = states.y_step * distance as i64;
            let pairs = Stream { source_step: step, ..states.stepping(1, 2 * step) };
            arguments.tile(count.div_ceil(distance) / 2, self.tile.len());
            self.call(kernels.merge, arguments.stream(Role::Input, pairs).stream(Role::Output, pairs));
        }
        arguments.tile(1, self.tile.len()).stream(Role::Input, states);
        if block.rows == 0 {
            return self.call(kernels.copy, arguments.stream(Role::Output, self.slots(block.target)));
        }
        let len = [block.extent as i64];
        self.call(kernels.finish, self.finishing(block.target, arguments.stream(Role::Extra, stream_of(&len))));
    }
}

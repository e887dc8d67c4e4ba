//! The walk whose vectors lie along rows. Each block of each row is a *piece*, and buffers hold pieces row after row.

use std::mem;
use std::ops::Range;

use foldsmith_balancer::tuning::SHORT_SWEEP_BYTES;
use foldsmith_jit::loops::{Arguments, Field, Role, Stream};

use super::block_info::first_highest;
use super::tier::{Chunk, Tier};

/// Rows for one call of a pass's kernel.
#[derive(Clone, Copy)]
pub(super) struct RowBatch {
    /// `y_step` leads from row to row.
    pub elements: Stream,
    pub count: usize,
    pub len: usize,
}

impl RowBatch {
    /// How far ahead to prefetch. Short rows with gaps aim at a later row, since fetching the gaps can take 3 times as long.
    #[inline]
    pub fn ahead(&self, bytes: usize, element_bytes: usize) -> i64 {
        let [pitch, span] =
            [self.elements.y_step, self.len as i64 * self.elements.x_step].map(|step| step * element_bytes as i64);
        let has_gaps = self.count > 1 && pitch != span && (1..=SHORT_SWEEP_BYTES as i64).contains(&span);
        if has_gaps { pitch.wrapping_mul(bytes.div_ceil(span as usize) as i64) } else { bytes as i64 }
    }
}

impl Tier<'_> {
    #[inline]
    pub fn along(&self, chunk: &Chunk, arguments: &mut Arguments) -> Stream {
        let (states, blocks) = (self.level(chunk.level), self.blocks_along(chunk, arguments));
        self.merge_blocks(chunk.tile.columns(), blocks, states, self.level(chunk.level + 1));
        states
    }

    /// Leaves the states of each row's blocks at the chunk's level, and returns how many a row has.
    #[inline]
    pub fn blocks_along(&self, chunk: &Chunk, arguments: &mut Arguments) -> usize {
        let (block, count) = (self.plan.block, chunk.tile.columns());
        let blocks = (chunk.len + block - 1) >> block.ilog2();
        let rows = RowBatch {
            elements: chunk.elements.stepping(chunk.elements.source_step, chunk.elements.x_step),
            count,
            len: chunk.len,
        };
        let (block_info, states) = (self.task.buffer(self.plan.memory.block_info), self.level(chunk.level));
        if !self.kernels.block_info.is_empty() {
            self.write_info_of_blocks(chunk, block_info.stepping(blocks as i64, 1));
        }

        if !self.plan.elects_a_block(chunk.len) {
            self.run_passes(
                (states, [1, count * blocks]),
                arguments,
                |number| self.context(number),
                |number, arguments| self.fold_rows(chunk, number, rows, 0, arguments),
                |number, output, arguments| self.close_pieces(chunk, number, 0..count * blocks, output, arguments),
            );
            return blocks;
        }

        if self.task.run.call.callee.gives_up() {
            return 1;
        }
        self.fold_rows(chunk, 0, rows, 0, arguments);
        self.close_pieces(chunk, 0, 0..count * blocks, self.context(1), arguments);
        for row in 0..count {
            let first = row * blocks;
            let winner = first_highest(self.context(1).skip(first as i64), self.kernels.element_bytes, blocks) as usize;
            let (start, piece) = (winner * block, first + winner);
            let elements = rows.elements.skip(row as i64 * rows.elements.y_step + start as i64 * rows.elements.x_step);
            self.fold_rows(
                chunk,
                1,
                RowBatch { elements, count: 1, len: block.min(chunk.len - start) },
                piece,
                arguments,
            );
            self.close_pieces(chunk, 1, piece..piece + 1, states.skip(row as i64), arguments);
        }
        1
    }

    /// Merges the `blocks` states of each of `count` rows, and leaves the rows' states side by side at `states`.
    ///
    /// Each level of the tree halves the states in place. Where a row's last vector could overwrite the next row's
    /// states, the level writes to `spare` instead.
    #[inline]
    pub fn merge_blocks(&self, count: usize, mut blocks: usize, states: Stream, mut spare: Stream) {
        let mut source = states;
        while blocks > 1 {
            let merged = blocks.div_ceil(2);
            // With no block left over, the rows are as one.
            let (rows, columns) = if blocks.is_multiple_of(2) { (1, count * merged) } else { (count, merged) };
            let destination = match (merged, rows) {
                (1, _) => states,
                (_, 1) => source,
                _ => mem::replace(&mut spare, source),
            };
            let earlier = source.stepping(2, blocks as i64);
            let past_last_pair = Stream::counting((blocks % 2) as i64 - columns as i64);
            self.task.call(
                self.kernels.merge_neighbours.expect("rows of several blocks have this kernel"),
                Arguments::default()
                    .tile(rows, columns)
                    .stream(Role::Input, earlier)
                    .stream(Role::Context, earlier.skip(1))
                    .stream(Role::Extra, past_last_pair)
                    .stream(Role::Output, destination.stepping(1, merged as i64)),
            );
            (source, blocks) = (destination, merged);
        }
    }

    /// Folds `rows`, whose contexts are from piece number `first` on.
    #[inline]
    fn fold_rows(&self, chunk: &Chunk, number: usize, mut rows: RowBatch, first: usize, arguments: &mut Arguments) {
        let (pass, block, element_bytes) = (&self.kernels.passes[number], self.plan.block, self.kernels.element_bytes);
        // Rows of whole blocks that follow each other have the pieces of one long row, which streams better.
        let mut rows_join_up = self.kernels.further.is_empty()
            && rows.len & (block - 1) == 0
            && rows.elements.y_step == rows.len as i64 * rows.elements.x_step;
        if let Some(operand) = pass.keeps {
            let kept = self.rows_of(chunk, operand).skip(chunk.start as i64);
            rows_join_up &= kept.y_step == rows.len as i64;
            arguments.stream(Role::Kept, kept);
        }
        if let Some((word, operand, copy)) = pass.keeps_context {
            let (context, blocks) = (self.context(number), rows.len.div_ceil(block));
            let words = Stream { base: context.base + word as i64 * context.pitch, ..context };
            arguments.tile(rows.count, blocks).stream(Role::Input, words.stepping(1, blocks as i64));
            arguments.stream(Role::Output, self.rows_of(chunk, operand).skip((chunk.start / block) as i64));
            self.task.call(copy, arguments);
        }
        if rows_join_up {
            rows = RowBatch { count: 1, len: rows.count * rows.len, ..rows };
        }
        let rounds = rows.len >> (block * pass.streams).ilog2();
        let rounds = if rounds * block * element_bytes >= pass.shortest_stream { rounds } else { 0 };
        // The last chunk of a long row is short. If it looked less far ahead, a part of the next row would be missed.
        let tile_elements = match rows.count {
            1 if chunk.start > 0 => self.limits.chunk as i64 * rows.elements.x_step,
            1 => rows.len as i64 * rows.elements.x_step,
            count => count as i64 * rows.elements.y_step,
        };
        let next_tile = tile_elements * element_bytes as i64;
        // A later pass finds its own elements in cache, and has time to fetch those of the next tile.
        let ahead = if pass.is_first_look { rows.ahead(self.kernels.ahead, element_bytes) } else { next_tile };

        let (folds, context) = (self.level(self.fold_level(chunk, number)), self.context(number).skip(first as i64));
        arguments.tile(rows.count, rows.len).field(Field::Count, rounds as i64);
        arguments.field(Field::Ahead, ahead).field(Field::NEXT_TILE, next_tile);
        arguments.stream(Role::Input, rows.elements).stream(Role::Context, context).stream(Role::Output, folds);
        arguments.stream(Role::Extra, self.task.buffer(self.plan.memory.staging));
        let further = self.further(chunk).map(|stream| stream.stepping(stream.source_step, stream.x_step));
        self.task.call_with_further(pass.fold, arguments, further);
    }

    /// An operand that has each row's values side by side, from the start of the chunk's first row.
    #[inline]
    fn rows_of(&self, chunk: &Chunk, operand: usize) -> Stream {
        let stream = self.task.operand_in(chunk.tile, operand);
        stream.stepping(1, stream.x_step)
    }

    #[inline]
    fn close_pieces(
        &self,
        chunk: &Chunk,
        number: usize,
        pieces: Range<usize>,
        output: Stream,
        arguments: &mut Arguments,
    ) {
        let [context, block_info] = [self.context(number), self.task.buffer(self.plan.memory.block_info)]
            .map(|buffer| buffer.skip(pieces.start as i64));
        arguments.tile(1, pieces.len()).stream(Role::Context, context).stream(Role::Extra, block_info);
        self.close(number, arguments, self.level(self.fold_level(chunk, number)), output);
    }
}

//! Rows, with vectors lying along them. Each block of each row is a *piece*, and buffers hold pieces row after row.

use foldsmith_balancer::tuning::SHORT_SWEEP_BYTES;
use foldsmith_jit::loops::{Arguments, Field, Role, Stream};

use super::facts::first_highest;
use super::pairings;
use super::stage::{Chunk, Stage};

/// Rows for one call of a pass's kernel.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    /// `y_step` leads from row to row.
    pub elements: Stream,
    pub count: usize,
    pub len: usize,
}

impl Rows {
    /// How far ahead to prefetch. Short rows with gaps aim at a later row, since fetching the gaps can take 3 times as long.
    #[inline]
    pub fn ahead(&self, bytes: usize, element_bytes: usize) -> i64 {
        let [pitch, span] =
            [self.elements.y_step, self.len as i64 * self.elements.x_step].map(|step| step * element_bytes as i64);
        let has_gaps = self.count > 1 && pitch != span && (1..=SHORT_SWEEP_BYTES as i64).contains(&span);
        if has_gaps { pitch.wrapping_mul(bytes.div_ceil(span as usize) as i64) } else { bytes as i64 }
    }
}

impl Stage<'_> {
    #[inline]
    pub fn along(&self, chunk: &Chunk, arguments: &mut Arguments) -> Stream {
        let (states, blocks) = (self.level(chunk.level), self.blocks_along(chunk, arguments));
        self.merge_blocks(chunk.tile.columns(), blocks, states);
        states.stepping(blocks as i64, 0)
    }

    /// Leaves the states of each row's blocks at the chunk's level, and returns how many a row has.
    #[inline]
    pub fn blocks_along(&self, chunk: &Chunk, arguments: &mut Arguments) -> usize {
        let (block, count) = (self.plan.block, chunk.tile.columns());
        let blocks = (chunk.len + block - 1) >> block.ilog2();
        let rows = Rows {
            elements: chunk.elements.stepping(chunk.elements.source_step, chunk.elements.x_step),
            count,
            len: chunk.len,
        };
        let (facts, states) = (self.task.buffer(self.plan.memory.facts), self.level(chunk.level));
        if !self.kernels.facts.is_empty() {
            self.write_facts_of_blocks(chunk, facts.stepping(blocks as i64, 1));
        }

        let elects = self.plan.elects_a_block(chunk.len);
        for number in 0..if elects { 1 } else { self.kernels.passes.len() } {
            self.pass_over_rows(chunk, number, rows, 0, states, arguments);
        }
        if elects {
            for row in 0..count as i64 {
                let winner =
                    first_highest(self.context(1).skip(row * blocks as i64), self.kernels.element_bytes, blocks);
                let start = winner * block as i64;
                let elements = rows.elements.skip(row * rows.elements.y_step + start * rows.elements.x_step);
                let piece = Rows { elements, count: 1, len: block.min(chunk.len - start as usize) };
                self.pass_over_rows(chunk, 1, piece, row * blocks as i64 + winner, states.skip(row), arguments);
            }
            return 1;
        }
        blocks
    }

    /// Merges the states of each of `count` rows into its first.
    #[inline]
    pub fn merge_blocks(&self, count: usize, blocks: usize, states: Stream) {
        for (distance, pairs) in pairings(blocks) {
            let (across_rows, within_row) = ((count, blocks as i64), (pairs, 2 * distance));
            let (inner, outer) = if count > pairs { (across_rows, within_row) } else { (within_row, across_rows) };
            let earlier = states.stepping(inner.1, outer.1);
            self.task.combine(self.merge(), outer.0, inner.0, earlier, earlier.skip(distance));
        }
    }

    /// Folds and closes `rows`, whose contexts and facts are from piece number `first` on.
    #[inline]
    fn pass_over_rows(
        &self,
        chunk: &Chunk,
        number: usize,
        mut rows: Rows,
        first: i64,
        states: Stream,
        arguments: &mut Arguments,
    ) {
        let (pass, block, element_bytes) = (&self.kernels.passes[number], self.plan.block, self.kernels.element_bytes);
        let pieces = rows.count * ((rows.len + block - 1) >> block.ilog2());
        // Rows of whole blocks that follow each other have the pieces of one long row, which streams better.
        if rows.len & (block - 1) == 0 && rows.elements.y_step == rows.len as i64 * rows.elements.x_step {
            rows = Rows { count: 1, len: rows.count * rows.len, ..rows };
        }
        let rounds = rows.len >> (block * pass.streams).ilog2();
        let rounds = if rounds * block * element_bytes >= pass.shortest_stream { rounds } else { 0 };
        // A later pass finds its own elements in cache, and has time to fetch those of the next tile.
        let tile_elements = if rows.count > 1 {
            rows.count as i64 * rows.elements.y_step
        } else {
            rows.len as i64 * rows.elements.x_step
        };
        let ahead = if pass.is_first_look {
            rows.ahead(self.kernels.ahead, element_bytes)
        } else {
            tile_elements * element_bytes as i64
        };

        let (folds, context) = (self.level(self.fold_level(chunk, number)), self.context(number).skip(first));
        arguments.tile(rows.count, rows.len).field(Field::Count, rounds as i64).field(Field::Ahead, ahead);
        arguments.stream(Role::Input, rows.elements).stream(Role::Context, context).stream(Role::Output, folds);
        arguments.stream(Role::Extra, self.task.buffer(self.plan.memory.staging));
        self.fold_if_needed(number, context, [1, pieces], || self.task.call(pass.fold, arguments));

        arguments.tile(1, pieces).stream(Role::Extra, self.task.buffer(self.plan.memory.facts).skip(first));
        self.close(number, arguments, folds, self.context(number + 1), states);
    }
}

//! The kernels for analysed rows, in which each workgroup takes one block of the analysis.

use foldsmith_balancer::segments::{FAN_IN, Kind, THREADS};
use foldsmith_balancer::{BLOCK, LANES};
use foldsmith_jit::scalar::Type;

use super::Writer;
use super::entries::Entries;
use super::piece::{Deal, Piece};
use super::table::Block;
use crate::blocks::Pairing;
use crate::ir::{Array, Value};

impl<'b> Writer<'_, 'b> {
    pub(super) fn block(&self, table: Array<'b>, starts: Array<'b>, entries: &Entries<'b>) {
        let b = self.b;
        let (number, split) = self.group.div_rem(self.sizes.splits.resize(Type::U32));
        let block = Block::load(b, table, self.as_index(number));
        let stream = || match self.fold.across {
            1 => self.stream_scalars(block, starts, entries),
            _ => self.stream_features(block, starts, entries, split),
        };
        let part_of_a_row = || b.when(split.eq(0), || self.part_of_a_row(block, entries));
        b.when(block.is_used(), || b.branch(block.is(Kind::Stream), stream, part_of_a_row));
    }

    /// Each 32 threads take one block of the order, straight from device memory.
    fn part_of_a_row(&self, block: Block<'b>, entries: &Entries<'b>) {
        let (b, across) = (self.b, self.fold.across);
        let pieces = self.team(THREADS / LANES, LANES);
        let start = (pieces.member(b) * BLOCK).min(block.count);
        let piece = Piece {
            len: (block.count - start).min(BLOCK),
            before: (!block.is(Kind::Long)).select(block.extent.number(0), block.extent) + self.as_index(start),
            fetch: &|position, wanted| entries.load(self, block.first + self.as_index(start + position), wanted).0,
        };
        let state = self.fold_piece(Deal::new(self.team(LANES / across, across), BLOCK, BLOCK / LANES), &piece);
        let state = piece.len.eq(0).select_all(&self.identity(), &state);
        let state = pieces.reduce(b, Pairing::Neighbours, state, |earlier, later| self.merged(earlier, later));
        self.deliver(block, &state, b.thread().lt(across));
    }

    pub(super) fn merge(&self, table: Array<'b>) {
        let block = Block::load(self.b, table, self.sizes.first_block + self.as_index(self.group));
        self.b.when(block.is_used(), || self.merge_slots(block));
    }

    fn merge_slots(&self, block: Block<'b>) {
        let (b, each) = (self.b, FAN_IN / THREADS);
        let state = |further: usize| {
            let slot = b.thread() * each + further;
            let exists = slot.lt(block.count);
            exists.select_all(&self.load_slot(block.first + self.as_index(slot), exists), &self.identity())
        };
        let own =
            Pairing::Neighbours.join((0..each).map(state).collect(), |earlier, later| self.merged(earlier, later));
        let all = self.team(THREADS, 1);
        let state = all.reduce(b, Pairing::Neighbours, own, |earlier, later| self.merged(earlier, later));
        self.deliver(block, &state, b.thread().eq(0));
    }

    /// Stores a state in the block's slot or, if the block completes a row, finishes it and stores the row's results.
    fn deliver(&self, block: Block<'b>, state: &[Value<'b>], has_it: Value<'b>) {
        let (b, always) = (self.b, self.b.truth(true));
        b.when(has_it, || {
            b.branch(
                block.rows.eq(0),
                || self.store_slot(block.target, state, always),
                || self.finish(block.target, block.extent, state, always),
            );
        });
    }
}

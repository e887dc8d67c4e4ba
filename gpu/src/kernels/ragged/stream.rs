//! Reduces a stream block: a block of the analysis that consists of many short rows.

use foldsmith_balancer::grid::tuning::STAGED_STEPS;
use foldsmith_balancer::segments::{BLOCK_ENTRIES, BLOCK_ROWS, SHORT_SPANS, THREADS, WIDE_MEAN};
use foldsmith_balancer::{BLOCK, LANES};
use foldsmith_jit::scalar::Type;

use super::Writer;
use super::entries::{Entries, Wanted};
use super::piece::{Deal, Fetch, Piece};
use super::table::Block;
use crate::ir::{Array, Packet, Tuple, Value};

/// Workgroup memory has this many banks. A gap after each round of them keeps rows of 8, 16 or 32 out of the same ones.
/// It doubles the instructions for an element, so blocks with longer rows go without.
const BANKS: usize = 32;
/// The words for one word of each element, and of those that are read past the last.
const STAGED_WORDS: usize = (BLOCK_ENTRIES + STAGED_STEPS * LANES) / BANKS * (BANKS + 1);

struct StagedRows<'a, 'b> {
    block: Block<'b>,
    /// The position in the block at which one of its rows, or the end of the last, is.
    start: &'a dyn Fn(Value<'b>) -> Value<'b>,
    /// From a position in the block on.
    elements: &'a Fetch<'a, 'b>,
    /// This workgroup's number among those that share the rows.
    split: Value<'b>,
}

impl<'b> Writer<'_, 'b> {
    fn load_start(&self, block: Block<'b>, starts: Array<'b>, row: Value<'b>, guard: Value<'b>) -> Value<'b> {
        let low_bits = starts.load(block.target + self.as_index(row), 0, 1, guard).get(0).resize(Type::U32);
        (low_bits - block.first.resize(Type::U32)) & usize::from(u16::MAX)
    }

    /// All threads load the block side by side into workgroup memory, and then a team takes each row from there.
    pub(super) fn stream_scalars(&self, block: Block<'b>, starts: Array<'b>, entries: &Entries<'b>) {
        let (b, thread) = (self.b, self.b.thread());
        let rows = (0..=BLOCK_ROWS).step_by(THREADS).map(|further| thread + further);
        let loaded: Tuple = rows.map(|row| self.load_start(block, starts, row, row.le(block.rows))).collect();
        let wanted: Vec<Wanted> =
            (0..BLOCK_ENTRIES).step_by(THREADS).map(|further| (further, (thread + further).lt(block.count))).collect();
        let packets: Vec<Packet> = entries
            .load(self, block.first + self.as_index(thread), &wanted)
            .0
            .iter()
            .map(|element| Packet::of(element))
            .collect();

        let first_start = if self.only_shuffles() { 0 } else { self.exchanged_words() };
        let first_element = first_start + BLOCK_ROWS + 1;
        b.reserve_shared(first_element + packets[0].words.len() * STAGED_WORDS);
        let has_gaps = block.extent.le(LANES);
        let place = |has_gaps: Value<'b>, position: Value<'b>, further: usize, word: usize| {
            let first = first_element + word * STAGED_WORDS;
            match has_gaps.as_truth() {
                Some(false) => (position, first + further),
                _ => {
                    let near = position + further % BANKS;
                    let gaps = has_gaps.select(near.div_rem(BANKS).0 + further / BANKS, 0);
                    (near + gaps, first + further / BANKS * BANKS)
                }
            }
        };
        loaded
            .iter()
            .enumerate()
            .for_each(|(round, &start)| b.store_shared(thread, first_start + round * THREADS, start));
        for (packet, &(further, _)) in packets.iter().zip(&wanted) {
            for (word, &bits) in packet.words.iter().enumerate() {
                let (index, offset) = place(has_gaps, thread, further, word);
                b.store_shared(index, offset, bits);
            }
        }
        b.barrier();

        let with = |members: usize, longest: usize| {
            let staged = |position: Value<'b>, further: usize| {
                let places =
                    (0..packets[0].words.len()).map(|word| place(b.truth(longest <= LANES), position, further, word));
                packets[0].clone().through(|_| places.map(|(index, offset)| b.load_shared(index, offset)).collect())
            };
            let rows = StagedRows {
                block,
                start: &|row| b.load_shared(row, first_start),
                elements: &|position, wanted| wanted.iter().map(|&(further, _)| staged(position, further)).collect(),
                split: thread.number(0),
            };
            self.each_row(
                &rows,
                Deal { has_short_path: false, ..Deal::new(self.team(members, 1), longest, STAGED_STEPS) },
            );
        };
        let [one, two, four] = SHORT_SPANS.map(|span| move || with(span / SHORT_SPANS[0], span));
        let short =
            || b.branch(block.extent.le(SHORT_SPANS[0]), one, || b.branch(block.extent.le(SHORT_SPANS[1]), two, four));
        let is_narrow = block.count.lt(block.rows * WIDE_MEAN);
        b.branch(has_gaps, short, || {
            b.branch(is_narrow, || with(LANES / SHORT_SPANS[0], BLOCK), || with(LANES, BLOCK))
        });
    }

    /// Neighbouring threads read neighbouring features, so nothing needs staging.
    pub(super) fn stream_features(&self, block: Block<'b>, starts: Array<'b>, entries: &Entries<'b>, split: Value<'b>) {
        let (b, across, shortest) = (self.b, self.fold.across, SHORT_SPANS[0]);
        let rows = StagedRows {
            block,
            start: &|row| self.load_start(block, starts, row, b.truth(true)),
            elements: &|position, wanted| entries.load(self, block.first + self.as_index(position), wanted).0,
            split,
        };
        let with = |members: usize, longest: usize| {
            self.each_row(&rows, Deal::new(self.team(members, across), longest, shortest))
        };
        // With a thread for each row anyway, the second form has the first as its short path.
        b.branch(
            b.truth(across < LANES) & block.extent.le(shortest),
            || with(1, shortest),
            || with(LANES / across, BLOCK),
        );
    }

    fn each_row(&self, rows: &StagedRows<'_, 'b>, deal: Deal) {
        let (b, block, threads) = (self.b, rows.block, deal.team.members * self.fold.across);
        let done = b.variable(rows.split * (THREADS / threads));
        b.repeat_while(
            || done.get().lt(block.rows),
            || {
                let row = done.get() + b.thread().div_rem(threads).0;
                let [start, end] = [row, row + 1].map(|row| (rows.start)(row.min(block.rows)));
                let fetch = |position, wanted: &[Wanted<'b>]| (rows.elements)(start + position, wanted);
                let piece = Piece { len: end - start, before: row.number(0), fetch: &fetch };
                let has_it = row.lt(block.rows) & deal.team.member(b).eq(0);
                self.finish(block.target + self.as_index(row), piece.len, &self.fold_piece(deal, &piece), has_it);
                done.set(done.get() + self.sizes.splits.resize(Type::U32) * (THREADS / threads));
            },
        );
    }

    /// The workgroup memory that teams may use to exchange folds.
    fn exchanged_words(&self) -> usize {
        let passes = &self.fold.ragged.reducer.passes;
        let words = passes.iter().map(|pass| Packet::of(&self.b.constants(&pass.identity)).words.len());
        crate::blocks::exchanged_words(words.fold(0, usize::max), THREADS)
    }
}

//! The threads of a call, and its scratch.

use foldsmith_balancer::BLOCK;
use foldsmith_balancer::segments::{BLOCK_ENTRIES, BLOCK_ROWS};
use foldsmith_balancer::tuning::{FEATURE_TILE, THREAD_ENTRIES};
use foldsmith_jit::loops::{OVERREAD, RaggedAcross, Stream};
use foldsmith_jit::scalar::Type;

use crate::scratch::ALIGNMENT;
use crate::segments::{CheckedSegmentReduce, Segments};

/// The partial results of long rows, and then each thread's buffers.
#[derive(Clone, Copy)]
pub(in crate::segments) struct Memory {
    pub threads: usize,
    /// An estimate of the call's work: its entries plus its rows, times the features.
    pub work: usize,
    /// The first thread's buffers. Until [`at`](Self::at) is called, their addresses are offsets into the scratch.
    room: ThreadScratch,
    thread_bytes: usize,
    slot_bytes: usize,
}

/// What one thread works in.
#[derive(Clone, Copy)]
pub(super) struct ThreadScratch {
    pub slots: Stream,
    pub elements: Stream,
    /// Where a kernel's vectors wait.
    pub waiting: Stream,
    pub folds: Stream,
    /// Passes take turns to read one and write the other.
    pub contexts: [Stream; 2],
    /// The number of tuples that `folds` and each of `contexts` have room for.
    pub points: usize,
}

impl Memory {
    pub fn new(definition: &CheckedSegmentReduce, segments: &Segments) -> Self {
        let (ragged, features, analysis) = (&definition.variants[0], definition.features, segments.analysis());
        let (reducer, mut end) = (&ragged.reducer, 0usize);
        let mut columns = |words: usize, bytes: usize| {
            // The spare line keeps columns out of each other's cache sets.
            let (base, pitch) = (end, (bytes / ALIGNMENT * ALIGNMENT).saturating_add(2 * ALIGNMENT));
            end = end.saturating_add(words.saturating_mul(pitch));
            Stream { base: base as i64, pitch: pitch as i64, ..Stream::default() }
        };
        let widest_word = reducer.identity.iter().map(|word| word.ty.size()).fold(1, usize::max);
        let slots = columns(reducer.identity.len(), analysis.slots.saturating_mul(features * widest_word));

        let points = (BLOCK_ROWS + 1).max(BLOCK_ENTRIES / BLOCK * features.min(FEATURE_TILE));
        let tuple_bytes = (points + OVERREAD) * Type::U64.size();
        let fold_words = reducer.passes.iter().map(|pass| pass.identity.len()).fold(0, usize::max);
        let context_words = reducer.passes.iter().map(|pass| pass.close.results().len()).fold(0, usize::max);
        let widest_input = ragged.input_types().map(Type::size).fold(1, usize::max);
        let room = ThreadScratch {
            slots,
            elements: columns(ragged.map.results().len(), (BLOCK_ENTRIES + OVERREAD) * widest_input),
            waiting: columns(fold_words, RaggedAcross::LANE_BYTES),
            folds: columns(fold_words, tuple_bytes),
            contexts: [(); 2].map(|()| columns(context_words, tuple_bytes)),
            points,
        };
        let work = (analysis.entries.len() + analysis.rows).saturating_mul(features);
        let threads = (work / THREAD_ENTRIES).clamp(1, definition.threads);
        let slot_bytes = room.elements.base as usize;
        Self { threads, work, room, thread_bytes: end - slot_bytes, slot_bytes }
    }

    /// The size of the scratch, with room to align it.
    pub fn bytes(&self) -> usize {
        self.slot_bytes.saturating_add(self.threads * self.thread_bytes + ALIGNMENT)
    }

    /// Places the buffers in the scratch that starts at `address`.
    pub fn at(self, address: usize) -> Self {
        let start = address.next_multiple_of(ALIGNMENT);
        Self { room: ThreadScratch { slots: moved(self.room.slots, start), ..self.room.moved(start) }, ..self }
    }

    pub(super) fn of_seat(&self, seat: usize) -> ThreadScratch {
        self.room.moved(seat * self.thread_bytes)
    }
}

impl ThreadScratch {
    /// Moves the thread's own buffers by `bytes`. The slots are shared, and stay where they are.
    fn moved(self, bytes: usize) -> Self {
        let [elements, waiting, folds] = [self.elements, self.waiting, self.folds].map(|own| moved(own, bytes));
        Self { elements, waiting, folds, contexts: self.contexts.map(|own| moved(own, bytes)), ..self }
    }
}

fn moved(stream: Stream, bytes: usize) -> Stream {
    Stream { base: stream.base + bytes as i64, ..stream }
}

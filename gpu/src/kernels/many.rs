//! Reduces each tensor of a list to one result. A launch finds its tensors in a table among its parameters, so a call
//! copies nothing to the device, and neither lengths nor addresses are compiled in.
//!
//! Each tensor is cut into chunks, and the chunks of a call are numbered through all its tensors. One kind of launch
//! reduces each chunk to a state, as the first launch of a plain reduction does. The other merges each tensor's states.

use foldsmith_balancer::grid::tuning::{LIST_MERGED_BYTES, LIST_WORKGROUP, LOADS_AHEAD};
use foldsmith_balancer::grid::{Layout, Track};
use foldsmith_balancer::{BLOCK, LANES};
use foldsmith_jit::ragged::Ragged;
use foldsmith_jit::scalar::Type::{self, U32};

use super::block::Block;
use super::states::open_columns;
use super::tile::{Points, Tile};
use crate::blocks::{Form, Pairing, Team};
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value, Variable};

/// The 32-bit words of a table. CUDA has room for 1024 in all, and the other arguments need some.
const TABLE_WORDS: usize = 960;

/// An entry starts with one 64-bit number: the tensor's length in this many bits, and above those its first chunk.
const LENGTH_BITS: u8 = 36;

/// The threads of a workgroup that merges, and the loops that it nests. Each loop multiplies the states that it can
/// merge by its threads. With two states for each thread that is 2^25, which suffices for chunks of 2048 elements.
const MERGE_THREADS: usize = 256;
const MERGE_LOOPS: u32 = 2;
const _: () = assert!(2 * MERGE_THREADS.pow(MERGE_LOOPS + 1) * (LIST_WORKGROUP / LANES * BLOCK) >= 1 << LENGTH_BITS);

/// Everything that a kernel for a list of tensors is specialised on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ListFold {
    /// What is computed. It has one input, and its map is part of its reducer.
    pub ragged: Ragged,
    /// How [`LIST_WORKGROUP`] threads lie over a chunk that is whole and aligned.
    pub layout: Layout,
    /// `U32` or `U64`, in which every buffer is indexed.
    pub index: Type,
    /// What a workgroup does.
    pub stage: ListStage,
}

/// What the workgroups of a launch do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ListStage {
    /// Each reduces one chunk. Buffers: one that spans all the tensors, the same again, and the states. Parameters: the
    /// states' [pitch](super::bind_columns), the first buffer's address in elements, and the table.
    Chunks,
    /// Each merges and finishes one tensor. Buffers: the states and the outputs. Parameters: the pitch and the table.
    Merge,
}

/// A tensor in the table of a launch.
#[derive(Clone, Copy, Debug)]
pub struct ListEntry {
    /// Its number of elements, below 2^36.
    pub len: usize,
    /// The chunks of all tensors before it, below [`MOST_CHUNKS`](Self::MOST_CHUNKS).
    pub first_chunk: usize,
    /// For [`ListStage::Chunks`], where it starts in the buffer. For [`ListStage::Merge`], where its results go, below 2^32.
    pub offset: usize,
}

impl ListEntry {
    /// The most chunks of a call.
    pub const MOST_CHUNKS: usize = (u64::MAX >> LENGTH_BITS) as usize;
}

impl ListStage {
    fn entry_words(self) -> usize {
        if self == Self::Chunks { 4 } else { 3 }
    }

    /// The most tensors of one launch.
    pub fn capacity(self) -> usize {
        TABLE_WORDS / self.entry_words()
    }

    /// The parameters that hold `entries`. Unused entries are all ones, so they start after every chunk.
    pub fn table(self, entries: impl Iterator<Item = ListEntry>) -> Vec<u64> {
        let mut words = [u32::MAX; TABLE_WORDS];
        for (own, ListEntry { len, first_chunk, offset }) in words.chunks_mut(self.entry_words()).zip(entries) {
            let extent = len | first_chunk << LENGTH_BITS;
            own.copy_from_slice(&[extent, extent >> 32, offset, offset >> 32].map(|word| word as u32)[..own.len()]);
        }
        words.chunks(2).map(|pair| u64::from(pair[0]) | u64::from(pair[1]) << 32).collect()
    }
}

/// A kernel that is being written.
struct Writer<'a, 'b> {
    b: &'b Builder,
    fold: &'a ListFold,
    /// For each word of a state, its value for each chunk.
    states: Vec<Array<'b>>,
}

impl ListFold {
    pub(super) fn build(&self, subgroups: Subgroups) -> Kernel {
        let threads = if self.stage == ListStage::Chunks { self.layout.threads() } else { MERGE_THREADS };
        Builder::build(threads, subgroups, |b| {
            let (ragged, state) = (&self.ragged, self.ragged.reducer.state_types());
            match self.stage {
                ListStage::Chunks => {
                    let inputs = [self.layout.reads_once, false].map(|once| b.input(ragged.input).streamed(once));
                    let states = open_columns(b, &state, self.index, |ty| b.output(ty));
                    let address = b.parameter(self.index);
                    b.table(TABLE_WORDS);
                    Writer { b, fold: self, states }.reduce_chunk(inputs, address);
                }
                ListStage::Merge => {
                    let states = open_columns(b, &state, self.index, |ty| b.input(ty));
                    let outputs: Vec<Array> = ragged.outputs().into_iter().map(|ty| b.output(ty)).collect();
                    b.table(TABLE_WORDS);
                    Writer { b, fold: self, states }.finish_tensor(&outputs);
                }
            }
        })
    }
}

impl<'b> Writer<'_, 'b> {
    fn word(&self, entry: Value<'b>, word: usize) -> Value<'b> {
        self.b.table_word(entry * self.fold.stage.entry_words() + word)
    }

    /// The index with these two halves. A 32-bit index has no use for the upper one.
    fn joined(&self, low: Value<'b>, high: Value<'b>) -> Value<'b> {
        let index = self.fold.index;
        if index == U32 { low } else { low.resize(index) | high.resize(index) << 32 }
    }

    fn len(&self, entry: Value<'b>) -> Value<'b> {
        self.joined(self.word(entry, 0), self.word(entry, 1) & ((1 << (LENGTH_BITS - 32)) - 1))
    }

    fn first_chunk(&self, entry: Value<'b>) -> Value<'b> {
        self.word(entry, 1) >> (LENGTH_BITS - 32)
    }

    /// Searches for the last entry that starts at or before `chunk`, which passes over empty tensors.
    fn entry_of(&self, chunk: Value<'b>) -> Value<'b> {
        let capacity = self.fold.stage.capacity();
        (0..capacity.next_power_of_two().ilog2()).rev().fold(chunk.number(0), |found, bit| {
            let later = (found + (1 << bit)).min(capacity - 1);
            self.first_chunk(later).le(chunk).select(later, found)
        })
    }

    fn team(&self, members: usize, stride: usize) -> Team {
        Team { members, stride, form: if self.fold.layout.shuffles { Form::Shuffles } else { Form::Memory } }
    }

    fn identity(&self) -> Tuple<'b> {
        self.b.constants(&self.fold.ragged.reducer.identity)
    }

    fn merged(&self, earlier: &[Value<'b>], later: &[Value<'b>]) -> Tuple<'b> {
        self.b.call(&self.fold.ragged.reducer.merge, &[earlier, later].concat())
    }

    /// Merges the states of a team's members in order. Only its first member gets the result.
    fn merge_among(&self, team: Team, state: Tuple<'b>) -> Tuple<'b> {
        team.reduce(self.b, Pairing::Neighbours, state, |earlier, later| self.merged(earlier, later))
    }

    /// A whole, aligned chunk is loaded as vectors with no guards. Any other is loaded an element at a time.
    fn reduce_chunk(&self, [vectors, elements]: [Array<'b>; 2], address: Value<'b>) {
        let (b, layout, index) = (self.b, self.fold.layout, self.fold.index);
        let chunk = self.first_chunk(b.group().number(0)) + b.group();
        let entry = self.entry_of(chunk);
        let (len, offset) = (self.len(entry), self.joined(self.word(entry, 2), self.word(entry, 3)));
        let chunk_start = (chunk - self.first_chunk(entry)).resize(index) * layout.chunk();
        let blocks = self.team(layout.blocks, layout.team);
        let start = chunk_start + blocks.member(b).resize(index) * layout.block;

        let (exist, count) = (start.lt(len), (len - start).min(layout.block).resize(U32));
        let whole = || self.fold_block(vectors, layout, [offset, start], b.truth(true), count.number(layout.block));
        let guarded = || {
            let layout = Layout { vector: 1, load: 1, counts: [1, layout.block], reads_once: false, ..layout };
            self.fold_block(elements, layout, [offset, start], exist, count)
        };
        let is_whole = (chunk_start + layout.chunk()).le(len) & ((address + offset) & (layout.load - 1)).eq(0);
        let state = self.merge_among(blocks, b.either(is_whole, &self.identity(), whole, guarded));
        for (words, word) in self.states.iter().zip(state) {
            words.store(chunk.resize(index), 0, &[word], b.thread().eq(0));
        }
    }

    /// The state of the `count` elements from `start` on, in the tensor at `offset`. Only a team's first member gets it.
    fn fold_block(
        &self,
        input: Array<'b>,
        layout: Layout,
        [offset, start]: [Value<'b>; 2],
        exist: Value<'b>,
        count: Value<'b>,
    ) -> Tuple<'b> {
        let (b, reducer, team) = (self.b, &self.fold.ragged.reducer, self.team(layout.team, 1));
        let (zero, one) = (start.number(0), start.number(1));
        let points = Points {
            reach: None,
            b,
            layout,
            coordinates: vec![zero],
            run_lens: vec![start + layout.block],
            exist,
            start,
            lead: count.number(0),
            count,
            first: team.member(b) * layout.vector,
        };
        let known = Track { origin: None, kept: vec![Some(0)], run: vec![Some(1)], nested: Some(0) };
        let track = Track { origin: offset, kept: vec![zero], run: vec![one], nested: zero };
        let mut tile = Tile::new(&points, &known, track, layout.load).loading(vec![input], LOADS_AHEAD);
        if layout.reads_once {
            b.issue_loads();
        }
        let block = Block { reducer, points: &points, team };
        let state = block.fold(&mut |distance, column| tile.element(distance, column), |_| [start, one]);
        exist.select_all(&state, &self.identity())
    }

    fn finish_tensor(&self, outputs: &[Array<'b>]) {
        let (b, entry, chunk) = (self.b, self.b.group(), self.fold.layout.chunk());
        let len = self.len(entry);
        let chunks = (len + (chunk - 1)).div_rem(chunk).0.resize(U32);
        let state = self.merge_chunks(MERGE_LOOPS, self.first_chunk(entry), chunks);
        let len = len.bitcast(len.ty().signed());
        let results = b.call(&self.fold.ragged.finish(len.ty()), &[&state[..], &[len]].concat());
        for (output, result) in outputs.iter().zip(results) {
            output.store(self.word(entry, 2).resize(self.fold.index), 0, &[result], b.thread().eq(0));
        }
    }

    /// Merges the states of the subtree that starts at chunk `first`, as far as it lies within the next `count` chunks.
    /// Only the first thread gets the result.
    ///
    /// Without loops, each thread loads a few neighbouring states. With them, the workgroup merges smaller subtrees one
    /// after the other, and thread `n` keeps the state of the `n`th.
    fn merge_chunks(&self, loops: u32, first: Value<'b>, count: Value<'b>) -> Tuple<'b> {
        let (b, identity, all) = (self.b, self.identity(), self.team(MERGE_THREADS, 1));
        let state_bytes = self.fold.ragged.reducer.traits().state.bytes();
        let loads = 1 << (LIST_MERGED_BYTES / state_bytes).clamp(2, LOADS_AHEAD).ilog2();
        let span = loads * MERGE_THREADS.pow(loops);
        if loops == 0 {
            let load = |number: usize| {
                let own = b.thread() * span;
                let (chunk, exists) = ((first + own).resize(self.fold.index), (own + number).lt(count));
                let state: Tuple =
                    self.states.iter().map(|words| words.load(chunk, number, 1, exists).get(0)).collect();
                exists.select_all(&state, &identity)
            };
            let own = Pairing::Neighbours.join((0..span).map(load).collect(), |left, right| self.merged(left, right));
            return self.merge_among(all, own);
        }
        let kept: Vec<Variable> = identity.iter().map(|&word| b.variable(word)).collect();
        let subtree = b.variable(count.number(0));
        b.repeat_while(
            || (subtree.get() * span).lt(count.min(span * MERGE_THREADS)),
            || {
                let (number, skipped) = (subtree.get(), subtree.get() * span);
                let state = all.broadcast(b, self.merge_chunks(loops - 1, first + skipped, count - skipped));
                Variable::set_all(&kept, &b.thread().eq(number).select_all(&state, &Variable::get_all(&kept)));
                subtree.set(number + 1);
            },
        );
        let kept = Variable::get_all(&kept);
        b.either(count.le(span), &identity, || kept.clone(), || self.merge_among(all, kept.clone()))
    }
}

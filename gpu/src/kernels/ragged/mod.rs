//! Kernels for rows of unequal length. `foldsmith_balancer::segments` defines their *blocks* and *slots*.

mod analysis;
mod blocks;
mod entries;
mod grouping;
mod piece;
mod slices;
mod stream;
mod table;

pub use analysis::{Analyse, Summary};
use entries::Entries;
use foldsmith_balancer::LANES;
use foldsmith_balancer::grid::tuning::SHUFFLED_STATE_BYTES;
use foldsmith_balancer::segments::THREADS;
use foldsmith_jit::ragged::Ragged;
use foldsmith_jit::scalar::Type;
pub use grouping::{Grouping, MERGED_RUNS};
pub use slices::ENTRIES_PER_SLOT;
pub use table::{BLOCK_BYTES, block_table};

use crate::blocks::{Form, Team};
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value};
use crate::kernels::states::open_columns;

/// Everything that a kernel for rows of unequal length is specialised on.
///
/// Its buffers are those that its [`Stage`] lists, then the slots, and then the outputs. Its parameters are the slots'
/// [pitch](super::bind_columns), the [`RaggedSizes`], and then the call's scalars.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RaggedFold {
    /// What is computed.
    pub ragged: Ragged,
    /// The threads that lie across features: a power of two up to 32, and 1 only if there is one feature.
    pub across: usize,
    /// All else that it is specialised on.
    pub variant: RaggedVariant,
}

/// What differs among the launches of one reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RaggedVariant {
    /// What a workgroup does.
    pub stage: Stage,
    /// The types of the two index arrays, if present: the positions of a matrix's values or of weights, and the indices of the
    /// sources.
    pub lookups: [Option<Type>; 2],
    /// `U32` or `U64`, in which every buffer is indexed.
    pub index: Type,
}

/// What the workgroups of a launch do. In the lists of buffers, *the entries* stands for each input's indices, if it
/// has any, and its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Reduces a block of the analysis. Buffers: the table, the starts and the entries.
    Blocks,
    /// Merges a block of slots for one feature. Buffers: the table.
    Merge,
    /// Reduces each row with `width` threads, without an analysis. Buffers: the offsets, the status and the entries.
    #[allow(missing_docs)]
    Slices { offsets: Type, width: usize },
}

/// A launch's sizes. `T` is a number on the host, and an IR value while the kernel is written.
#[derive(Clone, Copy, Debug, Default)]
pub struct RaggedSizes<T> {
    /// The features of a value.
    pub features: T,
    /// The workgroups that share the rows of a stream block, for each tile of features.
    pub splits: T,
    /// The launch's first block in the table.
    pub first_block: T,
    /// What offsets, and the indices of sources, count from.
    pub base: T,
    /// No index at or past this is followed.
    pub sources: T,
    /// For slices: the number of rows.
    pub rows: T,
    /// For slices: no row that ends past this is read.
    pub entries: T,
    /// For slices: 1 if there is a status word.
    pub reports: T,
}

impl<T> RaggedSizes<T> {
    /// In the order of the parameters.
    pub fn to_array(self) -> [T; 8] {
        [self.features, self.splits, self.first_block, self.base, self.sources, self.rows, self.entries, self.reports]
    }
}

/// A kernel that is being written.
struct Writer<'a, 'b> {
    b: &'b Builder,
    fold: &'a RaggedFold,
    sizes: RaggedSizes<Value<'b>>,
    numbers: Tuple<'b>,
    slots: Vec<Array<'b>>,
    outputs: Vec<Array<'b>>,
    /// The thread's feature, and whether there is such a one.
    feature: Value<'b>,
    has_feature: Value<'b>,
    /// The workgroup's number among those for its features.
    group: Value<'b>,
}

/// A kernel with one buffer, in which workgroup `n` sets word `n` to all ones.
pub(super) fn set_words(subgroups: Subgroups) -> Kernel {
    Builder::build(1, subgroups, |b| b.output(Type::U32).store(b.group(), 0, &[!b.group().number(0)], b.truth(true)))
}

impl RaggedFold {
    pub(super) fn build(&self, subgroups: Subgroups) -> Kernel {
        Builder::build(THREADS, subgroups, |b| match self.variant.stage {
            Stage::Blocks => {
                let (table, starts, entries) = (b.input(Type::U32), b.input(Type::U16), Entries::open(b, self));
                Writer::new(b, self, self.across).block(table, starts, &entries);
            }
            Stage::Merge => {
                let table = b.input(Type::U32);
                Writer::new(b, self, 1).merge(table);
            }
            Stage::Slices { offsets, width } => {
                let (offsets, status, entries) = (b.input(offsets), b.minima(), Entries::open(b, self));
                Writer::new(b, self, self.across).slices(offsets, status, &entries, width);
            }
        })
    }
}

impl<'a, 'b> Writer<'a, 'b> {
    /// For workgroups that take `across` features each.
    fn new(b: &'b Builder, fold: &'a RaggedFold, across: usize) -> Self {
        let (ragged, index) = (&fold.ragged, fold.variant.index);
        let slots = open_columns(b, &ragged.reducer.state_types(), index, |ty| b.output(ty));
        let outputs = ragged.outputs().into_iter().map(|ty| b.output(ty)).collect();
        let [features, splits, first_block, base, sources, rows, entries, reports] =
            [index; _].map(|ty| b.parameter(ty));
        let [features, splits] = [features, splits].map(|size| if fold.across > 1 { size } else { size.number(1) });
        let sizes = RaggedSizes { features, splits, first_block, base, sources, rows, entries, reports };
        let numbers = (0..ragged.numbers).map(|_| b.parameter(ragged.input)).collect();

        let (group, tile) = b.group().div_rem((features + (across - 1)).div_rem(across).0.resize(Type::U32));
        let feature = tile.resize(index) * across + b.thread().div_rem(across).1.resize(index);
        Self { b, fold, sizes, numbers, slots, outputs, feature, has_feature: feature.lt(features), group }
    }

    /// `members` threads, the nearest of which are `stride` apart.
    fn team(&self, members: usize, stride: usize) -> Team {
        let is_small = self.fold.ragged.reducer.traits().working.bytes() <= SHUFFLED_STATE_BYTES;
        Team { members, stride, form: if is_small { Form::Shuffles } else { Form::Memory } }
    }

    /// Whether teams of up to a thread for each lane never meet in workgroup memory.
    fn only_shuffles(&self) -> bool {
        self.b.subgroups.size() >= Some(LANES) && self.team(1, 1).form == Form::Shuffles
    }

    fn as_index(&self, value: Value<'b>) -> Value<'b> {
        value.resize(self.fold.variant.index)
    }

    /// The place of this thread's feature in a row of them.
    fn place(&self, row: Value<'b>) -> Value<'b> {
        row * self.sizes.features + self.feature
    }

    fn identity(&self) -> Tuple<'b> {
        self.b.constants(&self.fold.ragged.reducer.identity)
    }

    fn merged(&self, earlier: &[Value<'b>], later: &[Value<'b>]) -> Tuple<'b> {
        self.b.call(&self.fold.ragged.reducer.merge, &[earlier, later].concat())
    }

    fn load_slot(&self, slot: Value<'b>, guard: Value<'b>) -> Tuple<'b> {
        self.slots.iter().map(|words| words.load(self.place(slot), 0, 1, guard & self.has_feature).get(0)).collect()
    }

    fn store_slot(&self, slot: Value<'b>, state: &[Value<'b>], guard: Value<'b>) {
        for (words, &word) in self.slots.iter().zip(state) {
            words.store(self.place(slot), 0, &[word], guard & self.has_feature);
        }
    }

    /// Stores the results of a row of `len` entries.
    fn finish(&self, row: Value<'b>, len: Value<'b>, state: &[Value<'b>], guard: Value<'b>) {
        let (ragged, len, guard) = (&self.fold.ragged, len.bitcast(len.ty().signed()), guard & self.has_feature);
        let (words, place) = (ragged.words, self.place(row) * ragged.words);
        let previous = self.outputs[0].load(place, 0, words, guard);
        let previous: Tuple = (0..ragged.accumulated()).map(|word| previous.get(word)).collect();
        let results = self.b.call(&ragged.finish(len.ty()), &[state, &[len], &previous, &self.numbers].concat());
        self.outputs.iter().zip(results.chunks(words)).for_each(|(output, value)| output.store(place, 0, value, guard));
    }
}

//! Makes the table of blocks and the starts on the device. Blocks are listed in any order, which changes no result.

use std::array;

use foldsmith_balancer::BLOCK;
use foldsmith_balancer::segments::{BLOCK_ENTRIES, BLOCK_ROWS, FAN_IN, Kind, LEVELS, Regions, THREADS, slot_entries};
use foldsmith_jit::scalar::Type;

use super::entries::rebased;
use super::table::Block;
use crate::blocks::{Form, Pairing, Team, exchanged_words};
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value};

/// The rows of a thread. The workgroup's last is the first of the next.
const OWN_ROWS: usize = (BLOCK_ROWS + 1) / THREADS;
const NONE: usize = u32::MAX as usize;

/// Its buffers are the offsets, the table, the starts, and the two parts of the [`Summary`], which must have all their
/// bits set. Its parameters are the base, the rows, the entries and the [`Regions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Analyse {
    /// The type of the offsets.
    pub offsets: Type,
    /// `U32` or `U64`, in which every buffer is indexed.
    pub index: Type,
}

/// What the host must learn of an analysis.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    /// The blocks in each region of the table.
    pub blocks: [usize; LEVELS + 1],
    /// The first row that starts too early, or ends before it starts or too late.
    pub bad_row: Option<usize>,
    /// The first row without entries.
    pub empty_row: Option<usize>,
    /// The longest row's length, if that is below 2^32 - 1.
    pub longest: Option<usize>,
    /// After a [grouping](super::Grouping): the first entry whose index is out of range.
    pub bad_entry: Option<usize>,
}

impl Summary {
    /// The words of each of its two parts.
    pub const PART_WORDS: usize = LEVELS + 1;
    /// The word that has `bad_entry`, which is the last.
    pub(super) const BAD_ENTRY_WORD: usize = 2 * Self::PART_WORDS - 1;

    /// From the words that the kernel left.
    pub fn new(words: [u32; 2 * Self::PART_WORDS]) -> Self {
        let [counts @ .., bad_row, empty_row, not_longest, bad_entry] = words;
        let [bad_row, empty_row, longest, bad_entry] =
            [bad_row, empty_row, !not_longest, bad_entry].map(|word| Some(word as usize).filter(|&word| word != NONE));
        Self { blocks: counts.map(|count| count.wrapping_add(1) as usize), bad_row, empty_row, longest, bad_entry }
    }
}

struct Analyser<'b> {
    b: &'b Builder,
    offsets: Array<'b>,
    table: Array<'b>,
    starts: Array<'b>,
    counts: Array<'b>,
    minima: Array<'b>,
    base: Value<'b>,
    rows: Value<'b>,
    entries: Value<'b>,
    regions: Regions<Value<'b>>,
}

#[derive(Clone, Copy)]
struct Row<'b> {
    number: Value<'b>,
    exists: Value<'b>,
    is_sound: Value<'b>,
    start: Value<'b>,
    /// 0 unless it is sound.
    len: Value<'b>,
}

impl Analyse {
    /// The first take [`BLOCK_ROWS`] rows each. A thread of the others takes a window of [`BLOCK_ENTRIES`] entries.
    pub fn workgroups(rows: usize, entries: usize) -> usize {
        rows / BLOCK_ROWS + 1 + entries.div_ceil(BLOCK_ENTRIES * THREADS)
    }

    pub(in crate::kernels) fn build(&self, subgroups: Subgroups) -> Kernel {
        Builder::build(THREADS, subgroups, |b| {
            let (offsets, table, starts) = (b.input(self.offsets), b.output(Type::U32), b.output(Type::U16));
            let (counts, minima, size) = (b.counters(), b.minima(), |_| b.parameter(self.index));
            let [base, rows, entries] = array::from_fn(size);
            let regions = Regions { blocks: array::from_fn(size), slots: array::from_fn(size) };
            let analyser = Analyser { b, offsets, table, starts, counts, minima, base, rows, entries, regions };
            let (group, last_chunk) = (b.group().resize(self.index), rows.div_rem(BLOCK_ROWS).0);
            let window = || (group - last_chunk - 1) * THREADS + b.thread().resize(self.index);
            b.branch(
                group.le(last_chunk),
                || analyser.chunk(group * BLOCK_ROWS),
                || analyser.window(window() * BLOCK_ENTRIES),
            );
        })
    }
}

impl<'b> Analyser<'b> {
    fn as_index(&self, value: Value<'b>) -> Value<'b> {
        value.resize(self.rows.ty())
    }

    /// An offset, and whether it is within the entries. Past the last, it is that one.
    fn offset(&self, position: Value<'b>) -> (Value<'b>, Value<'b>) {
        rebased(
            self.offsets.load(position.min(self.rows), 0, 1, self.b.truth(true)).get(0),
            self.base,
            self.entries + 1,
        )
    }

    fn row(&self, number: Value<'b>, exists: Value<'b>) -> Row<'b> {
        let [(start, start_is_within), (end, end_is_within)] =
            [number, number + 1].map(|position| self.offset(position));
        let (exists, is_within) = (exists & number.lt(self.rows), start_is_within & end_is_within);
        let is_sound = exists & is_within & start.le(end);
        Row { number, exists, is_sound, start, len: is_sound.select(end - start, 0) }
    }

    /// Lists the blocks that start with a row. A stream takes the rows that start in one window of entries, which leaves
    /// room for the longest.
    fn chunk(&self, first_row: Value<'b>) {
        let (b, first_own) = (self.b, self.b.thread() * OWN_ROWS);
        let places: [Value; OWN_ROWS] = array::from_fn(|own| first_own + own);
        let rows = places.map(|place| self.row(first_row + self.as_index(place), place.lt(BLOCK_ROWS)));
        let before = self.row(rows[0].number - 1, !first_own.eq(0));
        for (row, place) in rows.iter().zip(places) {
            self.starts.store(
                row.number,
                0,
                &[row.start.resize(Type::U16)],
                row.number.le(self.rows) & place.lt(BLOCK_ROWS),
            );
        }
        let (is_sound, extent) = self.survey(&rows);

        let (origin, window) = (self.offset(first_row).0, self.as_index(extent.number(BLOCK_ENTRIES + 1) - extent));
        let window_of = |row: Row<'b>| (row.start - origin).div_rem(window).0;
        let is_head: [Value; OWN_ROWS] = array::from_fn(|own| {
            let (row, before) = (rows[own], own.checked_sub(1).map_or(before, |earlier| rows[earlier]));
            !(row.exists
                & before.exists
                & row.len.le(BLOCK)
                & before.len.le(BLOCK)
                & window_of(row).eq(window_of(before)))
        });
        let first_head_from = |own: usize, later: Value<'b>| {
            (own..OWN_ROWS).rev().fold(later, |later, own| is_head[own].select(places[own], later))
        };
        let later = self.next_head(first_head_from(0, first_own.number(NONE)));
        for (own, row) in rows.into_iter().enumerate() {
            let stream = || {
                let taken = first_head_from(own + 1, later) - places[own];
                let count = (self.offset(row.number + self.as_index(taken)).0 - row.start).resize(Type::U32);
                let (kind, extent) = (count.number(Kind::Stream as usize), self.as_index(extent));
                self.list(0, Block { kind, first: row.start, count, target: row.number, rows: taken, extent });
            };
            b.when(is_sound & row.exists & is_head[own], || {
                b.branch(row.len.le(BLOCK), stream, || self.part(row, row.len.number(0)))
            });
        }
    }

    /// Adds the workgroup's rows to the summary. Returns whether all are sound, and the longest that a stream can take.
    fn survey(&self, rows: &[Row<'b>]) -> (Value<'b>, Value<'b>) {
        let (b, all) = (self.b, Team::workgroup(self.b, Form::Shuffles));
        let least = |one: &[Value<'b>], other: &[Value<'b>]| -> Tuple<'b> {
            one.iter().zip(other).map(|(&one, &other)| one.min(other)).collect()
        };
        let findings = |row: &Row<'b>| {
            let (number, len) = (row.number.min(NONE - 1).resize(Type::U32), row.len.min(NONE).resize(Type::U32));
            let number_if = |condition: Value<'b>| condition.select(number, NONE);
            vec![
                number_if(row.exists & !row.is_sound),
                number_if(row.is_sound & len.eq(0)),
                !len,
                len.le(BLOCK).select(!len, NONE),
            ]
        };
        let own = rows.iter().map(findings).reduce(|one, other| least(&one, &other)).expect("a thread has rows");
        let findings = all.broadcast(b, all.reduce(b, Pairing::Halves, own, least));
        for (word, &finding) in findings[..3].iter().enumerate() {
            self.minima.store(b.thread(), word, &[finding], b.thread().eq(0) & !finding.eq(NONE));
        }
        (findings[0].eq(NONE), !findings[3])
    }

    /// The first row of a later thread that starts a block, for threads that have one of their own.
    fn next_head(&self, own_first: Value<'b>) -> Value<'b> {
        let (b, heads) = (self.b, exchanged_words(Summary::PART_WORDS, THREADS));
        b.reserve_shared(heads + THREADS);
        b.store_shared(b.thread(), heads, own_first);
        b.barrier();
        // The last thread always has one.
        let thread = b.variable((b.thread() + 1).min(THREADS - 1));
        b.repeat_while(
            || !own_first.eq(NONE) & b.load_shared(thread.get(), heads).eq(NONE),
            || thread.set(thread.get() + 1),
        );
        b.load_shared(thread.get(), heads)
    }

    /// Lists the later part of a long row that starts in the window from `entry` on, if there is one.
    fn window(&self, entry: Value<'b>) {
        let (b, low, high) = (self.b, self.b.variable(entry.number(0)), self.b.variable(self.rows));
        b.repeat_while(
            || (low.get() + 1).lt(high.get()),
            || {
                let middle = (low.get() + high.get()) >> 1;
                let starts_in_time = self.offset(middle).0.le(entry);
                low.set(starts_in_time.select(middle, low.get()));
                high.set(starts_in_time.select(high.get(), middle));
            },
        );
        let row = self.row(low.get(), b.truth(true));
        let before = (entry - row.start + (BLOCK_ENTRIES - 1)).div_rem(BLOCK_ENTRIES).0 * BLOCK_ENTRIES;
        b.when(row.start.lt(entry) & before.lt(row.len), || self.part(row, before));
    }

    /// Lists the block of a row after `before` of its entries, and the merges that start with it.
    fn part(&self, row: Row<'b>, before: Value<'b>) {
        let slots = |level: usize, entries: Value<'b>| {
            (0..level).fold(entries.div_rem(BLOCK_ENTRIES).0, |lower, _| lower.div_rem(FAN_IN).0)
        };
        let slot = |level: usize| self.regions.slots[level] + slots(level, row.start * 2) + slots(level, before);
        // It ends the row, or else goes to a slot of `level`.
        let block = |level: usize, kinds: [Kind; 2], first: Value<'b>, count: Value<'b>| {
            let (is_last, count) = (slots(level, row.len - 1).eq(0), count.resize(Type::U32));
            let either = |[last, other]: [usize; 2]| is_last.select(count.number(last), other);
            let (target, extent) = (is_last.select(row.number, slot(level)), is_last.select(row.len, before));
            Block { kind: either(kinds.map(|kind| kind as usize)), first, count, target, rows: either([1, 0]), extent }
        };
        self.list(0, block(0, [Kind::Vector, Kind::Long], row.start + before, (row.len - before).min(BLOCK_ENTRIES)));
        for level in 0..LEVELS {
            let (last, own) = (slots(level, row.len - 1), slots(level, before));
            let starts_one = !last.eq(0) & before.div_rem(slot_entries(level)).1.eq(0) & own.div_rem(FAN_IN).1.eq(0);
            let count = (last + 1 - own).min(FAN_IN);
            self.b.when(starts_one, || {
                self.list(1 + level, block(level + 1, [Kind::LastMerge, Kind::Merge], slot(level), count))
            });
        }
    }

    /// Only bad offsets can fill a region.
    fn list(&self, region: usize, block: Block<'b>) {
        let earlier = self.counts.load(self.b.thread().number(0), region, 1, self.b.truth(true)).get(0) + 1;
        let number = self.regions.blocks[region] + self.as_index(earlier);
        block.store(self.table, number, number.lt(self.regions.blocks[region + 1]));
    }
}

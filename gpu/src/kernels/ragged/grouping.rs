//! Groups entries by their indices, without changing their order within a group: a merge sort, and a search for each row.

use foldsmith_balancer::segments::THREADS;
use foldsmith_balancer::selection::SortedTile;
use foldsmith_jit::scalar::Type;

use super::Summary;
use super::entries::rebased;
use crate::blocks::Sorter;
use crate::ir::{Array, Builder, Kernel, Subgroups, Tuple, Value};

/// The sorted runs that one launch merges into one.
pub const MERGED_RUNS: usize = 4;

/// The launches of a grouping. A *sorted pair* is two buffers of `U32`s: the rows that the entries name, and the entries'
/// positions. The parameters are `U32`s: the number of entries, and then those that are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grouping {
    /// Sorts each tile. An index that is out of range counts as the row after the last.
    ///
    /// Buffers: the indices, of this type, and a sorted pair. Parameters: the rows, and the indices' base.
    Tiles(Type, SortedTile),
    /// Merges [`MERGED_RUNS`] runs at a time, with a thread for each entry.
    ///
    /// Buffers: a sorted pair, and the pair to write. Parameters: the length of a run, which is a power of two.
    Merge,
    /// Finds where each row starts and where the last ends, with a thread for each. It also prepares for their analysis: it
    /// empties the table's blocks, with a thread for each word, and starts the [`Summary`].
    ///
    /// Buffers: a sorted pair, the offsets, the blocks, the summary and the status word. Parameters: the rows, the words of
    /// the blocks, and 1 if there is a status word.
    Offsets,
}

impl Grouping {
    pub(in crate::kernels) fn build(self, subgroups: Subgroups) -> Kernel {
        match self {
            Self::Tiles(ty, tile) => Builder::build(tile.threads(), subgroups, |b| sort_tile(b, ty, tile)),
            Self::Merge => Builder::build(THREADS, subgroups, merge),
            Self::Offsets => Builder::build(THREADS, subgroups, find_offsets),
        }
    }
}

fn sort_tile(b: &Builder, ty: Type, tile: SortedTile) {
    let (indices, sorted) = (b.input(ty), [Type::U32; 2].map(|ty| b.output(ty)));
    let [entries, rows, base] = [Type::U32; _].map(|ty| b.parameter(ty));
    let sorter = Sorter::new(b, tile, sorted.len());
    let own: Vec<_> = sorter.own_places().into_iter().map(|place| (place, b.group() * tile.keys + place)).collect();
    let given: Tuple = own.iter().map(|&(_, entry)| indices.load(entry, 0, 1, entry.lt(entries)).get(0)).collect();
    b.issue_loads();
    for (&(place, entry), given) in own.iter().zip(given) {
        let (row, is_within) = rebased(given, base, rows);
        sorter.store(place, &[(entry.lt(entries) & is_within).select(row, rows), entry]);
    }
    sorter.sort();
    for (place, entry) in own {
        sorted.iter().zip(sorter.load(place)).for_each(|(to, word)| to.store(entry, 0, &[word], entry.lt(entries)));
    }
}

fn merge(b: &Builder) {
    let (from, to) = ([Type::U32; 2].map(|ty| b.input(ty)), [Type::U32; 2].map(|ty| b.output(ty)));
    let [entries, run] = [Type::U32; _].map(|ty| b.parameter(ty));
    let entry = b.group() * THREADS + b.thread();
    b.when(entry.lt(entries), || {
        let pair = from.map(|words| words.load(entry, 0, 1, b.truth(true)).get(0));
        let (own_run, first) = (entry & !(run - 1), entry & !(run * MERGED_RUNS - 1));
        let search = |further: usize| {
            let start = first + ((own_run + run * further) & (run * MERGED_RUNS - 1));
            // Of the entries that name the same row, those of earlier runs come first.
            let limit = start.lt(own_run).select(pair[0] + 1, pair[0]);
            Search { start, len: (entries.max(start) - start).min(run), limit }
        };
        let before = count_below(b, from[0], &(1..MERGED_RUNS).map(search).collect::<Vec<_>>(), run);
        let place = before.into_iter().fold(first + entry - own_run, |place, count| place + count);
        to.iter().zip(pair).for_each(|(to, word)| to.store(place, 0, &[word], b.truth(true)));
    });
}

fn find_offsets(b: &Builder) {
    let [sorted, positions] = [Type::U32; _].map(|ty| b.input(ty));
    let [offsets, blocks, summary, status] = [Type::U32; _].map(|ty| b.output(ty));
    let [entries, rows, block_words, reports] = [Type::U32; _].map(|ty| b.parameter(ty));
    let (row, zero, always) = (b.group() * THREADS + b.thread(), rows.number(0), b.truth(true));
    blocks.store(row, 0, &[zero], row.lt(block_words));
    b.when(row.le(rows), || {
        let start = count_below(b, sorted, &[Search { start: zero, len: entries, limit: row }], entries)[0];
        offsets.store(row, 0, &[start], always);
        b.when(row.eq(rows), || {
            // The entries whose indices are out of range come after the last row, in their own order.
            let has_bad = start.lt(entries);
            let first_bad = has_bad.select(positions.load(start, 0, 1, has_bad).get(0), !zero);
            (0..Summary::BAD_ENTRY_WORD).for_each(|word| summary.store(zero, word, &[!zero], always));
            summary.store(zero, Summary::BAD_ENTRY_WORD, &[first_bad], always);
            status.store(zero, 0, &[first_bad], reports.eq(1));
        });
    });
}

/// Asks how many of `len` sorted numbers are below `limit`.
struct Search<'b> {
    start: Value<'b>,
    len: Value<'b>,
    limit: Value<'b>,
}

/// Runs binary searches side by side, so that their loads overlap. None has more than `longest` numbers.
fn count_below<'b>(b: &'b Builder, sorted: Array<'b>, searches: &[Search<'b>], longest: Value<'b>) -> Tuple<'b> {
    // Each count is known to lie from its variable up to `width` more.
    let (width, counts) = (b.variable(longest), b.variables(&vec![longest.number(0); searches.len()]));
    b.repeat_while(
        || !width.get().eq(0),
        || {
            let step = (width.get() + 1) >> 1;
            let tried: Tuple = counts.iter().map(|count| count.get() + step).collect();
            let load = |(search, &count): (&Search<'b>, &Value<'b>)| {
                sorted.load(search.start + count - 1, 0, 1, count.le(search.len)).get(0)
            };
            let last: Tuple = searches.iter().zip(&tried).map(load).collect();
            b.issue_loads();
            for (((search, count), tried), last) in searches.iter().zip(&counts).zip(tried).zip(last) {
                count.set((tried.le(search.len) & last.lt(search.limit)).select(tried, count.get()));
            }
            width.set(width.get() - step);
        },
    );
    counts.iter().map(|count| count.get()).collect()
}

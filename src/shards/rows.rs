//! Which rows a state holds.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rpds::RedBlackTreeMapSync;

use crate::Error;
use crate::error::ensure;

/// The most ranges that a message lists.
const LISTED: usize = 4;

#[derive(Clone)]
pub(super) struct IndexRanges {
    /// The end of each range, by its start. None is empty, and none touches the next. Clones share the tree.
    ranges: RedBlackTreeMapSync<usize, usize>,
    /// The same ranges, once a caller has asked for a slice of them.
    slice: OnceLock<Arc<[Range<usize>]>>,
    /// Where the furthest shard ends, even if it is empty.
    pub end: usize,
    /// The rows of the whole array, if a shard has named them. Not below `end`.
    pub total: Option<usize>,
}

impl IndexRanges {
    pub fn new(ranges: impl IntoIterator<Item = Range<usize>>, end: usize, total: Option<usize>) -> Self {
        let ranges = ranges.into_iter().map(|range| (range.start, range.end)).collect();
        Self { ranges, slice: OnceLock::new(), end, total }
    }

    pub fn of_shard(range: Range<usize>, total: Option<usize>) -> Result<Self, Error> {
        if let Some(total) = total {
            ensure!(range.end <= total, Shape, "rows {range:?} reach past the total of {total}");
        }
        let end = range.end;
        Ok(Self::new(Some(range).filter(|range| !range.is_empty()), end, total))
    }

    /// In ascending order.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.ranges.iter().map(|(&start, &end)| start..end)
    }

    pub fn as_slice(&self) -> &[Range<usize>] {
        self.slice.get_or_init(|| self.ranges().collect())
    }

    /// The rows of the whole array, as far as they are known.
    pub fn extent(&self) -> usize {
        self.total.unwrap_or(self.end)
    }

    /// The rows of both sides, which must not overlap. The time depends on the side that has fewer ranges.
    pub fn union(&self, other: &Self) -> Result<Self, Error> {
        for (a, b) in [(self, other), (other, self)] {
            let Some(total) = b.total else { continue };
            ensure!(a.end <= total, Shape, "{a} reach past the total of {total} that {b} name");
            let own = a.total.unwrap_or(total);
            ensure!(own == total, Shape, "{a} name a total of {own}, but {b} name {total}");
        }
        let (more, fewer) = if self.ranges.size() >= other.ranges.size() { (self, other) } else { (other, self) };
        let mut ranges = more.ranges.clone();
        for new in fewer.ranges() {
            let before = ranges.range(..new.start).next_back().map(|(&start, &end)| start..end);
            let after = ranges.range(new.start..).next().map(|(&start, &end)| start..end);
            let mut joined = new.clone();
            for held in before.into_iter().chain(after).filter(|held| held.start <= new.end && new.start <= held.end) {
                let shared = held.start.max(new.start)..held.end.min(new.end);
                ensure!(shared.is_empty(), Shape, "the states overlap: rows {shared:?} are in both");
                ranges.remove_mut(&held.start);
                joined = joined.start.min(held.start)..joined.end.max(held.end);
            }
            ranges.insert_mut(joined.start, joined.end);
        }
        Ok(Self { ranges, slice: OnceLock::new(), end: self.end.max(other.end), total: self.total.or(other.total) })
    }

    pub fn check_complete(&self) -> Result<(), Error> {
        let starts = [0].into_iter().chain(self.ranges().map(|range| range.end));
        let ends = self.ranges().map(|range| range.start).chain([self.extent()]);
        let gaps: Vec<_> = starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect();
        ensure!(gaps.is_empty(), Shape, "the state has a gap: rows {} are missing", list(&gaps));
        Ok(())
    }
}

fn list(ranges: &[Range<usize>]) -> String {
    let listed: Vec<String> = ranges.iter().take(LISTED).map(|range| format!("{range:?}")).collect();
    match ranges.len() - listed.len() {
        0 => listed.join(", "),
        more => format!("{} and {more} more range(s)", listed.join(", ")),
    }
}

impl fmt::Display for IndexRanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ranges.is_empty() {
            write!(f, "rows {0}..{0}", self.end)
        } else {
            write!(f, "rows {}", list(self.as_slice()))
        }
    }
}

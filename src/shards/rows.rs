//! Which rows a state holds.

use std::fmt;
use std::ops::Range;

use crate::Error;
use crate::error::ensure;

/// The most ranges that a message lists.
const LISTED: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct Rows {
    /// Ascending. None is empty, and none touches the next.
    pub ranges: Vec<Range<usize>>,
    /// Where the furthest shard ends, even if it is empty.
    pub end: usize,
    /// The rows of the whole array, if a shard has named them. Not below `end`.
    pub total: Option<usize>,
}

impl Rows {
    pub fn of_shard(range: Range<usize>, total: Option<usize>) -> Result<Self, Error> {
        if let Some(total) = total {
            ensure!(range.end <= total, Shape, "rows {range:?} reach past the total of {total}");
        }
        Ok(Self { end: range.end, total, ranges: Vec::from_iter(Some(range).filter(|range| !range.is_empty())) })
    }

    /// The rows of the whole array, as far as they are known.
    pub fn extent(&self) -> usize {
        self.total.unwrap_or(self.end)
    }

    pub fn union(&self, other: &Self) -> Result<Self, Error> {
        for (a, b) in [(self, other), (other, self)] {
            let Some(total) = b.total else { continue };
            ensure!(a.end <= total, Shape, "{a} reach past the total of {total} that {b} name");
            let own = a.total.unwrap_or(total);
            ensure!(own == total, Shape, "{a} name a total of {own}, but {b} name {total}");
        }
        let mut sorted = [&self.ranges[..], &other.ranges].concat();
        sorted.sort_by_key(|range| range.start);
        let mut ranges: Vec<Range<usize>> = Vec::with_capacity(sorted.len());
        for range in sorted {
            match ranges.last_mut() {
                Some(last) if last.end >= range.start => {
                    let shared = range.start..range.end.min(last.end);
                    ensure!(shared.is_empty(), Shape, "the states overlap: rows {shared:?} are in both");
                    last.end = range.end;
                }
                _ => ranges.push(range),
            }
        }
        Ok(Self { ranges, end: self.end.max(other.end), total: self.total.or(other.total) })
    }

    pub fn check_complete(&self) -> Result<(), Error> {
        let starts = [0].into_iter().chain(self.ranges.iter().map(|range| range.end));
        let ends = self.ranges.iter().map(|range| range.start).chain([self.extent()]);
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

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ranges.is_empty() {
            write!(f, "rows {0}..{0}", self.end)
        } else {
            write!(f, "rows {}", list(&self.ranges))
        }
    }
}

//! An analysis in words.

use std::fmt;

use super::{Analysis, Block, Kind};

/// The blocks that are listed one by one.
const LISTED: usize = 12;

impl fmt::Display for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, longest, slots, .. } = self;
        writeln!(f, "{rows} rows, {} entries, the longest row {longest}", self.entries.len())?;
        for kind in [Kind::Stream, Kind::Vector, Kind::Long] {
            let own = || self.blocks.iter().filter(move |block| block.kind == kind);
            let starts_a_row = |block: &Block| usize::from(kind == Kind::Long && block.extent == 0);
            let rows: usize = own().map(|block| block.rows + starts_a_row(block)).sum();
            let entries: usize = own().map(|block| block.count).sum();
            writeln!(f, "{}: {} blocks, {rows} rows, {entries} entries", name(kind), own().count())?;
        }
        if !self.merges.is_empty() {
            writeln!(f, "merges: {slots} partial results, in {} level(s)", self.merges.len())?;
        }
        let mut row = 0;
        for (number, block) in self.blocks.iter().enumerate().take(LISTED) {
            let is_continued = block.kind == Kind::Long && block.extent > 0;
            let first = row - usize::from(is_continued);
            row = first + block.rows.max(1);
            let entries = block.first..block.first + block.count;
            writeln!(f, "  block {number}: {}, rows {:?}, entries {entries:?}", name(block.kind), first..row)?;
        }
        match self.blocks.len().saturating_sub(LISTED) {
            0 => Ok(()),
            others => writeln!(f, "  and {others} more"),
        }
    }
}

fn name(kind: Kind) -> String {
    format!("{kind:?}").to_lowercase()
}

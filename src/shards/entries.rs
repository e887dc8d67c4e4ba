//! The entries of a state, in order. Neighbours are joined as soon as they can be.

use rpds::RedBlackTreeMapSync;

use super::code::Reduction;
use super::entry::Entry;
use crate::Error;

/// Entries by their first position. Clones share the tree, so a merge works on a clone and pays only for the entries that it touches.
#[derive(Clone, Default)]
pub(super) struct Entries(RedBlackTreeMapSync<usize, Entry>);

impl Entries {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.0.values()
    }

    /// The entries of both sets, which must share no position. The time depends on the size of the smaller set.
    pub fn union(&self, reduction: Reduction<'_>, other: &Self) -> Result<Self, Error> {
        let (more, fewer) = if self.0.size() >= other.0.size() { (self, other) } else { (other, self) };
        fewer.iter().try_fold(more.clone(), |entries, entry| entries.with(reduction, entry.clone()))
    }

    /// Adds an entry, and joins it to its neighbours for as long as that completes a block or a subtree.
    pub fn with(mut self, reduction: Reduction<'_>, mut entry: Entry) -> Result<Self, Error> {
        while let Some((neighbour, joined)) = self.join_neighbour(reduction, &entry)? {
            self.0.remove_mut(&neighbour);
            entry = joined.compacted(reduction)?;
        }
        self.0.insert_mut(entry.positions.start, entry.compacted(reduction)?);
        Ok(self)
    }

    /// The first position of a neighbour that `entry` joins, and the entry that they make.
    fn join_neighbour(&self, reduction: Reduction<'_>, entry: &Entry) -> Result<Option<(usize, Entry)>, Error> {
        let (start, end) = (entry.positions.start, entry.positions.end);
        if let Some((&first, before)) = self.0.range(..start).next_back()
            && before.positions.end == start
            && let Some(joined) = before.joined(reduction, entry)?
        {
            return Ok(Some((first, joined)));
        }
        let Some(after) = self.0.get(&end) else { return Ok(None) };
        Ok(entry.joined(reduction, after)?.map(|joined| (end, joined)))
    }
}

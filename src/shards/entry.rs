//! The pieces of a state.

use std::ops::Range;
use std::sync::Arc;

use foldsmith_balancer::BLOCK;

use super::problem::Problem;
use crate::Error;
use crate::error::error;

/// One state for each result or, if the entry is loose, one element for each position and result.
///
/// A block that arrives bit by bit is held as several loose entries until it is whole, so that it is copied only once.
#[derive(Clone)]
pub(super) struct Entry {
    pub positions: Range<usize>,
    /// By word, then position, then result. It never changes, so a merge that fails has harmed nothing.
    pub data: Arc<Vec<u8>>,
}

impl Entry {
    pub fn new(positions: Range<usize>, data: Vec<u8>) -> Self {
        Self { positions, data: Arc::new(data) }
    }
}

/// Groups entries as the format has them: loose neighbours in one block together, and any other alone.
pub(super) fn grouped<'a>(problem: &Problem, entries: &'a [Entry]) -> impl DoubleEndedIterator<Item = &'a [Entry]> {
    // Only loose entries end inside a block.
    let has_blocks = !problem.typed.is_exact();
    entries.chunk_by(move |a, b| {
        has_blocks && a.positions.end == b.positions.start && !a.positions.end.is_multiple_of(BLOCK)
    })
}

pub(super) fn positions_of(group: &[Entry]) -> Range<usize> {
    group[0].positions.start..group[group.len() - 1].positions.end
}

/// Appends the data that a group would have as one entry.
pub(super) fn concatenate(problem: &Problem, group: &[Entry], into: &mut Vec<u8>) {
    let words = if group.len() == 1 { 1 } else { problem.element().count };
    for word in 0..words {
        for Entry { data, .. } in group {
            let column = data.len() / words;
            into.extend_from_slice(&data[word * column..][..column]);
        }
    }
}

pub(super) fn data_bytes(entries: &[Entry]) -> usize {
    entries.iter().map(|entry| entry.data.len()).sum()
}

/// An empty buffer with room for `bytes`.
pub(super) fn reserved(bytes: usize) -> Result<Vec<u8>, Error> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(bytes).map_err(|_| error!(Memory, "no memory for {bytes} bytes of a shard's state"))?;
    Ok(buffer)
}

pub(super) fn zeroed(bytes: usize) -> Result<Vec<u8>, Error> {
    let mut buffer = reserved(bytes)?;
    buffer.resize(bytes, 0);
    Ok(buffer)
}

//! The pieces of a state.

use std::ops::Range;
use std::sync::Arc;

use foldsmith_balancer::BLOCK;

use super::arithmetic::Arithmetic;
use super::code::Reduction;
use super::loose::{Loose, WAITING_BYTES};
use crate::Error;
use crate::error::error;

/// A buffer is immutable, so states can share it, and a merge that fails has changed nothing.
pub(super) type Buffer = Arc<Vec<u8>>;

/// The part of a state that covers some consecutive positions.
#[derive(Clone)]
pub(super) struct Entry {
    pub positions: Range<usize>,
    pub content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    /// The reduced states, as `[word, result]`. They cover an aligned subtree of blocks or, for an exact reducer, any range.
    States(Buffer),
    Loose(Loose),
}

impl Entry {
    /// The one entry that this and the adjacent `later` make, if they make one.
    pub fn joined(&self, reduction: Reduction<'_>, later: &Self) -> Result<Option<Self>, Error> {
        let (a, b) = (&self.positions, &later.positions);
        let positions = a.start..b.end;
        let are_halves = a.len() == b.len() && a.start.is_multiple_of(positions.len());
        let content = match (&self.content, &later.content) {
            (Content::States(earlier), Content::States(later)) if are_halves || reduction.problem.typed.is_exact() => {
                let merge = reduction.kernel(Arithmetic::Merge)?;
                Content::States(merge.apply(&[earlier.into(), later.into()], reduction.problem.results())?)
            }
            (Content::Loose(earlier), Content::Loose(later)) if !a.end.is_multiple_of(BLOCK) => {
                Content::Loose(earlier.followed_by(later))
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { positions, content }))
    }

    /// Shrinks a loose entry: a complete block is reduced to its states, and many waiting elements are folded into lanes.
    pub fn compacted(self, reduction: Reduction<'_>) -> Result<Self, Error> {
        let Self { positions, content } = self;
        let content = match content {
            Content::Loose(loose) if positions.len() == BLOCK => {
                Content::States(loose.into_states(reduction, &positions)?)
            }
            Content::Loose(loose)
                if loose.element_bytes() >= WAITING_BYTES && reduction.problem.keeps_lanes(&positions) =>
            {
                Content::Loose(Loose { lanes: Some(loose.into_lanes(reduction)?), pieces: Vec::new() })
            }
            content => content,
        };
        Ok(Self { positions, content })
    }

    /// The reduced states of the entry. A loose entry must be the last of the array, since its block is closed here.
    pub fn states(&self, reduction: Reduction<'_>) -> Result<Buffer, Error> {
        match &self.content {
            Content::States(states) => Ok(states.clone()),
            Content::Loose(loose) => loose.clone().into_states(reduction, &self.positions),
        }
    }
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

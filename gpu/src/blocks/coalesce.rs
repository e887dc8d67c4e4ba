//! Merges the adjacent requests of a subgroup's lanes, with shuffles and ballots alone.

use foldsmith_jit::scalar::Type::{F32, I32, U32};

use super::Lanes;
use crate::ir::{Builder, Subgroups, Value};

/// What one lane wants moved. The two starts and the size count the same unit, and are all `U32` or all `U64`.
#[derive(Clone, Copy)]
pub struct Request<'b> {
    /// A mask that says whether the lane has a request. If it has none, the other fields are meaningless.
    pub is_active: Value<'b>,
    /// An integer that identifies the memories that the range moves between.
    pub peer: Value<'b>,
    /// The start of the range that is read.
    pub source: Value<'b>,
    /// The start of the range that is written.
    pub destination: Value<'b>,
    /// The length of both.
    pub size: Value<'b>,
}

impl<'b> Request<'b> {
    /// A lane joins the one below it if both are active, their peers are equal, and both ranges of that one end where
    /// its own begin. The first lane of each run is left with a request for all of it, and the others are inactive.
    ///
    /// Every thread of the subgroup must take part. A request whose end does not fit its type stays alone, and without
    /// subgroups all do.
    #[must_use]
    pub fn coalesced(self, b: &'b Builder) -> Self {
        if b.subgroups == Subgroups::Absent {
            return self;
        }
        let (lanes, Self { is_active, peer, source, destination, size }) = (Lanes::whole(b), self);
        let (lane, source_end, destination_end) = (lanes.lane(), source + size, destination + size);
        let may_join = is_active & source.le(source_end) & destination.le(destination_end);
        let below = lanes.up(&[may_join.select(lane.number(1), 0), peer, source_end, destination_end], lane.number(1));
        let continues = below[0].eq(1) & below[1].eq(peer) & below[2].eq(source) & below[3].eq(destination);
        let joins = may_join & continues & !lane.eq(0);

        // A lane without a thread is clear in a ballot, so it ends a run too.
        let last = next_clear(lanes.ballot(joins), lane) - 1;
        // A run has no gaps, so its size needs no sum.
        let size = lanes.shuffle(&[source_end], last)[0] - source;
        Self { is_active: is_active & !joins, size, ..self }
    }
}

/// The first lane above `lane` whose bit is clear in a ballot, or 64.
fn next_clear<'b>([low, high]: [Value<'b>; 2], lane: Value<'b>) -> Value<'b> {
    // The IR shifts only by constants.
    let shift = |mask: Value<'b>, by: u8| (lane & usize::from(by)).eq(0).select(mask, mask << by);
    let above = [1, 2, 4, 8, 16].into_iter().fold(!lane.number(1), shift);
    let is_low = lane.lt(32);
    let in_low = trailing_zeros(is_low.select(!low & above, 0));
    let in_high = trailing_zeros(is_low.select(!high, !high & above));
    in_low.lt(32).select(in_low, in_high + 32)
}

/// The exponent of the lowest set bit as a float, or 32 if there is none.
fn trailing_zeros(word: Value<'_>) -> Value<'_> {
    let lowest = (word & (!word + 1)).bitcast(I32).convert(F32).bitcast(U32);
    (((lowest >> F32.fraction_bits()) & 0xff) - 127).min(32)
}

//! Moves values of any size among the lanes of an AMD wavefront, by DPP and by swizzles.

use foldsmith_jit::scalar::Type::U32;

use crate::ir::{Builder, Dpp, DppPattern, Op, Packet, SWIZZLED_LANES, Subgroups, Swizzle, Tuple, Value};

/// A subgroup that has AMD's moves. Every thread of it must take part in each call.
#[derive(Clone, Copy)]
pub struct Wavefront<'b> {
    builder: &'b Builder,
    size: usize,
}

impl<'b> Wavefront<'b> {
    /// `None` if the device's subgroups are of another kind.
    pub fn of(builder: &'b Builder) -> Option<Self> {
        if let Subgroups::Wavefronts(size) = builder.subgroups { Some(Self { builder, size }) } else { None }
    }

    /// The values of the lane that `dpp` names. A lane that it does not write gets `old`, which has the same types.
    ///
    /// # Panics
    /// If wavefronts of this size lack the pattern.
    pub fn dpp(self, values: &[Value<'b>], old: &[Value<'b>], dpp: Dpp) -> Tuple<'b> {
        assert!(dpp.pattern.exists_for(self.size), "wavefronts of {} lack {:?}", self.size, dpp.pattern);
        let old = Packet::of(old).words;
        let moved = |(&word, &old): (&Value<'b>, &Value<'b>)| self.builder.fresh(Op::Dpp(dpp), U32, &[word, old]);
        Packet::of(values).through(|words| words.iter().zip(&old).map(moved).collect())
    }

    /// The values of the lane that `swizzle` names, or zeros if that lane has no thread.
    pub fn swizzle(self, values: &[Value<'b>], swizzle: Swizzle) -> Tuple<'b> {
        let moved = |&word: &Value<'b>| self.builder.fresh(Op::Swizzle(swizzle), U32, &[word]);
        Packet::of(values).through(|words| words.iter().map(moved).collect())
    }

    /// One level of a tree: each lane whose number lacks the bit `distance` gets the values of the lane that far above.
    /// `None` if neither move reaches so far.
    ///
    /// rocPRIM's reduction is a fixed sequence of these moves, which joins neighbours first. The order of a block joins
    /// its halves first, so here each level has a move that suits any sequence.
    pub(super) fn partners(self, values: &[Value<'b>], distance: usize) -> Option<Tuple<'b>> {
        match distance {
            ..16 => Some(self.dpp(values, values, Dpp::of(DppPattern::RowShiftLeft(distance as u8)))),
            16 => Some(self.swizzle(values, Swizzle::Masks { and: 0x1f, or: 0, xor: 16 })),
            _ => None,
        }
    }

    /// The values of the lane whose number is this one's without the bits of `cleared`. `None` if neither move reaches it.
    pub(super) fn leaders(self, values: &[Value<'b>], cleared: usize) -> Option<Tuple<'b>> {
        let kept = !cleared as u8;
        match cleared {
            ..4 => Some(self.dpp(values, values, Dpp::of(DppPattern::Quad([0, 1, 2, 3].map(|lane| lane & kept))))),
            4..SWIZZLED_LANES => Some(self.swizzle(values, Swizzle::Masks { and: kept & 0x1f, or: 0, xor: 0 })),
            _ => None,
        }
    }
}

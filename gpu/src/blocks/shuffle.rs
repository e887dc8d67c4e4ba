//! Moves values of any size among the lanes of a subgroup.

use foldsmith_jit::scalar::Type;

use crate::ir::{Builder, Op, Packet, Subgroups, Tuple, Value};

/// A subgroup, cut into logical ones of equal width. Every thread of the subgroup must take part in each call, and
/// what comes from a lane that has no thread is unspecified.
#[derive(Clone, Copy)]
pub struct Lanes<'b> {
    builder: &'b Builder,
    width: Value<'b>,
}

impl<'b> Lanes<'b> {
    /// Whole subgroups.
    ///
    /// # Panics
    /// If the device has none.
    pub fn whole(builder: &'b Builder) -> Self {
        assert_ne!(builder.subgroups, Subgroups::Absent, "shuffles need subgroups");
        Self { builder, width: builder.subgroup_size() }
    }

    /// Logical subgroups of `width` lanes: a power of two, and no more than a subgroup has.
    pub fn of_width(builder: &'b Builder, width: usize) -> Self {
        assert!(width.is_power_of_two(), "a width of {width} is no power of two");
        Self { width: builder.thread().number(width), ..Self::whole(builder) }
    }

    /// This thread's place in its logical subgroup.
    pub fn lane(self) -> Value<'b> {
        self.builder.thread() & (self.width - 1)
    }

    /// The place of that subgroup's first lane in the real one.
    fn first(self) -> Value<'b> {
        (self.builder.thread() & (self.builder.subgroup_size() - 1)) - self.lane()
    }

    /// The values of lane `source`, which wraps in the width.
    pub fn shuffle(self, values: &[Value<'b>], source: Value<'b>) -> Tuple<'b> {
        let source = self.first() + (source & (self.width - 1));
        let from_there = |&word: &Value<'b>| self.builder.fresh(Op::Shuffle, Type::U32, &[word, source]);
        Packet::of(values).through(|words| words.iter().map(from_there).collect())
    }

    /// The values of the lane `distance` below, or this lane's own if there is none.
    pub fn up(self, values: &[Value<'b>], distance: Value<'b>) -> Tuple<'b> {
        let lane = self.lane();
        self.shuffle(values, distance.le(lane).select(lane - distance, lane))
    }

    /// The values of the lane `distance` above, or this lane's own if there is none.
    pub fn down(self, values: &[Value<'b>], distance: Value<'b>) -> Tuple<'b> {
        let lane = self.lane();
        self.shuffle(values, distance.lt(self.width - lane).select(lane + distance, lane))
    }

    /// The values of the lane whose number differs in the bits of `mask`, or this lane's own if there is none.
    pub fn xor(self, values: &[Value<'b>], mask: Value<'b>) -> Tuple<'b> {
        let lane = self.lane();
        self.shuffle(values, mask.lt(self.width).select(lane ^ mask, lane))
    }

    /// A bit for each lane of the real subgroup where `condition` holds: lanes 0 to 31, and lanes 32 to 63.
    pub fn ballot(self, condition: Value<'b>) -> [Value<'b>; 2] {
        [0, 1].map(|half| self.builder.fresh(Op::Ballot(half), Type::U32, &[condition]))
    }

    /// Whether `condition` holds in any lane of the real subgroup.
    pub fn any(self, condition: Value<'b>) -> Value<'b> {
        let [low, high] = self.ballot(condition);
        !(low | high).eq(0)
    }
}

//! Reduces one tuple from each of several threads, in a tree that does not depend on the subgroup size.

use crate::blocks::Lanes;
use crate::ir::{Builder, Packet, Tuple, Value};

/// The workgroup memory that every device has.
const SHARED_WORDS: usize = 4096;

/// Between threads this far apart, a join leaves whole subgroups idle, so it pays to branch around it.
const IDLE_DISTANCE: usize = 32;

/// How tuples get from thread to thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// By shuffles within a subgroup, and through workgroup memory between subgroups.
    Shuffles,
    /// Through workgroup memory alone.
    Memory,
}

/// The two trees of the documented order. A member without a partner moves up a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// The lower half with the upper half, as for the lanes of a block.
    Halves,
    /// Each with the next, as for the states of blocks.
    Neighbours,
}

/// Threads that reduce together. The workgroup may hold many teams, all of whose threads take part in each call.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// The threads in a team. Unless `members * stride` is the whole workgroup, it is a power of two.
    pub members: usize,
    /// The distance from one member to the next, in threads: a power of two.
    pub stride: usize,
    /// How they exchange tuples.
    pub form: Form,
}

impl Team {
    /// The whole workgroup.
    pub fn workgroup(b: &Builder, form: Form) -> Self {
        Self { members: b.threads(), stride: 1, form }
    }

    /// This thread's place in its team.
    pub fn member(self, b: &Builder) -> Value<'_> {
        b.thread().div_rem(self.stride).0 & (self.members.next_power_of_two() - 1)
    }

    /// Joins the members' tuples, with the lower member on the left. Only member 0 gets the result.
    pub fn reduce<'b>(
        self,
        b: &'b Builder,
        pairing: Pairing,
        mut own: Tuple<'b>,
        join: impl Fn(&[Value<'b>], &[Value<'b>]) -> Tuple<'b>,
    ) -> Tuple<'b> {
        let levels = self.members.next_power_of_two().ilog2();
        for level in 0..levels {
            let distance = 1 << if pairing == Pairing::Halves { levels - 1 - level } else { level };
            let has_partner = if self.members.is_power_of_two() {
                b.truth(true)
            } else {
                (self.member(b) + distance).lt(self.members)
            };
            let partner = has_partner.select(b.thread() ^ (distance * self.stride), b.thread());
            let theirs = self.fetch(b, &own, partner, 2 * distance * self.stride);
            own = if distance * self.stride < IDLE_DISTANCE {
                has_partner.select_all(&join(&own, &theirs), &own)
            } else {
                let still_counts = if pairing == Pairing::Halves {
                    self.member(b).lt(distance)
                } else {
                    (self.member(b) & (2 * distance - 1)).eq(0)
                };
                b.either(has_partner & still_counts, &own, || join(&own, &theirs), || own.clone())
            };
        }
        own
    }

    /// The tuple of member 0, for all.
    pub fn broadcast<'b>(self, b: &'b Builder, own: Tuple<'b>) -> Tuple<'b> {
        if self.members == 1 {
            return own;
        }
        self.fetch(b, &own, b.thread() - self.member(b) * self.stride, self.members.next_power_of_two() * self.stride)
    }

    /// The tuple of thread `source`, which lies in the same aligned `span` of threads as this one.
    fn fetch<'b>(self, b: &'b Builder, own: &[Value<'b>], source: Value<'b>, span: usize) -> Tuple<'b> {
        let is_near = b.truth(self.form == Form::Shuffles) & b.thread().number(span).le(b.subgroup_size());
        Packet::of(own).through(|words| {
            b.either(is_near, words, || Lanes::whole(b).shuffle(words, source), || through_memory(b, words, source))
        })
    }
}

/// How much of the start of workgroup memory teams use for tuples of `words`.
pub(crate) fn exchanged_words(words: usize, threads: usize) -> usize {
    words.min(SHARED_WORDS / threads) * threads
}

/// A large tuple goes in several rounds.
fn through_memory<'b>(b: &'b Builder, words: &[Value<'b>], source: Value<'b>) -> Tuple<'b> {
    let threads = b.threads();
    let mut fetched = Tuple::new();
    for round in words.chunks(SHARED_WORDS / threads) {
        b.reserve_shared(exchanged_words(round.len(), threads));
        // The first barrier waits for those who still read what an earlier round left.
        b.barrier();
        round.iter().enumerate().for_each(|(row, &word)| b.store_shared(b.thread(), row * threads, word));
        b.barrier();
        fetched.extend((0..round.len()).map(|row| b.load_shared(source, row * threads)));
    }
    fetched
}

//! Reduces one tuple from each of several threads, in a tree that does not depend on the subgroup size.

use foldsmith_balancer::grid::tuning::GATHERED_WORDS;

use crate::blocks::{Lanes, Wavefront};
use crate::ir::{Builder, Packet, Tuple, Value};

/// The words of workgroup memory that every device has.
const SHARED_WORDS: usize = 4096;

/// Between threads this far apart, a join leaves whole subgroups idle, so it pays to branch around it.
const IDLE_DISTANCE: usize = 32;

/// How tuples get from thread to thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// By shuffles within a subgroup, and through workgroup memory between subgroups. A wavefront has cheaper moves for
    /// most of those shuffles.
    Shuffles,
    /// Through workgroup memory alone.
    Memory,
}

/// The two trees of the documented order. A member without a partner moves up a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// The lower half with the upper half, as for the lanes of a block.
    Halves,
    /// Each member with its neighbour, as for the states of blocks.
    Neighbours,
}

impl Pairing {
    /// Joins tuples that one thread holds.
    pub(crate) fn join<'b>(
        self,
        mut tuples: Vec<Tuple<'b>>,
        join: impl Fn(&[Value<'b>], &[Value<'b>]) -> Tuple<'b>,
    ) -> Tuple<'b> {
        while tuples.len() > 1 {
            if self == Self::Halves {
                let upper = tuples.split_off(tuples.len().next_power_of_two() / 2);
                tuples.iter_mut().zip(upper).for_each(|(lower, upper)| *lower = join(lower, &upper));
            } else {
                let parent = |pair: &[Tuple<'b>]| pair.get(1).map_or(pair[0].clone(), |next| join(&pair[0], next));
                tuples = tuples.chunks(2).map(parent).collect();
            }
        }
        tuples.remove(0)
    }
}

/// Threads that reduce together. The workgroup may hold many teams, all of whose threads take part in each call.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// The number of threads in a team. It is a power of two, unless `members * stride` is the whole workgroup.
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
        let distances: Vec<usize> =
            (0..levels).map(|level| 1 << if pairing == Pairing::Halves { levels - 1 - level } else { level }).collect();
        let words = Packet::of(&own).words.len().max(1);
        let fits = self.members.is_power_of_two() && words * b.threads() <= SHARED_WORDS;
        let together = if fits { (GATHERED_WORDS / words).max(2).ilog2() as usize } else { 1 };
        let is_far = |distance: usize| self.is_near(b, 2 * distance * self.stride).as_truth() == Some(false);
        for alike in distances.chunk_by(|&one, &next| is_far(one) && is_far(next)) {
            for distances in alike.chunks(together) {
                own = match *distances {
                    [distance] => self.join_pairs(b, pairing, distance, own, &join),
                    _ => self.join_gathered(b, distances, own, &join),
                };
            }
        }
        own
    }

    /// One level of the tree.
    fn join_pairs<'b>(
        self,
        b: &'b Builder,
        pairing: Pairing,
        distance: usize,
        own: Tuple<'b>,
        join: impl Fn(&[Value<'b>], &[Value<'b>]) -> Tuple<'b>,
    ) -> Tuple<'b> {
        let has_partner =
            if self.members.is_power_of_two() { b.truth(true) } else { (self.member(b) + distance).lt(self.members) };
        let partner = has_partner.select(b.thread() ^ (distance * self.stride), b.thread());
        let moved = self.wavefront(b).and_then(|wavefront| wavefront.partners(&own, distance * self.stride));
        let theirs = moved.unwrap_or_else(|| self.fetch(b, &own, partner, 2 * distance * self.stride));
        if distance * self.stride < IDLE_DISTANCE {
            return has_partner.select_all(&join(&own, &theirs), &own);
        }
        let still_counts = if pairing == Pairing::Halves {
            self.member(b).lt(distance)
        } else {
            (self.member(b) & (2 * distance - 1)).eq(0)
        };
        b.either(has_partner & still_counts, &own, || join(&own, &theirs), || own.clone())
    }

    /// Joins several levels of the tree with one trip through workgroup memory: the first member of each subtree loads
    /// all of that subtree's leaves.
    fn join_gathered<'b>(
        self,
        b: &'b Builder,
        distances: &[usize],
        own: Tuple<'b>,
        join: impl Fn(&[Value<'b>], &[Value<'b>]) -> Tuple<'b>,
    ) -> Tuple<'b> {
        let packet = Packet::of(&own);
        publish(b, &packet.words);
        let subtree = || {
            let mut offsets = vec![0];
            for distance in distances {
                offsets.extend(offsets.clone().iter().map(|offset| offset + distance * self.stride));
            }
            let load = |&offset: &usize| packet.clone().through(|words| collect(b, words.len(), b.thread(), offset));
            Pairing::Neighbours.join([own.clone()].into_iter().chain(offsets[1..].iter().map(load)).collect(), &join)
        };
        b.either((self.member(b) & distances.iter().sum::<usize>()).eq(0), &own, subtree, || own.clone())
    }

    /// Whether shuffles reach across an aligned `span` of threads.
    fn is_near(self, b: &Builder, span: usize) -> Value<'_> {
        b.truth(self.form == Form::Shuffles) & b.thread().number(span).le(b.subgroup_size())
    }

    /// True for all members if `condition` is true for any member. It may also be true because of another team. It is
    /// the same in all threads that take part in the team's exchanges, so the team can go on reducing in a branch on
    /// it.
    pub(crate) fn any<'b>(self, b: &'b Builder, condition: Value<'b>) -> Value<'b> {
        if self.members == 1 {
            condition
        } else if self.is_near(b, self.members.next_power_of_two() * self.stride).as_truth() == Some(true) {
            Lanes::whole(b).any(condition)
        } else {
            b.any_thread(condition)
        }
    }

    /// Gives every member the tuple of member 0.
    pub fn broadcast<'b>(self, b: &'b Builder, own: Tuple<'b>) -> Tuple<'b> {
        if self.members == 1 {
            return own;
        }
        let span = self.members.next_power_of_two() * self.stride;
        let moved = self.wavefront(b).and_then(|wavefront| wavefront.leaders(&own, span - self.stride));
        moved.unwrap_or_else(|| self.fetch(b, &own, b.thread() - self.member(b) * self.stride, span))
    }

    fn wavefront(self, b: &Builder) -> Option<Wavefront<'_>> {
        Wavefront::of(b).filter(|_| self.form == Form::Shuffles)
    }

    /// The tuple of thread `source`, which lies in the same aligned `span` of threads as this one.
    fn fetch<'b>(self, b: &'b Builder, own: &[Value<'b>], source: Value<'b>, span: usize) -> Tuple<'b> {
        Packet::of(own).through(|words| {
            b.either(
                self.is_near(b, span),
                words,
                || Lanes::whole(b).shuffle(words, source),
                || through_memory(b, words, source),
            )
        })
    }
}

/// How much of the start of workgroup memory teams use for tuples of `words`.
pub(crate) fn exchanged_words(words: usize, threads: usize) -> usize {
    words.min(SHARED_WORDS / threads) * threads
}

/// Returns the words of thread `source`, through workgroup memory. A large tuple takes several rounds.
fn through_memory<'b>(b: &'b Builder, words: &[Value<'b>], source: Value<'b>) -> Tuple<'b> {
    let round = |words: &[Value<'b>]| {
        publish(b, words);
        collect(b, words.len(), source, 0)
    };
    words.chunks(SHARED_WORDS / b.threads()).flat_map(round).collect()
}

fn publish(b: &Builder, words: &[Value<'_>]) {
    b.reserve_shared(exchanged_words(words.len(), b.threads()));
    // The first barrier waits for those who still read what an earlier round left.
    b.barrier();
    words.iter().enumerate().for_each(|(row, &word)| b.store_shared(b.thread(), row * b.threads(), word));
    b.barrier();
}

/// The words that thread `source + offset` has published.
fn collect<'b>(b: &'b Builder, words: usize, source: Value<'b>, offset: usize) -> Tuple<'b> {
    (0..words).map(|row| b.load_shared(source, row * b.threads() + offset)).collect()
}

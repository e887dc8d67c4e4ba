//! Merges the states of a row's blocks, and hands what is computed from the row's state back to all its threads.
//!
//! Merging and finishing can take more instructions than a thread's own elements do. So where a row spans several
//! subgroups, only the first of them does that work, between two barriers.

use foldsmith_balancer::grid::Layout;
use foldsmith_jit::reducer::Reducer;

use super::block::join_each;
use crate::blocks::{Form, Pairing, Team};
use crate::ir::{Builder, Packet, Tuple, Value};

/// The threads of a workgroup that share a row.
#[derive(Clone, Copy)]
pub(super) struct RowThreads<'b> {
    b: &'b Builder,
    layout: Layout,
    /// The size of a subgroup, if the row's first subgroup works alone.
    leading: Option<usize>,
}

impl<'b> RowThreads<'b> {
    /// With `is_costly`, merging or finishing is worth sparing most subgroups.
    pub fn new(b: &'b Builder, layout: Layout, is_costly: bool) -> Self {
        let leading = b.subgroups.size();
        let spans_subgroups =
            |&size: &usize| layout.team.max(layout.cluster) <= size && layout.team * layout.blocks > size;
        Self {
            b,
            layout,
            leading: leading.filter(spans_subgroups).filter(|_| is_costly && layout.shuffles && layout.across == 1),
        }
    }

    /// A team of `members` threads, whose thread numbers are `stride` apart.
    pub fn team(self, members: usize, stride: usize) -> Team {
        Team { members, stride, form: if self.layout.shuffles { Form::Shuffles } else { Form::Memory } }
    }

    /// The threads that share a block.
    pub fn of_block(self) -> Team {
        self.team(self.layout.team, self.layout.across)
    }

    /// The first thread of each block.
    pub fn of_blocks(self) -> Team {
        self.team(self.layout.blocks, self.layout.across * self.layout.team)
    }

    /// All of them.
    pub fn whole(self) -> Team {
        self.team(self.layout.team * self.layout.blocks, self.layout.across)
    }

    /// Holds in the threads that merge and finish.
    fn leads(self) -> Value<'b> {
        self.leading.map_or(self.b.truth(true), |size| self.whole().member(self.b).lt(size))
    }

    /// The row's place among those of the workgroup, where no rows lie across.
    fn row(self) -> Value<'b> {
        self.b.thread().div_rem(self.whole().members).0
    }

    /// Takes a state from the first thread of each block, and leaves the state of the workgroup's chunk, or of the whole
    /// cluster's, with the row's first thread.
    pub fn merge(self, reducer: &Reducer, own: Tuple<'b>) -> Tuple<'b> {
        let (b, Layout { blocks, cluster, .. }) = (self.b, self.layout);
        let join = |left: &[Value<'b>], right: &[Value<'b>]| join_each(b, &reducer.merge, left, right);
        let of_chunk = match self.leading {
            None => self.of_blocks().reduce(b, Pairing::Neighbours, own, join),
            Some(size) => {
                let place = self.row() * blocks + self.of_blocks().member(b);
                let load = self.publish(&own, self.of_block(), place, self.layout.stacked * blocks);
                let (lanes, each) = (self.team(blocks.min(size), 1), blocks.div_ceil(size));
                let merge = || {
                    let first = self.row() * blocks + lanes.member(b) * each;
                    let states = (0..each).map(|further| load(first + further)).collect();
                    lanes.reduce(b, Pairing::Neighbours, Pairing::Neighbours.join(states, join), join)
                };
                b.either(self.leads(), &own, merge, || own.clone())
            }
        };
        if cluster == 1 {
            return of_chunk;
        }
        let gathered = Packet::of(&of_chunk).through(|words| b.gather_from_cluster(cluster, words));
        let merge = || {
            let states = b.thread().lt(cluster).select_all(&gathered, &b.constants(&reducer.identity));
            self.team(cluster.next_power_of_two(), 1).reduce(b, Pairing::Neighbours, states, join)
        };
        b.either(self.leads(), &of_chunk, merge, || of_chunk.clone())
    }

    /// Runs `finish` in the row's first thread at least, and gives all threads the tuple that it has there. `like` has
    /// the tuple's types.
    pub fn share(self, like: &[Value<'b>], finish: impl FnOnce() -> Tuple<'b>) -> Tuple<'b> {
        let own = self.b.either(self.leads(), like, finish, || like.to_vec());
        match self.leading {
            _ if like.is_empty() => own,
            None => self.whole().broadcast(self.b, own),
            Some(_) => self.publish(&own, self.whole(), self.row(), self.layout.stacked)(self.row()),
        }
    }

    /// Has the first member of each `team` store its tuple at one of `count` places, and returns the function that loads
    /// the tuple at a place. The places are used only once, so no barrier need come first.
    fn publish(
        self,
        own: &[Value<'b>],
        team: Team,
        place: Value<'b>,
        count: usize,
    ) -> impl Fn(Value<'b>) -> Tuple<'b> + use<'b> {
        let (b, packet) = (self.b, Packet::of(own));
        let start = b.allocate_shared(packet.words.len() * count);
        b.when(team.member(b).eq(0), || {
            packet
                .words
                .iter()
                .enumerate()
                .for_each(|(number, &word)| b.store_shared(place, start + number * count, word));
        });
        b.barrier();
        move |place| {
            packet
                .clone()
                .through(|words| (0..words.len()).map(|number| b.load_shared(place, start + number * count)).collect())
        }
    }
}

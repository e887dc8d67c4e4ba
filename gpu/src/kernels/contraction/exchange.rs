//! Joins the lanes that a team's members have folded, through workgroup memory.
//!
//! In each round all threads store the folds of a few of their results. Each of those results is then taken up by one
//! thread, which keeps it from then on. Neighbouring threads take neighbouring results, so that their stores coalesce.

use super::{Contract, Job};
use crate::blocks::Pairing;
use crate::ir::{Packet, Tuple, Value};

pub(super) struct Exchange<'a, 'b> {
    job: &'a Job<'a, 'b>,
    /// The results that the thread takes up in each round. It is empty if a team is one thread.
    taken: Vec<Taken<'b>>,
}

#[derive(Clone, Copy)]
struct Taken<'b> {
    /// The team that has the result, counted in row-major order.
    team: Value<'b>,
    /// Its place among that team's results of the round.
    result: Value<'b>,
    /// False in the threads for which a round has no result left.
    exists: Value<'b>,
}

impl<'a, 'b> Exchange<'a, 'b> {
    pub fn new(job: &'a Job<'a, 'b>) -> Self {
        let (b, layout) = (job.b, &job.spec.layout);
        let (teams, adjacent) = (layout.teams[0] * layout.teams[1], layout.adjacent()[1].min(layout.exchanged));
        let in_a_round = if teams == b.threads() { 0 } else { teams * layout.exchanged };
        let take = |first: usize| {
            let number = b.thread() + first;
            let (rest, within) = number.div_rem(adjacent);
            let (group, team) = rest.div_rem(teams);
            Taken {
                team,
                result: group * adjacent + within,
                exists: b.truth(in_a_round >= b.threads()) | number.lt(in_a_round),
            }
        };
        Self { job, taken: (0..in_a_round).step_by(b.threads()).map(take).collect() }
    }

    /// The words of workgroup memory that a round takes.
    pub fn words(spec: &Contract) -> usize {
        let (layout, fold) = (&spec.layout, spec.reducer.passes[0].fold_types());
        let of_a_thread = layout.exchanged * layout.vector * fold.iter().map(|ty| ty.size().div_ceil(4)).sum::<usize>();
        if layout.members * layout.blocks == 1 { 0 } else { of_a_thread * layout.exchange_pitches()[1] }
    }

    /// Takes the folds of each of the thread's results and lanes, and returns the states of the results that it takes up.
    /// It uses workgroup memory from `start` on. `close` makes a state of the fold of the block with the given number.
    pub fn join(
        &self,
        folds: &[Value<'b>],
        start: Value<'b>,
        close: impl Fn(&[Value<'b>], usize) -> Tuple<'b>,
    ) -> Tuple<'b> {
        let (b, Contract { layout, reducer, .. }) = (self.job.b, self.job.spec);
        let folds: Vec<Tuple> = folds.chunks(reducer.passes[0].identity.len()).map(<[_]>::to_vec).collect();
        let join_lanes = |lanes| {
            Pairing::Halves.join(lanes, |lower, upper| b.call(&reducer.passes[0].join, &[lower, upper].concat()))
        };
        if self.taken.is_empty() {
            return folds.chunks(layout.vector).flat_map(|lanes| close(&join_lanes(lanes.to_vec()), 0)).collect();
        }
        b.reserve_shared(Self::words(self.job.spec));
        let (like, [member_pitch, pitch]) = (Packet::of(&folds[0]), layout.exchange_pitches());
        let offset = |lane: usize, word: usize| (lane * like.words.len() + word) * layout.exchanged * pitch;
        let own = start + self.job.member * member_pitch + self.job.team[0] * layout.teams[1] + self.job.team[1];
        let (identity, mut states) = (b.constants(&reducer.identity), Tuple::new());
        for round in folds.chunks(layout.exchanged * layout.vector) {
            for (number, fold) in round.iter().enumerate() {
                let (result, lane) = (number / layout.vector, number % layout.vector);
                for (word, &value) in Packet::of(fold).words.iter().enumerate() {
                    b.store_shared(own, offset(lane, word) + result * pitch, value);
                }
            }
            b.barrier();
            for &Taken { team, result, exists } in &self.taken {
                let index = start + result * pitch + team;
                let load = |member: usize, lane: usize| {
                    let word = |word| b.load_shared(index, offset(lane, word) + member * member_pitch);
                    like.clone().through(|words| (0..words.len()).map(word).collect())
                };
                let of_block = |block: usize| {
                    let members = block * layout.members..(block + 1) * layout.members;
                    let lanes = members.flat_map(|member| (0..layout.vector).map(move |lane| load(member, lane)));
                    close(&join_lanes(lanes.collect()), block)
                };
                let merge =
                    |earlier: &[Value<'b>], later: &[Value<'b>]| b.call(&reducer.merge, &[earlier, later].concat());
                let of_all = || Pairing::Neighbours.join((0..layout.blocks).map(of_block).collect(), merge);
                states.extend(b.either(exists, &identity, of_all, || identity.clone()));
            }
            b.barrier();
        }
        states
    }

    /// The results whose states [`join`](Self::join) returns, as lines along `n`: each with its first point in the tile,
    /// its length, and whether the thread has it.
    pub fn finished_lines(&self) -> Vec<([Value<'b>; 2], usize, Value<'b>)> {
        let (job, layout) = (self.job, &self.job.spec.layout);
        let point = |team: [Value<'b>; 2], result: Value<'b>| {
            let (row, column) = result.div_rem(layout.results[1]);
            [job.place(0, team[0], row), job.place(1, team[1], column)]
        };
        let results = 0..layout.results[0] * layout.results[1];
        if self.taken.is_empty() {
            let len = layout.adjacent()[1];
            return results
                .step_by(len)
                .map(|first| (point(job.team, job.member.number(first)), len, job.b.truth(true)))
                .collect();
        }
        let of_round = |first: usize| {
            self.taken.iter().map(move |taken| {
                (point(taken.team.div_rem(layout.teams[1]).into(), taken.result + first), 1, taken.exists)
            })
        };
        results.step_by(layout.exchanged).flat_map(of_round).collect()
    }
}

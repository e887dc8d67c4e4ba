//! Reduces one block to a state. A thread may work on several columns, so each tuple here holds the fold or the state
//! of every column, one after the other.

use std::cell::OnceCell;

use foldsmith_jit::reducer::{BlockInfo, Pass, Reducer, SAMPLES};
use foldsmith_jit::scalar::{Function, Type};

use super::passes::run_passes;
use super::tile::Points;
use crate::blocks::{Pairing, Team};
use crate::ir::{Builder, Tuple, Value};

/// Returns one of the thread's elements, given its distance along the run from the thread's first, and its column.
pub(super) type Elements<'a, 'b> = dyn FnMut(usize, usize) -> Tuple<'b> + 'a;

/// Applies `join` to each pair of corresponding tuples in `left` and `right`.
pub(super) fn join_each<'b>(b: &'b Builder, join: &Function, left: &[Value<'b>], right: &[Value<'b>]) -> Tuple<'b> {
    let words = join.results().len();
    left.chunks(words)
        .zip(right.chunks(words))
        .flat_map(|(left, right)| b.call(join, &[left, right].concat()))
        .collect()
}

/// How many of a block's `len` elements a sampled pass looks at.
pub(super) fn sample_len(len: Value<'_>, if_empty: usize) -> Value<'_> {
    SAMPLES.iter().rev().fold(len.number(if_empty), |shorter, &sample| len.lt(sample).select(shorter, sample))
}

/// One block of a run, and the team of threads that reduces it.
pub(super) struct Block<'a, 'b> {
    pub reducer: &'a Reducer,
    pub points: &'a Points<'b>,
    pub team: Team,
}

impl<'b> Block<'_, 'b> {
    /// Runs the reducer's passes over the block. Only the team's first member gets the states. `indices` gives the
    /// row-major index of a column's first element among the reduced axes, and the step to the next.
    pub fn fold(&self, elements: &mut Elements<'_, 'b>, indices: impl Fn(usize) -> [Value<'b>; 2]) -> Tuple<'b> {
        self.fold_noting(elements, indices, &OnceCell::new())
    }

    /// The same. If a full pass follows the first, all members have the first's fold, and it is put in `first_fold`.
    pub fn fold_noting(
        &self,
        elements: &mut Elements<'_, 'b>,
        indices: impl Fn(usize) -> [Value<'b>; 2],
        first_fold: &OnceCell<Tuple<'b>>,
    ) -> Tuple<'b> {
        let (points, passes) = (self.points, &self.reducer.passes);
        let (b, columns) = (points.b, points.layout.columns);
        let of_column = |words: &[Value<'b>], column: usize| {
            let len = words.len() / columns;
            words[column * len..][..len].to_vec()
        };
        let fold = |pass: &Pass, contexts: &[Value<'b>]| {
            let contexts: Vec<Tuple> = (0..columns).map(|column| of_column(contexts, column)).collect();
            self.join_lanes(&pass.join, self.step_lanes(pass, elements, &contexts))
        };
        let close = |number: usize, folds: &[Value<'b>], contexts: &[Value<'b>]| {
            if number == 0 && passes.get(1).is_some_and(Pass::is_full) {
                first_fold.get_or_init(|| folds.to_vec());
            }
            let close_column = |column: usize| {
                let block_info = self.reducer.block_info.iter().map(|info| match *info {
                    BlockInfo::Count(ty) => points.count.bitcast(Type::I32).convert(ty),
                    BlockInfo::FirstIndex => indices(column)[0].resize(Type::I64),
                    BlockInfo::IndexStep => indices(column)[1].resize(Type::I64),
                });
                let arguments = [of_column(folds, column), of_column(contexts, column), block_info.collect()];
                b.call(&passes[number].close, &arguments.concat())
            };
            (0..columns).flat_map(close_column).collect()
        };
        run_passes(b, self.team, passes, points.exist, fold, close)
    }

    /// Steps through the thread's elements, and returns the fold of each of its lanes, indexed by round and then by
    /// position in the vector. A round is `team * vector` lanes. An exact reducer uses a single lane.
    fn step_lanes(&self, pass: &Pass, elements: &mut Elements<'_, 'b>, contexts: &[Tuple<'b>]) -> Vec<Vec<Tuple<'b>>> {
        let (points @ &Points { b, layout, count, .. }, words) = (self.points, pass.identity.len());
        let identity = b.constants(&pass.identity).repeat(layout.columns);
        let sample_of = |count: usize| SAMPLES.into_iter().find(|&sample| sample <= count).unwrap_or(0);
        let sample = sample_len(count, 1);
        let end = if pass.is_sampled { sample_of(layout.counts[1]) + points.longest_lead() } else { usize::MAX };

        let mut lanes: Vec<Vec<Tuple>> = Vec::new();
        for distance in points.distances().take_while(|&distance| distance < end) {
            let lane = if self.reducer.exact { 0 } else { distance % layout.lanes };
            let (round, place) = (lane / (layout.team * layout.vector), lane % layout.vector);
            lanes.resize(lanes.len().max(round + 1), Vec::new());
            if lanes[round].len() == place {
                lanes[round].push(identity.clone());
            }
            let is_present = if pass.is_sampled {
                points.is_within(distance, sample, sample_of(layout.counts[0]))
            } else {
                points.is_present(distance)
            };
            let position = pass.position.map(|ty| points.position(distance).resize(ty));
            for (column, fold) in lanes[round][place].chunks_mut(words).enumerate() {
                let arguments =
                    [fold, &contexts[column][..], position.as_slice(), &elements(distance, column)].concat();
                fold.copy_from_slice(&is_present.select_all(&b.call(&pass.step, &arguments), fold));
            }
        }
        lanes
    }

    /// Folds by halves: first the rounds, then the team, then the vector.
    fn join_lanes(&self, join: &Function, lanes: Vec<Vec<Tuple<'b>>>) -> Tuple<'b> {
        let b = self.points.b;
        let join = |left: &[Value<'b>], right: &[Value<'b>]| join_each(b, join, left, right);
        let places = lanes[0].len();
        let of_place = |place: usize| {
            Pairing::Halves.join(lanes.iter().filter_map(|round| round.get(place)).cloned().collect(), join)
        };
        let joined = self.team.reduce(b, Pairing::Halves, (0..places).flat_map(of_place).collect(), join);
        Pairing::Halves.join(joined.chunks(joined.len() / places).map(<[_]>::to_vec).collect(), join)
    }

    /// Merges the thread's elements pairwise, when they are the states of neighbouring subtrees.
    pub fn merge(&self, elements: &mut Elements<'_, 'b>) -> Tuple<'b> {
        let points @ &Points { b, layout, .. } = self.points;
        let identity = b.constants(&self.reducer.identity).repeat(layout.columns);
        let state = |distance: usize| {
            let loaded: Tuple = (0..layout.columns).flat_map(|column| elements(distance, column)).collect();
            points.is_present(distance).select_all(&loaded, &identity)
        };
        let merge = |left: &[Value<'b>], right: &[Value<'b>]| join_each(b, &self.reducer.merge, left, right);
        Pairing::Neighbours.join(points.distances().map(state).collect(), merge)
    }
}

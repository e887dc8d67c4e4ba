//! One pass over rows of features, with vectors lying across those.

use foldsmith_balancer::tuning::GATHERED_ROWS_AHEAD;
use foldsmith_balancer::{Access, LANES};

use super::{looked_at, open_starts, row_len, row_start};
use crate::loops::cursor::Cursor;
use crate::loops::tile_loop::TileLoop;
use crate::loops::{Role, Tuple, power_of_two_within};
use crate::reducer::Pass;
use crate::scalar::Type;
use crate::vector::{Address, Builder, Condition, Int, IntOp, MAX_VECTOR_BYTES, Tail};

/// Folds `Columns` features of each row into the padded `Output`, with a tuple of `Context` for each. An entry is a
/// source of `Input`. The lanes' folds wait in `Extra`, which needs [`LANE_BYTES`](Self::LANE_BYTES) for each word.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RaggedAcross {
    /// What to fold. Its element is a feature, and then the weights that `Further(1)` has for each entry.
    pub pass: Pass,
    /// The type of the indices in `Further(0)`, if each entry has one that names its source.
    pub index: Option<Type>,
    /// The most lanes to use.
    pub most_lanes: usize,
}

const MOST_VECTORS: usize = 8;

/// Some vectors of features of one row.
struct Strip<'a> {
    input: Cursor,
    indices: Option<Cursor>,
    weights: &'a [Cursor],
    lanes: usize,
    vectors: usize,
    tail: Option<&'a Tail>,
}

impl RaggedAcross {
    /// The room for the folds of all lanes.
    pub const LANE_BYTES: usize = LANES * MOST_VECTORS * MAX_VECTOR_BYTES;

    pub(in crate::loops) fn build(&self, b: &mut Builder) {
        let (pass, words) = (&self.pass, self.pass.identity.len());
        let lanes = b.lanes_of(pass.widest()).min(self.most_lanes);
        let room = b.capabilities.vector_registers / 2 / (words + pass.context.len() + pass.step.cost() / 4);
        let unroll = power_of_two_within(room.min(self.most_lanes / lanes), MOST_VECTORS);
        let indices = self.index.map(|ty| Cursor::open(b, Role::Further(0), &[ty], Access::CONTIGUOUS)[0]);
        let weights = &Cursor::open(b, Role::Further(1), &pass.element_types()[1..], Access::CONTIGUOUS);
        let waiting = Cursor::open(b, Role::Extra, &pass.fold_types(), Access::CONTIGUOUS);
        let identity: Tuple = pass.identity.iter().map(|&value| b.constant(value, lanes)).collect();
        let mut cursors = vec![open_starts(b)];
        cursors.extend(Cursor::open(b, Role::Input, &pass.element_types()[..1], Access::CONTIGUOUS));
        cursors.extend(Cursor::open(b, Role::Output, &pass.fold_types(), Access::CONTIGUOUS));
        cursors.extend(Cursor::open(b, Role::Context, &pass.context, Access::CONTIGUOUS));

        TileLoop { lanes, unroll, needs_tail: true }.build(b, &cursors, |b, cursors, vectors, tail| {
            let (starts, (output, context)) = (cursors[0].pointer, cursors[2..].split_at(words));
            let strip = Strip { input: cursors[1], indices, weights, lanes, vectors, tail };
            let (start, len) = (row_start(b, starts), row_len(b, starts));
            let len = looked_at(b, pass, len);
            let used = b.int(IntOp::Min, len, LANES);
            b.when(len, Condition::Eq, 0, |b| strip.store(b, &waiting, &vec![identity.clone(); vectors]));
            self.step_lanes(b, &strip, &waiting, context, [start, len, used]);
            self.join_lanes(b, &strip, &waiting, used);
            let folds = strip.load(b, &waiting);
            strip.store(b, output, &folds);
        });
    }

    fn step_lanes(&self, b: &mut Builder, strip: &Strip, waiting: &[Cursor], context: &[Cursor], row: [Int; 3]) {
        let (pass, [start, len, used]) = (&self.pass, row);
        let contexts = strip.load(b, context);
        let identity: Tuple = pass.identity.iter().map(|&value| b.constant(value, strip.lanes)).collect();
        let (lane, slots) = (b.counter(0), Cursor::fork(b, waiting));
        b.repeat(used, |b| {
            let folds: Vec<Tuple> = (0..strip.vectors).map(|_| b.variables(&identity)).collect();
            let rest = b.int(IntOp::Sub, len, lane);
            let (left, position) = (b.counter(rest), b.counter(lane));
            b.count_down(left, 1, LANES, |b| {
                let entry = b.add(start, position);
                let (source, weights) = (strip.source(b, entry), strip.weights(b, entry));
                let here: Tuple = pass.position.iter().map(|&ty| b.splat(position.into(), ty, strip.lanes)).collect();
                for (vector, fold) in folds.iter().enumerate() {
                    let Cursor { x_step, ty, .. } = strip.input;
                    let at = strip.input.beside(b, source, vector * strip.lanes);
                    let element = b.load(at, x_step, ty, strip.lanes, strip.tail);
                    let stepped =
                        b.call(&pass.step, &[fold, &contexts[vector], &here, &[element][..], &weights].concat());
                    b.assign(fold, &stepped);
                }
                b.advance(position, LANES);
            });
            strip.store(b, &slots, &folds);
            Cursor::advance(b, &slots, strip.width());
            b.advance(lane, 1);
        });
    }

    /// Folds the first `used` lanes by halves, into the first.
    fn join_lanes(&self, b: &mut Builder, strip: &Strip, waiting: &[Cursor], used: Int) {
        b.when(used, Condition::Gt, 1, |b| {
            let half = b.counter(LANES / 2);
            b.repeat(LANES.ilog2() as usize, |b| {
                let (upper, distance) = (b.int(IntOp::Sub, used, half), b.mul(half, strip.width()));
                let (pairs, slots) = (b.int(IntOp::Min, upper, half), Cursor::fork(b, waiting));
                b.repeat(pairs, |b| {
                    let further = Cursor::fork(b, &slots);
                    Cursor::advance(b, &further, distance);
                    for vector in 0..strip.vectors {
                        let both = slots.iter().chain(&further);
                        let both: Tuple = both.map(|at| at.load(b, vector * strip.lanes, strip.lanes, None)).collect();
                        for (cursor, word) in slots.iter().zip(b.call(&self.pass.join, &both)) {
                            cursor.store(b, vector * strip.lanes, word, None);
                        }
                    }
                    Cursor::advance(b, &slots, strip.width());
                });
                let next = b.int(IntOp::ShiftRight, half, 1);
                b.set(half, next);
            });
        });
    }
}

impl Strip<'_> {
    fn width(&self) -> usize {
        self.vectors * self.lanes
    }

    /// Each of an entry's weights, in every lane.
    fn weights(&self, b: &mut Builder, entry: Int) -> Tuple {
        let load = |column: &Cursor| {
            let at = b.index(column.pointer, entry, column.ty.size());
            b.load(at.into(), 0.into(), column.ty, self.lanes, None)
        };
        self.weights.iter().map(load).collect()
    }

    /// Where the features of an entry are. Those of a later entry are prefetched.
    fn source(&self, b: &mut Builder, entry: Int) -> Address {
        let Some(indices) = self.indices else {
            let bytes = b.mul(entry, self.input.source_step);
            return b.offset(self.input.pointer, bytes);
        };
        let place = b.index(indices.pointer, entry, indices.ty.size());
        let [own, later] = [0, GATHERED_ROWS_AHEAD].map(|ahead| {
            let at = b.offset(place, ahead * indices.ty.size());
            let index = b.load_int(at, indices.ty);
            let bytes = b.mul(index, self.input.source_step);
            b.offset(self.input.pointer, bytes)
        });
        self.input.prefetch(b, later, 0.into(), self.width());
        own
    }

    /// A tuple for each vector, from padded columns.
    fn load(&self, b: &mut Builder, from: &[Cursor]) -> Vec<Tuple> {
        let tuple = |first| from.iter().map(|cursor| cursor.load(b, first, self.lanes, None)).collect();
        (0..self.width()).step_by(self.lanes).map(tuple).collect()
    }

    fn store(&self, b: &mut Builder, to: &[Cursor], tuples: &[Tuple]) {
        for (vector, tuple) in tuples.iter().enumerate() {
            to.iter().zip(tuple).for_each(|(cursor, &word)| cursor.store(b, vector * self.lanes, word, None));
        }
    }
}

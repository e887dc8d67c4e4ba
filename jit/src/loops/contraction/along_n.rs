//! A tile of a contraction whose vectors lie across results, as in the outer products of a BLAS.
//!
//! The lanes of the order take turns, in the order of their reversed bits. Folding by halves is then a binary counter:
//! each lane's fold is joined with the folds that wait on a small stack, or else waits there itself.

use foldsmith_balancer::{Access, LANES};

use super::RegisterTile;
use crate::loops::cursor::Cursor;
use crate::loops::tile_loop::TileLoop;
use crate::loops::{Field, Role, Tuple};
use crate::scalar::Type;
use crate::vector::{Address, Builder, Condition, Int, IntOp, Reg, Tail};

/// Folds `Count` elements. `Rows` must be 1. The `y_step` of `Context` leads to the next lane, and its `source_step` to
/// the lane's next element. `Extra` needs room for a stack of six tiles, which lie `StackStep` elements apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TileAlongN {
    /// What is folded, and for how many results at a time.
    pub tile: RegisterTile,
    /// Whether the side of `n` has room for whole vectors past its last column.
    pub is_padded: bool,
    /// Whether rows go on past `Count` to lengths of their own, of at most `LONGEST`. `Uniforms` has those, as `I64`s.
    pub is_ragged: bool,
}

/// The lane whose turn it is.
struct Turn {
    lane: Reg,
    /// The folds on the stack that the lane's is joined with.
    joins: Reg,
    /// The lanes from this one to the next turn's.
    distance: Int,
}

impl TileAlongN {
    pub(in crate::loops) fn build(&self, b: &mut Builder) {
        let RegisterTile { ref pass, lanes, rows, columns, .. } = self.tile;
        let [m, n] = self.tile.open_sides(b);
        // All rows of one vector of columns lie together.
        let bottom = Cursor::open(b, Role::Extra, &pass.fold_types(), Access::Step(rows as isize));
        let (top, lane) = (Cursor::fork(b, &bottom), b.counter(0));
        b.repeat(LANES, |b| {
            let turn = Turn::of(b, lane);
            let (mut starts, stack) = (Cursor::fork(b, &n), Cursor::fork(b, &top));
            for cursor in &starts {
                let bytes = b.mul(cursor.y_step, lane);
                b.advance(cursor.pointer, bytes);
            }
            starts.extend(stack);
            TileLoop { lanes, unroll: columns, needs_tail: !self.is_padded }.build(
                b,
                &starts,
                |b, cursors, vectors, tail| {
                    let (n, stack) = cursors.split_at(n.len());
                    let folds = self.fold_lane(b, &turn, [&m, n], vectors, tail);
                    self.push(b, &turn, stack, &folds);
                },
            );
            let rise = b.int(IntOp::Sub, 1, turn.joins);
            Self::climb(b, &top, rise);
            b.advance(lane, turn.distance);
        });

        let (output, len) =
            (Cursor::open(b, Role::Output, &pass.fold_types(), Access::CONTIGUOUS), b.field(Field::Columns));
        let left = b.counter(len);
        b.count_down(left, 1, lanes, |b| {
            for (from, to) in bottom.iter().zip(&output) {
                let mut at = Address::from(to.pointer);
                for row in 0..rows {
                    let source = self.on_stack(b, from, row, 0);
                    let fold = b.load_whole(source, from.ty, lanes);
                    b.store_whole(at, fold);
                    at = b.offset(at, to.y_step);
                }
            }
            [&bottom, &output].into_iter().for_each(|cursors| Cursor::advance(b, cursors, lanes));
        });
    }

    /// Steps through the elements of one lane. Returns variables: for each row, a fold for each of the `vectors`.
    fn fold_lane(
        &self,
        b: &mut Builder,
        turn: &Turn,
        sides: [&[Cursor]; 2],
        vectors: usize,
        tail: Option<&Tail>,
    ) -> Vec<Vec<Tuple>> {
        let (tile, [m, n]) = (&self.tile, sides.map(|cursors| Cursor::fork(b, cursors)));
        Cursor::advance(b, &m, turn.lane);
        let ahead: Vec<Int> = n.iter().map(|cursor| b.mul(cursor.y_step, turn.distance)).collect();
        let folds = tile.start_folds(b, vectors);
        let step = |b: &mut Builder, position: Option<Reg>| {
            if let Some(cache) = tile.prefetches {
                for (cursor, &ahead) in n.iter().zip(&ahead) {
                    cursor.prefetch_into(b, cache, cursor.pointer, ahead, vectors * tile.lanes);
                }
            }
            let load =
                |vector: usize| tile.values_of_n(b, |b, word| n[word].load(b, vector * tile.lanes, tile.lanes, tail));
            let n_values: Vec<Tuple> = (0..vectors).map(load).collect();
            for (row, folds) in folds.iter().enumerate() {
                let is_within = position.map_or(Int::Known(1), |position| Self::elements_left(b, row, position));
                b.when(is_within, Condition::Gt, 0, |b| {
                    let broadcast = |cursor: &Cursor| {
                        let at = cursor.beside(b, cursor.pointer, RegisterTile::row_offset(row));
                        b.load(at, 0.into(), cursor.ty, tile.lanes, None)
                    };
                    let m_values = m.iter().map(broadcast).collect();
                    tile.step_row(b, folds, &m_values, &n_values);
                });
            }
            Cursor::advance(b, &m, LANES);
            n.iter().for_each(|cursor| b.advance(cursor.pointer, cursor.source_step));
        };

        let common = turn.steps_within(b, Field::Count);
        b.repeat(common, |b| step(b, None));
        if self.is_ragged {
            let (all, done) = (turn.steps_within(b, Field::LONGEST), b.mul(common, LANES));
            let (further, first) = (b.int(IntOp::Sub, all, common), b.add(done, turn.lane));
            let position = b.counter(first);
            b.repeat(further, |b| {
                step(b, Some(position));
                b.advance(position, LANES);
            });
        }
        folds
    }

    /// The elements that `row` has from `position` on.
    fn elements_left(b: &mut Builder, row: usize, position: Reg) -> Int {
        let lens = b.stream(Role::Uniforms)[0];
        let lens = b.in_register(lens);
        let at = b.offset(lens, row * size_of::<i64>());
        let len = b.load_int(at, Type::U64);
        b.int(IntOp::Sub, len, position)
    }

    /// Joins the folds that wait for these from the left, and leaves the result in the place of the lowest.
    fn push(&self, b: &mut Builder, turn: &Turn, top: &[Cursor], folds: &[Vec<Tuple>]) {
        let (level, lanes) = (Cursor::fork(b, top), self.tile.lanes);
        let places = || {
            folds
                .iter()
                .enumerate()
                .flat_map(|(row, folds)| (0..).zip(folds).map(move |(vector, fold)| (row, vector, fold)))
        };
        b.repeat(turn.joins, |b| {
            Self::climb(b, &level, Int::Known(-1));
            for (row, vector, fold) in places() {
                let load = |cursor: &Cursor| {
                    let at = self.on_stack(b, cursor, row, vector);
                    b.load_whole(at, cursor.ty, lanes)
                };
                let earlier: Tuple = level.iter().map(load).collect();
                let joined = b.call(&self.tile.pass.join, &[earlier, fold.clone()].concat());
                b.assign(fold, &joined);
            }
        });
        for (row, vector, fold) in places() {
            for (cursor, &word) in level.iter().zip(fold) {
                let at = self.on_stack(b, cursor, row, vector);
                b.store_whole(at, word);
            }
        }
    }

    fn on_stack(&self, b: &mut Builder, level: &Cursor, row: usize, vector: usize) -> Address {
        b.offset(level.pointer, (vector * self.tile.rows + row) * self.tile.lanes * level.ty.size())
    }

    fn climb(b: &mut Builder, stack: &[Cursor], levels: Int) {
        let step = b.field(Field::StackStep);
        let elements = b.mul(step, levels);
        for cursor in stack {
            let bytes = b.mul(elements, cursor.ty.size());
            b.advance(cursor.pointer, bytes);
        }
    }
}

impl Turn {
    /// Adds 1 to the lane's reversed bits. Each carry is a join.
    fn of(b: &mut Builder, lane: Reg) -> Self {
        let (joins, next, bit) = (b.counter(0), b.counter(lane), b.counter(LANES / 2));
        let is_set = b.int(IntOp::And, next, bit);
        let carries = b.counter(is_set);
        b.count_down(carries, 1, 0, |b| {
            b.advance(joins, 1);
            let (cleared, lower) = (b.int(IntOp::Sub, next, bit), b.int(IntOp::ShiftRight, bit, 1));
            b.set(next, cleared);
            b.set(bit, lower);
            let is_set = b.int(IntOp::And, next, bit);
            b.set(carries, is_set);
        });
        b.advance(next, bit);
        Self { lane, joins, distance: b.int(IntOp::Sub, next, lane) }
    }

    /// The elements that the lane has among the first `len` of a block.
    fn steps_within(&self, b: &mut Builder, len: Field) -> Int {
        let len = b.field(len);
        let from_lane = b.int(IntOp::Sub, len, self.lane);
        let rounded_up = b.add(from_lane, LANES - 1);
        b.int(IntOp::ShiftRight, rounded_up, LANES.ilog2() as usize)
    }
}

//! A tile of a contraction whose vectors lie along the reduced axis, as in dot products. It reads each column of the
//! side of `n` as one stream, which suits a few rows against a large matrix.

use foldsmith_balancer::{Access, LANES};

use super::RegisterTile;
use crate::loops::along::fold_staged;
use crate::loops::cursor::Cursor;
use crate::loops::piece::join_by_halves;
use crate::loops::{Field, Role, Tuple};
use crate::vector::{Builder, Condition, Int, IntOp, Reg, Tail};

/// Folds `Count` elements. The `y_step` of `Context` leads to the next column, and its loads are prefetched `Ahead`
/// elements earlier.
///
/// All lanes of each result first wait in `Extra`, which needs room for as many columns as a vector has lanes. Those
/// columns are then folded together, by transposing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TileAlongK(pub RegisterTile);

impl TileAlongK {
    pub(in crate::loops) fn build(&self, b: &mut Builder) {
        let RegisterTile { ref pass, lanes, rows, columns, .. } = self.0;
        let [m, n] = self.0.open_sides(b);
        let [staging, output] =
            [Role::Extra, Role::Output].map(|role| Cursor::open(b, role, &pass.fold_types(), Access::CONTIGUOUS));
        let all_columns = b.field(Field::Columns);
        let left = b.counter(all_columns);
        b.count_down(left, 1, lanes, |b| {
            let batch = b.int(IntOp::Min, left, lanes);
            let (batch_left, slots) = (b.counter(batch), Cursor::fork(b, &staging));
            b.count_down(batch_left, 1, columns, |b| {
                let first_lane = b.counter(0);
                b.repeat(LANES / lanes, |b| {
                    let folds = self.fold_lanes(b, [&m, &n], batch_left, first_lane);
                    let slots = Cursor::fork(b, &slots);
                    Cursor::advance(b, &slots, first_lane);
                    for (row, folds) in folds.iter().enumerate() {
                        for (column, fold) in folds.iter().enumerate() {
                            let place = (row * lanes + column) * LANES;
                            slots.iter().zip(fold).for_each(|(cursor, &word)| cursor.store(b, place, word, None));
                        }
                    }
                    b.advance(first_lane, lanes);
                });
                Cursor::advance(b, &slots, columns * LANES);
                for cursor in &n {
                    let bytes = b.mul(cursor.y_step, columns);
                    b.advance(cursor.pointer, bytes);
                }
            });

            let [staged, row_of_output] = [&staging, &output].map(|cursors| Cursor::fork(b, cursors));
            b.repeat(rows, |b| {
                let of_column = |b: &mut Builder, column: usize| {
                    let load = |first: usize| {
                        staged.iter().map(|cursor| cursor.load(b, column * LANES + first, lanes, None)).collect()
                    };
                    let vectors: Vec<Tuple> = (0..LANES).step_by(lanes).map(load).collect();
                    join_by_halves(b, &pass.join, &vectors)
                };
                let folds = fold_staged(b, &pass.join, &of_column, lanes, 0, 1);
                row_of_output.iter().zip(folds).for_each(|(cursor, word)| cursor.store(b, 0, word, None));
                Cursor::advance(b, &staged, lanes * LANES);
                Cursor::next_row(b, &row_of_output);
            });
            Cursor::advance(b, &output, lanes);
        });
    }

    /// Steps one vector of lanes through the block, for each row and column. Past the last of the `columns_left`, that
    /// column is folded again.
    fn fold_lanes(
        &self,
        b: &mut Builder,
        [m, n]: [&[Cursor]; 2],
        columns_left: Reg,
        first_lane: Reg,
    ) -> Vec<Vec<Tuple>> {
        let tile @ &RegisterTile { lanes, columns, .. } = &self.0;
        let (m, last) = (Cursor::fork(b, m), b.int(IntOp::Sub, columns_left, 1));
        let start_of = |column: usize| {
            let (cursors, column) =
                (Cursor::fork(b, n), if column == 0 { 0.into() } else { b.int(IntOp::Min, last, column) });
            for cursor in &cursors {
                let bytes = b.mul(cursor.y_step, column);
                b.advance(cursor.pointer, bytes);
            }
            cursors
        };
        let n: Vec<Vec<Cursor>> = (0..columns).map(start_of).collect();
        let advance = |b: &mut Builder, elements: Int| {
            n.iter().chain([&m]).for_each(|cursors| Cursor::advance(b, cursors, elements))
        };
        advance(b, first_lane.into());
        let load_n = |b: &mut Builder, tail: Option<&Tail>| -> Vec<Tuple> {
            n.iter().map(|cursors| tile.values_of_n(b, |b, word| cursors[word].load(b, 0, lanes, tail))).collect()
        };
        let load_m = |b: &mut Builder, row: usize| -> Tuple {
            m.iter().map(|cursor| cursor.load(b, RegisterTile::row_offset(row), lanes, None)).collect()
        };

        let (folds, len, ahead) = (tile.start_folds(b, columns), b.field(Field::Count), b.field(Field::Ahead));
        let ahead: Vec<Int> = n[0].iter().map(|cursor| b.mul(ahead, cursor.ty.size())).collect();
        let from_first_lane = b.int(IntOp::Sub, len, first_lane);
        let left = b.counter(from_first_lane);
        b.count_down(left, lanes, LANES, |b| {
            if let Some(cache) = tile.prefetches {
                for (cursor, &ahead) in n.iter().flat_map(|cursors| cursors.iter().zip(&ahead)) {
                    cursor.prefetch_into(b, cache, cursor.pointer, ahead, lanes);
                }
            }
            let n_values = load_n(b, None);
            for (row, folds) in folds.iter().enumerate() {
                let m_values = load_m(b, row);
                tile.step_row(b, folds, &m_values, &n_values);
            }
            advance(b, LANES.into());
        });
        b.when(left, Condition::Gt, 0, |b| {
            let tail = b.tail(left.into(), lanes);
            // One column at a time, which leaves registers for the mask.
            for (column, cursors) in n.iter().enumerate() {
                let n_values = tile.values_of_n(b, |b, word| cursors[word].load(b, 0, lanes, Some(&tail)));
                for (row, folds) in folds.iter().enumerate() {
                    let (fold, m_values) = (&folds[column], load_m(b, row));
                    let stepped = b.call(&tile.pass.step, &[&fold[..], &m_values, &n_values].concat());
                    let is_present = b.first_lanes(left.into(), stepped[0].ty, lanes);
                    let stepped: Tuple =
                        stepped.iter().zip(fold).map(|(&new, &old)| b.select(is_present, new, old)).collect();
                    b.assign(fold, &stepped);
                }
            }
        });
        folds
    }
}

//! The loops over a tile of `Rows` by `Columns` results, with vectors lying across results.

use super::Field;
use super::cursor::Cursor;
use crate::vector::{Builder, Condition, Tail};

/// The shape of the loops.
pub(super) struct TileLoop {
    pub lanes: usize,
    /// Vectors in each iteration of the main loop.
    pub unroll: usize,
    /// Whether some array ends exactly at its last column, so that a whole vector there would be too much.
    pub needs_tail: bool,
}

impl TileLoop {
    /// Calls `body(builder, cursors, vectors, tail)` to write the code for that many vectors at the cursors.
    pub fn build(
        &self,
        b: &mut Builder,
        row_starts: &[Cursor],
        body: impl Fn(&mut Builder, &[Cursor], usize, Option<&Tail>),
    ) {
        self.build_with_row_values(
            b,
            row_starts,
            |_| (),
            |b, (), cursors, vectors, tail| body(b, cursors, vectors, tail),
        );
    }

    /// The same, where `start_row` writes code that comes before each row, and `body` also gets what that returns.
    pub fn build_with_row_values<T>(
        &self,
        b: &mut Builder,
        row_starts: &[Cursor],
        start_row: impl Fn(&mut Builder) -> T,
        body: impl Fn(&mut Builder, &T, &[Cursor], usize, Option<&Tail>),
    ) {
        let (rows, columns) = (b.field(Field::Rows), b.field(Field::Columns));
        b.repeat(rows, |b| {
            let of_row = start_row(b);
            let cursors = Cursor::fork(b, row_starts);
            let left = b.counter(columns);
            let whole_vectors = |b: &mut Builder, vectors: usize, least: usize| {
                b.count_down(left, least, vectors * self.lanes, |b| {
                    body(b, &of_row, &cursors, vectors, None);
                    Cursor::advance(b, &cursors, vectors * self.lanes);
                });
            };
            let spare = if self.needs_tail { 0 } else { self.lanes - 1 };
            if self.unroll > 1 {
                whole_vectors(b, self.unroll, self.unroll * self.lanes - spare);
            }
            whole_vectors(b, 1, self.lanes - spare);
            if self.needs_tail && self.lanes > 1 {
                b.when(left, Condition::Gt, 0, |b| {
                    let tail = b.tail(left.into(), self.lanes);
                    body(b, &of_row, &cursors, 1, Some(&tail));
                });
            }
            Cursor::next_row(b, row_starts);
        });
    }
}

//! A copy between two layouts whose contiguous sides differ, a rectangle of vectors at a time.

use foldsmith_balancer::Access;
use foldsmith_balancer::tuning::TRANSPOSED_COLUMNS_AHEAD;

use super::cursor::Cursor;
use super::{Field, Role};
use crate::scalar::Type;
use crate::vector::{Address, Builder, Int, IntOp};

/// Copies `Rows` by `Columns` elements from an `Input` whose `y_step` is 1 to an `Output` whose `x_step` is 1. Both
/// numbers are at least those of one rectangle. The last rectangle of each side overlaps the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transpose {
    /// What is copied.
    pub ty: Type,
    /// The rows of a rectangle, which is what one load takes: a power of two.
    pub rows: usize,
    /// Its columns, which is what one store takes: a power of two, from `rows` to a whole vector.
    pub columns: usize,
    /// Whether later columns are prefetched. Hardware does not follow short pieces that lie far apart.
    pub prefetches: bool,
}

impl Transpose {
    pub(super) fn build(&self, b: &mut Builder) {
        let input = Cursor::open(b, Role::Input, &[self.ty], Access::Strided)[0];
        let output = Cursor::open(b, Role::Output, &[self.ty], Access::CONTIGUOUS)[0];
        let size = Int::from(self.ty.size());
        for_each_piece(b, Field::Columns, self.columns, |b, column| {
            let [source, destination] = [input, output].map(|cursor| cursor.beside(b, cursor.pointer, column));
            if self.prefetches {
                self.prefetch(b, input, source);
            }
            for_each_piece(b, Field::Rows, self.rows, |b, row| {
                let [down_source, down_destination] = [size, output.y_step].map(|step| b.mul(step, row));
                let (from, mut to) = (b.offset(source, down_source), b.offset(destination, down_destination));
                for vector in b.load_transposed(from, input.x_step, self.ty, [self.rows, self.columns]) {
                    b.store_whole(to, vector);
                    to = b.offset(to, output.y_step);
                }
            });
        });
    }

    /// Prefetches all rows of as many columns as a rectangle has, some way to the right of `source`.
    fn prefetch(&self, b: &mut Builder, input: Cursor, source: Address) {
        let (later, line) = (input.beside(b, source, TRANSPOSED_COLUMNS_AHEAD), b.capabilities.cache_line);
        let rows = b.field(Field::Rows);
        let bytes = b.mul(rows, self.ty.size());
        // A column that starts within a line ends in a further one.
        let last = b.int(IntOp::Sub, bytes, 1);
        let (left, done) = (b.add(last, line), b.counter(0));
        let left = b.counter(left);
        b.count_down(left, 1, line, |b| {
            let offset = b.int(IntOp::Min, done, last);
            let mut at = b.offset(later, offset);
            for _ in 0..self.columns {
                b.prefetch(at, b.capabilities.prefetching.cache());
                at = b.offset(at, input.x_step);
            }
            b.advance(done, line);
        });
    }
}

/// Calls `body` with where each piece of `len` starts along one side.
fn for_each_piece(b: &mut Builder, side: Field, len: usize, body: impl FnOnce(&mut Builder, Int)) {
    let all = b.field(side);
    let (left, last) = (b.counter(all), b.int(IntOp::Sub, all, len));
    b.count_down(left, 1, len, |b| {
        let done = b.int(IntOp::Sub, all, left);
        let start = b.int(IntOp::Min, done, last);
        body(b, start);
    });
}

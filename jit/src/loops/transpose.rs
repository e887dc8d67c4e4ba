//! A copy between two layouts whose contiguous sides differ, a square of vectors at a time.

use foldsmith_balancer::Access;
use foldsmith_balancer::tuning::TRANSPOSED_COLUMNS_AHEAD;

use super::cursor::Cursor;
use super::{Field, Role};
use crate::scalar::Type;
use crate::vector::{Builder, Int, IntOp, Value};

/// Copies `Rows` by `Columns` elements from an `Input` whose `y_step` is 1 to an `Output` whose `x_step` is 1. Both
/// numbers are at least `side`. The last square of each side overlaps the one before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transpose {
    /// What is copied.
    pub ty: Type,
    /// A power of two, of elements that fit a vector.
    pub side: usize,
    /// Whether later columns are prefetched. Hardware does not follow short pieces that lie far apart.
    pub prefetches: bool,
}

impl Transpose {
    pub(super) fn build(&self, b: &mut Builder) {
        let input = Cursor::open(b, Role::Input, &[self.ty], Access::Strided)[0];
        let output = Cursor::open(b, Role::Output, &[self.ty], Access::CONTIGUOUS)[0];
        let size = Int::from(self.ty.size());
        let ahead = self.prefetches.then(|| b.mul(input.x_step, TRANSPOSED_COLUMNS_AHEAD));
        self.for_each_square(b, Field::Columns, |b, column| {
            let [source, destination] = [input, output].map(|cursor| cursor.beside(b, cursor.pointer, column));
            self.for_each_square(b, Field::Rows, |b, row| {
                let [down_source, down_destination] = [size, output.y_step].map(|step| b.mul(step, row));
                let mut at = b.offset(source, down_source);
                let mut vectors: Vec<Value> = Vec::new();
                for _ in 0..self.side {
                    vectors.push(b.load_whole(at, self.ty, self.side));
                    if let Some(ahead) = ahead {
                        let later = b.offset(at, ahead);
                        b.prefetch(later, b.capabilities.prefetching.cache());
                    }
                    at = b.offset(at, input.x_step);
                }
                b.transpose_squares(&mut vectors);
                let mut at = b.offset(destination, down_destination);
                for vector in vectors {
                    b.store_whole(at, vector);
                    at = b.offset(at, output.y_step);
                }
            });
        });
    }

    /// Calls `body` with where each square starts along one side.
    fn for_each_square(&self, b: &mut Builder, side: Field, body: impl FnOnce(&mut Builder, Int)) {
        let len = b.field(side);
        let (left, last) = (b.counter(len), b.int(IntOp::Sub, len, self.side));
        b.count_down(left, 1, self.side, |b| {
            let done = b.int(IntOp::Sub, len, left);
            let start = b.int(IntOp::Min, done, last);
            body(b, start);
        });
    }
}

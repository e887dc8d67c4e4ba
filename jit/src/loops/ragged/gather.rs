//! Makes the elements of consecutive entries, whatever rows they are in.

use foldsmith_balancer::Access;
use foldsmith_balancer::tuning::ENTRIES_AHEAD;

use crate::loops::cursor::Cursor;
use crate::loops::tile_loop::TileLoop;
use crate::loops::{Role, Tuple};
use crate::scalar::{Function, Type};
use crate::vector::Builder;

/// Maps `Columns` entries of one row to the padded `Output`. Input `i` is the stream `Further(2 * i)`, and its indices,
/// if it has any, the next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gather {
    /// `(words of each input) -> element`
    pub map: Function,
    /// The words of a value, which lie side by side.
    pub words: usize,
    /// For each input, the type of the indices that name its values. Without them, each entry has the next.
    pub indices: Vec<Option<Type>>,
}

impl Gather {
    pub(in crate::loops) fn build(&self, b: &mut Builder) {
        let (words, lanes) = (self.words, b.lanes_of(self.map.widest()).min(16));
        let types: Vec<Type> = self.map.parameters().iter().copied().step_by(words).collect();
        let (mut bases, mut cursors) = (Vec::new(), Vec::new());
        for (number, (index, &ty)) in self.indices.iter().zip(&types).enumerate() {
            let [values, indices] = [0, 1].map(|part| Role::Further(2 * number as u8 + part));
            let values = Cursor::open(b, values, &[ty], Access::Step(words as isize))[0];
            bases.push(index.map(|_| values.pointer));
            cursors.push(index.map_or(values, |ty| Cursor::open(b, indices, &[ty], Access::CONTIGUOUS)[0]));
        }
        cursors.extend(Cursor::open(b, Role::Output, &self.map.result_types(), Access::CONTIGUOUS));

        let unroll = (b.capabilities.cache_line / (lanes * 4)).clamp(1, 4);
        TileLoop { lanes, unroll, needs_tail: bases.contains(&None) }.build(
            b,
            &cursors,
            |b, cursors, vectors, tail| {
                let (inputs, output) = cursors.split_at(bases.len());
                for cursor in inputs.iter().filter(|_| vectors == unroll && tail.is_none()) {
                    let ahead = b.mul(cursor.x_step, ENTRIES_AHEAD);
                    cursor.prefetch(b, cursor.pointer, ahead, vectors * lanes);
                }
                for first in (0..vectors * lanes).step_by(lanes) {
                    let mut values = Tuple::new();
                    for ((cursor, base), &ty) in inputs.iter().zip(&bases).zip(&types) {
                        let at = cursor.beside(b, cursor.pointer, first);
                        if let Some(base) = *base {
                            values.extend(b.load_indexed(base, at, cursor.ty, ty, words, lanes));
                            continue;
                        }
                        for word in 0..words {
                            let at = b.offset(at, word * ty.size());
                            values.push(b.load(at, cursor.x_step, ty, lanes, tail));
                        }
                    }
                    for (cursor, word) in output.iter().zip(b.call(&self.map, &values)) {
                        cursor.store(b, first, word, None);
                    }
                }
            },
        );
    }
}

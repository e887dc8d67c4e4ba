//! Computes the values of a side that lies along `k`, and stores them along its own loop instead. The lanes of the order
//! can then be read one at a time, with no part of a cache line wasted.

use foldsmith_jit::scalar::Type;

use super::Contract;
use super::lines::Loop;
use crate::ir::Builder;

/// The threads that share a row of a square. Each takes adjacent elements.
const READERS: usize = 16;

impl Contract {
    /// The threads in a workgroup of [`ContractPart::Pack`](super::ContractPart::Pack).
    pub const PACKING_THREADS: usize = 256;
    /// The points of the side's loop, and of `k`, that such a workgroup packs.
    pub const PACKED_SQUARE: [usize; 2] = [32, 64];

    /// The side has one 32-bit value. `finish` has the packed operand as its output.
    pub(super) fn pack(&self, b: &Builder, side: usize) {
        let (matrices, [points, elements]) = (self.open(b).matrices, Self::PACKED_SQUARE);
        let (own_loop, len) = ([Loop::M, Loop::N][side], matrices.len(Loop::K));
        let (rest, column) = b.group().resize(self.index).div_rem((len + (elements - 1)).div_rem(elements).0);
        let (matrix, row) = rest.div_rem((matrices.len(own_loop) + (points - 1)).div_rem(points).0);
        let (batch, first_point, first_element) =
            (&matrices.batch_coordinates(matrix), row * points, column * elements);
        let point = |own| {
            let mut both = [len.number(0); 2];
            both[side] = own;
            both
        };

        // The padding puts the words of a column in different banks.
        let (pitch, width) = (points + 1, elements / READERS);
        b.reserve_shared(elements * pitch);
        let (row, reader) = b.thread().div_rem(READERS);
        let k = first_element + (reader * width).resize(self.index);
        let rows = || (0..points).step_by(b.threads() / READERS);
        let load = |further: usize| {
            let first = point(first_point + (row + further).resize(self.index));
            let line = matrices.line(&self.sides[side], batch, first, Loop::K, width);
            (matrices.load(&line, k, 0, |further| (k + further).lt(len)), line)
        };
        for (further, (loaded, line)) in rows().zip(rows().map(load).collect::<Vec<_>>()) {
            for element in 0..width {
                let word = matrices.evaluate(&line, &loaded, element, &[])[0].bitcast(Type::U32);
                b.store_shared(reader * (width * pitch) + row, element * pitch + further, word);
            }
        }
        b.barrier();

        let (row, column) = b.thread().div_rem(points);
        let own = first_point + column.resize(self.index);
        for further in (0..elements).step_by(b.threads() / points) {
            let (k, word) = (
                first_element + (row + further).resize(self.index),
                b.load_shared(row * pitch + column, further * pitch),
            );
            matrices.write(
                self.finish.outputs[0],
                batch,
                point(own),
                k,
                word,
                own.lt(matrices.len(own_loop)) & k.lt(len),
            );
        }
    }
}

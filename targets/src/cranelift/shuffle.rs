//! Shuffles. Cranelift knows no unspecified bytes, so they are chosen to make a pattern that it has an instruction for.

use std::array;

use cranelift_codegen::ir::{InstBuilder, Value};
use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Inst, Pick, Shuffle};

use super::VECTOR_BYTES;
use super::translate::Translator;

/// For each byte, its position in two registers side by side.
type Pattern = [u8; VECTOR_BYTES];

impl Translator<'_> {
    pub(super) fn shuffle(&mut self, inst: &Inst, pattern: u32) -> Value {
        let mut shuffle = self.program.shuffles[pattern as usize].clone();
        // The source of the first byte comes first, which halves the patterns to look for.
        let first = shuffle.0.iter().flatten().next().map_or(0, |pick| pick.source);
        shuffle.0.iter_mut().flatten().for_each(|pick| pick.source ^= first);
        let a = self.vector(inst, first.into(), Type::U8);
        let b = if shuffle.uses(1) { self.vector(inst, (first ^ 1).into(), Type::U8) } else { a };
        let pattern = self.b.func.dfg.immediates.push(complete(&shuffle).as_slice().into());
        self.b.ins().shuffle(a, b, pattern)
    }
}

fn complete(shuffle: &Shuffle) -> Pattern {
    let position = |pick: Pick, size: usize| usize::from(pick.source) * VECTOR_BYTES + usize::from(pick.index) * size;
    // With one source, both registers are the same.
    let period = if shuffle.uses(1) { 2 * VECTOR_BYTES } else { VECTOR_BYTES };
    let fits = |pattern: &Pattern| {
        let agrees =
            |(pick, &byte): (&Option<Pick>, &u8)| pick.is_none_or(|p| position(p, 1) == usize::from(byte) % period);
        shuffle.0.iter().zip(pattern).all(agrees)
    };
    let interleavings = [8, 4, 2, 1].into_iter().flat_map(|size| [0, 8].map(|start| interleaving(size, start)));
    interleavings.into_iter().find(fits).unwrap_or_else(|| {
        let in_pieces = |size| Some((size, shuffle.pieces(size)?));
        let (size, pieces) = [4, 2, 1].into_iter().find_map(in_pieces).expect("bytes are pieces");
        let piece = |index: usize| pieces.get(index).copied().flatten();
        array::from_fn(|byte| {
            // A free piece stays in place, in the source of its neighbour.
            let index = byte / size;
            let in_place = Pick { source: piece(index ^ 1).map_or(0, |pick| pick.source), index: index as u8 };
            (position(piece(index).unwrap_or(in_place), size) + byte % size) as u8
        })
    })
}

/// Pieces of `size` bytes from both registers in turn, from the byte `start` of each.
fn interleaving(size: usize, start: usize) -> Pattern {
    array::from_fn(|byte| (byte / size % 2 * VECTOR_BYTES + start + byte / size / 2 * size + byte % size) as u8)
}

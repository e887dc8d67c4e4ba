//! The pool of constants that follows a module's code. Equal constants are stored once.

use arrayvec::ArrayVec;
use dynasmrt::relocations::Relocation;
use dynasmrt::{DynamicLabel, DynasmLabelApi, VecAssembler};
use foldsmith_jit::vector::MAX_VECTOR_BYTES;
use rustc_hash::FxHashMap;

type Bytes = ArrayVec<u8, MAX_VECTOR_BYTES>;

#[derive(Default)]
pub(crate) struct Constants {
    in_order: Vec<(Bytes, DynamicLabel)>,
    known: FxHashMap<Bytes, DynamicLabel>,
}

impl Constants {
    /// The label at which these bytes will be placed.
    pub fn label<R: Relocation>(
        &mut self,
        ops: &mut VecAssembler<R>,
        bytes: impl IntoIterator<Item = u8>,
    ) -> DynamicLabel {
        *self.known.entry(bytes.into_iter().collect()).or_insert_with_key(|bytes| {
            let label = ops.new_dynamic_label();
            self.in_order.push((bytes.clone(), label));
            label
        })
    }

    pub fn count(&self) -> usize {
        self.in_order.len()
    }

    /// Appends the constants to the code, and returns the bytes of both.
    pub fn append_to<R: Relocation>(self, mut ops: VecAssembler<R>) -> Vec<u8> {
        for (bytes, label) in &self.in_order {
            ops.dynamic_label(*label);
            ops.extend(bytes);
        }
        ops.finalize().expect("every label is placed, and in reach")
    }
}

/// The first `len` bytes of a vector whose lanes have `size` bytes and these bits.
pub(crate) fn lane_bytes(len: usize, size: usize, bits: impl Fn(usize) -> u64) -> impl Iterator<Item = u8> {
    (0..len).map(move |byte| bits(byte >> size.ilog2()).to_le_bytes()[byte & (size - 1)])
}

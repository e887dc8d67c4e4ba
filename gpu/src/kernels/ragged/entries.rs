//! Loads entries from device memory, and maps them to elements.

use foldsmith_jit::scalar::Type;

use super::{RaggedFold, Writer};
use crate::ir::{Array, Builder, Packet, Tuple, Value};

/// An entry to load: its distance from the first entry, and whether it exists.
pub(super) type Wanted<'b> = (usize, Value<'b>);

/// Each input's indices, if it has any, and its values.
pub(super) struct Entries<'b>(Vec<(Option<Array<'b>>, Array<'b>)>);

impl<'b> Entries<'b> {
    pub fn open(b: &'b Builder, fold: &RaggedFold) -> Self {
        let inputs = fold.ragged.lookups(fold.variant.lookups).zip(fold.ragged.input_types());
        Self(inputs.map(|(lookup, ty)| (lookup.map(|ty| b.input(ty)), b.input(ty))).collect())
    }

    /// Loads the `wanted` entries, counted from `first`, and maps them to elements. Also returns whether any has an
    /// index that is out of range. The element of such an entry, or of one that does not exist, is unspecified.
    pub fn load(
        &self,
        writer: &Writer<'_, 'b>,
        first: Value<'b>,
        wanted: &[Wanted<'b>],
    ) -> (Vec<Tuple<'b>>, Value<'b>) {
        let (b, ragged, words) = (writer.b, &writer.fold.ragged, writer.fold.ragged.words);
        let value = |input: usize, row: Value<'b>, further: usize, guard: Value<'b>| {
            let values = self.0[input].1;
            if input > ragged.source_input() {
                return values.load(row, further, 1, guard);
            }
            let (row, further) = if writer.fold.across > 1 { (row + further, 0) } else { (row, further) };
            values.load(writer.place(row) * words, further * words, words, guard & writer.has_feature)
        };
        let direct = |input: usize| -> Vec<Packet<'b>> {
            let load = |&(further, exists): &Wanted<'b>| match self.0[input].0 {
                Some(indices) => indices.load(first, further, 1, exists),
                None => value(input, first, further, exists),
            };
            wanted.iter().map(load).collect()
        };
        let mut loaded: Vec<Vec<Packet>> = (0..self.0.len()).map(direct).collect();
        b.issue_loads();

        let mut is_bad = b.truth(false);
        for (input, packets) in loaded.iter_mut().enumerate().filter(|&(input, _)| self.0[input].0.is_some()) {
            for (packet, &(_, exists)) in packets.iter_mut().zip(wanted) {
                // Only the sources' indices can be the caller's own.
                let (row, is_within) = if input == ragged.source_input() {
                    rebased(packet.get(0), writer.sizes.base, writer.sizes.sources)
                } else {
                    (writer.as_index(packet.get(0)), b.truth(true))
                };
                is_bad = is_bad | (exists & !is_within);
                *packet = value(input, row, 0, exists & is_within);
            }
        }
        if self.0.iter().any(|(indices, _)| indices.is_some()) {
            b.issue_loads();
        }
        let element = |entry: usize| {
            let values = loaded.iter().flat_map(|packets| (0..words).map(|word| packets[entry].get(word)));
            b.call(&ragged.map, &values.collect::<Tuple>())
        };
        ((0..wanted.len()).map(element).collect(), is_bad)
    }
}

/// Subtracts `base` from a caller's offset or index. Returns the difference, in the type of `limit`, and whether it is
/// in `0..limit`.
pub(super) fn rebased<'b>(given: Value<'b>, base: Value<'b>, limit: Value<'b>) -> (Value<'b>, Value<'b>) {
    let wide = if given.ty().size() == 8 { Type::U64 } else { limit.ty() };
    let number = given.resize(wide) - base.resize(wide);
    (number.resize(limit.ty()), number.lt(limit.resize(wide)))
}

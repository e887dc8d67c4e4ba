//! Random rows, with the lengths at which kernels change their ways.

use std::ops::Range;

use fastrand::Rng;
use foldsmith::{DType, Input, Segments};

const EDGES: [usize; 20] = [0, 1, 2, 7, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65, 511, 512, 513, 2048, 2049, 4097];
pub const INDEX_TYPES: [DType; 4] = [DType::I32, DType::U32, DType::I64, DType::U64];

#[derive(Clone, Debug)]
pub struct Rows {
    pub offsets: Vec<usize>,
    /// With the number of sources.
    pub indices: Option<(Vec<usize>, usize)>,
    pub base: usize,
    pub index_type: DType,
}

impl Rows {
    pub fn of_lengths(first: usize, lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut offsets = vec![first];
        lengths.into_iter().for_each(|len| offsets.push(offsets[offsets.len() - 1] + len));
        Self { offsets, indices: None, base: 0, index_type: DType::I32 }
    }

    /// With about `entries` entries and rows, and no row shorter than `shortest`.
    pub fn random(rng: &mut Rng, entries: usize, shortest: usize) -> Self {
        let (kind, edge) = (rng.usize(..4), EDGES[rng.usize(..EDGES.len())].min(entries));
        let (mut lengths, mut left) = (Vec::new(), entries);
        while left > 0 {
            let len = match kind {
                0 => edge,
                1 => rng.usize(..=edge),
                2 => EDGES[rng.usize(..EDGES.len())],
                _ => (1.0 / rng.f64().powf(1.3)) as usize - 1,
            };
            lengths.push(len.min(left).max(shortest));
            left = left.saturating_sub(len + 1);
        }
        let first = if rng.bool() { 0 } else { rng.usize(..40) };
        Self { base: rng.usize(..2), index_type: INDEX_TYPES[rng.usize(..4)], ..Self::of_lengths(first, lengths) }
    }

    pub fn gathering(self, rng: &mut Rng, sources: usize) -> Self {
        Self { indices: Some(((0..self.entries()).map(|_| rng.usize(..sources)).collect(), sources)), ..self }
    }

    pub fn entries(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    pub fn sources(&self) -> usize {
        self.indices.as_ref().map_or(self.entries(), |(_, sources)| *sources)
    }

    pub fn source(&self, entry: usize) -> usize {
        self.indices.as_ref().map_or(entry, |(indices, _)| indices[entry])
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// Offsets or indices as the caller has them.
    pub fn bytes(&self, numbers: &[usize]) -> Vec<u8> {
        numbers
            .iter()
            .flat_map(|number| (number + self.base).to_le_bytes()[..self.index_type.size()].to_vec())
            .collect()
    }

    pub fn analyse(&self) -> Segments {
        let plain =
            Segments::with_base(Input::from_bytes(self.index_type, &self.bytes(&self.offsets)), self.base).unwrap();
        let Some((indices, sources)) = &self.indices else { return plain };
        plain.gathering(Input::from_bytes(self.index_type, &self.bytes(indices)), *sources).unwrap()
    }
}

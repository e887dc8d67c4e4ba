//! Random rows, with the lengths at which kernels change their ways, and what the reference gives for them.

use std::ops::Range;

use fastrand::Rng;
use foldsmith::{DType, Element, Input, Segments, Spmv, Target};

use crate::support::reference::sparse::{Entry, Product};
use crate::support::reference::{self, Problem, Real, Value, row_major};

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

    /// The bits of each output, which are those of the dense `problem` on each row's values.
    pub fn expected(&self, problem: &Problem, features: usize, values: &[u8]) -> Vec<Vec<u64>> {
        let (size, mut expected) = (features * problem.dtype.size(), vec![Vec::new(); problem.output_count()]);
        for row in self.ranges() {
            let dense = Problem { input: row_major(&[row.len(), features]), axes: vec![0], ..problem.clone() };
            let own: Vec<u8> = row.flat_map(|entry| &values[self.source(entry) * size..][..size]).copied().collect();
            expected.iter_mut().zip(reference::reduce(&dense, &own)).for_each(|(all, own)| all.extend(own));
        }
        expected
    }

    /// How many real numbers the matrix's values, `x` and `y` have.
    pub fn operand_lens(&self, product: Product) -> [usize; 3] {
        let (rows, columns) = (self.ranges().len(), self.sources());
        let [x, y] = if product.transposed { [rows, columns] } else { [columns, rows] };
        [self.entries(), x, y].map(|len| len * product.parts())
    }

    /// The bits of the new `y`, after checking that each target gives those of the reference.
    pub fn checked_product<A: Real + Element>(
        &self,
        product: Product,
        [values, x, mut y]: [Vec<A>; 3],
        threads: usize,
        targets: &[Target],
    ) -> Vec<u64> {
        if !product.reads_y() {
            y.fill(A::of(f64::NAN));
        }
        let entries = self.ranges().enumerate().flat_map(|(row, entries)| {
            entries.map(move |position| Entry { row, column: self.source(position), position })
        });
        let expected = product.apply(entries, &values, &x, &y);
        let expected: Vec<u64> = expected.iter().map(|part| Value::Float(part.to_f64()).to_bits(A::DTYPE)).collect();

        let pattern = if product.transposed { self.analyse().transposed().unwrap() } else { self.analyse() };
        let spmv = Spmv::new(A::DTYPE).complex(product.complex).conjugate(product.conjugate).threads(threads);
        for &target in targets {
            let (kernel, mut y) = (spmv.clone().target(target).compile().unwrap(), y.clone());
            let call = kernel.call(&pattern).input(&values).input(&x).output(&mut y);
            let scalars = product.alpha[..product.parts()].iter().chain(&product.beta[..product.parts()]);
            scalars.fold(call, |call, &part| call.scalar(A::of(part))).run().unwrap();
            let wrong = y.iter().zip(&expected).position(|(actual, &expected)| actual.bits() != expected);
            assert_eq!(wrong, None, "the first wrong number on {target}, for {pattern:?}");
        }
        expected
    }
}

//! A strided array that broadcasts, next to a guard page.

use fastrand::Rng;
use foldsmith::DType;

use crate::case::UNTOUCHED;
use crate::random;
use crate::support::guarded::{Edge, Guarded};
use crate::support::reference::{Value, View, load, row_major};

#[derive(Clone, Debug)]
pub struct Array {
    pub dtype: DType,
    pub view: View,
}

impl Array {
    /// Mostly row-major, and with no element at the same place as another.
    pub fn of_shape(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Self {
        let strides = if rng.u8(..3) == 0 { random::distinct_strides(rng, shape) } else { row_major(shape).strides };
        Self { dtype, view: View { shape: shape.to_vec(), strides } }
    }

    /// Of a shape that broadcasts to `shape`.
    pub fn within(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Self {
        let is_whole = rng.bool();
        let shape: Vec<usize> = shape.iter().map(|&len| if is_whole || rng.bool() { len } else { 1 }).collect();
        let dropped = rng.usize(..=shape.iter().take_while(|&&len| len == 1).count());
        Self::of_shape(rng, dtype, &shape[dropped..])
    }

    pub fn is_row_major(&self) -> bool {
        self.view.strides == row_major(&self.view.shape).strides
    }

    pub fn bytes(&self) -> usize {
        self.view.span() * self.dtype.size()
    }

    /// Whether each axis steps past all that the nearer ones reach, so that no two elements share a place.
    pub fn has_distinct_places(&self) -> bool {
        let axes = self.view.shape.iter().zip(&self.view.strides).filter(|&(&len, _)| len > 1);
        let mut axes: Vec<(usize, usize)> = axes.map(|(&len, stride)| (stride.unsigned_abs(), len)).collect();
        axes.sort_unstable();
        axes.into_iter().try_fold(0, |reach, (step, len)| (step > reach).then_some(reach + step * (len - 1))).is_some()
    }

    /// The bits of the element at each point of `shape`, in row-major order.
    pub fn spread(&self, bytes: &[u8], shape: &[usize]) -> Vec<u64> {
        let own =
            self.view.shape.iter().zip(&self.view.strides).map(|(&len, &stride)| if len == 1 { 0 } else { stride });
        let strides = std::iter::repeat_n(0, shape.len() - self.view.shape.len()).chain(own).collect();
        View { shape: shape.to_vec(), strides }
            .offsets()
            .into_iter()
            .map(|offset| load(self.dtype, bytes, offset))
            .collect()
    }

    /// Checks the elements, as values, and that the gaps are as they were.
    pub fn assert_holds(&self, what: &str, actual: &[u8], before: Option<&[u8]>, expected: &[u64]) {
        let mut gaps = actual.to_vec();
        let (offsets, size) = (self.view.offsets(), self.dtype.size());
        assert_eq!(offsets.len(), expected.len(), "{what}");
        for (point, (offset, &expected)) in offsets.into_iter().zip(expected).enumerate() {
            let is_nan = Value::from_bits(self.dtype, expected).to_f64().is_nan();
            let expected = match self.dtype {
                DType::Bool => u64::from(expected != 0),
                _ if is_nan => Value::Float(f64::NAN).to_bits(self.dtype),
                _ => expected,
            };
            assert_eq!(load(self.dtype, actual, offset), expected, "{what}, point {point}");
            (offset * size..(offset + 1) * size)
                .for_each(|byte| gaps[byte] = before.map_or(UNTOUCHED, |before| before[byte]));
        }
        assert!(
            before.map_or(gaps.iter().all(|&byte| byte == UNTOUCHED), |before| gaps == before),
            "{what}: a gap was written"
        );
    }
}

/// Bytes that start or end at a guard page.
pub struct Placed(Guarded, Edge, usize);

impl Placed {
    pub fn new(edge: Edge, bytes: &[u8]) -> Self {
        let mut placed = Self(Guarded::new(bytes.len()), edge, bytes.len());
        placed.bytes().copy_from_slice(bytes);
        placed
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        self.0.at(self.1, self.2)
    }
}

//! Adds one array to another.

use super::sweeps::Tile;
use super::{Reduce2d, Reducer2d};
use crate::error::ensure;
use crate::{DType, Error, Input, Op, Output, Target};

/// Describes `destination += source`.
///
/// ```
/// use foldsmith::{Accumulate, DType, bf16};
///
/// let accumulator = Accumulate::new(DType::BF16).output_dtype(DType::F32).compile()?;
/// let mut total = [1000f32, 2000.];
/// accumulator.run(&[0.5, 0.25].map(bf16::from_f32), &mut total)?;
/// assert_eq!(total, [1000.5, 2000.25]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Accumulate(pub(crate) Reduce2d);

impl Accumulate {
    /// Describes the addition of a source whose elements have type `dtype`.
    pub fn new(dtype: DType) -> Self {
        Self(Reduce2d::new(Op::Sum, dtype).accumulate(true))
    }

    /// Sets the destination's type. The default is the source's type. The only other choice is `F32`, for a source of
    /// narrower floats.
    pub fn output_dtype(self, dtype: DType) -> Self {
        Self(self.0.output_dtype(dtype))
    }

    /// Sets the target to compile for, like [`Reduce::target`](crate::Reduce::target).
    pub fn target(self, target: Target) -> Self {
        Self(self.0.target(target))
    }

    /// Generates the code, or finds it in the cache.
    ///
    /// # Errors
    /// If the types do not go together, or the target does not run here.
    pub fn compile(&self) -> Result<Accumulator, Error> {
        self.0.compile().map(Accumulator)
    }
}

/// A compiled [`Accumulate`]. It is cheap to clone, and any number of threads may run it at once.
#[derive(Clone, Debug)]
pub struct Accumulator(pub(crate) Reducer2d);

impl Accumulator {
    /// Adds each element of `source` to the matching element of `destination`, which must be initialised. It runs on
    /// the calling thread, and generated code neither locks nor allocates.
    ///
    /// # Errors
    /// If the buffers have the wrong types, differ in length or overlap, or this thread has changed its SVE vector
    /// length. Nothing has then been written.
    #[inline]
    pub fn run<'a>(&self, source: impl Into<Input<'a>>, destination: impl Into<Output<'a>>) -> Result<(), Error> {
        let (source, destination, problem) = (source.into().0, destination.into().0, &self.0.problem);
        source.first(0, problem.dtype, "source")?;
        destination.first(0, problem.output_dtype, "destination")?;
        let [columns, room] = [source, destination].map(|buffer| buffer.bytes >> buffer.dtype.size().trailing_zeros());
        ensure!(columns == room, Buffer, "the source has {columns} elements, but the destination has {room}");
        ensure!(!source.overlaps(destination), Buffer, "the destination overlaps the source");

        // SAFETY: both buffers are borrowed for the call, hold the one row, and do not overlap.
        unsafe {
            self.0.run_logged(Tile { source: source.address, destination: destination.address, rows: 1, columns })
        }
    }

    /// The target that the code was generated for.
    pub fn target(&self) -> Target {
        self.0.target()
    }
}

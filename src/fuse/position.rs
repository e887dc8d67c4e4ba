//! The value at a position of each row, and the check that refuses a position outside its row.

use foldsmith_jit::scalar::Scalar;
use smallvec::{SmallVec, smallvec};

use super::expr::{Kind, Reduction};
use super::lower::distinct;
use super::{Expr, Fuse, FusedKernel};
use crate::buffer::Buffer;
use crate::error::error;
use crate::executable::CallOptions;
use crate::{DType, Error, Output, Target};

impl Expr {
    /// This expression's value at one position of each row. `position` is an integer for each row, and counts as
    /// [`index`](Self::index) does.
    ///
    /// If a position is negative or past the end of its row, a call on host memory returns an error and writes nothing.
    /// A launch on device memory cannot wait to find that out, so that row gets NaN, cast to this expression's type.
    pub fn at(&self, position: impl Into<Self>) -> Self {
        let position = position.into();
        self.at_unchecked(&position).requiring_in_range(&position.is_in_row())
    }

    /// Like [`at`](Self::at), but a position that is out of range gives an unspecified value.
    pub(super) fn at_unchecked(&self, position: &Self) -> Self {
        // A narrow float may have no infinity, so this takes the type that `self` is computed in. The cast saturates,
        // which gives the least value of every type but bool.
        let zero = Self::from(0).cast_like(&self.min(self));
        let least = Self::from(f64::NEG_INFINITY).cast_like(&zero).min(zero);
        let selected = Self::index().equal(position).select(self, least);
        Self::words(Reduction::At, vec![selected, self.clone(), position.clone()], 1).remove(0)
    }

    /// Whether this integer is the index of one of a row's elements.
    pub(super) fn is_in_row(&self) -> Self {
        // The `|` refuses a float, which could lie between two indices.
        let position = (self | 0).cast(DType::I64);
        position.ge(0) & position.lt(Self::count())
    }

    /// This value in the rows where `is_in_range` holds. Any other row is an error, as [`at`](Self::at) describes.
    pub(super) fn requiring_in_range(&self, is_in_range: &Self) -> Self {
        let value = is_in_range.select(self, Self::from(f64::NAN).cast_like(self));
        Self::new(Kind::InRange, vec![value, is_in_range.clone()])
    }
}

/// A second program over the same inputs, which finds the rows whose positions are in range. A call on host memory runs
/// it first.
pub(super) struct RangeCheck {
    description: Fuse,
    /// `None` beside a GPU's kernel. Those seldom get host memory, so their check is compiled only when it is needed.
    kernel: Option<FusedKernel>,
}

impl RangeCheck {
    /// Returns `None` if `fuse`, whose own kernel is for `target`, has no positions to check.
    pub fn of(fuse: &Fuse, target: Target) -> Result<Option<Self>, Error> {
        let parts = distinct(fuse.outputs.iter().flat_map(|output| &output.words));
        let checked = parts.into_iter().filter(|part| matches!(part.0.kind, Kind::InRange));
        let Some(all_in_range) = checked.map(|part| part.0.operands[1].clone()).reduce(|a, b| a & b) else {
            return Ok(None);
        };
        let cpu = (!target.is_gpu()).then_some(target);
        let description = Fuse { outputs: SmallVec::new(), target: cpu, ..fuse.clone() }.result(all_in_range);
        let kernel = cpu.map(|_| FusedKernel::new(&description)).transpose()?;
        Ok(Some(Self { description, kernel }))
    }

    /// Returns an error that names the first row with a position out of range.
    ///
    /// # Safety
    /// The `inputs` must be readable until this returns.
    pub unsafe fn run(&self, inputs: &[Buffer], scalars: &[Scalar], options: &CallOptions) -> Result<(), Error> {
        let kernel = self.kernel.clone().map_or_else(|| self.description.compile(), Ok)?;
        // A call with a smaller shape than the bounds writes only the first flags.
        let mut in_range: SmallVec<[u8; 256]> = smallvec![1; kernel.output_len(0)];
        let mut buffers: SmallVec<[Buffer; 4]> = inputs.into();
        buffers.push((0, Output::from_bytes(DType::Bool, &mut in_range).0));
        let mut options = CallOptions { scratch: None, ..*options };
        // SAFETY: the caller vouches for the inputs, and `in_range` is not used until the run has ended.
        unsafe { kernel.0.run([inputs.len(), 1], &mut buffers, scalars, &mut options) }?;
        in_range.iter().position(|&flag| flag == 0).map_or(Ok(()), |row| {
            Err(error!(Argument, "row {row} has a position or target out of range: negative, or past the row's end"))
        })
    }
}

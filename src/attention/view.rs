//! Strided views of the arrays that attention's steps read and write.

use std::ops::Range;

use crate::DType;
use crate::executable::Memory;

// The axes of every view. The heads that share a key head form a *group*, and each head has a matrix.
pub(super) const BATCH: usize = 0;
pub(super) const KEY_HEAD: usize = 1;
pub(super) const GROUP: usize = 2;
pub(super) const ROW: usize = 3;
pub(super) const COLUMN: usize = 4;

/// Some queries: a range along each axis up to [`ROW`].
pub(super) type Chunk = [Range<usize>; 4];

#[derive(Clone, Copy, Debug)]
pub(super) struct View {
    pub memory: Memory,
    pub dtype: DType,
    /// Where the element with all indices 0 lies in the memory, in bytes.
    pub first: usize,
    /// An axis of length 1 broadcasts.
    pub shape: [usize; 5],
    pub strides: [isize; 5],
}

impl View {
    /// Where its lowest address lies in the memory, in bytes.
    pub fn lowest(&self) -> usize {
        let below = |(&len, &stride): (&usize, &isize)| (len - 1) * stride.min(0).unsigned_abs();
        if self.shape.contains(&0) {
            0
        } else {
            self.first - self.shape.iter().zip(&self.strides).map(below).sum::<usize>() * self.dtype.size()
        }
    }

    pub fn transposed(mut self) -> Self {
        self.shape.swap(ROW, COLUMN);
        self.strides.swap(ROW, COLUMN);
        self
    }

    /// The part for the first axes' `ranges`. An axis that broadcasts stays as it is.
    pub fn part(mut self, ranges: &[Range<usize>]) -> Self {
        for (axis, range) in ranges.iter().enumerate() {
            if self.shape[axis] > 1 && !self.shape.contains(&0) {
                self.first = self
                    .first
                    .wrapping_add_signed(range.start as isize * self.strides[axis] * self.dtype.size() as isize);
            }
            self.shape[axis] = self.shape[axis].min(range.len());
        }
        self
    }

    /// Gives an axis that broadcasts the length `len`.
    pub fn expanded(mut self, axis: usize, len: usize) -> Self {
        if self.shape[axis] == 1 {
            (self.shape[axis], self.strides[axis]) = (len, 0);
        }
        self
    }
}

/// Cuts the queries of `lens` into chunks of about `most` at the most. `order` lists the axes to keep whole, the most
/// wanted first.
pub(super) fn chunks(lens: [usize; 4], order: &[usize], most: usize) -> Vec<Chunk> {
    let (mut chunks, mut room) = (vec![lens.map(|len| 0..len)], most);
    for &axis in order {
        let (len, pieces) = (lens[axis], lens[axis].div_ceil(room.max(1)));
        let step = len.div_ceil(pieces.max(1)).max(1);
        let cut = |start: usize| {
            chunks.iter().cloned().map(move |mut chunk| {
                chunk[axis] = start..len.min(start + step);
                chunk
            })
        };
        chunks = (0..len).step_by(step).flat_map(cut).collect();
        room = if pieces > 1 { 1 } else { room / step };
    }
    chunks
}

//! A short list with one number for each axis. It is tuned for speed, because building and comparing these lists takes
//! much of the time of a `compile` that hits the cache.

use std::ops::Deref;
use std::{array, fmt};

use smallvec::SmallVec;

const USUAL_RANK: usize = 5;

/// Up to `USUAL_RANK` entries, building or comparing one neither allocates nor calls `memcpy` or `memcmp`.
#[derive(Clone, Eq)]
pub(super) struct PerAxis<T>(SmallVec<[T; USUAL_RANK]>);

impl<T: Copy + Default> PerAxis<T> {
    #[inline(always)]
    pub fn new(values: &[T]) -> Self {
        if values.len() > USUAL_RANK {
            return Self(SmallVec::from_vec(values.to_vec()));
        }
        Self(SmallVec::from_buf_and_len(
            array::from_fn(|axis| values.get(axis).copied().unwrap_or_default()),
            values.len(),
        ))
    }
}

impl<T: PartialEq> PartialEq for PerAxis<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().zip(other.iter()).all(|(a, b)| a == b)
    }
}

impl<T> Deref for PerAxis<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: fmt::Debug> fmt::Debug for PerAxis<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

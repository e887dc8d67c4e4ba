//! Where an array's elements lie, whichever library owns them.

use std::fmt;

use foldsmith::{DType, Input, Output};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use smallvec::SmallVec;

/// One value for each axis, on the stack for the usual ranks.
pub type PerAxis<T> = SmallVec<[T; USUAL_RANK]>;
const USUAL_RANK: usize = 6;

/// At the usual ranks this stays in registers, where a copy of any length would go through memory and stall.
#[inline(always)]
pub fn per_axis<T: Copy + Default>(values: &[T], map: impl Fn(T) -> T) -> PerAxis<T> {
    if values.len() > USUAL_RANK {
        return PerAxis::from_vec(values.iter().copied().map(map).collect());
    }
    let padded = std::array::from_fn(|axis| values.get(axis).copied().map(&map).unwrap_or_default());
    PerAxis::from_buf_and_len(padded, values.len())
}

/// Saturates, so that an allocator refuses what would overflow.
#[inline]
pub fn packed_bytes(dtype: DType, shape: &[usize]) -> usize {
    shape.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Device {
    Cpu,
    Cuda(usize),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

/// The addresses from an array's lowest element to its highest.
#[derive(Clone, Copy)]
pub struct Span {
    pub dtype: DType,
    pub start: *mut u8,
    pub bytes: usize,
}

// SAFETY: a span is only numbers; whoever makes a buffer of it vouches for the memory.
unsafe impl Sync for Span {}

impl Span {
    /// The span of a row-major array. The array must have been allocated, so that its size cannot overflow.
    pub fn row_major(dtype: DType, start: *mut u8, shape: &[usize]) -> Self {
        Self { dtype, start, bytes: packed_bytes(dtype, shape) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        let (own, others) = (self.start.addr(), other.start.addr());
        own.max(others) < (own + self.bytes).min(others + other.bytes)
    }

    /// # Safety
    /// The array must be in CPU memory, and outlive the result.
    pub unsafe fn input<'a>(self) -> Input<'a> {
        // SAFETY: the span lies inside the array's allocation, which the caller keeps alive.
        unsafe { Input::from_raw(self.dtype, self.start, self.bytes) }
    }

    /// # Safety
    /// The array must be in CPU memory, be writable, and outlive the result.
    pub unsafe fn output<'a>(self) -> Output<'a> {
        // SAFETY: as for `input`. The kernel checks for overlap before it writes.
        unsafe { Output::from_raw(self.dtype, self.start, self.bytes) }
    }
}

#[derive(Clone)]
pub struct View {
    pub device: Device,
    pub shape: PerAxis<usize>,
    /// In elements.
    pub strides: PerAxis<isize>,
    pub span: Span,
}

impl View {
    /// `first` is the address of the element whose indices are all 0.
    #[inline(always)]
    pub fn new(
        device: Device,
        dtype: DType,
        first: *mut u8,
        shape: PerAxis<usize>,
        strides: PerAxis<isize>,
    ) -> PyResult<Self> {
        if shape.contains(&0) {
            return Ok(Self {
                device,
                shape,
                strides,
                span: Span { dtype, start: std::ptr::dangling_mut(), bytes: 0 },
            });
        }
        if first.is_null() {
            return Err(PyValueError::new_err("the array has no memory behind it"));
        }
        let (below, bytes) = reach(dtype.size(), &shape, &strides)
            .ok_or_else(|| PyValueError::new_err("the array's shape and strides overflow the address space"))?;
        Ok(Self { device, shape, strides, span: Span { dtype, start: first.wrapping_sub(below), bytes } })
    }

    pub fn element_count(&self) -> usize {
        self.shape.iter().fold(1, |count, &len| count.saturating_mul(len))
    }

    pub fn is_row_major(&self) -> bool {
        let mut dense = 1isize;
        self.shape.iter().zip(&self.strides).rev().all(|(&len, &stride)| {
            let fits = len == 1 || stride == dense;
            dense = dense.wrapping_mul(len as isize);
            fits
        })
    }

    /// Packed strides for a result whose axes lie in the order of this array's, unless that is row-major or has no meaning.
    pub fn result_strides(&self, axes: &[isize], keepdims: bool) -> Option<PerAxis<isize>> {
        let rank = self.shape.len() as isize;
        let is_reduced = |axis: isize| axes.contains(&axis) || axes.contains(&(axis - rank));
        let length_and_distance = |axis: isize| match is_reduced(axis) {
            true => keepdims.then_some((1, 0)),
            false => Some((self.shape[axis as usize], self.strides[axis as usize].unsigned_abs())),
        };
        let result: PerAxis<(usize, usize)> = (0..rank).filter_map(length_and_distance).collect();
        let mut inner_first: PerAxis<usize> = (0..result.len()).rev().filter(|&axis| result[axis].0 > 1).collect();
        let distance = |&axis: &usize| result[axis].1;
        if inner_first.is_sorted_by_key(distance) || inner_first.iter().any(|axis| distance(axis) == 0) {
            return None;
        }
        inner_first.sort_by_key(distance);
        let mut strides = PerAxis::from_elem(1, result.len());
        inner_first.into_iter().try_fold(1isize, |stride, axis| {
            strides[axis] = stride;
            stride.checked_mul(result[axis].0 as isize)
        })?;
        Some(strides)
    }

    /// Whether both views have the same layout. It ignores the stride of an axis that is never stepped along, since
    /// libraries put any value there.
    pub fn has_layout_of(&self, other: &Self) -> bool {
        let same_step = |axis: usize| self.shape[axis] == 1 || self.strides[axis] == other.strides[axis];
        self.shape == other.shape && (self.span.bytes == 0 || (0..self.shape.len()).all(same_step))
    }
}

/// The bytes that lie below the first element, and the bytes from the lowest element to the end of the highest.
fn reach(size: usize, shape: &[usize], strides: &[isize]) -> Option<(usize, usize)> {
    let (mut below, mut bytes) = (0, size);
    for (&len, &stride) in shape.iter().zip(strides) {
        let distance = (len - 1).checked_mul(stride.unsigned_abs())?.checked_mul(size)?;
        bytes = bytes.checked_add(distance)?;
        if stride < 0 {
            below += distance;
        }
    }
    (bytes <= isize::MAX as usize).then_some((below, bytes))
}

//! The layouts that call for different loops. Random shapes meet some of them too rarely.

use std::iter::repeat_with;

use fastrand::Rng;
use foldsmith::{DType, Op, Target};

use crate::case::Case;
use crate::random::{self, length, vary};
use crate::support::data::{ORDERED, pick};
use crate::support::reference::{View, is_float, row_major};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// One contiguous line.
    Total,
    Rows,
    /// Rows with gaps between them.
    SlicedRows,
    /// Rows shorter than a vector.
    TinyRows,
    WideColumns,
    /// Fewer columns than a vector holds, with no gaps between the rows.
    NarrowColumns,
    SlicedNarrowColumns,
    /// Kept axes on both sides of the reduced one.
    MiddleAxis,
    /// No axis has a stride of 1.
    Stepped,
    ReversedRows,
    ReversedColumns,
    /// One run whose axes do not join up in memory.
    TransposedTotal,
    /// Two runs, the inner one along memory.
    RunsOfRows,
    /// Two runs, the inner one across memory.
    RunsOfColumns,
    /// Two short runs between kept axes, as in a pooling.
    Windows,
    /// Two runs, the inner one short and along memory.
    RunsOfTinyRows,
    /// Two runs, the inner one short and across memory.
    RunsOfFewPlanes,
    /// A short run, whose results lie in another order than its input.
    TransposedResults,
    BroadcastReduced,
    BroadcastKept,
    NoAxes,
}

impl Layout {
    pub const ALL: &[Self] = &[
        Self::Total,
        Self::Rows,
        Self::SlicedRows,
        Self::TinyRows,
        Self::WideColumns,
        Self::NarrowColumns,
        Self::SlicedNarrowColumns,
        Self::MiddleAxis,
        Self::Stepped,
        Self::ReversedRows,
        Self::ReversedColumns,
        Self::TransposedTotal,
        Self::RunsOfRows,
        Self::RunsOfColumns,
        Self::Windows,
        Self::RunsOfTinyRows,
        Self::RunsOfFewPlanes,
        Self::TransposedResults,
        Self::BroadcastReduced,
        Self::BroadcastKept,
        Self::NoAxes,
    ];

    /// A random case of about `elements`, whose lengths are mostly multiples of a vector.
    pub fn aligned_case(self, rng: &mut Rng, elements: usize) -> Case {
        let ((op, dtype), [long_unit, short_unit]) =
            (random::op_and_dtype(rng), [(); 2].map(|()| pick(rng, &[1, 2, 4, 16, 16])));
        let limit = pick(rng, &[4, 40, 1200, elements / 16]);
        let short = length(rng, limit).next_multiple_of(short_unit);
        let long = rng.usize(elements / short / 2..=elements / short).max(1).next_multiple_of(long_unit);
        let case = vary(rng, self.case(op, dtype, long, short));
        if rng.u8(..4) == 0 { case } else { Case { misalignment: 0, output_strides: None, ..case } }
    }

    /// A case of about `long * short` elements. Both are at least 1.
    pub fn case(self, op: Op, dtype: DType, long: usize, short: usize) -> Case {
        let strided = |shape: &[usize], strides: &[isize]| View { shape: shape.to_vec(), strides: strides.to_vec() };
        let (tiny, window) = (1 + short % 7, 1 + (long + short / 16) % 16);
        let many = (long * short).div_ceil(tiny);
        let (l, s) = (long as isize, short as isize);
        let (input, axes): (View, &[isize]) = match self {
            Self::Total => (row_major(&[long * short]), &[0]),
            Self::Rows => (row_major(&[short, long]), &[1]),
            Self::SlicedRows => (strided(&[short, long], &[l + 3, 1]), &[1]),
            Self::TinyRows => (row_major(&[many, tiny]), &[1]),
            Self::WideColumns => (row_major(&[short, long]), &[0]),
            Self::NarrowColumns => (row_major(&[many, tiny]), &[0]),
            Self::SlicedNarrowColumns => (strided(&[long, short], &[s + 2, 1]), &[0]),
            Self::MiddleAxis => (row_major(&[2, long.div_ceil(2), short]), &[1]),
            Self::Stepped => (strided(&[short, long], &[2 * l + 1, 2]), &[1]),
            Self::ReversedRows => (strided(&[short, long], &[l, -1]), &[1]),
            Self::ReversedColumns => (strided(&[short, long], &[-l, -1]), &[0]),
            Self::TransposedTotal => (strided(&[short, long], &[1, s]), &[0, 1]),
            Self::RunsOfRows => (row_major(&[short, 2, long.div_ceil(2)]), &[0, 2]),
            Self::RunsOfColumns => (row_major(&[short.div_ceil(2), 1, 2, long]), &[0, 2]),
            Self::Windows => (row_major(&[short.div_ceil(window), window, long.div_ceil(window), window]), &[1, 3]),
            Self::RunsOfTinyRows => (row_major(&[long.div_ceil(window), short, window]), &[0, 2]),
            Self::RunsOfFewPlanes => (strided(&[long, short.div_ceil(window), window], &[1, l, l * s]), &[0, 2]),
            Self::TransposedResults => (strided(&[tiny, long.div_ceil(tiny), short], &[l, 1, l * tiny as isize]), &[0]),
            Self::BroadcastReduced => (strided(&[short, long], &[1, 0]), &[1]),
            Self::BroadcastKept => (strided(&[short, long], &[0, 1]), &[1]),
            Self::NoAxes => (row_major(&[short, long]), &[]),
        };
        let mut case = Case::new(op, dtype, &[], axes);
        case.problem.input = input;
        case
    }
}

/// A run of at least `elements`, in rows of more than a block whose columns are neighbours in memory.
pub fn transposed_case(rng: &mut Rng, elements: usize) -> Case {
    let orders_matter = |(op, dtype): &(Op, DType)| is_float(*dtype) && ORDERED.contains(op);
    let (op, dtype) = repeat_with(|| random::op_and_dtype(rng)).find(orders_matter).unwrap();
    let [batch, outer, inner] = [[1, 1, 2], [1, 1, 3], [1, 2, 37]].map(|lens| pick(rng, &lens));
    let height = length(rng, 70) + 1;
    let unit = pick(rng, &[1, 1, 32, 64, 512]);
    let width = ((elements / height).max(512) + rng.usize(..600)).div_ceil(inner);
    let width = if inner > 2 { width } else { width.next_multiple_of(unit) };
    let mut case = Case::new(op, dtype, &[batch, outer, height, width, inner], &[1, 2, 3, 4]);
    let mut stride = pick(rng, &[1, 1, 1, 2]);
    for axis in pick(rng, &[[2, 4, 3, 1, 0], [2, 3, 4, 0, 1]]) {
        case.problem.input.strides[axis] = if rng.u8(..10) == 0 { -stride } else { stride };
        stride = stride * case.problem.input.shape[axis] as isize + pick(rng, &[0, 0, 0, 1]);
    }
    vary(rng, case)
}

/// One that a CPU packs in bands.
pub fn banded_case(rng: &mut Rng, elements: usize) -> Case {
    let is_banded = |case: &Case| case.reduce(Target::Avx2).explain().unwrap().plan().contains("bands");
    repeat_with(|| transposed_case(rng, elements)).find(is_banded).unwrap()
}

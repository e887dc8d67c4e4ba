//! Cuts ranges of points into boxes, and boxes into tiles.

use std::ops::Range;

use arrayvec::ArrayVec;
use foldsmith_balancer::{Dim, MAX_DIMS, for_each_box};
use foldsmith_jit::loops::Stream;

/// A loop of one iteration.
pub(super) const POINT: Dim = Dim { len: 1, input: 0, output: 0, index: 0, point: 0 };

/// Where a point is, in elements.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub input: i64,
    pub output: i64,
    /// Among the reduced axes, in row-major order.
    pub index: i64,
    /// Its row-major number among all axes, if the problem is fused.
    pub point: i64,
}

impl Origin {
    /// The first point of `dims`, in buffers that start at their lowest address.
    #[inline]
    pub fn of(dims: &[Dim]) -> Self {
        let below = |step: fn(&Dim) -> isize| dims.iter().map(|dim| (step(dim).min(0) * (1 - dim.len)) as i64).sum();
        Self { input: below(|dim| dim.input), output: below(|dim| dim.output), index: 0, point: below(|dim| dim.point) }
    }

    #[inline]
    fn moved(self, dim: &Dim, steps: usize) -> Self {
        let by = |step: isize| step as i64 * steps as i64;
        Self {
            input: self.input + by(dim.input),
            output: self.output + by(dim.output),
            index: self.index + by(dim.index),
            point: self.point + by(dim.point),
        }
    }
}

/// One side of a box: some consecutive points of the phase's dimension `id`.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub id: usize,
    pub dim: Dim,
}

pub(super) type Region = ArrayVec<Span, MAX_DIMS>;

/// The points that kernels work on at once.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub x: Dim,
    pub y: Dim,
    pub origin: Origin,
}

impl Tile {
    #[inline]
    pub fn columns(&self) -> usize {
        self.x.len as usize
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.y.len as usize
    }

    #[inline]
    pub fn in_input(&self, array: Stream) -> Stream {
        array.skip(self.origin.input).stepping(self.x.input as i64, self.y.input as i64)
    }

    #[inline]
    pub fn in_output(&self, array: Stream) -> Stream {
        array.skip(self.origin.output).stepping(self.x.output as i64, self.y.output as i64)
    }
}

/// `dims`, each changed by `with` to use its step in a row-major array whose innermost step is `step`.
pub(super) fn row_major(dims: &[Dim], mut step: isize, with: impl Fn(Dim, isize) -> Dim) -> ArrayVec<Dim, MAX_DIMS> {
    let mut dims: ArrayVec<Dim, MAX_DIMS> = dims.iter().copied().collect();
    for dim in dims.iter_mut().rev() {
        *dim = with(*dim, step);
        step *= dim.len;
    }
    dims
}

/// Visits boxes that cover the row-major `positions` of `dims`, the first of which is the phase's `first_id`.
#[inline]
pub(super) fn for_each_region(
    dims: &[Dim],
    first_id: usize,
    positions: Range<usize>,
    origin: Origin,
    mut visit: impl FnMut(&mut Region, Origin),
) {
    let mut region = Region::new();
    if dims.len() <= 1 {
        region
            .extend(dims.first().map(|dim| Span { id: first_id, dim: Dim { len: positions.len() as isize, ..*dim } }));
        return visit(&mut region, dims.first().map_or(origin, |dim| origin.moved(dim, positions.start)));
    }
    let lens: ArrayVec<usize, MAX_DIMS> = dims.iter().map(|dim| dim.len as usize).collect();
    for_each_box(&lens, positions, |extent| {
        let mut corner = origin;
        region.clear();
        for (id, (dim, range)) in (first_id..).zip(dims.iter().zip(extent)) {
            corner = corner.moved(dim, range.start);
            region.push(Span { id, dim: Dim { len: range.len() as isize, ..*dim } });
        }
        visit(&mut region, corner);
    });
}

/// Visits tiles of at most `limits` points of the dimensions `ids`, for each point of the region's other dimensions.
#[inline]
pub(super) fn for_each_tile(
    region: &[Span],
    ids: [Option<usize>; 2],
    limits: [usize; 2],
    origin: Origin,
    visit: &mut impl FnMut(&Tile),
) {
    let side = |id: Option<usize>| region.iter().find(|span| Some(span.id) == id).map_or(POINT, |span| span.dim);
    let (x, y) = (side(ids[0]), side(ids[1]));
    let mut others: ArrayVec<(&Dim, isize), MAX_DIMS> = ArrayVec::new();
    others.extend(
        region.iter().filter(|span| span.dim.len > 1 && !ids.contains(&Some(span.id))).map(|span| (&span.dim, 0)),
    );

    let cut = |dim: Dim, start: usize, limit: usize| Dim { len: (dim.len as usize - start).min(limit) as isize, ..dim };
    loop {
        let corner = others.iter().fold(origin, |corner, &(dim, steps)| corner.moved(dim, steps as usize));
        let mut column = 0;
        while column < x.len as usize {
            let (x, mut row) = (cut(x, column, limits[0]), 0);
            while row < y.len as usize {
                let tile = Tile { x, y: cut(y, row, limits[1]), origin: corner.moved(&x, column).moved(&y, row) };
                visit(&tile);
                row += tile.rows();
            }
            column += x.len as usize;
        }
        let Some(carry) = others.iter().rposition(|&(dim, steps)| steps + 1 < dim.len) else { return };
        others[carry].1 += 1;
        others[carry + 1..].iter_mut().for_each(|(_, steps)| *steps = 0);
    }
}

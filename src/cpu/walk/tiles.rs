//! Cuts ranges of points into boxes, and boxes into tiles.

use std::ops::Range;

use arrayvec::ArrayVec;
use foldsmith_balancer::{Dim, Joined, MAX_DIMS, for_each_box};
use foldsmith_jit::loops::Stream;

/// A loop of one iteration.
pub(super) const POINT: Dim = Dim { len: 1, input: 0, output: 0, index: 0, direction: None };

/// The number of a dimension that no phase has, for a tile that has fewer than two.
const NO_DIM: usize = MAX_DIMS;

/// Where a point is.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// In the streams that the walk reads and writes, in elements.
    pub input: i64,
    pub output: i64,
    /// Among the reduced axes, in row-major order.
    pub index: i64,
    /// Along each of the phase's dimensions. These place it in all other operands.
    pub coordinates: [i64; NO_DIM + 1],
}

impl Origin {
    /// The first point of `dims`, in buffers that start at their lowest address.
    #[inline]
    pub fn of(dims: &[Dim]) -> Self {
        let below = |step: fn(&Dim) -> isize| dims.iter().map(|dim| (step(dim).min(0) * (1 - dim.len)) as i64).sum();
        Self { input: below(|dim| dim.input), output: below(|dim| dim.output), index: 0, coordinates: [0; _] }
    }

    #[inline]
    fn advance(&mut self, Span { id, dim }: &Span, steps: isize) {
        let by = |step: isize| step as i64 * steps as i64;
        self.input += by(dim.input);
        self.output += by(dim.output);
        self.index += by(dim.index);
        self.coordinates[*id] += steps as i64;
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
    /// Which of the phase's dimensions those are.
    pub ids: [usize; 2],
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

/// How far the point at the row-major `position` of `dims` lies from their first, in the input.
pub(super) fn input_offset(dims: &[Dim], mut position: usize) -> i64 {
    let mut offset = 0;
    for dim in dims.iter().rev() {
        offset += (position % dim.len as usize) as i64 * dim.input as i64;
        position /= dim.len as usize;
    }
    offset
}

/// Visits boxes that cover the row-major `positions` of `dims`, the first of which is the phase's `first_id`.
#[inline]
pub(super) fn for_each_region(
    dims: &[Dim],
    first_id: usize,
    positions: Range<usize>,
    mut origin: Origin,
    mut visit: impl FnMut(&mut Region, Origin),
) {
    let mut region = Region::new();
    if dims.len() <= 1 {
        region
            .extend(dims.first().map(|dim| Span { id: first_id, dim: Dim { len: positions.len() as isize, ..*dim } }));
        region.iter().for_each(|span| origin.advance(span, positions.start as isize));
        return visit(&mut region, origin);
    }
    let lens: ArrayVec<usize, MAX_DIMS> = dims.iter().map(|dim| dim.len as usize).collect();
    for_each_box(&lens, positions, |extent| {
        let mut corner = origin;
        region.clear();
        for (id, (dim, range)) in (first_id..).zip(dims.iter().zip(extent)) {
            let span = Span { id, dim: Dim { len: range.len() as isize, ..*dim } };
            corner.advance(&span, range.start as isize);
            region.push(span);
        }
        visit(&mut region, corner);
    });
}

/// Makes one span of those that are `joined`, from the innermost to the first that has only a part of its dimension.
#[inline]
pub(super) fn join_spans(region: &mut Region, joined: &Joined, dims: &[Dim]) {
    let Some(&first) = joined.dims.first() else { return };
    let place = |region: &Region, id| region.iter().position(|span| span.id == id).expect("a region has each side");
    let (mut len, mut whole_len) = (region[place(region, first)].dim.len, dims[first].len);
    for &id in joined.outer() {
        if len < whole_len {
            break;
        }
        len *= region.remove(place(region, id)).dim.len;
        whole_len *= dims[id].len;
    }
    let first = place(region, first);
    region[first].dim.len = len;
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
    let side =
        |id: Option<usize>| region.iter().find(|span| Some(span.id) == id).unwrap_or(&Span { id: NO_DIM, dim: POINT });
    let (x, y) = (side(ids[0]), side(ids[1]));
    let mut others: ArrayVec<(&Span, isize), MAX_DIMS> = ArrayVec::new();
    others.extend(region.iter().filter(|span| span.dim.len > 1 && !ids.contains(&Some(span.id))).map(|span| (span, 0)));

    // The one tile moves over the region, and returns to the start of each side at its end.
    let mut tile = Tile { x: x.dim, y: y.dim, ids: [x.id, y.id], origin };
    loop {
        let mut columns_left = x.dim.len;
        while columns_left > 0 {
            tile.x.len = (columns_left as usize).min(limits[0]) as isize;
            let mut rows_left = y.dim.len;
            while rows_left > 0 {
                tile.y.len = (rows_left as usize).min(limits[1]) as isize;
                visit(&tile);
                tile.origin.advance(y, tile.y.len);
                rows_left -= tile.y.len;
            }
            tile.origin.advance(y, -y.dim.len);
            tile.origin.advance(x, tile.x.len);
            columns_left -= tile.x.len;
        }
        let Some(carry) = others.iter().rposition(|&(span, steps)| steps + 1 < span.dim.len) else { return };
        tile.origin.advance(x, -x.dim.len);
        tile.origin.advance(others[carry].0, 1);
        others[carry].1 += 1;
        others[carry + 1..].iter_mut().for_each(|(span, steps)| tile.origin.advance(span, -std::mem::take(steps)));
    }
}

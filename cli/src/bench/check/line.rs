//! Walks the elements of an array in their logical order, as f64.

use foldsmith::DType;

use crate::element::Element;
use crate::problem::Array;

pub const ELEMENTS_PER_TASK: usize = 1 << 18;

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    stride: isize,
}

/// An array, cut into lines along some of its axes.
pub struct Lines<'a> {
    array: &'a Array,
    data: &'a [u8],
    across: Vec<Axis>,
    along: Vec<Axis>,
}

impl<'a> Lines<'a> {
    pub fn new(array: &'a Array, data: &'a [u8], is_along: impl Fn(usize) -> bool) -> Self {
        let (mut across, mut along) = (Vec::new(), Vec::new());
        for (axis, (&len, &stride)) in array.shape.iter().zip(&array.strides).enumerate() {
            if is_along(axis) { &mut along } else { &mut across }.push(Axis { len, stride });
        }
        Self { array, data, across, along }
    }

    pub fn count(&self) -> usize {
        self.across.iter().map(|axis| axis.len).product()
    }

    /// The line with this number, in row-major order.
    pub fn get(&self, number: usize) -> Line<'_> {
        let start = self.array.origin() as isize + offset(&self.across, number);
        Line { dtype: self.array.dtype, data: self.data, axes: &self.along, start }
    }
}

/// The offset of the element that is at `index` in row-major order.
fn offset(axes: &[Axis], index: usize) -> isize {
    let step = |(offset, rest): (isize, usize), axis: &Axis| {
        (offset + (rest % axis.len) as isize * axis.stride, rest / axis.len)
    };
    axes.iter().rfold((0, index), step).0
}

/// Calls `action` with each element's offset, in row-major order.
fn visit(axes: &[Axis], start: isize, action: &mut impl FnMut(isize)) {
    match axes {
        [] => action(start),
        [last] => (0..last.len as isize).for_each(|index| action(start + index * last.stride)),
        [first, rest @ ..] => {
            (0..first.len as isize).for_each(|index| visit(rest, start + index * first.stride, action))
        }
    }
}

/// The elements behind one result.
pub struct Line<'a> {
    pub dtype: DType,
    data: &'a [u8],
    axes: &'a [Axis],
    start: isize,
}

impl Line<'_> {
    #[inline(always)]
    fn read(&self, offset: isize) -> f64 {
        Element::read(self.dtype, self.data, offset as usize).to_f64()
    }

    pub fn get(&self, index: usize) -> f64 {
        self.read(self.start + offset(self.axes, index))
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// `join` must be associative, since threads share a long line.
    pub fn fold<T: Copy + Send + Sync>(
        &self,
        identity: T,
        term: &(impl Fn(f64) -> T + Sync),
        join: &(impl Fn(T, T) -> T + Sync),
    ) -> T {
        if self.len() <= ELEMENTS_PER_TASK {
            let mut state = identity;
            visit(self.axes, self.start, &mut |offset| state = join(state, term(self.read(offset))));
            return state;
        }
        let outermost = self.axes.iter().position(|axis| axis.len > 1).expect("a long line has a long axis");
        let Axis { len, stride } = self.axes[outermost];
        let part = |first: usize, len: usize| {
            let axes = [&[Axis { len, stride }], &self.axes[outermost + 1..]].concat();
            Line { axes: &axes, start: self.start + first as isize * stride, ..*self }.fold(identity, term, join)
        };
        let (front, back) = rayon::join(|| part(0, len / 2), || part(len / 2, len - len / 2));
        join(front, back)
    }

    pub fn sum(&self, term: impl Fn(f64) -> f64 + Sync) -> f64 {
        self.fold(0.0, &term, &|a, b| a + b)
    }

    pub fn largest(&self, key: impl Fn(f64) -> f64 + Sync) -> f64 {
        self.fold(f64::NEG_INFINITY, &key, &f64::max)
    }

    pub fn first_largest(&self, key: impl Fn(f64) -> f64 + Sync) -> f64 {
        let join = |(best, at, count): (f64, u64, u64), (other, other_at, more)| {
            if other > best { (other, count + other_at, count + more) } else { (best, at, count + more) }
        };
        self.fold((f64::NEG_INFINITY, 0, 0), &|x| (key(x), 0, 1), &join).1 as f64
    }
}

//! The points that a program visits, and how a caller's arrays lie over them.

use arrayvec::ArrayVec;
use foldsmith_balancer::{Axis, MAX_RANK, Strides, SymbolicSize};
use foldsmith_jit::scalar::Type;

use super::{Operand, Storage};
use crate::dtype::DType;
use crate::error::{Error, ensure, error};

/// No machine addresses this many bytes, and below it the planner's and the kernels' arithmetic cannot overflow.
pub(crate) const SIZE_LIMIT: u128 = 1 << 56;

pub(crate) type PerAxis<T> = ArrayVec<T, MAX_RANK>;

/// A validated shape, whose axes are each reduced or kept.
#[derive(Clone, Debug)]
pub(crate) struct Space {
    /// The shape, with dynamic axes at their bounds.
    pub bounds: PerAxis<usize>,
    /// One bit for each reduced axis.
    pub reduced: u32,
    /// One bit for each axis whose length a call gives.
    dynamic: u32,
}

/// Which points an output has values for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    PerPoint,
    /// With `keepdims`, the reduced axes stay in its shape, with length 1.
    PerRow {
        keepdims: bool,
    },
}

/// An input or an output, as its caller sees it.
#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub dtype: DType,
    /// With dynamic axes at their bounds, as are the next two.
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    /// The elements from its lowest address to its highest.
    pub span: usize,
    /// The length and the stride of each of its own axes, in any call.
    dims: Vec<(SymbolicSize, SymbolicSize)>,
}

impl Space {
    /// Reduces all axes if `axes` is `None`.
    pub fn new(shape: &[usize], axes: Option<&[isize]>, dynamic: &[isize]) -> Result<Self, Error> {
        let rank = shape.len();
        ensure!(rank <= MAX_RANK, Shape, "the rank is {rank}, and the limit is {MAX_RANK}");
        let reduced = axes.map_or(Ok((1 << rank) - 1), |axes| axis_set(axes, rank, "axis"))?;
        let dynamic = axis_set(dynamic, rank, "dynamic axis")?;
        let points = shape.iter().fold(1u128, |product, &len| product.saturating_mul(len.max(1) as u128));
        ensure!(
            points < SIZE_LIMIT,
            Shape,
            "the shape {shape:?} is too large: its number of elements overflows the limit of 2^56"
        );
        Ok(Self { bounds: shape.iter().copied().collect(), reduced, dynamic })
    }

    pub fn is_reduced(&self, axis: usize) -> bool {
        self.reduced >> axis & 1 == 1
    }

    /// Whether the reduced axes are neighbours.
    pub fn has_one_run(&self) -> bool {
        (self.reduced + (self.reduced & self.reduced.wrapping_neg())) & self.reduced == 0
    }

    pub fn has_dynamic_axes(&self) -> bool {
        self.dynamic != 0
    }

    /// Whether some call has rows without elements.
    pub fn may_have_empty_rows(&self) -> bool {
        self.dynamic & self.reduced != 0 || self.row_len(&self.bounds) == 0
    }

    /// The planner knows no length of 0, so an empty axis is planned as a dynamic one.
    fn len(&self, axis: usize) -> SymbolicSize {
        let is_variable = self.dynamic >> axis & 1 == 1 || self.bounds[axis] == 0;
        if is_variable { SymbolicSize::variable(axis) } else { SymbolicSize::constant(self.bounds[axis] as isize) }
    }

    /// The axes and their bounds as the planner takes them.
    pub fn for_planning(&self) -> (Vec<Axis>, Vec<usize>) {
        let axes = (0..self.bounds.len()).map(|axis| Axis { len: self.len(axis), reduced: self.is_reduced(axis) });
        (axes.collect(), self.bounds.iter().map(|&len| len.max(1)).collect())
    }

    /// The elements of each result, in a call with `shape`.
    #[inline]
    pub fn row_len(&self, shape: &[usize]) -> usize {
        shape.iter().enumerate().filter(|&(axis, _)| self.is_reduced(axis)).map(|(_, len)| len).product()
    }

    /// The number of results, in a call with `shape`.
    pub fn rows(&self, shape: &[usize]) -> usize {
        shape.iter().enumerate().filter(|&(axis, _)| !self.is_reduced(axis)).map(|(_, len)| len).product()
    }

    /// Whether an input of `shape` along these `axes` has one element along every reduced axis, in every call.
    pub fn is_per_row(&self, shape: &[usize], axes: &[usize]) -> bool {
        let is_single =
            |(axis, &len): (usize, &usize)| len == 1 && (self.bounds[axis] != 1 || self.len(axis) == SymbolicSize::ONE);
        axes.iter().copied().zip(shape).filter(|&(axis, _)| self.is_reduced(axis)).all(is_single)
    }

    /// Checks the shape of a call.
    pub fn check_shape(&self, shape: &[usize]) -> Result<(), Error> {
        let (given, rank) = (shape.len(), self.bounds.len());
        ensure!(given == rank, Shape, "the call's shape has rank {given}, but the kernel is for rank {rank}");
        for (axis, (&len, &bound)) in shape.iter().zip(&self.bounds).enumerate() {
            if self.dynamic >> axis & 1 == 1 {
                ensure!(len <= bound, Shape, "axis {axis} has length {len}, past its bound of {bound}");
            } else {
                ensure!(len == bound, Shape, "axis {axis} has length {len}, but it is not dynamic and must be {bound}");
            }
        }
        Ok(())
    }

    /// An input whose `shape` broadcasts to this space. It is the call's buffer number `buffer`.
    pub fn input(
        &self,
        buffer: usize,
        dtype: DType,
        shape: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<(Array, Operand), Error> {
        let axes: PerAxis<usize> = (self.bounds.len() - shape.len()..self.bounds.len()).collect();
        self.input_along(buffer, dtype, shape, &axes, strides)
    }

    /// The same for an input whose own axes lie along these `axes` of the space.
    pub fn input_along(
        &self,
        buffer: usize,
        dtype: DType,
        shape: &[usize],
        axes: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<(Array, Operand), Error> {
        let (rank, given) = (shape.len(), strides.map_or(shape.len(), <[_]>::len));
        ensure!(given == rank, Shape, "there are {given} strides for a shape of rank {rank}");
        let along = |(&axis, &len): (&usize, &usize)| (len == self.bounds[axis]).then_some(axis);
        let axes: Vec<Option<usize>> = axes.iter().zip(shape).map(along).collect();
        self.array(buffer, dtype, "input", &axes, None, strides)
    }

    /// An output. With `words`, it has a further, last axis of that length.
    pub fn output(
        &self,
        buffer: usize,
        dtype: DType,
        (extent, words): (Extent, Option<usize>),
        strides: Option<&[isize]>,
    ) -> Result<(Array, Operand), Error> {
        let shown = |axis: usize| match extent {
            Extent::PerRow { keepdims } if self.is_reduced(axis) => keepdims.then_some(None),
            _ => Some(Some(axis)),
        };
        let axes: Vec<Option<usize>> = (0..self.bounds.len()).filter_map(shown).collect();
        let rank = axes.len() + usize::from(words.is_some());
        ensure!(rank <= MAX_RANK, Shape, "the rank is {rank}, and the limit is {MAX_RANK}");
        let given = strides.map_or(rank, <[_]>::len);
        ensure!(given == rank, Shape, "there are {given} output strides for an output of rank {rank}");
        let (array, operand) = self.array(buffer, dtype, "output", &axes, words, strides)?;
        array.check_elements_are_apart().map(|()| (array, operand))
    }

    /// Each of `axes` is one of this space, or has length 1.
    fn array(
        &self,
        buffer: usize,
        dtype: DType,
        what: &str,
        axes: &[Option<usize>],
        words: Option<usize>,
        given: Option<&[isize]>,
    ) -> Result<(Array, Operand), Error> {
        let shape: Vec<usize> = axes.iter().map(|axis| axis.map_or(1, |axis| self.bounds[axis])).chain(words).collect();
        let lens = axes.iter().map(|axis| axis.map_or(SymbolicSize::ONE, |axis| self.len(axis)));
        let lens: Vec<SymbolicSize> = lens.chain(words.map(|words| SymbolicSize::constant(words as isize))).collect();
        // The strides of an axis that never steps, and of an empty array, may be anything.
        let moving = |(&stride, &len): (&isize, &usize)| {
            SymbolicSize::constant(if len > 1 && !shape.contains(&0) { stride } else { 0 })
        };
        let terms = given.map_or_else(|| dense(&lens), |given| given.iter().zip(&shape).map(moving).collect());
        let bounds = self.for_planning().1;
        let strides: Vec<isize> = given.map_or_else(|| dense_at(&shape), <[_]>::to_vec);

        let reach = shape
            .iter()
            .zip(&strides)
            .map(|(&len, stride)| len.saturating_sub(1) as u128 * stride.unsigned_abs() as u128);
        let span = if shape.contains(&0) { 0 } else { reach.fold(1, u128::saturating_add) };
        let fits = span.saturating_mul(dtype.size() as u128) < SIZE_LIMIT;
        ensure!(fits, Shape, "the {what} is too large: its shape and strides overflow the limit of 2^56 bytes");

        let mut operand = Operand::new(Storage::Buffer(buffer), dtype.scalar(), vec![SymbolicSize::ZERO; bounds.len()]);
        for (axis, &stride) in axes.iter().zip(&terms) {
            axis.iter()
                .filter(|&&axis| self.len(axis) != SymbolicSize::ONE)
                .for_each(|&axis| operand.strides[axis] = stride);
        }
        if let Some(words) = words {
            (operand.words, operand.word_stride) = (words, terms[axes.len()].at(&bounds));
        }
        Ok((Array { dtype, shape, strides, span: span as usize, dims: lens.into_iter().zip(terms).collect() }, operand))
    }

    /// The strides of a row-major array over the axes that `counts`.
    pub fn dense_strides(&self, counts: impl Fn(usize) -> bool) -> Strides {
        let lens: Vec<SymbolicSize> =
            (0..self.bounds.len()).map(|axis| if counts(axis) { self.len(axis) } else { SymbolicSize::ONE }).collect();
        dense(&lens)
            .into_iter()
            .zip(lens)
            .map(|(stride, len)| if len == SymbolicSize::ONE { SymbolicSize::ZERO } else { stride })
            .collect()
    }

    /// The index along an axis, or among the reduced ones. It is as narrow as its values allow.
    pub fn coordinate(&self, along: Option<usize>) -> Operand {
        let count = along.map_or_else(|| self.row_len(&self.bounds), |axis| self.bounds[axis]);
        let ty = if count <= i32::MAX as usize { Type::I32 } else { Type::I64 };
        Operand::new(
            Storage::Coordinate,
            ty,
            self.dense_strides(|axis| along.map_or(self.is_reduced(axis), |own| own == axis)),
        )
    }
}

impl Array {
    /// The length and the stride of each axis, in a call with `shape`.
    #[inline]
    pub fn dims_at(&self, shape: &[usize]) -> impl Iterator<Item = (usize, isize)> {
        self.dims.iter().map(|(len, stride)| (len.at(shape) as usize, stride.at(shape)))
    }

    /// The span in a call with `shape`.
    #[inline]
    pub fn span_at(&self, shape: &[usize]) -> usize {
        let further =
            |span: usize, (len, stride): (usize, isize)| Some(span + len.checked_sub(1)? * stride.unsigned_abs());
        self.dims_at(shape).try_fold(1, further).unwrap_or(0)
    }

    pub fn is_row_major(&self) -> bool {
        self.strides == dense_at(&self.shape)
    }

    /// Each axis must step over all that the shorter-stepping ones reach.
    fn check_elements_are_apart(&self) -> Result<(), Error> {
        let moving = self.strides.iter().zip(&self.shape).filter(|&(_, &len)| len > 1 && self.span > 0);
        let mut steps: Vec<(usize, usize)> = moving.map(|(stride, &len)| (stride.unsigned_abs(), len)).collect();
        steps.sort_unstable();
        let mut reach = 0;
        for (step, len) in steps {
            ensure!(step > reach, Shape, "the output strides make results overlap or interleave");
            reach += step * (len - 1);
        }
        Ok(())
    }
}

/// The strides of a row-major array with these lengths.
fn dense(lens: &[SymbolicSize]) -> Strides {
    (0..lens.len()).map(|axis| lens[axis + 1..].iter().copied().fold(SymbolicSize::ONE, SymbolicSize::times)).collect()
}

/// The same for known lengths, of which an empty one counts as 1.
fn dense_at(shape: &[usize]) -> Vec<isize> {
    let lens: Vec<SymbolicSize> = shape.iter().map(|&len| SymbolicSize::constant(len.max(1) as isize)).collect();
    dense(&lens).into_iter().map(|stride| stride.at(&[])).collect()
}

/// One bit for each of `axes`.
pub(crate) fn axis_set(axes: &[isize], rank: usize, what: &str) -> Result<u32, Error> {
    axes.iter().try_fold(0, |set, &axis| {
        let position = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
        let position = position
            .filter(|&position| position < rank)
            .ok_or_else(|| error!(Axis, "{what} {axis} is out of range for rank {rank}"))?;
        ensure!(set >> position & 1 == 0, Axis, "{what} {position} is repeated");
        Ok(set | 1 << position)
    })
}

//! Reductions of `ndarray`'s arrays and views.

use std::{fmt, ptr};

use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::error::{ensure, error};
use crate::{Element, Error, Input, Kernel, Op, Order, Output, Pool, Reduce, Target};

/// A reduction of an [`ndarray`] array or view, with any strides.
///
/// The element type of the output array chooses the type of the results, as [`Reduce::output_dtype`] does.
///
/// ```
/// use foldsmith::{ArrayReduce, Op};
/// use ndarray::{Array1, array, s};
///
/// let x = array![[1f32, 0., 3.], [4., 0., 8.]];
/// let sums = ArrayReduce::new(Op::Sum, &x.slice(s![..;-1, ..;2])).axes(&[1]).run::<f32>()?;
/// assert_eq!(sums, array![12., 4.].into_dyn());
///
/// let (mut mean, mut var) = (Array1::<f64>::zeros(3), Array1::zeros(3));
/// ArrayReduce::new(Op::MeanVar, &x).axes(&[0]).run_into([&mut mean, &mut var])?;
/// assert_eq!((mean, var), (array![2.5, 0., 5.5], array![2.25, 0., 6.25]));
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[must_use = "nothing happens before `run` or `run_into`"]
pub struct ArrayReduce<'a, T, D> {
    input: &'a ArrayRef<T, D>,
    reduce: Reduce,
    pool: Option<&'a dyn Pool>,
}

impl<'a, T: Element, D: Dimension> ArrayReduce<'a, T, D> {
    /// Describes `op` over `input`. By default all axes are reduced.
    pub fn new(op: Op, input: &'a ArrayRef<T, D>) -> Self {
        Self { input, reduce: Reduce::new(op, T::DTYPE, input.shape()).strides(input.strides()), pool: None }
    }

    /// Sets the axes to reduce. See [`Reduce::axes`].
    pub fn axes(self, axes: &[isize]) -> Self {
        Self { reduce: self.reduce.axes(axes), ..self }
    }

    /// Sets whether the reduced axes stay in the output's shape. See [`Reduce::keepdims`].
    pub fn keepdims(self, keepdims: bool) -> Self {
        Self { reduce: self.reduce.keepdims(keepdims), ..self }
    }

    /// Sets the correction of a variance. See [`Reduce::correction`].
    pub fn correction(self, correction: f64) -> Self {
        Self { reduce: self.reduce.correction(correction), ..self }
    }

    /// Sets the order in which elements are combined. See [`Reduce::order`].
    pub fn order(self, order: Order) -> Self {
        Self { reduce: self.reduce.order(order), ..self }
    }

    /// Sets the most threads to use. See [`Reduce::threads`].
    pub fn threads(self, threads: usize) -> Self {
        Self { reduce: self.reduce.threads(threads), ..self }
    }

    /// Sets the target to compile for. See [`Reduce::target`].
    pub fn target(self, target: Target) -> Self {
        Self { reduce: self.reduce.target(target), ..self }
    }

    /// Runs on `pool` instead of the default pool. See [`Call::pool`](crate::Call::pool).
    pub fn pool(self, pool: &'a dyn Pool) -> Self {
        Self { pool: Some(pool), ..self }
    }

    /// Returns the results in a new row-major array.
    ///
    /// # Errors
    /// If [`Reduce::compile`] fails, if the results cannot be allocated, or if the reducer has two results. Use
    /// [`run_into`](Self::run_into) for such a reducer.
    pub fn run<U: Element + Default>(&self) -> Result<ArrayD<U>, Error> {
        let kernel = self.reduce.clone().output_dtype(U::DTYPE).compile()?;
        ensure!(kernel.output_count() == 1, Buffer, "this reducer has several outputs; pass them to run_into");
        let mut results = filled(kernel.output_len(), U::default())?;
        self.launch(&kernel, [Output::from(&mut results)])?;
        ArrayD::from_shape_vec(kernel.output_shape(), results).map_err(|cause| error!(Shape, "{cause}"))
    }

    /// Writes the results to arrays or views: one for each of [`Op::results`], all with the same strides.
    ///
    /// # Errors
    /// If [`Reduce::compile`] fails, if an output has the wrong shape, or if an output overlaps another array. Overlap
    /// is judged from each array's lowest and highest address, so two columns of one matrix count as overlapping.
    /// Nothing is written in these cases.
    pub fn run_into<U: Element, E: Dimension, const N: usize>(
        &self,
        outputs: [&mut ArrayRef<U, E>; N],
    ) -> Result<(), Error> {
        let first = outputs.first().ok_or_else(|| error!(Buffer, "no output was given"))?;
        let kernel = self.reduce.clone().output_dtype(U::DTYPE).output_strides(first.strides()).compile()?;
        for output in &outputs {
            let (shape, wanted) = (output.shape(), kernel.output_shape());
            ensure!(shape == wanted, Shape, "an output has shape {shape:?}, but the results have {wanted:?}");
            let steps_alike = |axis: usize| shape[axis] == 1 || output.strides()[axis] == first.strides()[axis];
            ensure!(output.is_empty() || (0..shape.len()).all(steps_alike), Shape, "the outputs differ in strides");
        }
        let outputs = outputs.map(|output| {
            let Span { before, len } = Span::of(output);
            // SAFETY: the span lies in the array's allocation. The kernel has the array's shape and strides, so it
            // writes only the array's own elements, which are borrowed exclusively.
            unsafe { Output::from_raw(U::DTYPE, output.as_mut_ptr().sub(before).cast(), len * size_of::<U>()) }
        });
        self.launch(&kernel, outputs)
    }

    fn launch<const N: usize>(&self, kernel: &Kernel, outputs: [Output<'_>; N]) -> Result<(), Error> {
        let span = Span::of(self.input);
        // These targets read the whole span as a Rust slice. Other threads may be writing to the gaps between a view's
        // elements, so such a view is copied first.
        let reads_gaps = kernel.target().is_gpu() || kernel.target() == Target::Interpreter;
        let copy;
        let input = if reads_gaps && self.input.as_slice_memory_order().is_none() {
            copy = span.copy_elements(self.input)?;
            Input::from(&copy)
        } else {
            // SAFETY: the span lies in the array's allocation, and the array's elements are borrowed.
            unsafe { Input::from_raw(T::DTYPE, self.input.as_ptr().sub(span.before).cast(), span.len * size_of::<T>()) }
        };
        let call = outputs.into_iter().fold(kernel.call().input(input), |call, output| call.output(output));
        self.pool.into_iter().fold(call, |call, pool| call.pool(pool)).run()
    }
}

impl<T, D> fmt::Debug for ArrayReduce<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArrayReduce").field("reduce", &self.reduce).finish_non_exhaustive()
    }
}

/// The memory from an array's lowest address to its highest, in elements. A view does not own the gaps between its
/// elements, so a span must never be turned into a slice.
#[derive(Clone, Copy)]
struct Span {
    /// How much of the span lies below the array's first element, because of negative strides.
    before: usize,
    len: usize,
}

impl Span {
    fn of<T, D: Dimension>(array: &ArrayRef<T, D>) -> Self {
        if array.is_empty() {
            return Self { before: 0, len: 0 };
        }
        let axes = array.shape().iter().zip(array.strides());
        axes.fold(Self { before: 0, len: 1 }, |span, (&len, &stride)| {
            let reach = (len - 1) * stride.unsigned_abs();
            Self { before: span.before + if stride < 0 { reach } else { 0 }, len: span.len + reach }
        })
    }

    /// Copies the elements into a new buffer of the span's size. Each keeps its offset, because the bits of
    /// [`Order::Memory`] depend on the strides.
    fn copy_elements<T: Element, D: Dimension>(self, array: &ArrayRef<T, D>) -> Result<Vec<T>, Error> {
        let Some(&filler) = array.first() else { return Ok(Vec::new()) };
        let (mut copy, lowest) = (filled(self.len, filler)?, array.as_ptr().addr() - self.before * size_of::<T>());
        array.for_each(|element| copy[(ptr::from_ref(element).addr() - lowest) / size_of::<T>()] = *element);
        Ok(copy)
    }
}

fn filled<T: Element>(len: usize, value: T) -> Result<Vec<T>, Error> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(|_| error!(Memory, "cannot allocate {len} elements of {}", T::DTYPE))?;
    elements.resize(len, value);
    Ok(elements)
}

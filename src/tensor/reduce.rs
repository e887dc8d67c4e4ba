//! The description of a tensor reduction.

use std::hash::{Hash, Hasher};

use super::Kernel;
use super::per_axis::PerAxis;
use crate::cache::{Cache, Holds, OnMiss};
use crate::executable::Lowered;
use crate::{DType, Error, Explanation, Op, Order, Target};

static KERNELS: Cache<Reduce, Kernel> = Cache::new(Holds::Problems);

/// A reduction over some axes of a tensor. Building one is cheap, and mistakes are reported by
/// [`compile`](Self::compile).
///
/// A tensor has at most 16 axes, and neither its elements nor the bytes that it spans may number 2^56.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Reduce {
    pub(super) op: Op,
    pub(super) dtype: DType,
    pub(super) shape: PerAxis<usize>,
    pub(super) axes: Option<PerAxis<isize>>,
    pub(super) strides: Option<PerAxis<isize>>,
    pub(super) output_strides: Option<PerAxis<isize>>,
    pub(super) dynamic: PerAxis<isize>,
    pub(super) keepdims: bool,
    pub(super) output_dtype: Option<DType>,
    pub(super) correction_bits: u64,
    pub(crate) order: Order,
    pub(super) threads: Option<usize>,
    pub(crate) target: Option<Target>,
}

/// Leaves out what rarely tells two problems apart: hashing is a good part of a cached call.
impl Hash for Reduce {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.op as usize | (self.dtype as usize) << 8 | self.threads.unwrap_or(0) << 16);
        self.shape.iter().for_each(|&len| state.write_usize(len));
        for list in [&self.axes, &self.strides].into_iter().flatten() {
            list.iter().for_each(|&entry| state.write_isize(entry));
        }
    }
}

impl Reduce {
    /// Reduces all axes of a row-major tensor.
    #[inline(always)]
    pub fn new(op: Op, dtype: DType, shape: &[usize]) -> Self {
        Self {
            op,
            dtype,
            shape: PerAxis::new(shape),
            axes: None,
            strides: None,
            output_strides: None,
            dynamic: PerAxis::new(&[]),
            keepdims: false,
            output_dtype: None,
            correction_bits: 0,
            order: Order::Logical,
            threads: None,
            target: None,
        }
    }

    /// The axes to reduce, in any order. Negative ones count from the end. With none, each element is reduced alone.
    #[inline(always)]
    pub fn axes(mut self, axes: &[isize]) -> Self {
        self.axes = Some(PerAxis::new(axes));
        self
    }

    /// The input's strides, in elements. They may be negative or zero.
    #[inline(always)]
    pub fn strides(mut self, strides: &[isize]) -> Self {
        self.strides = Some(PerAxis::new(strides));
        self
    }

    /// The strides of each output, in elements, one for each axis of [`Kernel::output_shape`]. The default is row-major.
    #[inline(always)]
    pub fn output_strides(mut self, strides: &[isize]) -> Self {
        self.output_strides = Some(PerAxis::new(strides));
        self
    }

    /// Makes the lengths of these axes upper bounds: each call gives its own with [`Call::shape`](crate::Call::shape).
    ///
    /// Row-major inputs and outputs are packed for the shape of each call; strides that were given stay as they are.
    #[inline(always)]
    pub fn dynamic(mut self, axes: &[isize]) -> Self {
        self.dynamic = PerAxis::new(axes);
        self
    }

    /// Whether reduced axes stay in the output's shape, with length 1.
    #[inline(always)]
    pub fn keepdims(mut self, keepdims: bool) -> Self {
        self.keepdims = keepdims;
        self
    }

    /// The type of the results. `F64` also widens the accumulator.
    #[inline(always)]
    pub fn output_dtype(mut self, dtype: DType) -> Self {
        self.output_dtype = Some(dtype);
        self
    }

    /// What a variance takes off the number of elements before it divides. The default is 0.
    #[inline(always)]
    pub fn correction(mut self, correction: f64) -> Self {
        self.correction_bits = correction.to_bits();
        self
    }

    /// The order of each result's elements. The default is [`Order::Logical`].
    #[inline(always)]
    pub fn order(mut self, order: Order) -> Self {
        self.order = order;
        self
    }

    /// The most threads to use, from 1 to 65,536. The default is [`default_threads`](crate::default_threads).
    #[inline(always)]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The target. The default is the one that the environment variable `FOLDSMITH_TARGET` names, or else the best.
    #[inline(always)]
    pub fn target(mut self, target: Target) -> Self {
        self.target = Some(target);
        self
    }

    /// Plans the reduction and generates its code, or finds either in a bounded cache that all threads share.
    ///
    /// # Errors
    /// If the description is inconsistent or past a limit, or the target does not run here.
    pub fn compile(&self) -> Result<Kernel, Error> {
        self.compile_via(&|compile| compile())
    }

    /// As `compile`, but a kernel that is not in the cache is made by the function that `on_miss` gets.
    /// A binding releases its interpreter's lock around that.
    #[doc(hidden)]
    pub fn compile_via(&self, on_miss: OnMiss<'_, Kernel>) -> Result<Kernel, Error> {
        KERNELS.get_or_compile(self, on_miss, Kernel::new)
    }

    /// Shows what [`compile`](Self::compile) would do. The target need not run here,
    /// but a GPU target needs the Cargo feature `gpu`.
    ///
    /// On a machine without SVE, the variable `FOLDSMITH_SVE_BITS` sets that target's vector length; the default is 256.
    ///
    /// # Errors
    /// If the description is inconsistent or past a limit.
    pub fn explain(&self) -> Result<Explanation, Error> {
        Lowered::explain(|| self.lower())
    }
}

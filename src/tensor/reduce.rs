//! The [`Reduce`] builder. It only records what the user asks for; `checked.rs` validates and lowers that description.

use std::hash::{Hash, Hasher};

use super::Kernel;
use super::per_axis::PerAxis;
use crate::cache::{Cache, Holds, OnMiss};
use crate::executable::Lowered;
use crate::{DType, Error, Explanation, Op, Order, Target};

static KERNELS: Cache<Reduce, Kernel> = Cache::new(Holds::Problems);

/// Describes a reduction over some axes of a tensor. The builder's methods are cheap and never fail;
/// [`compile`](Self::compile) reports any mistake.
///
/// A tensor may have up to 16 axes. It must have fewer than 2^56 elements, and span fewer than 2^56 bytes.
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

/// Skips the fields that rarely tell two problems apart, because hashing takes much of the time of a `compile` that
/// hits the cache.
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
    /// Describes `op` over a tensor of this element type and shape. By default the tensor is row-major, and all its
    /// axes are reduced.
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

    /// Sets the axes to reduce, in any order. Negative axes count from the end. With an empty list, each element is
    /// reduced on its own.
    #[inline(always)]
    pub fn axes(mut self, axes: &[isize]) -> Self {
        self.axes = Some(PerAxis::new(axes));
        self
    }

    /// Sets the input's strides, in elements. They may be negative or zero.
    #[inline(always)]
    pub fn strides(mut self, strides: &[isize]) -> Self {
        self.strides = Some(PerAxis::new(strides));
        self
    }

    /// Sets the strides of every output, in elements, with one for each axis of [`Kernel::output_shape`]. The default
    /// is row-major.
    #[inline(always)]
    pub fn output_strides(mut self, strides: &[isize]) -> Self {
        self.output_strides = Some(PerAxis::new(strides));
        self
    }

    /// Makes these axes dynamic: their lengths become upper bounds, and each call gives its actual lengths with
    /// [`Call::shape`](crate::Call::shape).
    ///
    /// Row-major inputs and outputs are packed for the shape of each call; strides that were given stay as they are.
    #[inline(always)]
    pub fn dynamic(mut self, axes: &[isize]) -> Self {
        self.dynamic = PerAxis::new(axes);
        self
    }

    /// Sets whether the reduced axes stay in the output's shape, with length 1. By default they are dropped.
    #[inline(always)]
    pub fn keepdims(mut self, keepdims: bool) -> Self {
        self.keepdims = keepdims;
        self
    }

    /// Sets the element type of the results. Choosing `F64` also makes the reduction accumulate in f64.
    #[inline(always)]
    pub fn output_dtype(mut self, dtype: DType) -> Self {
        self.output_dtype = Some(dtype);
        self
    }

    /// Sets the correction of a variance or standard deviation, which divides by the number of elements minus
    /// `correction`. The default is 0; 1 gives the sample variance.
    #[inline(always)]
    pub fn correction(mut self, correction: f64) -> Self {
        self.correction_bits = correction.to_bits();
        self
    }

    /// Sets the order in which each result's elements are combined. The default is [`Order::Logical`].
    #[inline(always)]
    pub fn order(mut self, order: Order) -> Self {
        self.order = order;
        self
    }

    /// Sets the most threads that a call may use, from 1 to 65,536. The default is
    /// [`default_threads`](crate::default_threads).
    #[inline(always)]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Sets the target to compile for. The default is the target that the environment variable `FOLDSMITH_TARGET`
    /// names, or else the best CPU target of this machine.
    #[inline(always)]
    pub fn target(mut self, target: Target) -> Self {
        self.target = Some(target);
        self
    }

    /// Plans the reduction and generates its code. Both steps are cached, in bounded caches that all threads share.
    ///
    /// # Errors
    /// If the description is inconsistent or past a limit, or the target does not run here.
    pub fn compile(&self) -> Result<Kernel, Error> {
        self.compile_via(&|compile| compile())
    }

    /// Like `compile`, but on a cache miss it passes the work of compiling to `on_miss`, as a function to call. This
    /// lets a binding release its interpreter's lock only when there is something to compile.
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

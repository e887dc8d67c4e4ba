//! The [`SegmentReduce`] and [`Spmv`] builders, which say what is computed for each row.

use foldsmith_jit::scalar::Scalar;
use smallvec::SmallVec;

use super::kernel::{self, SegmentKernel};
use super::structure::Segments;
use crate::cache::{Cache, Holds, OnMiss};
use crate::dtype::scalar_of;
use crate::{DType, Element, Error, Explanation, Expr, Op, Target};

static KERNELS: Cache<Description, SegmentKernel> = Cache::new(Holds::Problems);

/// Describes a segmented reduction: one result for each row of a [`Segments`]. A row's result has the same bits as
/// [`Reduce`](crate::Reduce) gives for the same values.
///
/// ```
/// use foldsmith::{DType, Op, SegmentReduce, Segments};
///
/// // Two bags of embeddings, from a table of three with two features each.
/// let bags = Segments::new(&[0, 1, 3])?.gathering(&[2, 0, 1], 3)?;
/// let kernel = SegmentReduce::new(Op::Mean, DType::F32).features(2).compile()?;
/// let mut means = [0f32; 4];
/// kernel.run(&bags, &[1f32, 10., 3., 30., 5., 50.], &mut means)?;
/// assert_eq!(means, [5., 50., 2., 20.]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct SegmentReduce(pub(crate) Description);

/// Describes `y = alpha * A * x + beta * y` for a sparse matrix, whose pattern is [`Segments`] with indices.
///
/// A call's inputs are the matrix's values and `x`, and its output is `y`. Its scalars are `alpha` and then `beta`; for
/// a complex product, each is passed as a real part and an imaginary part. A call with no scalars uses `alpha = 1` and
/// `beta = 0`. If `beta` is 0, `y` is not read.
///
/// ```
/// use foldsmith::{DType, Segments, Spmv};
///
/// // [[1, 0, 2], [0, 3, 0]]
/// let (pattern, values) = (Segments::new(&[0, 2, 3])?.gathering(&[0, 2, 1], 3)?, [1f64, 2., 3.]);
/// let kernel = Spmv::new(DType::F64).compile()?;
/// let (mut y, mut z) = ([1f64; 2], [0f64; 3]);
/// kernel.call(&pattern).input(&values).input(&[1., 10., 100.]).output(&mut y).scalar(2.0).scalar(-1.0).run()?;
/// kernel.call(&pattern.transposed()?).input(&values).input(&[1., 10.]).output(&mut z).run()?;
/// assert_eq!((y, z), ([401., 59.], [1., 30., 2.]));
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Spmv(pub(crate) Description);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Description {
    pub(super) work: Work,
    pub(super) dtype: DType,
    pub(super) output_dtype: Option<DType>,
    pub(super) correction_bits: Option<u64>,
    pub(super) features: usize,
    pub(super) weights: SmallVec<[DType; 3]>,
    pub(super) fill: Option<Scalar>,
    pub(super) complex: bool,
    pub(super) conjugate: bool,
    pub(super) threads: Option<usize>,
    pub(crate) target: Option<Target>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Work {
    Builtin(Op),
    Fused(Vec<Expr>),
    Product,
}

impl Description {
    fn new(work: Work, dtype: DType) -> Self {
        let (output_dtype, correction_bits, complex, conjugate, threads, target) = Default::default();
        let (weights, fill) = Default::default();
        Self {
            work,
            dtype,
            output_dtype,
            correction_bits,
            features: 1,
            weights,
            fill,
            complex,
            conjugate,
            threads,
            target,
        }
    }
}

impl SegmentReduce {
    /// Describes `op` over values of type `dtype`. The indices from `argmin` and `argmax` count from the start of the
    /// row.
    pub fn new(op: Op, dtype: DType) -> Self {
        Self(Description::new(Work::Builtin(op), dtype))
    }

    /// Describes a fused reduction with one output for each of `results`. These are expressions as for
    /// [`Fuse::result`](crate::Fuse::result), so they may have maps, several reductions and your own
    /// [`Reducer`](crate::Reducer)s.
    ///
    /// `Expr::input(0)` is the current value, and later inputs are its [weights](Self::weights). `Expr::count()` is the
    /// row's length, and may only be used outside reductions. Scalars, `Expr::index` and reductions that use other reductions are not supported.
    pub fn fused(dtype: DType, results: impl IntoIterator<Item: Into<Expr>>) -> Self {
        Self(Description::new(Work::Fused(results.into_iter().map(Into::into).collect()), dtype))
    }

    /// Makes each value and each result a contiguous vector of `features` elements. Each feature is reduced on its own.
    /// The default is 1.
    pub fn features(self, features: usize) -> Self {
        Self(Description { features, ..self.0 })
    }

    /// Adds an input of this type, with one number for each entry, which all its features share. A built-in reducer takes
    /// each value times its weights. The types of the values and the weights may have 16 bytes together, where each counts
    /// at least 4.
    pub fn weights(mut self, dtype: DType) -> Self {
        self.0.weights.push(dtype);
        self
    }

    /// Gives every output this value for an empty row. A float output rounds it, and any other must hold it exactly.
    pub fn fill(self, value: impl Element) -> Self {
        Self(Description { fill: Some(scalar_of(value)), ..self.0 })
    }

    /// Sets the type of a built-in reducer's results, like [`Reduce::output_dtype`](crate::Reduce::output_dtype).
    pub fn output_dtype(self, dtype: DType) -> Self {
        Self(Description { output_dtype: Some(dtype), ..self.0 })
    }

    /// Sets the correction of a built-in variance, like [`Reduce::correction`](crate::Reduce::correction).
    pub fn correction(self, correction: f64) -> Self {
        Self(Description { correction_bits: Some(correction.to_bits()), ..self.0 })
    }
}

impl Spmv {
    /// Describes a product in `dtype`, which must be f32 or f64. For complex numbers it is the type of each part.
    pub fn new(dtype: DType) -> Self {
        Self(Description::new(Work::Product, dtype))
    }

    /// Sets whether all buffers hold complex numbers, each stored as a real part and then an imaginary part.
    pub fn complex(self, complex: bool) -> Self {
        Self(Description { complex, ..self.0 })
    }

    /// Sets whether the matrix's values are conjugated. Together with [`Segments::transposed`], that gives the
    /// conjugate transpose.
    pub fn conjugate(self, conjugate: bool) -> Self {
        Self(Description { conjugate, ..self.0 })
    }
}

macro_rules! common_methods {
    ($($name:ident),*) => {$(
        impl $name {
            /// Sets the most threads that a call may use, like [`Reduce::threads`](crate::Reduce::threads).
            pub fn threads(self, threads: usize) -> Self {
                Self(Description { threads: Some(threads), ..self.0 })
            }

            /// Sets the target to compile for, like [`Reduce::target`](crate::Reduce::target).
            pub fn target(self, target: Target) -> Self {
                Self(Description { target: Some(target), ..self.0 })
            }

            /// Generates the kernel, or finds it in the cache. One kernel runs on any [`Segments`].
            ///
            /// # Errors
            /// If the description is invalid, or the target does not run on this machine.
            pub fn compile(&self) -> Result<SegmentKernel, Error> {
                self.compile_via(&|compile| compile())
            }

            /// Like `compile`, but on a cache miss it passes the work of compiling to `on_miss`, as a function to call.
            /// This lets a binding release its interpreter's lock only when there is something to compile.
            #[doc(hidden)]
            pub fn compile_via(&self, on_miss: OnMiss<'_, SegmentKernel>) -> Result<SegmentKernel, Error> {
                KERNELS.get_or_compile(&self.0, on_miss, SegmentKernel::new)
            }

            /// Shows how `segments` is cut into blocks, and the code that would run on them. The target need not run
            /// here, but a GPU target needs the Cargo feature `gpu`.
            ///
            /// # Errors
            /// If the description is invalid, or does not suit the segments.
            pub fn explain(&self, segments: &Segments) -> Result<Explanation, Error> {
                kernel::explain(&self.0, segments)
            }
        }
    )*};
}
common_methods!(SegmentReduce, Spmv);

//! What is computed for each row.

use super::kernel::{self, SegmentKernel};
use super::structure::Segments;
use crate::cache::{Cache, Holds, OnMiss};
use crate::{DType, Error, Explanation, Expr, Op, Target};

static KERNELS: Cache<Description, SegmentKernel> = Cache::new(Holds::Problems);

/// Describes a reduction of each of some [`Segments`]. A row's result has the bits that [`Reduce`](crate::Reduce) gives
/// for the same values.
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
pub struct SegmentReduce(Description);

/// Describes `y = alpha * A * x + beta * y` for a sparse matrix, whose pattern is [`Segments`] with indices.
///
/// A call's inputs are the matrix's values and `x`, and its output is `y`. Its scalars are `alpha` and `beta`, each as a
/// real and an imaginary part if it is complex; without any, they are 1 and 0. If `beta` is 0, `y` is not read.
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
pub struct Spmv(Description);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Description {
    pub(super) work: Work,
    pub(super) dtype: DType,
    pub(super) output_dtype: Option<DType>,
    pub(super) correction_bits: Option<u64>,
    pub(super) features: usize,
    pub(super) complex: bool,
    pub(super) conjugate: bool,
    pub(super) threads: Option<usize>,
    pub(super) target: Option<Target>,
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
        Self { work, dtype, output_dtype, correction_bits, features: 1, complex, conjugate, threads, target }
    }
}

impl SegmentReduce {
    /// A built-in reducer over values of `dtype`. `argmin` and `argmax` count from the start of the row.
    pub fn new(op: Op, dtype: DType) -> Self {
        Self(Description::new(Work::Builtin(op), dtype))
    }

    /// An output for each of `results`, as [`Fuse::result`](crate::Fuse::result) takes them: with maps, several
    /// reductions and [`Reducer`](crate::Reducer)s of your own. `Expr::input(0)` is a value, and `Expr::count()` the
    /// row's length, which only a result may use. There are no scalars and no `Expr::index`.
    pub fn fused(dtype: DType, results: impl IntoIterator<Item: Into<Expr>>) -> Self {
        Self(Description::new(Work::Fused(results.into_iter().map(Into::into).collect()), dtype))
    }

    /// Makes each value, and each result, this many contiguous features, which are reduced one by one. The default is 1.
    pub fn features(self, features: usize) -> Self {
        Self(Description { features, ..self.0 })
    }

    /// As [`Reduce::output_dtype`](crate::Reduce::output_dtype), for a built-in reducer.
    pub fn output_dtype(self, dtype: DType) -> Self {
        Self(Description { output_dtype: Some(dtype), ..self.0 })
    }

    /// As [`Reduce::correction`](crate::Reduce::correction), for a built-in reducer.
    pub fn correction(self, correction: f64) -> Self {
        Self(Description { correction_bits: Some(correction.to_bits()), ..self.0 })
    }
}

impl Spmv {
    /// For numbers, or their parts, of `dtype`: f32 or f64.
    pub fn new(dtype: DType) -> Self {
        Self(Description::new(Work::Product, dtype))
    }

    /// Whether each number of each buffer is a real part and then an imaginary one.
    pub fn complex(self, complex: bool) -> Self {
        Self(Description { complex, ..self.0 })
    }

    /// Whether the matrix's values are conjugated. With [`Segments::transposed`], that is the conjugate transpose.
    pub fn conjugate(self, conjugate: bool) -> Self {
        Self(Description { conjugate, ..self.0 })
    }
}

macro_rules! common_methods {
    ($($name:ident),*) => {$(
        impl $name {
            /// As [`Reduce::threads`](crate::Reduce::threads).
            pub fn threads(self, threads: usize) -> Self {
                Self(Description { threads: Some(threads), ..self.0 })
            }

            /// As [`Reduce::target`](crate::Reduce::target).
            pub fn target(self, target: Target) -> Self {
                Self(Description { target: Some(target), ..self.0 })
            }

            /// Generates the kernel, or finds it in the cache. It serves all segments.
            ///
            /// # Errors
            /// If the description makes no sense, or the target does not run here.
            pub fn compile(&self) -> Result<SegmentKernel, Error> {
                self.compile_via(&|compile| compile())
            }

            /// As `compile`, but a kernel that is not in the cache is made by the function that `on_miss` gets.
            /// A binding releases its interpreter's lock around that.
            #[doc(hidden)]
            pub fn compile_via(&self, on_miss: OnMiss<'_, SegmentKernel>) -> Result<SegmentKernel, Error> {
                KERNELS.get_or_compile(&self.0, on_miss, SegmentKernel::new)
            }

            /// The blocks of `segments`, and the code that would run on them. The target need not run here,
            /// but a GPU target needs the Cargo feature `gpu`.
            ///
            /// # Errors
            /// If the description makes no sense, or does not suit the segments.
            pub fn explain(&self, segments: &Segments) -> Result<Explanation, Error> {
                kernel::explain(&self.0, segments)
            }
        }
    )*};
}
common_methods!(SegmentReduce, Spmv);

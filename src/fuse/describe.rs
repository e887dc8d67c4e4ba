//! The [`Fuse`] builder. It only records what the user asks for; `program.rs` validates and lowers that description.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::{Expr, FusedKernel};
use crate::cache::{Cache, Holds, OnMiss};
use crate::executable::Lowered;
use crate::{DType, Error, Explanation, Order, Target};

static KERNELS: Cache<Fuse, FusedKernel> = Cache::new(Holds::Problems);

pub(super) type PerAxis<T> = SmallVec<[T; 4]>;

/// Describes a fused reduction: expressions over several inputs, with reductions in them, computed in one pass over
/// memory. The builder's methods are cheap and never fail; [`compile`](Self::compile) reports any mistake.
///
/// Inputs broadcast as in NumPy. All reductions are over the same axes of the broadcast shape, and one reduction may
/// use the result of another. The elements that are reduced into one value are called a *row*.
///
/// ```
/// use foldsmith::{DType, Expr, Fuse, Op};
///
/// let error = (Expr::input(0) - Expr::input(1)).square().reduce(Op::Sum);
/// let kernel = Fuse::new().input(DType::F32, &[2, 3]).input(DType::F32, &[3]).axes(&[1]).result(error).compile()?;
/// let mut errors = [0f32; 2];
/// kernel.call().input(&[1f32, 2., 3., 2., 4., 6.]).input(&[1f32, 2., 3.]).output(&mut errors).run()?;
/// assert_eq!(errors, [0., 14.]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Fuse {
    pub(super) inputs: SmallVec<[InputLayout; 3]>,
    pub(super) scalars: SmallVec<[DType; 4]>,
    pub(super) outputs: SmallVec<[OutputDescription; 2]>,
    pub(super) axes: Option<PerAxis<isize>>,
    /// Whether the inputs have the shapes of a matrix product, and do not simply broadcast.
    pub(super) is_matmul: bool,
    pub(super) dynamic: PerAxis<isize>,
    pub(super) keepdims: bool,
    pub(super) order: Order,
    pub(super) threads: Option<usize>,
    pub(crate) target: Option<Target>,
    /// Set if strides were given before any input or output.
    pub(super) has_stray_strides: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct InputLayout {
    pub dtype: DType,
    pub shape: PerAxis<usize>,
    pub strides: Option<PerAxis<isize>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct OutputDescription {
    pub kind: OutputKind,
    /// The expression for each value that the output has at one position. Only a result array has more than one.
    pub words: SmallVec<[Expr; 1]>,
    pub strides: Option<PerAxis<isize>>,
}

/// Whether an output has values for each row or for each point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OutputKind {
    /// One value for each row.
    Result,
    /// Several values for each row, along an extra last axis.
    ResultArray,
    /// One value for each point.
    Write,
    /// Becomes `Result` or `Write` during lowering, as `infer.rs` decides from the expression.
    Inferred,
}

/// Hashes only the inputs' shapes and the outputs' expressions. The other fields rarely tell two problems apart, and
/// hashing takes much of the time of a `compile` that hits the cache.
impl Hash for Fuse {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inputs.iter().flat_map(|input| &input.shape).for_each(|&len| state.write_usize(len));
        self.outputs.iter().for_each(|output| output.words.first().hash(state));
    }
}

impl Default for Fuse {
    fn default() -> Self {
        Self::new()
    }
}

impl Fuse {
    /// Creates a description with no inputs or outputs. Until [`axes`](Self::axes) is called, it reduces all axes.
    #[inline]
    pub fn new() -> Self {
        let (inputs, scalars, outputs) = Default::default();
        let (order, has_stray_strides) = (Order::Logical, false);
        Self {
            inputs,
            scalars,
            outputs,
            axes: None,
            is_matmul: false,
            dynamic: PerAxis::new(),
            keepdims: false,
            order,
            threads: None,
            target: None,
            has_stray_strides,
        }
    }

    /// Adds an input, which [`Expr::input`] refers to by its position. It is row-major unless
    /// [`strides`](Self::strides) follows. There may be up to 8 inputs.
    #[inline]
    pub fn input(mut self, dtype: DType, shape: &[usize]) -> Self {
        self.inputs.push(InputLayout { dtype, shape: PerAxis::from_slice(shape), strides: None });
        self
    }

    /// Sets the strides of the input that was added last. They mean the same as in
    /// [`Reduce::strides`](crate::Reduce::strides).
    #[inline]
    pub fn strides(mut self, strides: &[isize]) -> Self {
        match self.inputs.last_mut() {
            Some(input) => input.strides = Some(PerAxis::from_slice(strides)),
            None => self.has_stray_strides = true,
        }
        self
    }

    /// Adds a scalar: a number that each call passes, and that [`Expr::scalar`] refers to by its position. There may be
    /// up to 32 scalars.
    #[inline]
    pub fn scalar(mut self, dtype: DType) -> Self {
        self.scalars.push(dtype);
        self
    }

    /// Adds an output with one value for each row. The output has the type of `value`.
    ///
    /// Outside its reductions, `value` may only use inputs that have length 1 along the reduced axes. There may be up
    /// to 8 outputs, results and writes together.
    #[inline]
    pub fn result(self, value: impl Into<Expr>) -> Self {
        self.output(OutputKind::Result, [value.into()].into())
    }

    /// Like [`result`](Self::result), but with several values for each row. They must have the same type, and lie along
    /// an extra last axis of the output.
    pub fn result_array(self, values: impl IntoIterator<Item: Into<Expr>>) -> Self {
        self.output(OutputKind::ResultArray, values.into_iter().map(Into::into).collect())
    }

    /// Adds an output with one value for each element of the inputs' broadcast shape. Each row is written while it is
    /// still in cache or in registers, if it fits there.
    #[inline]
    pub fn write(self, value: impl Into<Expr>) -> Self {
        self.output(OutputKind::Write, [value.into()].into())
    }

    /// Adds a result if `value` contains a reduction and is constant along each row, and otherwise adds a write. An
    /// input that any reduction reads never counts as constant along a row. The choice is therefore the same when rows
    /// happen to have one element.
    #[doc(hidden)]
    #[inline]
    pub fn result_or_write(self, value: impl Into<Expr>) -> Self {
        self.output(OutputKind::Inferred, [value.into()].into())
    }

    #[inline]
    fn output(mut self, kind: OutputKind, words: SmallVec<[Expr; 1]>) -> Self {
        self.outputs.push(OutputDescription { kind, words, strides: None });
        self
    }

    /// Sets the strides of the output that was added last. The default is row-major.
    #[inline]
    pub fn output_strides(mut self, strides: &[isize]) -> Self {
        match self.outputs.last_mut() {
            Some(output) => output.strides = Some(PerAxis::from_slice(strides)),
            None => self.has_stray_strides = true,
        }
        self
    }

    /// Sets the axes of the broadcast shape to reduce. They are given as in [`Reduce::axes`](crate::Reduce::axes).
    #[inline]
    pub fn axes(mut self, axes: &[isize]) -> Self {
        self.axes = Some(PerAxis::from_slice(axes));
        self
    }

    /// Gives the first two inputs the shapes of NumPy's `matmul`, in place of [`axes`](Self::axes): `[..., M, K]` and
    /// `[..., K, N]`, where the leading axes broadcast and either input may be a vector `[K]`. Further inputs, such as a
    /// bias, broadcast to the shape of the product, which is that of the results.
    ///
    /// The broadcast shape, to which [`dynamic`](Self::dynamic) and indices refer, is the product's shape and then `K`.
    ///
    /// ```
    /// use foldsmith::{DType, Expr, Fuse};
    ///
    /// let [a, b, bias] = [0, 1, 2].map(Expr::input);
    /// let fuse = Fuse::new().input(DType::F32, &[1, 2]).input(DType::F32, &[2, 3]).input(DType::F32, &[3]);
    /// let kernel = fuse.matmul().result((a.dot(b) + bias).max(0)).compile()?;
    /// let mut y = [0f32; 3];
    /// kernel.call().input(&[1f32, 2.]).input(&[1f32, 2., 3., 4., 5., 6.]).input(&[0f32, 1., -20.]).output(&mut y).run()?;
    /// assert_eq!(y, [9., 13., 0.]);
    /// # Ok::<(), foldsmith::Error>(())
    /// ```
    #[inline]
    pub fn matmul(self) -> Self {
        Self { is_matmul: true, ..self }
    }

    /// Makes these axes of the broadcast shape dynamic: their lengths become upper bounds, and each call gives its
    /// actual lengths with [`FusedCall::shape`](crate::FusedCall::shape). Along a dynamic axis, an input that was
    /// declared with the bound's length has the call's length, and an input of length 1 still broadcasts.
    ///
    /// Row-major inputs and outputs are packed for the shape of each call; strides that were given stay as they are.
    #[inline]
    pub fn dynamic(mut self, axes: &[isize]) -> Self {
        self.dynamic = PerAxis::from_slice(axes);
        self
    }

    /// Sets whether the reduced axes stay in the shape of results, with length 1. By default they are dropped.
    #[inline]
    pub fn keepdims(self, keepdims: bool) -> Self {
        Self { keepdims, ..self }
    }

    /// Sets the order in which a row's elements are combined, like [`Reduce::order`](crate::Reduce::order).
    /// [`Order::Memory`] follows the strides of the largest input that is reduced. It is ignored if one reduction uses
    /// the result of another.
    #[inline]
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Sets the most threads that a call may use, like [`Reduce::threads`](crate::Reduce::threads).
    #[inline]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets the target to compile for, like [`Reduce::target`](crate::Reduce::target).
    #[inline]
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Checks the description, plans its loops and generates its code. If an equal description is in the cache, returns
    /// that kernel instead.
    ///
    /// # Errors
    /// If the types in an expression are incompatible, the shapes do not broadcast, a limit is exceeded, or the target
    /// does not run on this machine.
    pub fn compile(&self) -> Result<FusedKernel, Error> {
        self.compile_via(&|compile| compile())
    }

    /// Like `compile`, but on a cache miss it passes the work of compiling to `on_miss`, as a function to call. This
    /// lets a binding release its interpreter's lock only when there is something to compile.
    #[doc(hidden)]
    pub fn compile_via(&self, on_miss: OnMiss<'_, FusedKernel>) -> Result<FusedKernel, Error> {
        KERNELS.get_or_compile(self, on_miss, FusedKernel::new)
    }

    /// Shows what [`compile`](Self::compile) would do. The target need not run here,
    /// but a GPU target needs the Cargo feature `gpu`.
    ///
    /// # Errors
    /// If the description is inconsistent or past a limit.
    pub fn explain(&self) -> Result<Explanation, Error> {
        Lowered::explain(|| self.lower())
    }
}

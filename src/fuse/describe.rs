//! The description of a fused reduction.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::{Expr, FusedKernel};
use crate::cache::{Cache, Holds, OnMiss};
use crate::executable::Lowered;
use crate::{DType, Error, Explanation, Order, Target};

static KERNELS: Cache<Fuse, FusedKernel> = Cache::new(Holds::Problems);

pub(super) type PerAxis<T> = SmallVec<[T; 4]>;

/// Expressions over several inputs, with reductions in them, computed in one pass over memory. Building one is cheap,
/// and mistakes are reported by [`compile`](Self::compile).
///
/// Inputs broadcast as in NumPy. All reductions are over the same axes of the broadcast shape, and one may use the
/// result of another.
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
    pub(super) dynamic: PerAxis<isize>,
    pub(super) keepdims: bool,
    pub(super) order: Order,
    pub(super) threads: Option<usize>,
    pub(super) target: Option<Target>,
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
    pub form: Form,
    pub words: SmallVec<[Expr; 1]>,
    pub strides: Option<PerAxis<isize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Result,
    /// With a last axis for its words.
    ResultArray,
    Write,
    /// A result or a write, whichever suits the value.
    Inferred,
}

/// Leaves out what rarely tells two problems apart: hashing is a good part of a cached call.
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
    /// With no inputs or outputs yet, and reductions over all axes.
    #[inline]
    pub fn new() -> Self {
        let (inputs, scalars, outputs) = Default::default();
        let (order, has_stray_strides) = (Order::Logical, false);
        Self {
            inputs,
            scalars,
            outputs,
            axes: None,
            dynamic: PerAxis::new(),
            keepdims: false,
            order,
            threads: None,
            target: None,
            has_stray_strides,
        }
    }

    /// Adds a row-major input, of at most 8.
    #[inline]
    pub fn input(mut self, dtype: DType, shape: &[usize]) -> Self {
        self.inputs.push(InputLayout { dtype, shape: PerAxis::from_slice(shape), strides: None });
        self
    }

    /// The strides of the input that was added last, as for [`Reduce::strides`](crate::Reduce::strides).
    #[inline]
    pub fn strides(mut self, strides: &[isize]) -> Self {
        match self.inputs.last_mut() {
            Some(input) => input.strides = Some(PerAxis::from_slice(strides)),
            None => self.has_stray_strides = true,
        }
        self
    }

    /// Adds a number that each call passes, of at most 32.
    #[inline]
    pub fn scalar(mut self, dtype: DType) -> Self {
        self.scalars.push(dtype);
        self
    }

    /// Adds an output, of at most 8, with a value for each result. Outside its reductions, `value` may only use inputs
    /// that have length 1 along the reduced axes. The output has the value's type.
    #[inline]
    pub fn result(self, value: impl Into<Expr>) -> Self {
        self.output(Form::Result, [value.into()].into())
    }

    /// The same with several values of one type for each result, along a further, last axis.
    pub fn result_array(self, values: impl IntoIterator<Item: Into<Expr>>) -> Self {
        self.output(Form::ResultArray, values.into_iter().map(Into::into).collect())
    }

    /// Adds an output of the inputs' broadcast shape. It is written while each row is still in cache or in registers.
    #[inline]
    pub fn write(self, value: impl Into<Expr>) -> Self {
        self.output(Form::Write, [value.into()].into())
    }

    /// Adds a result if `value` has a reduction and is the same along each row, and otherwise a write. An input that some
    /// reduction reads never counts as the same along a row, so that rows of one element change nothing.
    #[doc(hidden)]
    #[inline]
    pub fn result_or_write(self, value: impl Into<Expr>) -> Self {
        self.output(Form::Inferred, [value.into()].into())
    }

    #[inline]
    fn output(mut self, form: Form, words: SmallVec<[Expr; 1]>) -> Self {
        self.outputs.push(OutputDescription { form, words, strides: None });
        self
    }

    /// The strides of the output that was added last. The default is row-major.
    #[inline]
    pub fn output_strides(mut self, strides: &[isize]) -> Self {
        match self.outputs.last_mut() {
            Some(output) => output.strides = Some(PerAxis::from_slice(strides)),
            None => self.has_stray_strides = true,
        }
        self
    }

    /// The axes of the broadcast shape to reduce, as for [`Reduce::axes`](crate::Reduce::axes).
    #[inline]
    pub fn axes(mut self, axes: &[isize]) -> Self {
        self.axes = Some(PerAxis::from_slice(axes));
        self
    }

    /// Makes the lengths of these axes of the broadcast shape upper bounds: each call gives its own with
    /// [`FusedCall::shape`](crate::FusedCall::shape). An input that has the bound's length follows the call, and one of
    /// length 1 still broadcasts.
    ///
    /// Row-major inputs and outputs are packed for the shape of each call; strides that were given stay as they are.
    #[inline]
    pub fn dynamic(mut self, axes: &[isize]) -> Self {
        self.dynamic = PerAxis::from_slice(axes);
        self
    }

    /// Whether reduced axes stay in the shape of results, with length 1.
    #[inline]
    pub fn keepdims(self, keepdims: bool) -> Self {
        Self { keepdims, ..self }
    }

    /// As [`Reduce::order`](crate::Reduce::order). Memory order follows the largest input that is reduced. If one
    /// reduction uses another, both keep the logical order.
    #[inline]
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// As [`Reduce::threads`](crate::Reduce::threads).
    #[inline]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// As [`Reduce::target`](crate::Reduce::target).
    #[inline]
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Checks the expressions, plans and generates the code, or finds all that in the cache.
    ///
    /// # Errors
    /// If types do not go together, shapes do not broadcast, something is past a limit, or the target does not run here.
    pub fn compile(&self) -> Result<FusedKernel, Error> {
        self.compile_via(&|compile| compile())
    }

    /// As `compile`, but a kernel that is not in the cache is made by the function that `on_miss` gets.
    /// A binding releases its interpreter's lock around that.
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

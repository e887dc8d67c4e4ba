//! Reduces each tensor of a list to one result. Such a list is like rows of unequal length that each lie in a buffer of
//! their own, so it is described and lowered as they are. Its tensors may be long, so it runs a plain reduction's loops.

mod call;
mod cpu;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
mod kernel;

pub use call::ManyCall;
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::{Function, Type};
pub use kernel::ManyKernel;

use super::{CheckedSegmentReduce, Description, SegmentReduce};
use crate::cache::{Cache, Holds, OnMiss};
use crate::program::{Extent, Program, Space, Stage};
use crate::{DType, Error, Explanation, Expr, Op, Order, Target};

/// A tensor has fewer elements than this.
const LENGTH_LIMIT: usize = 1 << 36;

static KERNELS: Cache<Description, ManyKernel> = Cache::new(Holds::Problems);

/// Describes a reduction of many contiguous tensors in one call. Each tensor gets one result, with the bits that
/// [`Reduce`](crate::Reduce) gives over all its axes. One kernel runs on any list, whatever its lengths.
///
/// ```
/// use foldsmith::{DType, Op, ReduceMany};
///
/// let gradients = [vec![3f32, 4.], vec![], vec![1.; 10_000]];
/// let mut norms = [0f32; 3];
/// ReduceMany::new(Op::L2, DType::F32).compile()?.run(&gradients, &mut norms)?;
/// assert_eq!(norms, [5., 0., 100.]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct ReduceMany(SegmentReduce);

impl ReduceMany {
    /// Describes `op` over tensors whose elements are of type `dtype`.
    pub fn new(op: Op, dtype: DType) -> Self {
        Self(SegmentReduce::new(op, dtype))
    }

    /// Describes a fused reduction with one output for each of `results`, which are as for [`SegmentReduce::fused`].
    pub fn fused(dtype: DType, results: impl IntoIterator<Item: Into<Expr>>) -> Self {
        Self(SegmentReduce::fused(dtype, results))
    }

    /// Sets the type of a built-in reducer's results, like [`Reduce::output_dtype`](crate::Reduce::output_dtype).
    pub fn output_dtype(self, dtype: DType) -> Self {
        Self(self.0.output_dtype(dtype))
    }

    /// Sets the correction of a built-in variance, like [`Reduce::correction`](crate::Reduce::correction).
    pub fn correction(self, correction: f64) -> Self {
        Self(self.0.correction(correction))
    }

    /// Sets the most threads that a call may use, like [`Reduce::threads`](crate::Reduce::threads).
    pub fn threads(self, threads: usize) -> Self {
        Self(self.0.threads(threads))
    }

    /// Sets the target to compile for, like [`Reduce::target`](crate::Reduce::target).
    pub fn target(self, target: Target) -> Self {
        Self(self.0.target(target))
    }

    /// Generates the kernel, or finds it in the cache.
    ///
    /// # Errors
    /// If the description is invalid, or the target does not run on this machine.
    pub fn compile(&self) -> Result<ManyKernel, Error> {
        self.compile_via(&|compile| compile())
    }

    /// As [`Reduce::compile_via`](crate::Reduce::compile_via).
    #[doc(hidden)]
    pub fn compile_via(&self, on_miss: OnMiss<'_, ManyKernel>) -> Result<ManyKernel, Error> {
        KERNELS.get_or_compile(&self.0.0, on_miss, ManyKernel::new)
    }

    /// Shows the code that [`compile`](Self::compile) would generate. The target need not run here, but a GPU target
    /// needs the Cargo feature `gpu`.
    ///
    /// # Errors
    /// If the description is invalid.
    pub fn explain(&self) -> Result<Explanation, Error> {
        kernel::explain(&self.0.0)
    }
}

/// The program that reduces one tensor, which lies over `space`, and stores the words of its state side by side as `u64`s.
fn state_program(definition: &CheckedSegmentReduce, space: Space) -> Result<Program, Error> {
    let reducer = &definition.variants[0].reducer;
    let widen = Function::new(&reducer.state_types(), |_, state| {
        state.iter().map(|word| word.bitcast(word.ty().unsigned()).cast(Type::U64)).collect()
    });
    let (_, input) = space.input(0, definition.dtype, &space.bounds, None)?;
    let form = (Extent::PerRow { keepdims: false }, Some(reducer.identity.len()));
    let (_, output) = space.output(1, DType::U64, form, None)?;
    let reducer = Reducer { finish: widen, finish_parameters: Vec::new(), ..reducer.clone() };
    Ok(Program {
        window: None,
        tile_window: None,
        gathers: Vec::new(),
        space,
        operands: vec![input, output],
        stages: vec![Stage::plain(reducer, 0..1, 1..2)],
        uniforms: Vec::new(),
        order: Order::Logical,
    })
}

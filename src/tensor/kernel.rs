//! A compiled tensor reduction.

use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayVec;
use foldsmith_balancer::Machine;
use foldsmith_jit::reducer::Total;
use foldsmith_jit::scalar::Scalar;
use foldsmith_targets::DefaultFloatMode;

use super::code::Code;
use super::geometry::{Geometry, Sizes};
use super::recipe::Recipe;
use super::{Call, Reduce};
use crate::{DType, Element, Error, Target, cache, scratch};

/// A reduction that is ready to run, from any number of threads at once. Cloning one is cheap.
#[derive(Clone)]
pub struct Kernel(pub(super) Arc<Compiled>);

pub(super) struct Compiled {
    pub geometry: Geometry,
    /// At the bounds.
    pub sizes: Sizes,

    pub totals: Vec<Total>,
    /// What each output is where there are no elements.
    pub of_nothing: Vec<Scalar>,
    pub target: Target,
    /// `None` if no call has elements.
    pub code: Option<Code>,
}

impl Kernel {
    pub(super) fn new(reduce: &Reduce) -> Result<Self, Error> {
        // Constants are computed while kernels are built.
        let _mode = DefaultFloatMode::enter();
        let geometry = Geometry::new(reduce)?;
        let sizes = geometry.sizes(&geometry.bounds);
        if !geometry.is_dynamic() {
            geometry.check_has_a_result(sizes)?;
        }
        let reducer = geometry.op.reducer(geometry.dtype, geometry.output_dtype);
        let (target, code) = Target::compile_with(reduce.target, |target| {
            let vector_bytes = target.runnable()?.isa().capabilities().vector_bytes;
            if sizes.input_span == 0 {
                return Ok((target, None));
            }
            let (recipe, list) =
                Recipe::new(&geometry, &reducer, reduce.order, Machine { threads: geometry.threads, vector_bytes });
            let module = cache::module(target, list.kernels)?;
            Ok((target, Some(Code::new(recipe, module, &geometry, &reducer))))
        })?;
        let no_totals = reducer.totals.iter().map(|total| total.value(0, geometry.correction));
        let of_nothing =
            reducer.finish.evaluate(&reducer.identity.iter().copied().chain(no_totals).collect::<Vec<_>>());
        Ok(Self(Arc::new(Compiled { geometry, sizes, totals: reducer.totals, of_nothing, target, code })))
    }

    /// Reduces `input` into `output`. [`call`](Self::call) has the other options.
    ///
    /// # Errors
    /// As for [`Call::run`].
    #[inline]
    pub fn run<T: Element, U: Element>(&self, input: &[T], output: &mut [U]) -> Result<(), Error> {
        self.call().input(input).output(output).run()
    }

    /// Starts a call with several outputs, a dynamic shape, or the caller's own scratch or threads.
    #[inline]
    pub fn call(&self) -> Call<'_> {
        Call::new(&self.0)
    }

    /// The shape of each output, with dynamic axes at their bounds.
    pub fn output_shape(&self) -> &[usize] {
        &self.0.geometry.output_shape
    }

    /// The elements that each output buffer needs, with dynamic axes at their bounds.
    pub fn output_len(&self) -> usize {
        self.0.sizes.output_span
    }

    /// The type of the results.
    pub fn output_dtype(&self) -> DType {
        self.0.geometry.output_dtype
    }

    /// The number of outputs: 2 for [`Op::MeanVar`](crate::Op::MeanVar), and otherwise 1.
    pub fn output_count(&self) -> usize {
        self.0.of_nothing.len()
    }

    /// The bytes that [`Call::scratch`] needs, for any shape within the bounds and at any alignment.
    pub fn scratch_bytes(&self) -> usize {
        self.0.scratch_bytes()
    }

    /// The target that the code is for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// The most threads that a call uses. Small problems use fewer than they were offered.
    pub fn threads(&self) -> usize {
        self.0.code.as_ref().map_or(1, |code| code.recipe.plan.threads)
    }
}

impl Compiled {
    #[inline]
    pub fn scratch_bytes(&self) -> usize {
        self.code.as_ref().map_or(0, |code| code.recipe.plan.scratch_bytes() + scratch::ALIGNMENT)
    }

    /// The bits of what `finish` needs to know, each in the low bytes of a word.
    #[inline]
    pub fn totals(&self, count: usize) -> ArrayVec<u64, 2> {
        let _mode = (!self.totals.is_empty()).then(DefaultFloatMode::enter);
        self.totals.iter().map(|total| total.value(count, self.geometry.correction).bits).collect()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("target", &self.0.target)
            .field("problem", &self.0.geometry)
            .finish_non_exhaustive()
    }
}

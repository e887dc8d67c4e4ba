//! A compiled tensor reduction.

use std::sync::Arc;
use std::{fmt, ptr};

use foldsmith_jit::reducer::Total;
use foldsmith_jit::scalar::Scalar;
use foldsmith_targets::DefaultFloatMode;

use super::code::{Code, Places};
use super::geometry::{Geometry, Sizes};
use super::recipe::{Recipe, Task};
use super::{Call, Reduce};
use crate::buffer::for_each_place;
use crate::gpu::TensorCode;
use crate::inspect::Subject;
use crate::target::check_this_thread;
use crate::{DType, Element, Error, Pool, Target, cache, scratch};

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
    /// `None` if no call has elements, or the target is a GPU.
    pub code: Option<Code>,
    pub gpu: Option<Box<TensorCode>>,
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
        let no_totals = reducer.totals.iter().map(|total| total.value(0, geometry.correction));
        let of_nothing =
            reducer.finish.evaluate(&reducer.identity.iter().copied().chain(no_totals).collect::<Vec<_>>());
        let for_cpu = |target: Target| {
            let capabilities = target.runnable()?.isa().capabilities();
            if sizes.input_span == 0 {
                return Ok(None);
            }
            let (recipe, list) = Recipe::new(&Task::new(&geometry, &reducer, reduce.order), capabilities);
            let module = cache::module(target, format_args!("{}_{}", geometry.op, geometry.dtype), list)?;
            Ok::<_, Error>(Some(Code::new(recipe, module, &geometry, &reducer)))
        };
        let compile = |target: Target| {
            let (code, gpu) = match target.is_gpu() {
                true => (None, Some(Box::new(TensorCode::compile(&geometry, reduce.order, target)?))),
                false => (for_cpu(target)?, None),
            };
            let (geometry, totals, of_nothing) = (geometry.clone(), reducer.totals.clone(), of_nothing.clone());
            Ok(Self(Arc::new(Compiled { geometry, sizes, totals, of_nothing, target, code, gpu })))
        };
        Target::compile_with(reduce.target, compile, |kernel| kernel.0.subject(&geometry.bounds))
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

    /// The number of outputs: see [`Op::results`](crate::Op::results).
    pub fn output_count(&self) -> usize {
        self.0.of_nothing.len()
    }

    /// The bytes of scratch that a call needs, for any shape within the bounds and at any alignment.
    pub fn scratch_bytes(&self) -> usize {
        self.0.gpu.as_ref().map_or(self.0.scratch_bytes(), |gpu| gpu.scratch_bytes())
    }

    /// The target that the code is for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn gpu_code(&self) -> Option<&TensorCode> {
        self.0.gpu.as_deref()
    }

    /// The most threads of the CPU that a call uses. Small problems use fewer than they were offered.
    pub fn threads(&self) -> usize {
        self.0.code.as_ref().map_or(1, |code| code.recipe.plan.threads)
    }
}

impl Compiled {
    #[inline]
    pub fn scratch_bytes(&self) -> usize {
        self.code.as_ref().map_or(0, |code| code.recipe.plan.scratch_bytes() + scratch::ALIGNMENT)
    }

    pub fn subject(&self, shape: &[usize]) -> Subject {
        let plan = match (&self.code, &self.gpu) {
            (_, Some(gpu)) => gpu.summary(),
            (Some(code), _) if !shape.contains(&0) => code.recipe.plan.summary(shape),
            _ => "no loops".to_owned(),
        };
        Subject { problem: self.geometry.problem(shape), target: self.target, plan }
    }

    /// Fills in the totals and the scratch of `places`, and runs.
    ///
    /// # Safety
    /// As for [`Code::run`], except that `shape` may have zeros. `scratch`, if given, must have `scratch_bytes`.
    pub unsafe fn run(
        &self,
        shape: &[usize],
        sizes: Sizes,
        places: Places,
        scratch: Option<&mut [u8]>,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let Some(code) = self.code.as_ref().filter(|_| sizes.input_span > 0) else {
            // SAFETY: passed on.
            unsafe { self.fill_with_identity(shape, places.outputs) };
            return Ok(());
        };
        check_this_thread(&code.module)?;
        let _mode = DefaultFloatMode::enter();
        let mut totals = [0; 2];
        totals
            .iter_mut()
            .zip(&self.totals)
            .for_each(|(word, total)| *word = total.value(sizes.count, self.geometry.correction).bits);
        let mut kept = None;
        let scratch = match scratch {
            Some(given) => given,
            None => kept.insert(scratch::Kept::take(self.scratch_bytes())?).bytes(),
        };
        let places = Places {
            totals: totals.as_ptr().expose_provenance() as i64,
            scratch: scratch.as_mut_ptr().expose_provenance().next_multiple_of(scratch::ALIGNMENT) as i64,
            ..places
        };
        // SAFETY: passed on. The scratch has room for the plan after its alignment.
        unsafe { code.run(shape, &places, pool) }
    }

    /// # Safety
    /// `outputs` must be writable for `shape`.
    #[cold]
    unsafe fn fill_with_identity(&self, shape: &[usize], outputs: [i64; 2]) {
        for_each_place(&self.geometry.output_axes(shape), |place| {
            for (output, value) in outputs.into_iter().zip(&self.of_nothing) {
                let size = value.ty.size();
                // SAFETY: `place` is within the span that the output was checked for.
                unsafe {
                    ptr::with_exposed_provenance_mut::<u8>(output as usize + place * size)
                        .copy_from(value.bits.to_le_bytes().as_ptr(), size)
                };
            }
        });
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

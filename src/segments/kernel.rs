//! The compiled form of a segmented reduction or a sparse product.

use std::fmt;
use std::sync::Arc;

use foldsmith_jit::scalar::Type;
use foldsmith_targets::DefaultFloatMode;
use once_cell::race::OnceBox;

use super::cpu::CpuCode;
use super::gpu::SegmentCode;
use super::{CheckedSegmentReduce, Description, SegmentCall, Segments};
use crate::{DType, Error, Explanation, Input, Output, Target};

/// A compiled [`SegmentReduce`](crate::SegmentReduce) or [`Spmv`](crate::Spmv). It runs on any [`Segments`].
///
/// For a CPU, `compile` generates the code for the usual kind of call. Each other kind generates its code on first use:
/// a reduction with indices, a transpose, a nonzero `beta`, or 2^32 sources or more. For a GPU, every kind of call
/// generates its code on first use.
#[derive(Clone)]
pub struct SegmentKernel(pub(super) Arc<Compiled>);

pub(super) struct Compiled {
    pub definition: CheckedSegmentReduce,
    pub target: Target,
    pub gpu: Option<SegmentCode>,
    /// The target that the caller named, if any. Code that is generated later must use it too.
    demanded: Option<Target>,
    /// The CPU code, indexed by whether the call accumulates, and then by the type of each of the two
    /// [lookups](Segments::lookups): none, 32 bits or 64 bits.
    cpu: [[[OnceBox<CpuCode>; 3]; 3]; 2],
}

impl Compiled {
    pub fn place(&self, variant: usize, lookups: [Option<Type>; 2]) -> &OnceBox<CpuCode> {
        let [values, sources] = lookups.map(|lookup| lookup.map_or(0, |ty| ty.size() / 4));
        &self.cpu[variant][values][sources]
    }

    pub fn cpu(&self, variant: usize, lookups: [Option<Type>; 2]) -> Result<&CpuCode, Error> {
        let place = self.place(variant, lookups);
        if let Some(code) = place.get() {
            return Ok(code);
        }
        let compile = |target| CpuCode::compile(&self.definition, variant, lookups, target);
        let code = Target::compile_with(self.demanded, compile, |code| self.definition.subject(code.target()))?;
        Ok(place.get_or_init(|| Box::new(code)))
    }
}

impl SegmentKernel {
    pub(super) fn new(description: &Description) -> Result<Self, Error> {
        let _mode = DefaultFloatMode::enter();
        let compile = |target: Target| {
            let definition = CheckedSegmentReduce::new(description)?;
            let gpu = target.is_gpu().then(|| SegmentCode::new(target)).transpose()?;
            let compiled = Compiled { definition, target, gpu, demanded: description.target, cpu: Default::default() };
            if compiled.gpu.is_none() {
                let lookups = compiled.definition.usual_lookups();
                let code = CpuCode::compile(&compiled.definition, 0, lookups, target)?;
                compiled.place(0, lookups).get_or_init(|| Box::new(code));
            }
            Ok(Self(Arc::new(compiled)))
        };
        Target::compile_with(description.target, compile, |kernel| kernel.0.definition.subject(kernel.target()))
    }

    /// Runs a reduction that has one output. It is short for a [`call`](Self::call) with one input and one output.
    ///
    /// # Errors
    /// The same as for [`SegmentCall::run`].
    pub fn run<'a>(
        &'a self,
        segments: &'a Segments,
        values: impl Into<Input<'a>>,
        output: impl Into<Output<'a>>,
    ) -> Result<(), Error> {
        self.call(segments).input(values).output(output).run()
    }

    /// Starts a call with more buffers, with scalars, or with the caller's scratch or pool.
    pub fn call<'a>(&'a self, segments: &'a Segments) -> SegmentCall<'a> {
        SegmentCall::new(&self.0, segments)
    }

    /// The target that the code was generated for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// The number of outputs. Each has a result for every row and feature.
    pub fn output_count(&self) -> usize {
        self.0.definition.outputs.len()
    }

    /// The type of an output.
    ///
    /// # Panics
    /// If there is no such output.
    pub fn output_dtype(&self, output: usize) -> DType {
        self.0.definition.outputs[output]
    }

    /// The bytes of working memory that [`SegmentCall::scratch`] needs for these segments, at any alignment.
    pub fn scratch_bytes(&self, segments: &Segments) -> usize {
        if self.0.gpu.is_some() { 0 } else { super::cpu::Memory::new(&self.0.definition, segments).bytes() }
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn parts(&self) -> (&CheckedSegmentReduce, Option<&SegmentCode>) {
        (&self.0.definition, self.0.gpu.as_ref())
    }
}

pub(super) fn explain(description: &Description, segments: &Segments) -> Result<Explanation, Error> {
    let _mode = DefaultFloatMode::enter();
    let definition = CheckedSegmentReduce::new(description)?;
    definition.check_is_suited(segments.extents())?;
    let target = Target::demanded_or_best(description.target)?;
    let list = if target.is_gpu() { SegmentCode::explain } else { CpuCode::explain };
    Ok(Explanation { target, listing: list(&definition, segments, target)? })
}

impl fmt::Debug for SegmentKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SegmentKernel").field("target", &self.target()).finish_non_exhaustive()
    }
}

//! The code for a definition.

use std::fmt;
use std::sync::Arc;

use foldsmith_jit::scalar::Type;
use foldsmith_targets::DefaultFloatMode;
use once_cell::race::OnceBox;

use super::cpu::CpuCode;
use super::gpu::SegmentCode;
use super::{CheckedSegmentReduce, Description, SegmentCall, Segments};
use crate::{DType, Error, Explanation, Input, Output, Target};

/// The code for a [`SegmentReduce`](crate::SegmentReduce) or a [`Spmv`](crate::Spmv), for any [`Segments`].
///
/// For a CPU, `compile` generates the code for the usual call. The first with indices where that has none, with a transpose, with
/// a `beta`, or with 2^32 sources or more generates its own. For a GPU, each kind of call does.
#[derive(Clone)]
pub struct SegmentKernel(pub(super) Arc<Compiled>);

pub(super) struct Compiled {
    pub definition: CheckedSegmentReduce,
    pub target: Target,
    pub gpu: Option<SegmentCode>,
    /// What the caller asked for, which later code must keep to.
    demanded: Option<Target>,
    /// By whether it accumulates, and by each of the two lookups: none, narrow or wide.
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

    /// Runs a reduction with one output. See [`SegmentCall::run`].
    ///
    /// # Errors
    /// As for that.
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

    /// What the code was generated for.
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

    /// The working memory for [`SegmentCall::scratch`], at any alignment.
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

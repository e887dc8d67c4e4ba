//! The compiled form of a reduction of many tensors, and the checks that every call passes.

use std::fmt;
use std::sync::Arc;

use foldsmith_targets::DefaultFloatMode;

use super::cpu::CpuList;
#[cfg(feature = "gpu")]
use super::gpu::GpuList;
use super::{LENGTH_LIMIT, ManyCall};
use crate::buffer::{Buffer, Wanted, fit_apart};
use crate::error::ensure;
use crate::inspect::Subject;
use crate::segments::{CheckedSegmentReduce, Description};
use crate::{DType, Error, Explanation, Input, Output, Target};

/// A compiled [`ReduceMany`](crate::ReduceMany). It runs on any list of tensors, from any number of threads at once.
#[derive(Clone)]
pub struct ManyKernel(pub(super) Arc<Compiled>);

pub(super) struct Compiled {
    pub definition: CheckedSegmentReduce,
    pub target: Target,
    pub code: ListCode,
}

pub(super) enum ListCode {
    Cpu(Box<CpuList>),
    #[cfg(feature = "gpu")]
    Gpu(GpuList),
}

/// The buffers of a call that has been checked.
#[derive(Clone, Copy)]
pub(crate) struct List<'a> {
    pub tensors: &'a [Buffer],
    pub outputs: &'a [Buffer],
    places: Option<&'a [usize]>,
}

impl List<'_> {
    /// The number of elements of each tensor.
    pub fn lens(&self) -> impl Iterator<Item = usize> + Clone {
        self.tensors.iter().map(|(_, tensor)| tensor.bytes / tensor.dtype.size())
    }

    /// The index of a tensor's result in each output.
    pub fn place(&self, tensor: usize) -> usize {
        self.places.map_or(tensor, |places| places[tensor])
    }
}

impl ManyKernel {
    pub(super) fn new(description: &Description) -> Result<Self, Error> {
        let _mode = DefaultFloatMode::enter();
        let compile = |target: Target| {
            let mut definition = CheckedSegmentReduce::new(description)?;
            definition.label = definition.label.replacen("segments", "many", 1);
            let code = match target.is_gpu() {
                false => ListCode::Cpu(Box::new(CpuList::compile(&definition, target)?)),
                #[cfg(feature = "gpu")]
                true => ListCode::Gpu(GpuList::compile(&definition, target)?),
                #[cfg(not(feature = "gpu"))]
                true => return Err(target.left_out()),
            };
            Ok(Self(Arc::new(Compiled { definition, target, code })))
        };
        Target::compile_with(description.target, compile, |kernel| kernel.0.definition.subject(kernel.target()))
    }

    /// Runs a reduction that has one output, which gets a result for each tensor. [`call`](Self::call) has the other
    /// options.
    ///
    /// # Errors
    /// The same as for [`ManyCall::run`].
    pub fn run<'a>(
        &'a self,
        tensors: impl IntoIterator<Item: Into<Input<'a>>>,
        output: impl Into<Output<'a>>,
    ) -> Result<(), Error> {
        tensors.into_iter().fold(self.call(), ManyCall::input).output(output).run()
    }

    /// Starts a call with several outputs, with chosen places for the results, or with the caller's pool.
    pub fn call(&self) -> ManyCall<'_> {
        ManyCall::new(self)
    }

    /// The target that the code was generated for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// The number of outputs. Each has a result for every tensor.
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

    #[cfg(feature = "gpu")]
    pub(crate) fn parts(&self) -> (&CheckedSegmentReduce, Option<&GpuList>) {
        (&self.0.definition, if let ListCode::Gpu(code) = &self.0.code { Some(code) } else { None })
    }

    /// For a log.
    pub(super) fn subject(&self, plan: String) -> Subject {
        Subject { plan, ..self.0.definition.subject(self.target()) }
    }

    /// Checks a call, and cuts its outputs to what it touches. `given` counts the tensors and the outputs in `buffers`.
    pub(crate) fn check<'a>(
        &self,
        buffers: &'a mut [Buffer],
        given: [usize; 2],
        places: Option<&'a [usize]>,
    ) -> Result<List<'a>, Error> {
        let (definition, count) = (&self.0.definition, given[0]);
        if let Some(places) = places {
            ensure!(places.len() == count, Argument, "there are {} places for {count} tensor(s)", places.len());
            ensure!(places.is_sorted_by(|a, b| a < b), Argument, "each place must be greater than the one before");
        }
        let results = places.and_then(<[_]>::last).map_or(count, |last| last.saturating_add(1));
        ensure!(u32::try_from(results).is_ok(), Shape, "there are {results} results, and the limit is 2^32 - 1");

        // Rounding up refuses a buffer that ends within an element.
        let (dtype, outputs) = (definition.dtype, definition.outputs.iter());
        let tensors = buffers[..count].iter().map(|(_, own)| ("tensor", dtype, own.bytes.div_ceil(dtype.size())));
        let wanted: Vec<Wanted> = tensors.chain(outputs.map(|&dtype| ("output", dtype, results))).collect();
        fit_apart(buffers, given, &wanted, definition.outputs.len())?;

        let (tensors, outputs) = buffers.split_at(count);
        let list = List { tensors, outputs, places };
        let longest = list.lens().fold(0, usize::max);
        ensure!(longest < LENGTH_LIMIT, Shape, "a tensor has {longest} elements, and must have fewer than 2^36");
        definition.check_positions(longest, || None)?;
        if let Some(empty) = list.lens().position(|len| len == 0) {
            let has_result = definition.variants[0].position.is_none();
            ensure!(has_result, Shape, "tensor {} is empty, so it has no argmin or argmax", list.place(empty));
        }
        Ok(list)
    }
}

pub(super) fn explain(description: &Description) -> Result<Explanation, Error> {
    let _mode = DefaultFloatMode::enter();
    let (definition, target) = (CheckedSegmentReduce::new(description)?, Target::demanded_or_best(description.target)?);
    let listing = match target.is_gpu() {
        false => CpuList::explain(&definition, target)?,
        #[cfg(feature = "gpu")]
        true => GpuList::plan(&definition, target)?.listing(),
        #[cfg(not(feature = "gpu"))]
        true => return Err(crate::gpu::cannot_explain(target)),
    };
    Ok(Explanation { target, listing })
}

impl fmt::Debug for ManyKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManyKernel").field("target", &self.target()).finish_non_exhaustive()
    }
}

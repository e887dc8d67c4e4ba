//! A compiled fused reduction.

use std::fmt;
use std::sync::Arc;

use foldsmith_targets::DefaultFloatMode;

use super::formula::Formula;
use super::{Fuse, FusedCall};
use crate::gpu::FusedCode;
use crate::inspect::Subject;
use crate::pool::checked_threads;
use crate::tensor::{CpuPrograms, Listing};
use crate::{DType, Error, Explanation, Target};

/// A [`Fuse`] that is ready to run, from any number of threads at once. Cloning one is cheap.
#[derive(Clone)]
pub struct FusedKernel(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub formula: Formula,
    pub target: Target,
    pub code: Code,
}

pub(crate) enum Code {
    Cpu(CpuPrograms),
    Gpu(Box<FusedCode>),
}

impl Code {
    pub fn subject(&self, formula: &Formula, target: Target) -> Subject {
        let plan = match self {
            Self::Cpu(code) => code.summary(),
            Self::Gpu(code) => code.summary(),
        };
        Subject { problem: formula.problem(), target, plan }
    }
}

impl FusedKernel {
    pub(super) fn new(fuse: &Fuse) -> Result<Self, Error> {
        // Constants are computed while kernels are built.
        let _mode = DefaultFloatMode::enter();
        let (formula, threads) = (Formula::new(fuse)?, checked_threads(fuse.threads)?);
        let compile = |target: Target| match target.is_gpu() {
            true => Ok((target, Code::Gpu(Box::new(FusedCode::compile(&formula, target)?)))),
            false => Ok((target, Code::Cpu(CpuPrograms::compile(&formula, threads, target)?))),
        };
        let (target, code) =
            Target::compile_with(fuse.target, compile, |(target, code)| code.subject(&formula, *target))?;
        Ok(Self(Arc::new(Compiled { formula, target, code })))
    }

    /// Starts a call on host memory.
    #[inline]
    pub fn call(&self) -> FusedCall<'_> {
        FusedCall::new(self)
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.0.formula.outputs.len()
    }

    /// The shape of an output.
    ///
    /// # Panics
    /// If there is no such output, as do the next two.
    pub fn output_shape(&self, position: usize) -> &[usize] {
        &self.0.formula.outputs[position].shape
    }

    /// The elements that its buffer needs.
    pub fn output_len(&self, position: usize) -> usize {
        self.0.formula.outputs[position].span
    }

    /// Its type.
    pub fn output_dtype(&self, position: usize) -> DType {
        self.0.formula.outputs[position].dtype
    }

    /// The bytes of scratch that a call needs, at any alignment.
    pub fn scratch_bytes(&self) -> usize {
        match &self.0.code {
            Code::Cpu(code) => code.scratch_bytes(),
            Code::Gpu(code) => code.scratch_bytes(),
        }
    }

    /// The target that the code is for.
    pub fn target(&self) -> Target {
        self.0.target
    }
}

pub(super) fn explain(fuse: &Fuse) -> Result<Explanation, Error> {
    let _mode = DefaultFloatMode::enter();
    let (formula, threads) = (Formula::new(fuse)?, checked_threads(fuse.threads)?);
    let target = Target::demanded_or_best(fuse.target)?;
    let parts = if target.is_gpu() {
        FusedCode::explain(&formula, target)
    } else {
        CpuPrograms::explain(&formula, threads, target)
    };
    Ok(Explanation { target, listing: Listing::joined(parts?) })
}

impl fmt::Debug for FusedKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Compiled { formula, target, .. } = &*self.0;
        f.debug_struct("FusedKernel")
            .field("target", target)
            .field("inputs", &formula.inputs)
            .field("outputs", &formula.outputs)
            .finish_non_exhaustive()
    }
}

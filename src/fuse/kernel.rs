//! A compiled fused reduction.

use std::fmt;
use std::sync::Arc;

use super::position::RangeCheck;
use super::{Fuse, FusedCall};
use crate::executable::{Executable, Lowered};
use crate::target::Purpose;
use crate::{DType, Error, Target};

/// A [`Fuse`] or an [`Attention`](crate::Attention) that is ready to run, from any number of threads at once. Cloning one is cheap.
#[derive(Clone)]
pub struct FusedKernel(pub(crate) Arc<Executable>, pub(super) Option<Arc<RangeCheck>>);

impl FusedKernel {
    pub(super) fn new(fuse: &Fuse) -> Result<Self, Error> {
        let executable = Lowered::build(Purpose::Run, || fuse.lower())?;
        let check = RangeCheck::of(fuse, executable.target)?;
        Ok(Self(Arc::new(executable), check.map(Arc::new)))
    }

    /// A kernel that has no positions to check.
    pub(crate) fn of(executable: Arc<Executable>) -> Self {
        Self(executable, None)
    }

    /// Starts a call on host memory.
    #[inline]
    pub fn call(&self) -> FusedCall<'_> {
        FusedCall::new(self)
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.0.signature.outputs().len()
    }

    /// The shape of an output, with dynamic axes at their bounds.
    ///
    /// # Panics
    /// If there is no such output.
    pub fn output_shape(&self, position: usize) -> &[usize] {
        &self.0.signature.outputs()[position].shape
    }

    /// The number of elements that an output's buffer needs, with dynamic axes at their bounds.
    ///
    /// # Panics
    /// If there is no such output.
    pub fn output_len(&self, position: usize) -> usize {
        self.0.signature.outputs()[position].span
    }

    /// The element type of an output.
    ///
    /// # Panics
    /// If there is no such output.
    pub fn output_dtype(&self, position: usize) -> DType {
        self.0.signature.outputs()[position].dtype
    }

    /// The bytes of scratch that a call needs, for any shape within the bounds and at any alignment.
    pub fn scratch_bytes(&self) -> usize {
        self.0.scratch_bytes()
    }

    /// The target that the code is for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// The most threads of the CPU that a call uses.
    pub fn threads(&self) -> usize {
        self.0.threads()
    }
}

impl fmt::Debug for FusedKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.debug("FusedKernel", f)
    }
}

//! A compiled tensor reduction.

use std::fmt;
use std::sync::Arc;

use super::{Call, Reduce};
use crate::executable::{Executable, Lowered};
use crate::program::Array;
use crate::target::Purpose;
use crate::{DType, Element, Error, Target};

/// A reduction that is ready to run, from any number of threads at once. Cloning one is cheap.
#[derive(Clone)]
pub struct Kernel(pub(crate) Arc<Executable>);

impl Kernel {
    pub(super) fn new(reduce: &Reduce) -> Result<Self, Error> {
        Ok(Self(Arc::new(Lowered::build(Purpose::Run, || reduce.lower())?)))
    }

    /// All outputs are alike.
    fn output(&self) -> &Array {
        &self.0.signature.outputs()[0]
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
        &self.output().shape
    }

    /// The number of elements that each output buffer needs, with dynamic axes at their bounds.
    pub fn output_len(&self) -> usize {
        self.output().span
    }

    /// The type of the results.
    pub fn output_dtype(&self) -> DType {
        self.output().dtype
    }

    /// The number of outputs: see [`Op::results`](crate::Op::results).
    pub fn output_count(&self) -> usize {
        self.0.signature.outputs().len()
    }

    /// The bytes of scratch that a call needs, for any shape within the bounds and at any alignment.
    pub fn scratch_bytes(&self) -> usize {
        self.0.scratch_bytes()
    }

    /// The target that the code is for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// The most threads of the CPU that a call uses. Small problems use fewer than they were offered.
    pub fn threads(&self) -> usize {
        self.0.threads()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.debug("Kernel", f)
    }
}

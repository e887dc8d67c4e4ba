//! A compiled reduction that stores unfinished states in place of results.

use std::ops::Range;

use foldsmith_balancer::Tuple;
use foldsmith_jit::reducer::Reducer;
use foldsmith_targets::DefaultFloatMode;

use super::map::{columns, tuple_of};
use crate::buffer::{Buffer, Region};
use crate::cpu::{Addresses, CpuCode};
use crate::gpu::GpuCode;
use crate::inspect::{RunTimer, Subject};
use crate::program::{Signature, Uniforms};
use crate::scratch::Scratch;
use crate::target::Purpose;
use crate::tensor::CheckedReduce;
use crate::{DType, Error, Input, Pool, Target};

/// Its elements and its states are tuples of words. The buffer of either is cut into equal columns, one for each word,
/// and each column is an operand of the program.
pub(crate) struct StateKernel {
    signature: Signature,
    target: Target,
    code: StateCode,
    element: Tuple,
    state: Tuple,
}

enum StateCode {
    Cpu(Box<CpuCode>),
    Gpu(Box<GpuCode>),
}

/// Where a CPU stores the states of all results.
pub(crate) struct Destination<'a> {
    /// The positions of the outermost run to reduce, if not all. That run must then be dynamic.
    pub part: Option<Range<usize>>,
    pub columns: &'a mut [u8],
    /// The words before the first state, in each column.
    pub skip: usize,
}

impl StateKernel {
    /// `checked` must have elements. The reducer's `finish` gives the words to store, and takes no finish parameters.
    pub fn new(checked: &CheckedReduce, reducer: &Reducer, target: Target) -> Result<Self, Error> {
        assert!(reducer.finish_parameters.is_empty() && checked.input.span > 0);
        let (element, state) = (tuple_of(reducer.passes[0].element_types()), tuple_of(&reducer.finish.result_types()));
        let signature = Signature {
            arrays: [vec![checked.input.clone(); element.words], vec![checked.output.clone(); state.words]].concat(),
            inputs: element.words,
            ..checked.clone().signature(Uniforms::default())
        };
        let program = checked.program(reducer.clone());
        let code = if target.is_gpu() {
            StateCode::Gpu(Box::new(GpuCode::build(&program, &signature, target, Purpose::Run)?))
        } else {
            let label = format_args!("{}_{}_shard", checked.op, checked.input.dtype);
            StateCode::Cpu(Box::new(CpuCode::compile(&program, checked.threads, target, label)?))
        };
        Ok(Self { signature, target, code, element, state })
    }

    pub fn subject(&self) -> Subject {
        let shape = &self.signature.space.bounds;
        let plan = match &self.code {
            StateCode::Cpu(code) => code.plan.summary(shape),
            StateCode::Gpu(code) => code.summary(),
        };
        Subject { problem: format!("states of {}", self.signature.describe(shape)), target: self.target.name(), plan }
    }

    /// The code of a kernel that was compiled for a GPU, and the shape to launch it with.
    #[cfg(feature = "gpu")]
    pub fn gpu_code(&self) -> (&GpuCode, &[usize]) {
        let StateCode::Gpu(code) = &self.code else { unreachable!("the kernel is for a CPU") };
        (code, &self.signature.space.bounds)
    }

    /// The bytes that are read of each column, if the tensor starts `skip` elements into a buffer of `bytes`.
    pub fn input_columns(&self, bytes: usize, skip: usize) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        column_ranges(bytes, self.element, skip..skip + self.signature.arrays[0].span)
    }

    /// The bytes that are written of each column, if the states start `skip` words into a buffer of `bytes`.
    pub fn output_columns(&self, bytes: usize, skip: usize) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        column_ranges(bytes, self.state, skip..skip + self.signature.outputs()[0].span)
    }

    /// Runs a kernel that was compiled for a CPU, once for each destination. The tensor starts `skip` elements into
    /// `input`, and its dynamic axes are at their bounds.
    pub fn run(
        &self,
        (input, skip): (Input<'_>, usize),
        destinations: &mut [Destination<'_>],
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let StateCode::Cpu(code) = &self.code else { unreachable!("the kernel is for a GPU") };
        let (timer, _mode) = (RunTimer::start(), DefaultFloatMode::enter());
        let scratch = Scratch::new(None, code.plan.scratch_bytes(), &[])?;
        let buffer = |base: usize, bytes: Range<usize>| {
            (0, Region { dtype: DType::U8, address: base + bytes.start, bytes: bytes.len() })
        };
        let buffers_of = |destination: &mut Destination| {
            let base = destination.columns.as_mut_ptr().expose_provenance();
            let read = self.input_columns(input.0.bytes, skip).map(|bytes| buffer(input.0.address, bytes));
            let written = self.output_columns(destination.columns.len(), destination.skip);
            (destination.part.clone(), read.chain(written.map(|bytes| buffer(base, bytes))).collect())
        };
        let calls: Vec<(Option<Range<usize>>, Vec<Buffer>)> = destinations.iter_mut().map(buffers_of).collect();
        let parts = (calls.iter())
            .map(|(part, buffers)| (part.clone(), Addresses { buffers, uniforms: 0, scratch: scratch.address as i64 }));
        // SAFETY: `columns` has checked the length of each borrowed buffer, and those that are written are exclusive.
        unsafe { code.run_on_parts(&self.signature.space.bounds, parts, pool) }?;
        timer.report("run", || self.subject());
        Ok(())
    }
}

/// The bytes that the `used` tuples take in each column of a buffer of `bytes`, which must hold them.
fn column_ranges(bytes: usize, tuple: Tuple, used: Range<usize>) -> impl ExactSizeIterator<Item = Range<usize>> {
    let (len, first) = (used.len() * tuple.word_bytes, columns(0, bytes, tuple, used));
    (0..tuple.words).map(move |word| first.base as usize + word * first.pitch as usize).map(move |at| at..at + len)
}

//! A reduction that leaves states, of its whole outermost run or of parts of it.

use std::ops::Range;

use foldsmith_balancer::Tuple;
use foldsmith_jit::reducer::Reducer;
use foldsmith_targets::DefaultFloatMode;

use super::map::{columns, tuple_of};
use crate::buffer::{Buffer, Region};
use crate::cpu::{Addresses, CpuCode};
use crate::inspect::{RunTimer, Subject};
use crate::program::{Signature, Uniforms};
use crate::scratch::Scratch;
use crate::tensor::CheckedReduce;
use crate::{DType, Error, Input, Pool, Target};

/// Reads and writes tuples. Each buffer is cut into equal columns, one for each word, and each column is an operand.
pub(crate) struct StateKernel {
    signature: Signature,
    target: Target,
    code: CpuCode,
    element: Tuple,
    state: Tuple,
}

/// Where the states of all results go.
pub(crate) struct Destination<'a> {
    /// What is reduced of the outermost run, if not all. That run must then be dynamic.
    pub part: Option<Range<usize>>,
    pub columns: &'a mut [u8],
    /// The words before the first in each column.
    pub skip: usize,
}

impl StateKernel {
    /// `checked` has elements. The reducer's `finish` gives the words to store, and needs no finish parameters.
    pub fn new(checked: &CheckedReduce, reducer: &Reducer, target: Target) -> Result<Self, Error> {
        assert!(reducer.finish_parameters.is_empty() && checked.input.span > 0);
        let label = format_args!("{}_{}_shard", checked.op, checked.input.dtype);
        Ok(Self {
            code: CpuCode::compile(&checked.program(reducer.clone()), checked.threads, target, label)?,
            signature: checked.clone().signature(Uniforms::default()),
            target,
            element: tuple_of(reducer.passes[0].element_types()),
            state: tuple_of(&reducer.finish.result_types()),
        })
    }

    pub fn subject(&self) -> Subject {
        let shape = &self.signature.space.bounds;
        let problem = format!("states of {}", self.signature.describe(shape));
        Subject { problem, target: self.target.name(), plan: self.code.plan.summary(shape) }
    }

    /// Reduces the tensor that starts `skip` elements into `input`, once for each destination. Dynamic axes are at their
    /// bounds.
    pub fn run(
        &self,
        (input, skip): (Input<'_>, usize),
        destinations: &mut [Destination<'_>],
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let (timer, _mode) = (RunTimer::start(), DefaultFloatMode::enter());
        let (scratch, arrays) = (Scratch::new(None, self.code.plan.scratch_bytes(), &[])?, &self.signature.arrays);
        let words = |address: usize, bytes: usize, tuple: Tuple, used: Range<usize>| {
            let (bytes, stream) = (used.len() * tuple.word_bytes, columns(address, bytes, tuple, used));
            let start = move |word: usize| stream.base as usize + word * stream.pitch as usize;
            (0..tuple.words).map(move |word| (0, Region { dtype: DType::U8, address: start(word), bytes }))
        };
        let read = words(input.0.address, input.0.bytes, self.element, skip..skip + arrays[0].span);
        let buffers_of = |Destination { part, columns, skip }: &mut Destination| {
            let address = columns.as_mut_ptr().expose_provenance();
            let written = words(address, columns.len(), self.state, *skip..*skip + arrays[1].span);
            (part.clone(), read.clone().chain(written).collect())
        };
        let calls: Vec<(Option<Range<usize>>, Vec<Buffer>)> = destinations.iter_mut().map(buffers_of).collect();
        let parts = (calls.iter())
            .map(|(part, buffers)| (part.clone(), Addresses { buffers, uniforms: 0, scratch: scratch.address as i64 }));
        // SAFETY: `columns` has checked the length of each borrowed buffer, and those that are written are exclusive.
        unsafe { self.code.run_on_parts(&self.signature.space.bounds, parts, pool) }?;
        timer.report("run", || self.subject());
        Ok(())
    }
}

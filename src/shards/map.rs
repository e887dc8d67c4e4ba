//! Runs one scalar function for every result of a state, as a `Map` kernel on the calling thread.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use foldsmith_balancer::{Access, PADDING, Tuple};
use foldsmith_jit::loops::{self, Arguments, Map, Operand, Role, Stream};
use foldsmith_jit::reducer::FinishParameter;
use foldsmith_jit::scalar::{Function, Type};
use foldsmith_targets::{DefaultFloatMode, Module};

use super::entry::{Buffer, zeroed};
use crate::buffer::Region;
use crate::cpu::KernelList;
use crate::target::check_this_thread;
use crate::{Error, Target};

const INPUT_ROLES: [Role; 3] = [Role::Input, Role::Context, Role::Extra];

/// A function whose arguments are some tuples for each result, followed by finish parameters that all results share.
pub(super) struct MapDefinition {
    pub function: Function,
    /// The number of words in each tuple, which may be 0.
    pub input_words: Vec<usize>,
    pub finish_parameters: Vec<FinishParameter>,
}

/// A tuple for each result, in a buffer that is cut into equal columns, one for each word.
#[derive(Clone, Copy)]
pub(super) struct Tuples<'a> {
    pub columns: &'a [u8],
    /// The words before the first result's, in each column.
    pub skip: usize,
}

impl<'a> From<&'a Buffer> for Tuples<'a> {
    fn from(buffer: &'a Buffer) -> Self {
        Self { columns: buffer, skip: 0 }
    }
}

/// A compiled [`MapDefinition`].
pub(crate) struct StateMap {
    module: Arc<Module>,
    inputs: Vec<Tuple>,
    finish_parameters: Vec<FinishParameter>,
    output: Tuple,
}

impl StateMap {
    pub(super) fn new(
        definition: MapDefinition,
        name: &'static str,
        label: impl Display,
        target: Target,
    ) -> Result<Self, Error> {
        let MapDefinition { function, input_words, finish_parameters } = definition;
        let mut parameters = function.parameters();
        let next_tuple = |&words| tuple_of(parameters.split_off(..words).expect("the function takes every word"));
        let inputs: Vec<Tuple> = input_words.iter().map(next_tuple).collect();
        assert!(inputs.len() <= INPUT_ROLES.len() && parameters.len() == finish_parameters.len());
        let output = tuple_of(&function.result_types());

        let contiguous = |(role, words)| Operand::exact(role, words, Access::CONTIGUOUS);
        let shared = Operand::exact(Role::Uniforms, finish_parameters.len(), Access::BROADCAST);
        let map = Map {
            function,
            inputs: INPUT_ROLES.into_iter().zip(input_words).map(contiguous).chain([shared]).collect(),
            outputs: vec![contiguous((Role::Output, output.words))],
            most_lanes: PADDING,
        };
        let list = KernelList { kernels: vec![loops::Kernel::Map(map)], names: vec![name] };
        Ok(Self { module: list.compile(target, label)?, inputs, finish_parameters, output })
    }

    /// The function's values for `results` results, in a new buffer. The function takes no finish parameters.
    pub(super) fn apply(&self, inputs: &[Tuples<'_>], results: usize) -> Result<Buffer, Error> {
        self.apply_to_count(inputs, results, 0)
    }

    /// The same for a function whose finish parameters are `count`.
    pub(super) fn apply_to_count(&self, inputs: &[Tuples<'_>], results: usize, count: usize) -> Result<Buffer, Error> {
        let mut values = zeroed(self.output.words * self.output.word_bytes * results)?;
        let address = values.as_mut_ptr().expose_provenance();
        let output = columns(address, values.len(), self.output, 0..results);
        // SAFETY: the new buffer has a tuple for each result.
        unsafe { self.call(inputs, results, (count, 0.0), output)? };
        Ok(Arc::new(values))
    }

    /// Writes each word of the function's values to an output of its own. The finish parameters are those of `count` elements.
    ///
    /// # Safety
    /// There must be an output for each word, of which there are at most two. Each must be writable for `results`
    /// words, and apart from the other.
    pub(super) unsafe fn write(
        &self,
        inputs: &[Tuples<'_>],
        results: usize,
        (count, correction): (usize, f64),
        outputs: &[Region],
    ) -> Result<(), Error> {
        let (first, last) = (outputs[0].address as i64, outputs[outputs.len() - 1].address as i64);
        let output = Stream { base: first, pitch: last - first, ..Stream::default() };
        // SAFETY: the caller vouches for the outputs.
        unsafe { self.call(inputs, results, (count, correction), output) }
    }

    /// # Safety
    /// `output` must be writable for a tuple of each result.
    unsafe fn call(
        &self,
        inputs: &[Tuples<'_>],
        results: usize,
        (count, correction): (usize, f64),
        output: Stream,
    ) -> Result<(), Error> {
        assert_eq!(inputs.len(), self.inputs.len());
        check_this_thread(&self.module)?;
        let _mode = DefaultFloatMode::enter();
        let mut arguments: Arguments = Arguments::default();
        arguments.tile(1, results).stream(Role::Output, output.stepping(1, 0));
        for ((role, &tuple), &Tuples { columns: bytes, skip }) in INPUT_ROLES.into_iter().zip(&self.inputs).zip(inputs)
        {
            if tuple.words > 0 {
                let address = bytes.as_ptr().expose_provenance();
                let stream = columns(address, bytes.len(), tuple, skip..skip + results);
                arguments.stream(role, stream.stepping(1, 0));
            }
        }
        let finish_parameters: Vec<u64> =
            self.finish_parameters.iter().map(|total| total.value(count, correction).bits).collect();
        let base = finish_parameters.as_ptr().expose_provenance() as i64;
        arguments.stream(Role::Uniforms, Stream { base, pitch: size_of::<u64>() as i64, ..Stream::default() });
        // SAFETY: the module suits this thread, `columns` has checked the length of each input, the finish parameters are the
        // function's, and the caller vouches for the output.
        unsafe { self.module.call(0, arguments.words()) };
        Ok(())
    }
}

/// The stream over the `used` tuples of a buffer of columns. Panics if the buffer is too short.
pub(super) fn columns(address: usize, bytes: usize, tuple: Tuple, used: Range<usize>) -> Stream {
    let pitch = bytes / tuple.words;
    assert!(used.end <= pitch / tuple.word_bytes, "a buffer of states or elements is too short");
    Stream { base: (address + used.start * tuple.word_bytes) as i64, pitch: pitch as i64, ..Stream::default() }
}

pub(super) fn tuple_of(types: &[Type]) -> Tuple {
    let word_bytes = types.first().map_or(0, |ty| ty.size());
    assert!(types.iter().all(|ty| ty.size() == word_bytes), "the columns of a buffer are equally long");
    Tuple { words: types.len(), word_bytes }
}

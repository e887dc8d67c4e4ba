//! Merges and finishes stored states, with a kernel for each.

use std::sync::Arc;

use foldsmith_balancer::{Access, PADDING};
use foldsmith_jit::loops::{self, Arguments, Map, Operand, Role, Stream};
use foldsmith_jit::reducer::Total;
use foldsmith_jit::scalar::Function;
use foldsmith_targets::{DefaultFloatMode, Module};

use super::entry::zeroed;
use super::words::{Codec, TypedOp, Words};
use crate::buffer::Region;
use crate::target::check_this_thread;
use crate::tensor::KernelList;
use crate::{Error, Target, cache};

const MERGE: usize = 0;
const FINISH: usize = 1;

pub(crate) struct Arithmetic {
    module: Arc<Module>,
    state: Words,
    totals: Vec<Total>,
}

impl Arithmetic {
    pub fn new(typed: TypedOp, target: Target) -> Result<Self, Error> {
        let (Codec { reducer, store, load }, state) = (typed.codec(), typed.state());
        let merge = Function::new(&load.parameters().repeat(2), |graph, both| {
            let loaded: Vec<_> = both.chunks(state.count).flat_map(|side| load.call(graph, side)).collect();
            store.call(graph, &reducer.merge.call(graph, &loaded))
        });
        let states = |role| Operand::exact(role, state.count, Access::CONTIGUOUS);
        let map = |function: Function, second: Operand| {
            let outputs = vec![Operand::exact(Role::Output, function.results().len(), Access::CONTIGUOUS)];
            let inputs = vec![states(Role::Input), second];
            loops::Kernel::Map(Map { function, inputs, outputs, most_lanes: PADDING })
        };
        let totals = Operand::exact(Role::Totals, reducer.totals.len(), Access::BROADCAST);
        let kernels = vec![map(merge, states(Role::Context)), map(reducer.finishing(&load), totals)];
        let list = KernelList { kernels, names: vec!["merge", "finish"] };
        let module = cache::module(target, format_args!("{}_{}_states", typed.op, typed.dtype), list)?;
        Ok(Self { module, state, totals: reducer.totals })
    }

    fn columns(&self, address: *const u8, bytes: usize) -> Stream {
        let (base, pitch) = (address.expose_provenance() as i64, (bytes / self.state.count) as i64);
        Stream { base, pitch, x_step: 1, ..Stream::default() }
    }

    /// Arguments for each result of `states`.
    fn over(&self, states: &[u8]) -> Result<Arguments, Error> {
        check_this_thread(&self.module)?;
        let mut arguments = Arguments::default();
        arguments.tile(1, states.len() / self.state.bytes());
        arguments.stream(Role::Input, self.columns(states.as_ptr(), states.len()));
        Ok(arguments)
    }

    pub fn merge(&self, earlier: &[u8], later: &[u8]) -> Result<Vec<u8>, Error> {
        assert_eq!(earlier.len(), later.len());
        let (mut arguments, mut merged) = (self.over(earlier)?, zeroed(earlier.len())?);
        arguments.stream(Role::Context, self.columns(later.as_ptr(), later.len()));
        arguments.stream(Role::Output, self.columns(merged.as_mut_ptr(), merged.len()));
        let _mode = DefaultFloatMode::enter();
        // SAFETY: the module suits this thread, and each of the three buffers has a state for every column.
        unsafe { self.module.call(MERGE, arguments.words()) };
        Ok(merged)
    }

    /// Writes the results of `states`, each of which stands for `count` elements.
    ///
    /// # Safety
    /// There must be an output for each of the reducer's, apart from the others and writable for one result of each state.
    pub unsafe fn finish(&self, states: &[u8], count: usize, correction: f64, outputs: &[Region]) -> Result<(), Error> {
        let _mode = DefaultFloatMode::enter();
        let totals: Vec<u64> = self.totals.iter().map(|total| total.value(count, correction).bits).collect();
        let at = |base: usize, pitch: i64| Stream { base: base as i64, pitch, x_step: 1, ..Stream::default() };
        let (first, last) = (outputs[0].address, outputs[outputs.len() - 1].address);
        let mut arguments = self.over(states)?;
        arguments.stream(Role::Totals, at(totals.as_ptr().expose_provenance(), size_of::<u64>() as i64));
        arguments.stream(Role::Output, at(first, last as i64 - first as i64));
        // SAFETY: the module suits this thread, the totals are the reducer's, and the caller vouches for the outputs.
        unsafe { self.module.call(FINISH, arguments.words()) };
        Ok(())
    }
}

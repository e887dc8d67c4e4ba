//! A reduction that leaves states, of its whole outermost run or of parts of it.

use std::ops::Range;
use std::sync::Arc;

use foldsmith_balancer::{Schedule, Tuple};
use foldsmith_jit::loops::Stream;
use foldsmith_jit::reducer::Reducer;
use foldsmith_targets::{DefaultFloatMode, Module};

use super::Order;
use super::geometry::Geometry;
use super::recipe::{Recipe, Task};
use super::walk::{Callee, PhaseRun};
use crate::inspect::{RunTimer, Subject};
use crate::target::check_this_thread;
use crate::{Error, Input, Pool, Target, cache, scratch};

/// Reads and writes tuples. Each buffer is cut into equal columns, one for each word.
pub(crate) struct StateKernel {
    geometry: Geometry,
    target: Target,
    recipe: Recipe,
    module: Arc<Module>,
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
    /// `geometry` has elements. The reducer's `finish` gives the words to store, and needs no totals.
    pub fn new(geometry: Geometry, reducer: &Reducer, target: Target) -> Result<Self, Error> {
        assert!(reducer.totals.is_empty() && !geometry.bounds.contains(&0));
        let capabilities = target.runnable()?.isa().capabilities();
        let (recipe, list) = Recipe::new(&Task::new(&geometry, reducer, Order::Logical), capabilities);
        let module = cache::module(target, format_args!("{}_{}_shard", geometry.op, geometry.dtype), list)?;
        let words = reducer.finish.result_types();
        let state = Tuple { words: words.len(), word_bytes: words[0].size() };
        assert!(words.iter().all(|word| word.size() == state.word_bytes));
        Ok(Self { geometry, target, recipe, module, element: reducer.traits().element, state })
    }

    pub fn subject(&self) -> Subject {
        let shape = &self.geometry.bounds;
        let problem = format!("states of {}", self.geometry.problem(shape));
        Subject { problem, target: self.target, plan: self.recipe.plan.summary(shape) }
    }

    /// Reduces the tensor that starts `skip` elements into `input`, once for each destination. Dynamic axes are at their
    /// bounds.
    pub fn run(
        &self,
        (input, skip): (Input<'_>, usize),
        destinations: &mut [Destination<'_>],
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        check_this_thread(&self.module)?;
        let (timer, _mode) = (RunTimer::start(), DefaultFloatMode::enter());
        let (plan, shape) = (&self.recipe.plan, &self.geometry.bounds[..]);
        let sizes = self.geometry.sizes(shape);
        let mut kept = scratch::Kept::take(plan.scratch_bytes() + scratch::ALIGNMENT)?;
        let scratch = kept.bytes().as_mut_ptr().expose_provenance().next_multiple_of(scratch::ALIGNMENT) as i64;

        let last = plan.phases.len() - 1;
        let run_phase = |number: usize, schedule: &Schedule, input: Stream, output: Stream| {
            let run = PhaseRun {
                plan,
                phase: &plan.phases[number],
                schedule,
                kernels: &self.recipe.phases[number],
                callee: Callee::Module(&self.module),
                operands: None,
                finishes: number == last,
                input,
                output,
                totals: Stream::default(),
                scratch,
                is_decided: false.into(),
            };
            // SAFETY: the schedule is for the plan's bounds. Each stream is the stored states in scratch, or a borrowed
            // buffer whose length `columns` has checked; the one that is written is borrowed exclusively.
            unsafe { run.run(pool) }
        };

        let mut source = Self::columns(input.0.address, input.0.bytes, self.element, skip..skip + sizes.input_span);
        if last > 0 {
            let (base, pitch) = (scratch + plan.stored.offset as i64, plan.stored.pitch as i64);
            let stored = Stream { base, pitch, ..Stream::default() };
            run_phase(0, &plan.phases[0].schedule(shape), source, stored)?;
            source = stored;
        }
        for Destination { part, columns: bytes, skip } in destinations {
            let address = bytes.as_mut_ptr().expose_provenance();
            let output = Self::columns(address, bytes.len(), self.state, *skip..*skip + sizes.output_span);
            run_phase(last, &plan.phases[last].schedule_part(shape, part.clone()), source, output)?;
        }
        timer.report("run", || self.subject());
        Ok(())
    }

    /// The `used` tuples of a buffer, which must have them.
    pub fn columns(address: usize, bytes: usize, tuple: Tuple, used: Range<usize>) -> Stream {
        let pitch = bytes / tuple.words;
        assert!(used.end <= pitch / tuple.word_bytes, "a buffer of states or elements is too short");
        Stream { base: (address + used.start * tuple.word_bytes) as i64, pitch: pitch as i64, ..Stream::default() }
    }
}

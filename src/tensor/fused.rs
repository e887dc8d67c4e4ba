//! A fused reduction's programs for the CPU: planned, compiled and run one after the other.

use foldsmith_balancer::tuning::{REVISITED_TILE_BYTES, ROW_VALUES};
use foldsmith_balancer::{Fusion, PADDING, Schedule};
use foldsmith_jit::vector::Capabilities;
use foldsmith_targets::Module;
use smallvec::SmallVec;
use std::sync::Arc;

use super::Listing;
use super::code::{Places, walk};
use super::recipe::{FusedKernels, KernelList, Recipe, Task};
use super::walk::{Callee, Operands};
use crate::buffer::Region;
use crate::fuse::{Formula, Program};
use crate::target::check_this_thread;
use crate::{Error, Order, Pool, Target, cache, scratch};

pub(crate) struct CpuPrograms {
    parts: Vec<(Part, Arc<Module>)>,
    /// Row values that pass from one part to the next. They come first in scratch.
    handed_bytes: usize,
}

struct Part {
    program: Program,
    recipe: Recipe,
    schedules: Vec<Schedule>,
    kernels: FusedKernels,
}

impl Part {
    fn new(mut program: Program, order: Order, threads: usize, capabilities: Capabilities) -> (Self, KernelList) {
        let reducer = &program.reducer;
        // A map of one input is part of the reducer's step, unless a second pass would then repeat much of it.
        let is_inlined = program.map.as_ref().is_none_or(|map| {
            let passes = reducer.passes.iter().filter(|pass| pass.is_full()).count();
            map.sources == [foldsmith_jit::scalar::Source::Operand(program.leader)]
                && program.operands[program.leader].is_array()
                && (passes - 1) * map.function.cost() <= 2
        });
        if is_inlined && let Some(map) = program.map.take() {
            program.reducer = reducer.after_map(&map.function);
        }
        let functions = || program.map.iter().chain(program.write.iter().map(|write| &write.function));
        let elements = program.axes.iter().filter(|axis| axis.reduced).map(|axis| axis.len).product::<usize>();
        let cost = functions().map(|bound| bound.function.cost() + bound.sources.len()).sum::<usize>();
        let fusion = Fusion {
            writes: program.write.is_some(),
            maps: !is_inlined,
            operations: cost + (program.finish.function.cost() + program.finish.sources.len()) / elements,
        };

        let element_bytes = program.element_bytes(
            functions().flat_map(|bound| bound.operands()).collect::<std::collections::BTreeSet<_>>().into_iter(),
        );
        let row_bytes = elements.saturating_mul(element_bytes.max(1));
        let input_bytes =
            program.axes.iter().map(|axis| axis.len).product::<usize>() * program.operands[program.leader].ty.size();
        let task = Task {
            axes: &program.axes,
            reducer: &program.reducer,
            order,
            threads,
            input_bytes,
            fused: Some((&program, fusion)),
        };
        let (recipe, mut list) = Recipe::new(&task, capabilities);
        let kernels = FusedKernels::new(
            &program,
            &recipe.plan,
            &mut list,
            (REVISITED_TILE_BYTES / row_bytes).clamp(1, ROW_VALUES),
        );
        let schedules = recipe.plan.phases.iter().map(|phase| phase.schedule(&[])).collect();
        (Self { program, recipe, schedules, kernels }, list)
    }

    /// One part, or two if no thread has a whole row to write.
    fn all(formula: &Formula, threads: usize, capabilities: Capabilities) -> (Vec<(Self, KernelList)>, usize) {
        let Some(program) = &formula.program else { return (Vec::new(), 0) };
        let part = |program| Self::new(program, formula.order, threads, capabilities);
        let whole = part(program.clone());
        match (&program.write, &whole.0.recipe.plan.phases[..]) {
            (Some(write), phases) if phases.len() > 1 || phases[0].may_split => {
                let (programs, bytes) = program.in_two(write, formula.inputs.len() + formula.outputs.len());
                (programs.map(part).into(), bytes)
            }
            _ => (vec![whole], 0),
        }
    }

    /// The bytes from one column of a thread's row values to the next, and from one thread's to the next's.
    fn row_value_pitches(&self) -> [usize; 2] {
        let pitch = ((self.kernels.most_rows + PADDING) * size_of::<u64>()).next_multiple_of(scratch::ALIGNMENT);
        [pitch, pitch * self.kernels.row_values]
    }

    fn scratch_bytes(&self) -> usize {
        self.recipe.plan.threads * self.row_value_pitches()[1] + self.recipe.plan.scratch_bytes()
    }
}

impl CpuPrograms {
    pub fn compile(formula: &Formula, threads: usize, target: Target) -> Result<Self, Error> {
        let (parts, handed_bytes) = Part::all(formula, threads, target.runnable()?.isa().capabilities());
        let parts = parts.into_iter().map(|(part, list)| Ok((part, cache::module(target, "fused", list)?)));
        Ok(Self { parts: parts.collect::<Result<_, Error>>()?, handed_bytes })
    }

    pub fn explain(formula: &Formula, threads: usize, target: Target) -> Result<Vec<Listing>, Error> {
        let isa = target.isa()?;
        let (parts, _) = Part::all(formula, threads, isa.capabilities());
        let listing = |(part, list): &(Part, KernelList)| {
            Listing::for_cpu(&part.recipe.plan, list, &[], threads, isa).of_program(&part.program)
        };
        Ok(parts.iter().map(listing).collect())
    }

    /// For a log.
    pub fn summary(&self) -> String {
        let parts = self.parts.iter().map(|(part, _)| part.recipe.plan.summary(&[]));
        parts
            .reduce(|first, second| format!("{first}, then to write {second}"))
            .unwrap_or_else(|| "no loops".to_owned())
    }

    /// At any alignment.
    pub fn scratch_bytes(&self) -> usize {
        self.parts
            .iter()
            .map(|(part, _)| self.handed_bytes + part.scratch_bytes() + scratch::ALIGNMENT)
            .max()
            .unwrap_or(0)
    }

    /// Gives the documented bits if this thread is in the default floating-point mode.
    ///
    /// # Safety
    /// The formula must have checked the buffers and made the numbers, and `scratch` have `scratch_bytes`. Others must
    /// leave them alone until this returns.
    pub unsafe fn run(
        &self,
        buffers: &[Region],
        numbers: &[u64],
        scratch: Option<&mut [u8]>,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        self.parts.iter().try_for_each(|(_, module)| check_this_thread(module))?;
        let mut kept = None;
        let scratch = match scratch {
            Some(given) => given,
            None => kept.insert(scratch::Kept::take(self.scratch_bytes())?).bytes(),
        };
        let scratch = scratch.as_mut_ptr().expose_provenance().next_multiple_of(scratch::ALIGNMENT);
        let memories: SmallVec<[i64; 17]> =
            buffers.iter().map(|buffer| buffer.address).chain([scratch]).map(|address| address as i64).collect();
        for (part, module) in &self.parts {
            let (program, [pitch, thread_bytes]) = (&part.program, part.row_value_pitches());
            let row_values = scratch + self.handed_bytes;
            let operands =
                Operands { program, kernels: &part.kernels, memories: &memories, row_values, pitch, thread_bytes };
            let places = Places {
                input: program.operands[program.leader].address(&memories),
                outputs: [0; 2],
                totals: numbers.as_ptr().expose_provenance() as i64,
                scratch: (row_values + part.recipe.plan.threads * thread_bytes) as i64,
            };
            // SAFETY: the plan and the kernels are for these operands, whose memories the caller vouches for.
            unsafe {
                walk(&part.recipe, Some(&part.schedules), &[], &places, Callee::Module(module), Some(&operands), pool)
            }?;
        }
        Ok(())
    }
}

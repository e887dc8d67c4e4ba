//! A plan with its machine code, which runs on bare addresses.

use std::sync::Arc;

use foldsmith_balancer::tuning::SCRIPTED_ELEMENTS;
use foldsmith_balancer::{Phase, Schedule, Stage, Walk};
use foldsmith_jit::loops::Stream;
use foldsmith_jit::reducer::Reducer;
use foldsmith_targets::Module;

use super::geometry::Geometry;
use super::recipe::Recipe;
use super::script::{Recorder, Script};
use super::walk::{Callee, Operands, PhaseRun};
use crate::{Error, Pool};

/// The addresses of a call.
pub(super) struct Places {
    pub input: i64,
    /// The first output and the last.
    pub outputs: [i64; 2],
    /// Words with what finishing needs to know.
    pub totals: i64,
    /// Aligned.
    pub scratch: i64,
}

pub(super) struct Code {
    pub recipe: Recipe,
    pub module: Arc<Module>,
    /// For each phase, if every call has the same shape.
    schedules: Option<Vec<Schedule>>,
    script: Option<Script>,
}

impl Code {
    pub fn new(recipe: Recipe, module: Arc<Module>, geometry: &Geometry, reducer: &Reducer) -> Self {
        let shape = &geometry.bounds;
        let schedules =
            (!geometry.is_dynamic()).then(|| recipe.plan.phases.iter().map(|phase| phase.schedule(shape)).collect());
        let mut code = Self { recipe, module, schedules, script: None };

        let is_small = code.recipe.plan.threads == 1 && shape.iter().product::<usize>() <= SCRIPTED_ELEMENTS;
        // An election depends on the data.
        let elects = |(phase, schedule): (&Phase, &Schedule)| {
            let elects =
                |stage: &Stage| stage.walk == Walk::Along && stage.elects_a_block(stage.run_len(&schedule.dims));
            phase.stages.iter().any(elects)
        };
        let is_fixed = code.schedules.as_ref().is_some_and(|all| !code.recipe.plan.phases.iter().zip(all).any(elects));
        if is_fixed && is_small && reducer.finish.results().len() == 1 {
            let recorder = Recorder::default();
            // SAFETY: without an election, a walk leaves all memory to its callee, and the recorder touches none.
            let walked = unsafe {
                walk(
                    &code.recipe,
                    code.schedules.as_deref(),
                    shape,
                    &Recorder::PLACES,
                    Callee::Recorder(&recorder),
                    None,
                    None,
                )
            };
            code.script = walked.ok().and_then(|()| recorder.finish());
        }
        code
    }

    /// Gives the documented bits if this thread is in the default floating-point mode.
    ///
    /// # Safety
    /// `shape` must be within the plan's bounds and have no zero. The input and the outputs must be valid for that
    /// shape, and the scratch for the plan. They must be disjoint, and left alone by others until this returns.
    /// The module must suit this thread.
    #[inline]
    pub unsafe fn run(&self, shape: &[usize], places: &Places, pool: Option<&dyn Pool>) -> Result<(), Error> {
        // SAFETY: passed on.
        unsafe {
            match &self.script {
                Some(script) => {
                    script.replay(&self.module, places);
                    Ok(())
                }
                None => walk(
                    &self.recipe,
                    self.schedules.as_deref(),
                    shape,
                    places,
                    Callee::Module(&self.module),
                    None,
                    pool,
                ),
            }
        }
    }
}

/// Runs each phase, with its schedule if there are any.
///
/// # Safety
/// As for [`Code::run`], and likewise for the operands.
#[inline(never)]
pub(super) unsafe fn walk(
    recipe: &Recipe,
    schedules: Option<&[Schedule]>,
    shape: &[usize],
    places: &Places,
    callee: Callee<'_>,
    operands: Option<&Operands<'_>>,
    pool: Option<&dyn Pool>,
) -> Result<(), Error> {
    let plan = &recipe.plan;
    let at = |base: i64, pitch: i64| Stream { base, pitch, ..Stream::default() };
    let [first, last] = places.outputs;
    let stored = at(places.scratch + plan.stored.offset as i64, plan.stored.pitch as i64);
    for (number, phase) in plan.phases.iter().enumerate() {
        let fitted;
        let schedule = if let Some(schedules) = schedules {
            &schedules[number]
        } else {
            fitted = phase.schedule(shape);
            &fitted
        };
        let run = PhaseRun {
            plan,
            phase,
            schedule,
            kernels: &recipe.phases[number],
            operands,
            finishes: number + 1 == plan.phases.len(),
            callee,
            input: if number == 0 { at(places.input, 0) } else { stored },
            output: if number + 1 == plan.phases.len() { at(first, last - first) } else { stored },
            totals: at(places.totals, size_of::<u64>() as i64),
            scratch: places.scratch,
            is_decided: false.into(),
        };
        // SAFETY: the schedule is for the shape that the caller vouches for, and the stored states are in scratch.
        unsafe { run.run(pool) }?;
    }
    Ok(())
}

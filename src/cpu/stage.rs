//! One stage of a program, with its plan and its kernels.

use std::mem;
use std::ops::Range;

use foldsmith_balancer::tuning::{KNOWN_ROW, TRACKED_VECTORS};
use foldsmith_balancer::{Form, Machine, Plan, Problem, Schedule, Walk, Work};
use foldsmith_jit::loops::Stream;
use foldsmith_jit::scalar::{Bound, Function, Source};

use super::KernelList;
use super::direct::{DirectStage, is_worth_inlining};
use super::kernels::{self, Context, PhaseKernels};
use super::walk::{PhaseRun, StageCall};
use crate::error::Error;
use crate::explanation::Listing;
use crate::pool::Pool;
use crate::program::{Program, Stage, StageKind};

pub(super) struct PlannedStage {
    pub plan: Plan,
    /// For each phase.
    kernels: Vec<PhaseKernels>,
    /// For each phase, if every call has the same shape.
    schedules: Option<Vec<Schedule>>,
    /// The operands that the walk itself streams: the largest input, and the first output.
    leader: usize,
    output: Option<usize>,
    work: Work,
}

/// Moves a map that reads only the leader into its reducer's step, unless a second pass would repeat much of its work.
/// Returns the function that it has moved.
pub(super) fn inline_map(program: &Program, stage: &mut Stage) -> Option<Function> {
    let leader = program.leader(stage);
    let (operand, source) = (&program.operands[leader], Source::Operand(leader));
    let StageKind::Reduce { map, reducer } = &mut stage.kind else { return None };
    (map.sources == [source] && operand.is_array() && is_worth_inlining(map, reducer)).then(|| {
        *reducer = reducer.after_map(&map.function);
        mem::replace(map, Bound::new(|tracer| vec![tracer.get(source, operand.ty)])).function
    })
}

impl PlannedStage {
    pub fn new(context: Context, problem: Problem, threads: usize, list: &mut KernelList) -> Self {
        let Context { program, stage, capabilities, .. } = context;
        let machine = Machine { threads, vector_bytes: capabilities.vector_bytes };
        if context.kept.is_none()
            && let Some(DirectStage { stage, problem, plan, further }) =
                DirectStage::new(program, stage, &problem, machine)
        {
            return Self::with_plan(Context { stage: &stage, further: &further, ..context }, &problem, plan, list);
        }
        let plan = Plan::new(&problem, machine);
        if let Some((map, reducer)) = stage.reduction()
            && prefers_one_pass(&plan, &problem, capabilities.vector_bytes)
            && let Some(reducer) = reducer.with_one_pass()
        {
            let problem = Problem { traits: reducer.traits(), ..problem };
            let stage = &Stage { kind: StageKind::Reduce { map: map.clone(), reducer }, ..stage.clone() };
            return Self::new(Context { stage, ..context }, problem, threads, list);
        }
        Self::with_plan(context, &problem, plan, list)
    }

    fn with_plan(context: Context, problem: &Problem, plan: Plan, list: &mut KernelList) -> Self {
        let Context { program, stage, .. } = context;
        let at_bounds = || plan.phases.iter().map(|phase| phase.schedule(&problem.bounds)).collect();
        Self {
            kernels: kernels::of_plan(context, &plan, problem, list),
            schedules: (!problem.is_dynamic).then(at_bounds),
            leader: program.leader(stage),
            output: stage.outputs.first().copied(),
            work: problem.work,
            plan,
        }
    }

    pub fn listing(&self, shape: &[usize], machine: Machine) -> Listing {
        let transposes = self.kernels.iter().flat_map(|phase| &phase.tiers).any(|run| run.transpose.is_some());
        // Forms tell which reducing loops have run.
        let forms = self.plan.forms(shape).into_iter().chain(transposes.then_some(Form::TransposingPack));
        let forms = forms.filter(|_| self.work != Work::Elementwise).collect();
        Listing {
            plan: self.plan.describe(shape),
            reasons: self.plan.reasons(shape, machine),
            forms,
            ..Listing::default()
        }
    }

    /// # Safety
    /// The call's shape must be within the plan's bounds and have no zero where the plan has a loop. Its addresses must
    /// be valid for that shape, its scratch for the plan, and others must leave them alone until this returns.
    #[inline]
    pub unsafe fn run(&self, call: &StageCall, pool: Option<&dyn Pool>) -> Result<(), Error> {
        // SAFETY: passed on.
        (0..self.plan.phases.len()).try_for_each(|number| unsafe { self.run_phase(number, call, None, pool) })
    }

    /// Reduces only `part` of the outermost run, if that is given.
    ///
    /// # Safety
    /// As for `run`, and the phases before must have run.
    #[inline]
    pub unsafe fn run_phase(
        &self,
        number: usize,
        call: &StageCall,
        part: Option<Range<usize>>,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let (plan, phase, finishes) = (&self.plan, &self.plan.phases[number], number + 1 == self.plan.phases.len());
        let fitted;
        let schedule = if let Some(schedules) = &self.schedules {
            &schedules[number]
        } else {
            fitted = phase.schedule_part(call.shape, call.threads, part);
            &fitted
        };
        let stored = Stream {
            base: call.scratch + plan.stored.offset as i64,
            pitch: plan.stored.pitch as i64,
            ..Stream::default()
        };
        let run = PhaseRun {
            call,
            plan,
            phase,
            schedule,
            kernels: &self.kernels[number],
            input: if number == 0 { call.start_of(self.leader) } else { stored },
            output: self.output.filter(|_| finishes).map_or(stored, |output| call.start_of(output)),
            is_decided: false.into(),
        };
        // SAFETY: the schedule is for the shape that the caller vouches for, and the stored states are in scratch.
        unsafe { run.run(pool) }
    }
}

/// Whether a search is quicker if it tracks positions as it goes than if it looks again at the block that won.
fn prefers_one_pass(plan: &Plan, problem: &Problem, vector_bytes: usize) -> bool {
    let (phase, element_bytes) = (&plan.phases[0], problem.traits.element.word_bytes);
    let first = phase.tiers.iter().find(|run| run.walk != Walk::Pack).expect("some run is reduced");
    let len = phase.dims[first.run.clone()].iter().map(|dim| dim.len.at(&problem.bounds) as usize).product();
    match first.walk {
        Walk::Direct => true,
        // Narrower elements are compared in their own width by several passes, and so have more lanes there.
        _ if element_bytes < 4 => false,
        Walk::Along => (KNOWN_ROW + 1..=TRACKED_VECTORS * vector_bytes / element_bytes).contains(&len),
        _ => true,
    }
}

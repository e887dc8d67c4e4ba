//! Runs a [`Program`] on a CPU.
//!
//! Each stage is planned on its own, and gets a few small kernels ([`kernels`]). A [`walk`] strings those together. A
//! program of several stages takes its rows a [tile](tiled) at a time, so that later stages find them in cache. A
//! [`contraction`] has loops of its own.

mod arithmetic;
mod blocks;
mod contraction;
mod direct;
mod keep;
mod kernels;
mod module;
mod recording;
mod scales;
mod select;
mod stage;
mod tiled;
mod walk;

use std::fmt::Display;
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use arrayvec::ArrayVec;
use contraction::PlannedContraction;
use foldsmith_balancer::Machine;
use foldsmith_balancer::tuning::RECORDED_POINTS;
use foldsmith_jit::vector::Capabilities;
use foldsmith_targets::Module;
pub(crate) use module::{KernelId, KernelList};
use recording::{RecentShape, RecordedCalls, Recorder};
pub(crate) use scales::Scales;
pub(crate) use select::CpuSelector;
use stage::PlannedStage;
use tiled::TiledStages;
use walk::{Callee, StageCall};

use crate::buffer::Buffer;
use crate::error::Error;
use crate::explanation::Listing;
use crate::pool::Pool;
use crate::program::{Contraction, Operand, Program, Stage, Storage, limits};
use crate::scratch::ALIGNMENT;
use crate::target::{Target, check_this_thread};

/// Where a call's memory is.
#[derive(Clone, Copy)]
pub(crate) struct Addresses<'a> {
    /// The inputs, and then the outputs.
    pub buffers: &'a [Buffer],
    /// The address of the uniforms, which take a 64-bit word each.
    pub uniforms: i64,
    /// The address of the scratch, a multiple of [`ALIGNMENT`].
    pub scratch: i64,
}

/// A program's plans, and the kernels that they need. It serves an explanation as well as a compilation.
pub(crate) struct CpuPlan {
    operands: Vec<Operand>,
    /// `None` if no call has a point.
    body: Option<Body>,
    /// Stores the results of a call whose rows are empty.
    for_empty_rows: Option<PlannedStage>,
    /// One bit for each reduced axis.
    reduced: u32,
    scratch_bytes: usize,
}

enum Body {
    OneStage(Box<PlannedStage>),
    Tiled(Box<TiledStages>),
    Contraction(Box<PlannedContraction>),
}

/// A plan with its machine code.
pub(crate) struct CpuCode {
    pub plan: CpuPlan,
    module: Arc<Module>,
    shortcut: Shortcut,
}

/// How small calls avoid walking.
enum Shortcut {
    None,
    FixedShape(RecordedCalls),
    DynamicShape(RecentShape),
}

impl CpuPlan {
    pub fn new(program: &Program, threads: usize, capabilities: Capabilities) -> (Self, KernelList) {
        let (mut program, mut list) = (program.clone(), KernelList::default());
        let (axes, bounds) = program.space.for_planning();
        let plan_alone = |program: &Program, mut stage: Stage, list: &mut KernelList| {
            stage::inline_map(program, &mut stage);
            let problem = program.problem(slice::from_ref(&stage), &axes, &bounds, program.space.has_dynamic_axes());
            let context = kernels::Context {
                program,
                stage: &stage,
                kept: None,
                further: &[],
                capabilities,
                prefetches_next_tile: false,
            };
            PlannedStage::new(context, problem, threads, list)
        };
        let contraction = Contraction::of(&mut program);
        let body = match &program.stages[..] {
            _ if program.space.bounds.contains(&0) => None,
            _ if let Some(contraction) = &contraction => Some(Body::Contraction(
                PlannedContraction::new(&program, contraction, threads, capabilities, &mut list).into(),
            )),
            [only] if program.window.is_none() && program.gathers.is_empty() => {
                Some(Body::OneStage(plan_alone(&program, only.clone(), &mut list).into()))
            }
            _ => Some(Body::Tiled(TiledStages::new(&mut program, threads, capabilities, &mut list).into())),
        };
        let has_empty_rows = program.space.may_have_empty_rows() && program.space.rows(&program.space.bounds) > 0;
        let for_empty_rows = has_empty_rows.then(|| program.stage_for_empty_rows()).flatten();
        let for_empty_rows = for_empty_rows.map(|stage| plan_alone(&program, stage, &mut list));

        let of_body = body.iter().map(|body| match body {
            Body::OneStage(stage) => stage.plan.scratch_bytes(),
            Body::Tiled(stages) => stages.scratch_bytes(),
            Body::Contraction(tiles) => tiles.plan.scratch_bytes(),
        });
        let most = of_body.chain(for_empty_rows.iter().map(|stage| stage.plan.scratch_bytes())).fold(0, usize::max);
        let scratch_bytes = if body.is_none() && most == 0 { 0 } else { most + ALIGNMENT };
        (Self { operands: program.operands, body, for_empty_rows, reduced: program.space.reduced, scratch_bytes }, list)
    }

    /// The scratch that any call needs, at any alignment.
    #[inline]
    pub fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    /// The most threads that any call uses.
    pub fn threads(&self) -> usize {
        match &self.body {
            None => 1,
            Some(Body::OneStage(stage)) => stage.plan.threads,
            Some(Body::Tiled(stages)) => stages.threads(),
            Some(Body::Contraction(tiles)) => tiles.plan.threads,
        }
    }

    /// For a log.
    pub fn summary(&self, shape: &[usize]) -> String {
        match self.body.as_ref().filter(|_| !shape.contains(&0)) {
            None => "no loops".to_owned(),
            Some(Body::OneStage(stage)) => stage.plan.summary(shape),
            Some(Body::Tiled(stages)) => stages.summary(shape),
            Some(Body::Contraction(tiles)) => tiles.plan.summary(shape),
        }
    }

    /// The plan and its reasons at the bounds of `program`, without the kernels.
    pub fn listing(&self, program: &Program, machine: Machine) -> Listing {
        match &self.body {
            None => Listing::without_loops(),
            Some(Body::OneStage(stage)) => stage.listing(&program.space.bounds, machine),
            Some(Body::Tiled(stages)) => stages.listing(&program.space.bounds, machine),
            Some(Body::Contraction(tiles)) => tiles.listing(&program.space.bounds),
        }
    }

    #[cold]
    fn record(&self, shape: &[usize], recorder: &Recorder) {
        // SAFETY: a walk leaves all memory to its callee, and the recorder touches none.
        let walked = unsafe { self.walk(shape, Recorder::ADDRESSES, Callee::Recorder(recorder), None) };
        walked.unwrap_or_else(|_| recorder.give_up());
    }

    /// # Safety
    /// As for [`CpuCode::run`].
    #[inline(never)]
    unsafe fn walk(
        &self,
        shape: &[usize],
        at: Addresses,
        callee: Callee,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let whole = |stage: &PlannedStage| {
            let addresses = self.operand_addresses(at);
            // SAFETY: passed on.
            unsafe { stage.run(&self.stage_call(shape, &addresses, at, callee), pool) }
        };
        match self.body.as_ref().filter(|_| !shape.contains(&0)) {
            Some(Body::OneStage(stage)) => whole(stage),
            // SAFETY: passed on.
            Some(Body::Tiled(stages)) => unsafe { stages.run(&self.operands, shape, at, callee, pool) },
            // SAFETY: passed on.
            Some(Body::Contraction(tiles)) => unsafe {
                tiles.run(&self.stage_call(shape, &self.operand_addresses(at), at, callee), pool)
            },
            None => {
                let has_rows = shape.iter().enumerate().all(|(axis, &len)| len > 0 || self.reduced >> axis & 1 == 1);
                self.for_empty_rows.iter().filter(|_| has_rows).try_for_each(whole)
            }
        }
    }

    /// Each buffer's lowest address, for a stage that runs alone. Coordinates start from 0.
    #[inline]
    fn operand_addresses(&self, at: Addresses) -> ArrayVec<i64, { limits::OPERANDS }> {
        let address = |operand: &Operand| match operand.storage {
            Storage::Buffer(buffer) => at.buffers[buffer].1.address as i64,
            _ => 0,
        };
        self.operands.iter().map(address).collect()
    }

    #[inline]
    fn stage_call<'a>(
        &'a self,
        shape: &'a [usize],
        addresses: &'a [i64],
        Addresses { uniforms, scratch, .. }: Addresses,
        callee: Callee<'a>,
    ) -> StageCall<'a> {
        StageCall { callee, operands: &self.operands, addresses, shape, uniforms, scratch, threads: usize::MAX }
    }
}

impl CpuCode {
    /// `label` names new code in dumps and profiles.
    pub fn compile(program: &Program, threads: usize, target: Target, label: impl Display) -> Result<Self, Error> {
        let (plan, list) = CpuPlan::new(program, threads, target.runnable()?.isa().capabilities());
        let (module, shape) = (list.compile(target, label)?, &program.space.bounds);
        let shortcut = match program.space.has_dynamic_axes() {
            true => Shortcut::DynamicShape(RecentShape::new()),
            false if is_small(shape) => {
                RecordedCalls::of(|recorder| plan.record(shape, recorder)).map_or(Shortcut::None, Shortcut::FixedShape)
            }
            false => Shortcut::None,
        };
        Ok(Self { plan, module, shortcut })
    }

    pub fn suits_this_thread(&self) -> bool {
        Callee::Module(&self.module).suits_this_thread()
    }

    /// The thread must be in the default floating-point mode.
    ///
    /// # Safety
    /// The program's signature must have accepted `shape` and the buffers, and made the uniforms. The scratch must have
    /// the plan's size, and be apart from the buffers. Others must leave all of that alone until this returns.
    #[inline(always)]
    pub unsafe fn run(&self, shape: &[usize], at: Addresses, pool: Option<&dyn Pool>) -> Result<(), Error> {
        check_this_thread(&self.module)?;
        let recent;
        let recorded = match &self.shortcut {
            Shortcut::FixedShape(calls) => Some(calls),
            Shortcut::DynamicShape(shapes) if is_small(shape) => {
                recent = shapes.find(shape, |recorder| self.plan.record(shape, recorder));
                recent.as_ref().map(|recording| &recording.calls)
            }
            _ => None,
        };
        // SAFETY: passed on.
        unsafe {
            match recorded {
                Some(calls) => calls.replay(&self.module, at),
                None => self.plan.walk(shape, at, Callee::Module(&self.module), pool)?,
            }
        }
        Ok(())
    }

    /// Runs a program of one reduction several times on one input, each time for a part of its outermost run, or for
    /// all of it. That run must be dynamic if there are parts. Work on inner runs that the parts share is done once.
    ///
    /// # Safety
    /// As for [`run`](Self::run), with each of the addresses, which may differ only in their outputs.
    pub unsafe fn run_on_parts<'a>(
        &self,
        shape: &[usize],
        parts: impl Iterator<Item = (Option<Range<usize>>, Addresses<'a>)>,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        check_this_thread(&self.module)?;
        let plan @ CpuPlan { body: Some(Body::OneStage(stage)), .. } = &self.plan else {
            unreachable!("the program is one reduction of some elements")
        };
        let last = stage.plan.phases.len() - 1;
        for (number, (part, at)) in parts.enumerate() {
            let addresses = plan.operand_addresses(at);
            let call = plan.stage_call(shape, &addresses, at, Callee::Module(&self.module));
            // SAFETY: passed on.
            unsafe {
                (0..last).filter(|_| number == 0).try_for_each(|phase| stage.run_phase(phase, &call, None, pool))?;
                stage.run_phase(last, &call, part, pool)?;
            }
        }
        Ok(())
    }
}

#[inline]
fn is_small(shape: &[usize]) -> bool {
    shape.iter().product::<usize>() <= RECORDED_POINTS
}

/// What compiling `program` for `target` would do.
pub(crate) fn explain(program: &Program, threads: usize, target: Target) -> Result<Listing, Error> {
    let isa = target.isa()?;
    let (plan, list) = CpuPlan::new(program, threads, isa.capabilities());
    let (of_plan, of_kernels) =
        (plan.listing(program, Machine { threads, vector_bytes: isa.capabilities().vector_bytes }), list.listing(isa));
    let code = of_kernels.code.filter(|_| !of_kernels.ir.is_empty());
    Ok(Listing { ir: of_kernels.ir, code, arithmetic: Some(arithmetic::count(program, isa)), ..of_plan })
}

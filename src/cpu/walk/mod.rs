//! Carries out a phase: cuts each thread's share into tiles, and calls kernels on them in the documented order.
//!
//! A tier is asked for the results of a box of points. If it is fed, it asks the tier before for its elements in the
//! same way, a chunk at a time, so that intermediate states never leave the cache.

mod along;
mod band;
mod block_info;
mod narrow;
mod operands;
mod staggered;
mod tier;
mod tiles;
mod transposed;
mod wide;

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use foldsmith_balancer::tuning::SERIAL_MERGE_STATES;
use foldsmith_balancer::{Columns, Dim, PADDING, Phase, Plan, Schedule, share};
use foldsmith_jit::loops::{Arguments, Role, Stream};
use foldsmith_targets::Module;

use super::KernelId;
use super::kernels::{PhaseKernels, SplitKernels};
use super::recording::Recorder;
use crate::error::Error;
use crate::pool::{Pool, run_parts};
pub(super) use block_info::Ramp;
pub(super) use operands::StageCall;
use tier::Sink;
use tiles::{Origin, for_each_region, for_each_tile, row_major};

/// Where a walk's kernel calls go: to the machine code, or to a recorder that keeps them for replay.
#[derive(Clone, Copy)]
pub(super) enum Callee<'a> {
    Module(&'a Module),
    Recorder(&'a Recorder),
}

impl Callee<'_> {
    pub fn suits_this_thread(self) -> bool {
        match self {
            Self::Module(module) => module.target().suits_this_thread(),
            Self::Recorder(_) => true,
        }
    }

    /// # Safety
    /// The arguments must be what the kernel needs, and the memory that they name must be the caller's to use.
    #[inline]
    pub unsafe fn call(self, kernel: KernelId, words: &[i64]) {
        match self {
            // SAFETY: passed on.
            Self::Module(module) => unsafe { module.call(kernel, words) },
            Self::Recorder(recorder) => recorder.call(kernel, words),
        }
    }

    /// Asked before work that cannot be replayed. Returns whether to skip that work, as a recorder does.
    #[inline]
    pub fn gives_up(self) -> bool {
        let Self::Recorder(recorder) = self else { return false };
        recorder.give_up();
        true
    }
}

/// Everything that the threads of one phase share.
pub(super) struct PhaseRun<'a> {
    pub plan: &'a Plan,
    pub phase: &'a Phase,
    pub schedule: &'a Schedule,
    pub kernels: &'a PhaseKernels,
    pub call: &'a StageCall<'a>,
    /// The elements, or the states that the phase before has stored.
    pub input: Stream,
    /// The first array of results, or the states for the next phase.
    pub output: Stream,
    /// Set once the phase's only result is known, so that other threads can stop too.
    pub is_decided: AtomicBool,
}

/// One task of a phase. Only [`PhaseRun::run`] makes these, so its caller vouches for all that they touch.
struct Task<'a> {
    run: &'a PhaseRun<'a>,
    /// The address of the task's own buffers.
    own: i64,
}

impl PhaseRun<'_> {
    /// # Safety
    /// The module must hold the kernels, and the schedule be the phase's. `input` and `output` must start at the lowest
    /// address of arrays with the schedule's dimensions, and `scratch` have the plan's size. All must be valid, disjoint
    /// and left alone by others until this returns.
    #[inline]
    pub unsafe fn run(&self, pool: Option<&dyn Pool>) -> Result<(), Error> {
        let (schedule, balance) = (self.schedule, &self.schedule.balance);
        if balance.threads() > 1 && self.call.callee.gives_up() {
            return Ok(());
        }
        let split = self.kernels.split.as_ref().filter(|_| balance.threads_per_group > 1);
        let is_suited = || self.call.callee.suits_this_thread();
        run_parts(pool, [balance.threads(), schedule.tasks()], schedule.worth_waking, is_suited, |seat, number| {
            let (results, units) = schedule.task(number);
            match split {
                None => self.task(seat).reduce_whole(results),
                Some(split) => units.for_each(|unit| self.task(seat).reduce_unit(split, results.clone(), unit)),
            }
        })?;
        if let Some(split) = split {
            let groups = schedule.results.div_ceil(PADDING);
            let parts = (schedule.results * balance.workload.reduction)
                .div_ceil(SERIAL_MERGE_STATES)
                .min(groups)
                .min(balance.threads());
            run_parts(pool, [parts; 2], schedule.worth_waking, is_suited, |seat, number| {
                let groups = share(groups, parts, number);
                self.task(seat).merge_units(split, groups.start * PADDING..schedule.results.min(groups.end * PADDING));
            })?;
        }
        Ok(())
    }

    #[inline]
    fn task(&self, seat: usize) -> Task<'_> {
        Task { run: self, own: self.call.scratch + (self.plan.threads_offset + seat * self.plan.thread_bytes) as i64 }
    }

    fn kept(&self) -> &[Dim] {
        &self.schedule.dims[..self.phase.kept]
    }

    fn partials(&self) -> Stream {
        let base = self.call.scratch + self.plan.partials_offset as i64;
        Stream { base, pitch: self.schedule.partials_pitch as i64, ..Stream::default() }
    }
}

impl Task<'_> {
    #[inline]
    fn call(&self, kernel: KernelId, arguments: &Arguments) {
        // SAFETY: see the type. Tasks write disjoint results and their own buffers, within what the plan booked.
        unsafe { self.run.call.callee.call(kernel, arguments.words()) }
    }

    #[inline]
    fn buffer(&self, columns: Columns) -> Stream {
        Stream { base: self.own + columns.offset as i64, pitch: columns.pitch as i64, x_step: 1, ..Stream::default() }
    }

    /// Applies a kernel of two tuples, in place of the first.
    fn combine(&self, kernel: KernelId, rows: usize, columns: usize, first: Stream, second: Stream) {
        self.call(
            kernel,
            Arguments::default()
                .tile(rows, columns)
                .stream(Role::Input, first)
                .stream(Role::Context, second)
                .stream(Role::Output, first),
        );
    }

    /// Merges `count` rows of states, `y_step` apart, into the first: neighbours pair up, and an odd one moves up a level.
    fn merge_rows(&self, merge: KernelId, count: usize, columns: usize, states: Stream) {
        for (distance, pairs) in pairings(count) {
            let earlier = states.stepping(1, 2 * distance * states.y_step);
            self.combine(merge, pairs, columns, earlier, earlier.skip(distance * states.y_step));
        }
    }

    #[inline]
    fn reduce_whole(&self, results: Range<usize>) {
        let run = self.run;
        let outermost = self.tier(run.phase.tiers.len() - 1);
        let emit = outermost.kernels.emit.as_ref().expect("a call that is not split has its own emit");
        let sink = Sink { emit, stream: run.output };
        for_each_region(run.kept(), 0, results, Origin::of(&run.schedule.dims), |region, origin| {
            outermost.produce(region, origin, run.schedule.run(), sink);
        });
    }

    fn reduce_unit(&self, split: &SplitKernels, results: Range<usize>, unit: usize) {
        let (run, schedule) = (self.run, self.run.schedule);
        let sink = Sink { emit: &split.store, stream: run.partials().skip((unit * schedule.partials_step) as i64) };
        let first = schedule.run_start + unit * schedule.unit;
        let elements = first..schedule.run().end.min(first + schedule.unit);
        let kept = row_major(run.kept(), 1, |dim, output| Dim { output, ..dim });
        for_each_region(&kept, 0, results, Origin { output: 0, ..Origin::of(&schedule.dims) }, |region, origin| {
            self.tier(run.phase.tiers.len() - 1).produce(region, origin, elements.clone(), sink);
        });
    }

    /// `results` starts at a multiple of the padding, so whole vectors touch no other task's states.
    fn merge_units(&self, split: &SplitKernels, results: Range<usize>) {
        let (run, schedule) = (self.run, self.run.schedule);
        let states = run.partials().stepping(1, schedule.partials_step as i64);
        self.merge_rows(
            split.merge,
            schedule.balance.workload.reduction,
            results.len(),
            states.skip(results.start as i64),
        );

        let kept = row_major(run.kept(), 1, |dim, input| Dim { input, ..dim });
        let [x, y] = [1, 2].map(|from_end| kept.len().checked_sub(from_end));
        for_each_region(&kept, 0, results, Origin { input: 0, ..Origin::of(&schedule.dims) }, |region, origin| {
            for_each_tile(region, [x, y], [usize::MAX; 2], origin, &mut |tile| {
                let mut arguments = Arguments::default();
                arguments.tile(tile.rows(), tile.columns()).stream(Role::Input, tile.in_input(states));
                self.emit(&split.emit, tile.in_output(run.output), tile, &mut arguments);
            });
        });
    }
}

/// For each level of the tree over `count` items: the distance between partners, and the number of pairs.
pub(super) fn pairings(count: usize) -> impl Iterator<Item = (i64, usize)> {
    (0..count.next_power_of_two().ilog2()).map(move |level| (1 << level, (count + (1 << level) - 1) >> (level + 1)))
}

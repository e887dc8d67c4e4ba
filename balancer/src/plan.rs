//! Turns a problem into phases and tiers. Everything that kernels are specialised on is settled here.

use std::cmp::Reverse;
use std::ops::Range;

use crate::dims::{Loops, coalesce, simplify};
use crate::memory::Ledger;
use crate::tuning::{
    COPIED_FEED_BYTES, FEED_BYTES, OPERATIONS_PER_CYCLE, PARTIALS_BYTES, REORDERED_LEN, SPARED_ELEMENTS,
    STORED_STATES_BYTES, STORED_STATES_SHARE, THREAD_SCRATCH_BYTES, TRANSPOSED_TILE,
};
use crate::walk::Choice;
use crate::{Band, Columns, Dim, Joined, Machine, Problem, SymbolicSize, Tier, Tuple, Walk, Work};

/// How a CPU runs a problem: its phases, and the layout of its scratch.
///
/// Scratch holds the states between the phases, then each thread's own buffers, and then the partial results.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// There is usually one phase. With two, the first stores the states of the inner runs and the second reduces those
    /// states. The first phase can then share the outer runs among threads as if their axes were kept.
    pub phases: Vec<Phase>,
    /// Where the first of two phases stores its states.
    pub stored: Columns,
    /// Where the first thread's own buffers start.
    pub threads_offset: usize,
    /// The bytes of each thread's own buffers.
    pub thread_bytes: usize,
    /// The most threads that any call uses.
    pub threads: usize,
    /// Where the partial results of a run that is split among threads start. They come last, so a call on one thread
    /// needs only the scratch before them.
    pub partials_offset: usize,
}

/// One nest of loops, which threads share. All threads finish a phase before the next phase starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    /// The kept dimensions, then the runs'; outermost first.
    pub dims: Vec<Dim<SymbolicSize>>,
    /// How many of `dims` are kept, and not reduced.
    pub kept: usize,
    /// A tier for each run, the innermost first. If the elements must be copied or computed, a `Pack` tier comes
    /// first.
    pub tiers: Vec<Tier>,
    /// Whether any call splits the outermost run among threads.
    pub may_split: bool,
    pub(crate) threads: usize,
    pub(crate) partials_bytes: usize,
    /// The modelled cycles for each element that are spent outside the reducer, such as in the map.
    pub(crate) map_cycles: f64,
}

impl Plan {
    /// Plans `problem` for its upper bounds.
    pub fn new(problem: &Problem, machine: Machine) -> Self {
        let (bounds, traits) = (&problem.bounds, problem.traits);
        let mut loops = simplify(problem);
        if traits.exact && traits.positional {
            loops.join_short_searches(bounds);
        }
        let mut shared = Ledger::default();
        let outer = store_inner_states(&mut loops, problem, machine);
        if machine.threads > 1 {
            loops.keep_writers_apart(bounds);
        }
        let stored = outer.as_ref().map(|(_, states)| shared.book(traits.state, *states)).unwrap_or_default();

        let mut own_bytes = 0;
        let has_one_phase = outer.is_none();
        let parts = [(loops, false)].into_iter().chain(outer.map(|(loops, _)| (loops, true)));
        let plan_phase = |(loops, over_states)| {
            let mut own = Ledger::default();
            let phase = Phase::new(loops, over_states, over_states || has_one_phase, problem, machine, &mut own);
            own_bytes = own_bytes.max(own.bytes);
            phase
        };
        let mut phases: Vec<Phase> = parts.map(plan_phase).collect();

        let threads =
            phases.iter_mut().map(|phase| phase.settle_threads(bounds, problem.is_dynamic)).fold(1, usize::max);
        let (threads_offset, partials_offset) = (shared.bytes, shared.bytes + threads * own_bytes);
        Self { stored, threads_offset, thread_bytes: own_bytes, threads, partials_offset, phases }
    }

    /// The scratch that any call needs.
    pub fn scratch_bytes(&self) -> usize {
        self.partials_offset + self.phases.iter().map(|phase| phase.partials_bytes).fold(0, usize::max)
    }

    /// The scratch that a call on one thread needs.
    pub fn serial_scratch_bytes(&self) -> usize {
        self.threads_offset + self.thread_bytes
    }
}

/// Splits a problem into two phases, if its inner runs leave few enough states to store. It rewrites `all` to be the
/// first phase, and returns the loops of the second phase and the number of states.
///
/// The states of all runs may be stored too, in two cases: if only the output's strides keep two kept loops from
/// fusing, or if a broadcast repeats results, which the second phase then copies.
fn store_inner_states(all: &mut Loops, problem: &Problem, machine: Machine) -> Option<(Loops, usize)> {
    let (bounds, is_fixed) = (&problem.bounds, !problem.is_dynamic && problem.work != Work::Elementwise);
    let (mut loops, operands) = (all.clone(), problem.operands.per_point());
    let copies = if is_fixed { loops.take_copies(problem, SPARED_ELEMENTS) } else { Vec::new() };
    let traits = problem.traits;
    let points = |runs: usize| -> usize {
        loops.runs[..runs].iter().flatten().chain(&loops.kept).map(|dim| dim.len.at(bounds) as usize).product()
    };
    let small_beside_input = points(loops.runs.len()).saturating_mul(traits.element.bytes()) / STORED_STATES_SHARE;
    let room = small_beside_input.clamp(STORED_STATES_BYTES, machine.threads * STORED_STATES_BYTES);
    let would_fuse = |pair: &[Dim<SymbolicSize>]| {
        let [outer, inner] = [pair[0], pair[1]].map(|dim| Dim { output: SymbolicSize::ZERO, ..dim });
        outer.continues(&inner, &operands) && pair[1].at(bounds).len < REORDERED_LEN as isize
    };
    let reorders = is_fixed
        && points(loops.runs.len()) >= STORED_STATES_SHARE * points(0)
        && loops.kept.windows(2).last().is_some_and(would_fuse);
    let fewest = usize::from(!reorders && copies.is_empty());
    let runs = (fewest..loops.runs.len()).rev().find(|&runs| points(runs) <= room / traits.state.bytes())?;
    let states = points(runs);

    // The states lie in the order of the input, so that the first phase's loops fuse wherever the input's do.
    let mut outer = Loops { kept: std::mem::take(&mut loops.kept), runs: loops.runs.drain(..runs).collect() };
    let mut nests: Vec<&mut [Dim<SymbolicSize>]> = outer.runs.iter_mut().map(Vec::as_mut_slice).collect();
    nests.extend(outer.kept.chunks_mut(1));
    nests.sort_by_key(|nest| Reverse(nest[nest.len() - 1].at(bounds).distance()));
    let mut step = SymbolicSize::ONE;
    for dim in nests.into_iter().flatten().rev() {
        loops.kept.push(Dim { output: step, ..*dim });
        *dim = Dim { input: step, index: SymbolicSize::ZERO, ..*dim };
        step = step.times(dim.len);
    }
    loops.kept.reverse();
    loops.kept = coalesce(loops.kept, &operands);
    for run in &mut outer.runs {
        let len = run.iter().fold(SymbolicSize::ONE, |len, dim| len.times(dim.len));
        *run = vec![Dim { len, direction: None, ..run[run.len() - 1] }];
    }
    if outer.runs.is_empty() {
        outer.runs.push(vec![Dim::SINGLE]);
    }
    // Order the loops by the output's strides, so that threads do not share its cache lines. The states are too few to
    // matter.
    outer.kept.extend(copies);
    outer.kept.sort_by_key(|dim| Reverse(dim.output.at(bounds).unsigned_abs()));
    outer.kept = coalesce(outer.kept, &problem.operands.per_result.iter().collect::<Vec<_>>());
    *all = loops;
    Some((outer, states))
}

/// Shortens `dims` to the smallest box that holds their first `points` points in row-major order.
fn keep_first(dims: &mut [Dim], mut points: usize) {
    for dim in dims.iter_mut().rev() {
        let len = dim.len as usize;
        (dim.len, points) = (len.min(points) as isize, points.div_ceil(len));
    }
}

impl Phase {
    fn new(
        loops: Loops,
        over_states: bool,
        finishes: bool,
        problem: &Problem,
        machine: Machine,
        ledger: &mut Ledger,
    ) -> Self {
        let (bounds, traits) = (&problem.bounds, problem.traits);
        let (work, operations) = if over_states { (Work::Reduce, 0) } else { (problem.work, problem.operations) };
        let kept = loops.kept.len();
        let mut dims = loops.kept;
        let mut runs: Vec<Range<usize>> = Vec::new();
        for run in loops.runs.into_iter().filter(|_| work != Work::Elementwise) {
            runs.push(dims.len()..dims.len() + run.len());
            dims.extend(run);
        }
        if work != Work::Reduce || runs.last().is_some_and(|innermost| innermost.len() > 1) {
            runs.push(dims.len()..dims.len());
        }

        let largest: Vec<Dim> = dims.iter().map(|dim| dim.at(bounds)).collect();
        let mut tiers: Vec<Tier> = Vec::with_capacity(runs.len());
        // Tiers are chosen from the outermost inwards. `free` lists the dimensions that a tier's vectors and tiles
        // may lie across, and `visible` has their lengths within one tile of the tier that consumes its states.
        let mut visible = largest.clone();
        let mut free: Vec<usize> = (0..kept).collect();
        for (position, run) in runs.iter().enumerate() {
            let inner = &runs[position + 1..];
            let over_states = over_states || inner.iter().any(|run| !run.is_empty());
            let traits = if over_states { traits.over_states() } else { traits };
            let joined = tiers.last().filter(|_| inner.is_empty()).map_or_else(Joined::default, |consumer| {
                Joined::find(consumer, &dims, &problem.operands.per_point(), |dim| visible[dim] == largest[dim])
            });
            free.retain(|dim| !joined.outer().contains(dim));
            visible = joined.lengthen(&visible, isize::saturating_mul);
            let choice = Choice {
                symbolic_dims: &joined.lengthen(&dims, SymbolicSize::times),
                dims: &visible,
                free: &free,
                contiguous_output: match tiers.last() {
                    Some(consumer) => consumer.contiguous_in_feed(),
                    None => (0..kept).find(|&dim| largest[dim].output == 1),
                },
                run: run.clone(),
                traits,
                reads_several_arrays: !over_states && work == Work::Reduce && problem.operands.mapped.len() > 1,
                vector_bytes: machine.vector_bytes,
            };
            let mut tier = Tier { joined, ..Tier::choose(&choice, over_states, !inner.is_empty(), tiers.last()) };
            let lens = [tier.x, tier.y].map(|dim| dim.map_or(1, |dim| visible[dim].len as usize));
            if position == 0 {
                tier.stages_states = finishes && tier.walk == Walk::Direct && traits.retries;
                tier.shorten_blocks_for(machine.threads, &largest, lens[0]);
            }
            let is_copied =
                !over_states && work == Work::Reduce && largest[run.end.max(1) - 1].input.unsigned_abs() <= 1;
            let feed_bytes = if is_copied { COPIED_FEED_BYTES } else { FEED_BYTES / (runs.len() - 1).max(1) };
            tier.band =
                Band::book(&tier, &dims, &largest, work != Work::Reduce, [feed_bytes, machine.vector_bytes], ledger);
            let budgets = [THREAD_SCRATCH_BYTES / runs.len(), feed_bytes];
            let tile = tier.book(&largest, lens, budgets, machine.vector_bytes, ledger);
            if work == Work::Elementwise && tier.transposes(&dims, lens) {
                let widest = Tuple { words: 1, word_bytes: size_of::<u64>() };
                tier.memory.staging = ledger.book(widest, 2 * TRANSPOSED_TILE * TRANSPOSED_TILE);
            }

            free = run.clone().chain(tier.x).chain(tier.y).collect();
            match tier.band {
                Some(band) => {
                    keep_first(&mut visible[run.start..=band.dim], band.rows);
                    keep_first(&mut visible[band.dim + 1..run.end], band.window);
                }
                None => keep_first(&mut visible[run.clone()], tile.chunk),
            }
            for (dim, limit) in [(tier.x, tile.x), (tier.y, tile.y)] {
                dim.into_iter().for_each(|dim| visible[dim].len = visible[dim].len.min(limit as isize));
            }
            tiers.push(tier);
        }
        tiers.reverse();
        let map_cycles = (operations * traits.lane_bytes) as f64 / (OPERATIONS_PER_CYCLE * machine.vector_bytes as f64);
        Self { dims, kept, tiers, map_cycles, may_split: true, threads: machine.threads, partials_bytes: 0 }
    }

    /// Lowers the thread count and the space for partial results to what calls within the bounds can use. Returns the
    /// most threads that have work in any call.
    fn settle_threads(&mut self, bounds: &[usize], is_dynamic: bool) -> usize {
        let schedule = self.schedule(bounds);
        self.threads = schedule.balance.workload.threads;
        self.may_split = if is_dynamic {
            self.threads > 1 && self.outermost().run_len(&schedule.dims) > self.outermost().block
        } else {
            schedule.balance.threads_per_group > 1
        };
        self.partials_bytes = match (self.may_split, is_dynamic) {
            (false, _) => 0,
            (true, false) => self.outermost().traits.state.words * schedule.partials_pitch,
            (true, true) => self.threads * PARTIALS_BYTES,
        };
        // Without the option to split, another way to share whole results may win.
        if is_dynamic { self.threads } else { self.schedule(bounds).balance.threads() }
    }

    /// The tier whose results are the phase's.
    pub fn outermost(&self) -> &Tier {
        &self.tiers[self.tiers.len() - 1]
    }
}

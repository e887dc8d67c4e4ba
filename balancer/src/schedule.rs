//! Fits a phase to the lengths of one call, and shares it among threads. Nothing here allocates.

use std::ops::Range;

use arrayvec::ArrayVec;

use crate::tuning::{
    MOST_SLICES, PARTIALS_BYTES, SHARING_CYCLES, SLICE_CYCLES, STAGGERING_GAIN, THREAD_CYCLES, UNITS_PER_THREAD,
    WAKING_CYCLES, WHOLE_LINES_ALLOWANCE, WHOLE_MATRIX_ALLOWANCE, WHOLE_ROWS_ALLOWANCE, WIDE_ROW_BYTES,
};
use crate::{Balance, Dim, MAX_DIMS, PADDING, Phase, Stagger, Tier, Tile, Walk, Workload, share};

/// A phase fitted to the shape of one call: its tile sizes, and each thread's share of the work.
///
/// A job is `balance.workload.job_size` consecutive results, in the row-major order of the kept dimensions. The
/// reduction is counted in *units*: subtrees of the outermost run, whose states threads store for a final merge.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// The phase's dimensions.
    pub dims: ArrayVec<Dim, MAX_DIMS>,
    /// A tile for each tier.
    pub tiles: ArrayVec<Tile, MAX_DIMS>,
    /// The number of results.
    pub results: usize,
    /// The first element of the outermost run that is reduced.
    pub run_start: usize,
    /// The number of elements of that run that are reduced.
    pub run_len: usize,
    /// The number of elements in a unit.
    pub unit: usize,
    /// Which jobs and units each thread gets.
    pub balance: Balance,
    /// The number of slices in each thread's work. A thread that finishes early takes over slices from the others.
    pub slices: usize,
    /// If the run is split: the states from one unit's partial results to the next's.
    pub partials_step: usize,
    /// If the run is split: the bytes from one column of the partial results to the next.
    pub partials_pitch: usize,
    /// Whether there is enough work to wake sleeping threads for, and not only to use those that are awake.
    pub worth_waking: bool,
}

/// How many of `offered` threads pay for themselves on this much work.
pub(crate) fn threads_worth_using(cycles: f64, offered: usize) -> usize {
    if cycles < SHARING_CYCLES { 1 } else { offered.min((cycles / THREAD_CYCLES) as usize) }
}

/// The units that the thread of `rank` reduces. The last threads get the longer shares, since the last unit may be short.
fn share_of_units(units: usize, threads: usize, rank: usize) -> Range<usize> {
    let from_end = share(units, threads, threads - 1 - rank);
    units - from_end.end..units - from_end.start
}

/// The most elements of a run that one of `threads` reduces.
fn longest_share(run_len: usize, unit: usize, threads: usize) -> usize {
    let elements = |rank: usize| {
        let units = share_of_units(run_len.div_ceil(unit), threads, rank);
        run_len.min(units.end * unit) - units.start * unit
    };
    elements(threads - 1).max(elements(threads.saturating_sub(2)))
}

impl Phase {
    /// Schedules a call whose `shape` is within the plan's bounds and has no zero.
    pub fn schedule(&self, shape: &[usize]) -> Schedule {
        self.schedule_part(shape, self.threads, None)
    }

    /// Like [`schedule`](Self::schedule), but with at most `most_threads`. If `part` is given, only that range of the
    /// outermost run is reduced, as if it were the whole run.
    ///
    /// Either restriction needs a dynamic problem. `part` must not be empty, and the run's length must be dynamic.
    pub fn schedule_part(&self, shape: &[usize], most_threads: usize, part: Option<Range<usize>>) -> Schedule {
        let dims: ArrayVec<Dim, MAX_DIMS> = self.dims.iter().map(|dim| dim.at(shape)).collect();
        let len = |dim: Option<usize>| dim.map_or(1, |dim| dims[dim].len as usize);
        let tile = |tier: &Tier| {
            let points = |dim: usize| tier.joined.parts_of(dim).map(|part| dims[part].len as usize).product();
            tier.tile(&dims, tier.x.map_or(1, points), tier.y.map_or(1, points), tier.memory.room)
        };
        let tiles: ArrayVec<Tile, MAX_DIMS> = self.tiers.iter().map(tile).collect();
        let results: usize = dims[..self.kept].iter().map(|dim| dim.len as usize).product();
        let tier = self.outermost();
        let mut elements: f64 = dims.iter().map(|dim| dim.len as f64).product();
        let (mut run_start, mut run_len) = (0, tier.run_len(&dims));
        if let Some(part) = part {
            assert!(tier.known_len.is_none() && !part.is_empty() && part.end <= run_len, "no part of a dynamic run");
            elements *= part.len() as f64 / run_len as f64;
            (run_start, run_len) = (part.start, part.len());
        }

        let cycles = elements * self.cycles_per_element();
        let threads = threads_worth_using(cycles, self.threads.min(most_threads));

        // Each unit stores a state for every result, so there are only as many as the partial results have room for.
        let state = tier.traits.state;
        let partials_step = results.next_multiple_of(PADDING);
        let room = (threads * PARTIALS_BYTES / state.bytes() / partials_step).min(threads * UNITS_PER_THREAD);
        // A unit smaller than a band uses only part of each cache line that it reads. So there are more units than
        // bands only if the threads could not be balanced otherwise.
        let room = tier.band.map_or(room, |band| {
            let (rows, balanced) = (run_len / band.columns(tier, &dims), threads * UNITS_PER_THREAD / 4);
            // A unit of too few rows is packed, which pays only if it puts many more threads to work.
            let staggered_units = |stagger: &Stagger| (rows / stagger.least_rows / 4).max(1);
            room.min(match band.stagger.filter(|stagger| STAGGERING_GAIN * staggered_units(stagger) >= threads) {
                Some(stagger) => (rows / stagger.rows).max(balanced.min(staggered_units(&stagger))),
                None => (rows / band.rows).max(balanced),
            })
        });
        let mut unit = tier.block * run_len.div_ceil(tier.block).div_ceil(room.max(1)).next_power_of_two();
        let units = run_len.div_ceil(unit);
        let balance = |job_size: usize| {
            let jobs = results.div_ceil(job_size);
            Workload { threads, jobs, job_size, reduction: units, scratch_limit: usize::MAX, may_share: self.may_split }
                .balance()
        };
        let mut best = balance(1);
        if tier.walk != Walk::Along && best.threads() > 1 {
            // Prefer jobs of whole cache lines or whole rows, unless finer jobs balance the threads much better.
            // Splitting a row shortens the streams that are prefetched, and splitting a cache line or a narrow matrix
            // can make two threads 3.5 times slower than one. The cost of a merge is negligible here.
            let busiest = |balance: &Balance| {
                let Workload { jobs, job_size, .. } = balance.workload;
                let results = results.min(jobs.div_ceil(balance.groups) * job_size);
                results as f64 * longest_share(run_len, unit, balance.threads_per_group) as f64
            };
            let (row, finest) = (tiles[tiles.len() - 1].x, busiest(&best));
            let line = results.min(PADDING / tier.traits.element.word_bytes.min(4)).min(len(tier.x));
            let for_rows = if tier.walk == Walk::Narrow { WHOLE_MATRIX_ALLOWANCE } else { WHOLE_ROWS_ALLOWANCE };
            for (job_size, allowance) in [(line, WHOLE_LINES_ALLOWANCE), (row, for_rows)] {
                let coarser = balance(job_size);
                if busiest(&coarser) <= finest * allowance {
                    best = coarser;
                }
            }
        }
        let wanted_slices =
            if best.threads() > 1 { (cycles / threads as f64 / SLICE_CYCLES as f64) as usize } else { 1 }
                .clamp(1, MOST_SLICES);
        let slices = if best.threads_per_group > 1 {
            // Each unit leaves a state that another core must fetch, so make units as large as the balance allows.
            let busiest = |unit: usize| longest_share(run_len, unit, best.threads_per_group);
            let finest = busiest(unit);
            let enough = |unit: usize| run_len.div_ceil(unit) >= best.threads_per_group * wanted_slices;
            while enough(2 * unit) && busiest(2 * unit) <= finest + finest / 16 {
                unit *= 2;
            }
            best.workload.reduction = run_len.div_ceil(unit);
            best.workload.reduction / best.threads_per_group
        } else {
            let whole_rows = if tier.walk == Walk::Along {
                1
            } else {
                len(tier.x).min(WIDE_ROW_BYTES / tier.traits.element.word_bytes)
            };
            results / best.groups / whole_rows.max(best.workload.job_size)
        };
        Schedule {
            slices: slices.clamp(1, wanted_slices),
            results,
            run_start,
            run_len,
            unit,
            balance: best,
            partials_step,
            partials_pitch: best.workload.reduction * partials_step * state.word_bytes,
            worth_waking: cycles >= WAKING_CYCLES,
            dims,
            tiles,
        }
    }

    /// The modelled cycles for each element of the input, which the innermost tiers dominate.
    pub(crate) fn cycles_per_element(&self) -> f64 {
        let innermost = self.tiers.iter().take(1 + usize::from(self.tiers[0].walk == Walk::Pack));
        innermost.map(|tier| tier.candidates[0].cycles).sum::<f64>() + self.map_cycles
    }
}

impl Schedule {
    /// The elements of the outermost run that are reduced.
    #[inline]
    pub fn run(&self) -> Range<usize> {
        self.run_start..self.run_start + self.run_len
    }

    /// The number of slices of all threads.
    pub fn tasks(&self) -> usize {
        self.balance.threads() * self.slices
    }

    /// The results that `task` works on, and the units that it reduces for them. The slices of one thread are
    /// consecutive tasks.
    #[inline]
    pub fn task(&self, task: usize) -> (Range<usize>, Range<usize>) {
        let (Workload { job_size, reduction, .. }, threads) = (self.balance.workload, self.balance.threads());
        if threads == 1 {
            return (0..self.results, 0..reduction);
        }
        let mut work = self.balance.assignment(task / self.slices).expect("these threads have work");
        work.reduction = share_of_units(reduction, self.balance.threads_per_group, work.rank);
        let sliced = if self.balance.threads_per_group > 1 { &mut work.reduction } else { &mut work.jobs };
        let slice = share(sliced.len(), self.slices, task % self.slices);
        *sliced = sliced.start + slice.start..sliced.start + slice.end;
        (work.jobs.start * job_size..self.results.min(work.jobs.end * job_size), work.reduction)
    }
}

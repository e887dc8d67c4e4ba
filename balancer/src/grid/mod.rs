//! Plans a problem for a GPU, as a sequence of kernel launches. A *workgroup* is what CUDA calls a thread block, and a
//! *subgroup* is a warp.
//!
//! Each run of the problem gets a [`LaunchPlan`]. In that launch, a workgroup reduces one *chunk* of the run for some
//! results; a chunk is a subtree of the order. If the run is longer than a chunk, each workgroup stores its states, and
//! further launches merge them. So no workgroup ever waits for another.

mod band;
mod cluster;
mod describe;
mod growing;
mod layout;
mod nest;
mod sizes;
mod strip;
pub mod tuning;

use std::cmp::Reverse;

pub use band::Band;
pub use layout::{Arrangement, Layout, Leaf};
pub use nest::Nest;
pub use sizes::{Sizes, Track};
pub use strip::OutputStrip;

use crate::dims::{coalesce, simplify};
use crate::{Columns, Dim, Problem, Strides, SymbolicSize, Work};

/// Every column of scratch starts at a multiple of this, as a storage binding must.
pub const SCRATCH_ALIGNMENT: usize = 256;

/// The states of a row of chunks are padded to a multiple of this, so that they can be loaded as vectors.
const MERGE_PADDING: usize = 4;

/// The properties of the GPU, and of the input's address, that a plan may rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device {
    /// The most threads in a workgroup: a power of two, and at least 256.
    pub most_threads: usize,
    /// The approximate number of multiprocessors.
    pub processors: usize,
    /// A power of two that divides the address of the input, in elements.
    pub alignment: usize,
    /// The most workgroups in a cluster, which is 1 if the device has no clusters.
    pub most_in_cluster: usize,
    /// Whether all rows take their elements from the same positions, so that one load can serve several.
    pub rows_lie_alike: bool,
    /// Whether the widest loads matter more than the number of threads, as on a GPU with many registers for each.
    pub favours_wide_loads: bool,
}

/// The launches that reduce a problem, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// Never empty.
    pub launches: Vec<LaunchPlan>,
    /// The scratch that any call needs, if it starts at a multiple of [`SCRATCH_ALIGNMENT`].
    pub scratch_bytes: usize,
}

/// The plan of one kernel launch: what it reduces, where that comes from and goes, and how its threads lie.
#[derive(Clone, Debug, PartialEq)]
pub struct LaunchPlan {
    /// The dimensions of its results, outermost first. There is at least one.
    pub kept: Vec<Dim<SymbolicSize>>,
    /// The dimensions of the run.
    pub run: Vec<Dim<SymbolicSize>>,
    /// A short inner run that this launch also folds. Each of its states is one element of `run`.
    pub nest: Option<Nest>,
    /// How many elements of the run each element of this launch stands for. It is 1 unless the launch merges the states
    /// of chunks.
    pub covered: usize,
    /// The states that it reads, or `None` for the input.
    pub source: Option<Columns>,
    /// The states that it writes, or `None` for the results.
    pub sink: Option<Columns>,
    /// If the run is longer than a chunk, the step from one chunk's states to the next's.
    pub chunk_step: Option<usize>,
    /// Which thread reads which elements.
    pub layout: Layout,
    /// Whether the kernel is to serve many lengths, and so has no step compiled in that depends on them.
    pub serves_many_lengths: bool,
}

impl Grid {
    /// Plans `problem` for its upper bounds. Dynamic lengths may be 0 in a call.
    pub fn new(problem: &Problem, device: Device) -> Self {
        let Some((growing, len)) = growing::with_growing_rows(problem) else { return Self::as_given(problem, device) };
        let mut grid = Self::as_given(&growing, device);
        let [launch] = &mut grid.launches[..] else { return Self::as_given(problem, device) };
        (launch.run[0].len, launch.serves_many_lengths) = (len, true);
        grid
    }

    /// One launch over the blocks of the innermost run, whose workgroups leave no state.
    pub fn without_merging(problem: &Problem, device: Device) -> Self {
        let first = Self::as_given(problem, Device { most_in_cluster: 1, ..device }).launches.remove(0);
        Self { launches: vec![LaunchPlan { sink: None, ..first }], scratch_bytes: 0 }
    }

    fn as_given(problem: &Problem, device: Device) -> Self {
        let mut loops = simplify(problem);
        let mut copies = match problem.work {
            Work::Reduce | Work::MapAndReduce => {
                loops.take_copies(problem, tuning::SPARED_ELEMENTS * device.processors)
            }
            Work::ReduceAndRevisit | Work::Elementwise => Vec::new(),
        };
        let nest = Nest::take(&mut loops.runs, problem);
        if !copies.is_empty() {
            loops.runs.insert(0, vec![Dim::SINGLE]);
        }
        let mut planner = Planner {
            grid: Self { launches: Vec::new(), scratch_bytes: 0 },
            outer: loops.runs,
            kept: loops.kept,
            nest,
            problem,
            device,
        };
        while let Some(mut run) = planner.outer.pop() {
            if planner.outer.is_empty() {
                planner.kept.append(&mut copies);
            }
            let mut covered = 1;
            while let Some((chunk, step)) = planner.add_launch(run.clone(), covered) {
                run = vec![Dim { input: SymbolicSize::constant(step as isize), ..Dim::in_place(product(&run)) }];
                covered *= chunk;
            }
        }
        planner.grid
    }
}

fn product(dims: &[Dim<SymbolicSize>]) -> SymbolicSize {
    dims.iter().fold(SymbolicSize::ONE, |product, dim| product.times(dim.len))
}

struct Planner<'a> {
    grid: Grid,
    /// The dimensions that are left, with input steps through whatever the next launch reads.
    kept: Vec<Dim<SymbolicSize>>,
    outer: Vec<Vec<Dim<SymbolicSize>>>,
    /// The nested run, until the first launch takes it.
    nest: Option<Nest>,
    problem: &'a Problem,
    device: Device,
}

impl Planner<'_> {
    /// Plans one launch over `run`. If that leaves several states for each result, returns how many of the launch's
    /// elements each state covers, and the step between those states in scratch.
    fn add_launch(&mut self, run: Vec<Dim<SymbolicSize>>, covered: usize) -> Option<(usize, usize)> {
        let source = self.grid.launches.last().and_then(|launch| launch.sink);
        let (nest, problem) = (self.nest.take(), self.problem);
        let (leaf, traits, alignment) = match source {
            None => {
                (Leaf::Elements, nest.map_or(problem.traits, |nest| nest.traits(problem.traits)), self.device.alignment)
            }
            Some(_) => {
                (if covered > 1 { Leaf::Subtrees } else { Leaf::States }, problem.traits.over_states(), usize::MAX)
            }
        };
        let (bounds, is_last_run) = (&problem.bounds[..], self.outer.is_empty());
        // Only the first launch reads operands at each point, and only the last one reads or writes them for each
        // result.
        let read = if source.is_none() { problem.operands.per_point() } else { Vec::new() };
        let read_and_finished: Vec<&Strides> = read.iter().copied().chain(&problem.operands.per_result).collect();
        let mut others: Vec<&mut Dim<SymbolicSize>> = self.outer.iter_mut().flatten().chain(&mut self.kept).collect();
        others.sort_by_key(|dim| Reverse(dim.at(bounds).distance()));

        let run = coalesce_or_unit(run, SymbolicSize::ONE, &read);
        let len = (product(&run).at(bounds) as usize).div_ceil(covered);
        // A short run stores about as much as it loads. Along a broadcast, neighbouring stores cost the loads nothing.
        if is_last_run && len <= tuning::STORE_BOUND_RUN {
            others.sort_by_key(|dim| {
                dim.is_broadcast(&read)
                    && dim.output == SymbolicSize::ONE
                    && dim.len.at(bounds) as usize > tuning::NARROW
            });
        }
        let choose = |kept: &[Dim<SymbolicSize>]| {
            let Device { most_threads, processors, most_in_cluster, rows_lie_alike, favours_wide_loads, .. } =
                self.device;
            let choice = layout::Choice {
                kept,
                run: &run,
                nest,
                len,
                bounds,
                traits,
                leaf,
                work: problem.work,
                alignment,
                most_threads,
                processors,
                rows_lie_alike,
                favours_wide_loads,
            };
            let alone = choice.in_bands().unwrap_or_else(|| choice.best());
            choice.in_cluster(alone, if is_last_run { most_in_cluster } else { 1 }).unwrap_or(alone)
        };
        // Scratch is laid out for the bounds, with `inner` states between neighbouring results.
        let in_scratch = |others: &[&mut Dim<SymbolicSize>], inner: usize| {
            let mut step = inner;
            let mut dims: Vec<Dim<SymbolicSize>> = others.iter().map(|dim| **dim).collect();
            for dim in dims.iter_mut().rev() {
                dim.output = SymbolicSize::constant(step as isize);
                step *= dim.len.at(bounds) as usize;
            }
            (dims, step)
        };

        let mut kept =
            coalesce_or_unit(others.iter().map(|dim| **dim).collect(), SymbolicSize::ZERO, &read_and_finished);
        let mut layout = choose(&kept);
        let (mut sink, mut chunk_step, mut output_alignment) = (None, None, usize::MAX);
        if len > layout.chunk() * layout.cluster || !is_last_run {
            layout = choose(&coalesce_or_unit(in_scratch(&others, 1).0, SymbolicSize::ZERO, &read));
            let chunks = len.div_ceil(layout.chunk());
            // Neighbouring threads or workgroups store neighbouring states.
            let chunks_are_inner = chunks > 1 && (layout.across * layout.columns == 1 || layout.band.is_some());
            let (dims, volume) =
                in_scratch(&others, if chunks_are_inner { chunks.next_multiple_of(MERGE_PADDING) } else { 1 });
            for (dim, stored) in others.iter_mut().zip(&dims) {
                **dim = Dim { input: stored.output, index: SymbolicSize::ZERO, ..**dim };
            }
            kept = coalesce_or_unit(dims, SymbolicSize::ZERO, &read);
            chunk_step = (chunks > 1 || is_last_run).then_some(if chunks_are_inner { 1 } else { volume });
            let states = if chunks_are_inner { volume } else { volume * chunks };
            let pitch = ((states + MERGE_PADDING) * traits.state.word_bytes).next_multiple_of(SCRATCH_ALIGNMENT);
            sink = Some(Columns { offset: self.grid.scratch_bytes, pitch });
            self.grid.scratch_bytes += traits.state.words * pitch;
            output_alignment = 1 << volume.trailing_zeros();
        } else if matches!(problem.work, Work::Reduce | Work::MapAndReduce) {
            layout.lay_in_strips(&kept, bounds, len * nest.map_or(1, |nest| nest.len), traits.element.word_bytes);
        }
        kept.extend(layout.band.map(|band| band.rows(&run)));
        layout.settle_stores(&kept, output_alignment);
        self.grid.launches.push(LaunchPlan {
            kept,
            run,
            nest,
            covered,
            source,
            sink,
            chunk_step,
            layout,
            serves_many_lengths: false,
        });
        chunk_step.map(|step| (layout.chunk(), step))
    }
}

/// The joined dimensions, or one of length 1 with the given input step.
fn coalesce_or_unit(
    dims: Vec<Dim<SymbolicSize>>,
    input: SymbolicSize,
    operands: &[&Strides],
) -> Vec<Dim<SymbolicSize>> {
    let joined = coalesce(dims, operands);
    if joined.is_empty() { vec![Dim { input, ..Dim::SINGLE }] } else { joined }
}

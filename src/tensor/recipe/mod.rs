//! A plan, and the kernels that carry it out.

mod fused;
mod list;
mod prefetch;
mod stage;

use foldsmith_balancer::tuning::{TRACKED_ROW, TRACKED_VECTORS};
use foldsmith_balancer::{Access, Axis, Fusion, Machine, PADDING, Phase, Plan, Problem, Stage, Walk};
use foldsmith_jit::loops::{Operand, Role};
use foldsmith_jit::reducer::{Decided, Fact, Reducer};
use foldsmith_jit::scalar::{Function, Type};
use foldsmith_jit::vector::Capabilities;

use super::Order;
use super::geometry::Geometry;
use crate::fuse::Program;
use crate::scales::Scales;
use fused::Binder;
pub(super) use fused::FusedKernels;
use list::Delivery;
pub(crate) use list::KernelList;
use stage::StageWriter;

/// A position in the list of kernels.
pub(crate) type KernelId = usize;

pub(super) struct Recipe {
    pub plan: Plan,
    pub phases: Vec<PhaseKernels>,
}

pub(super) struct PhaseKernels {
    pub stages: Vec<StageKernels>,
    pub split: Option<SplitKernels>,
}

/// For a reduction that threads share.
pub(super) struct SplitKernels {
    /// Takes the place of the outermost stage's `emit`, and stores a unit's states.
    pub store: KernelId,
    pub merge: KernelId,
    /// Turns merged states into the phase's results.
    pub emit: KernelId,
}

pub(super) struct StageKernels {
    pub passes: Vec<PassKernels>,
    /// `None` if the run never has more than one block. Then `emit` also does the last pass's closing.
    pub merge: Option<KernelId>,
    /// For rows: merges each even state with the next.
    pub merge_neighbours: Option<KernelId>,
    /// Delivers a tile's results. For `Direct` and `Pack` it is the whole stage. `None` if every call is split.
    pub emit: Option<KernelId>,
    /// For `Pack`: stands in for `emit` on tiles of at least this many rows and columns.
    pub transpose: Option<(KernelId, usize)>,
    /// For a stage with a band: copies states.
    pub copy: Option<KernelId>,
    pub decided: Option<Decided>,
    pub facts: Vec<Fact>,
    pub is_exact: bool,
    pub element_bytes: usize,
    /// Whether rows are contiguous and come from memory. A pack then prefetches them.
    pub reads_far_rows: bool,
    /// Whether such rows are prefetched only as far as L2, which has room for a whole sweep.
    pub stages_in_l2: bool,
    /// The bytes by which a row is prefetched, if it is.
    pub ahead: usize,
}

pub(super) struct PassKernels {
    pub fold: KernelId,
    pub close: Option<KernelId>,
    /// For `Narrow`: joins two halves of the lanes.
    pub join: Option<KernelId>,
    /// For `Narrow`: copies the context, so that every lane has it.
    pub spread: Option<KernelId>,
    /// For `Along`, the least bytes in each of several streams.
    pub shortest_stream: usize,
    /// For `Along`, the streams that a long row is read as. For `Wide`, the lanes in each sweep.
    pub streams: usize,
    pub position: Option<Type>,
    pub is_sampled: bool,
    /// For a retry.
    pub scales: Option<Scales>,
    /// Whether the pass is the one that brings the elements from memory.
    pub is_first_look: bool,
    /// Whether even one plain stream is prefetched.
    pub prefetches_all: bool,
}

/// A reduction that has elements.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub axes: &'a [Axis],
    pub reducer: &'a Reducer,
    pub order: Order,
    pub threads: usize,
    pub input_bytes: usize,
    pub fused: Option<(&'a Program, Fusion)>,
}

impl<'a> Task<'a> {
    pub fn new(geometry: &'a Geometry, reducer: &'a Reducer, order: Order) -> Self {
        // What a broadcast repeats comes from a cache.
        let lens = geometry.axes.iter().filter(|axis| axis.stride != Some(0)).map(|axis| axis.len);
        let input_bytes = lens.product::<usize>() * geometry.dtype.size();
        Self { axes: &geometry.axes, reducer, order, threads: geometry.threads, input_bytes, fused: None }
    }
}

impl Recipe {
    pub fn new(task: &Task, capabilities: Capabilities) -> (Self, KernelList) {
        let Task { axes, reducer, order, threads, input_bytes, fused } = *task;
        let (machine, (program, fusion)) =
            (Machine { threads, vector_bytes: capabilities.vector_bytes }, fused.unzip());
        let bounds: Vec<usize> = axes.iter().map(|axis| axis.len).collect();
        let longest = |phase: &Phase, stage: &Stage| -> usize {
            phase.dims[stage.run.clone()].iter().map(|dim| dim.len.at(&bounds) as usize).product()
        };
        let problem = Problem { axes, memory_order: order == Order::Memory, traits: reducer.traits(), fusion };
        let plan = Plan::new(&problem, machine);
        let (phase, element_bytes) = (&plan.phases[0], problem.traits.element.word_bytes);
        let first = phase.stages.iter().find(|stage| stage.walk != Walk::Pack).expect("a stage reduces");
        let tracked_rows = TRACKED_ROW..=TRACKED_VECTORS * machine.vector_bytes / element_bytes;
        // Narrower elements are compared in their own width by several passes, and so have more lanes there.
        if (first.walk != Walk::Along || tracked_rows.contains(&longest(phase, first)))
            && element_bytes >= 4
            && let Some(reducer) = reducer.with_one_pass()
        {
            return Self::new(&Task { reducer: &reducer, ..*task }, capabilities);
        }
        let over_states = plan.phases.iter().any(|phase| phase.outermost().over_states).then(|| reducer.over_states());
        let mut list = KernelList::default();
        let phases = plan.phases.iter().enumerate().map(|(number, phase)| {
            let stages = phase.stages.iter().map(|stage| StageWriter {
                stage,
                reducer: over_states.as_ref().filter(|_| stage.over_states).unwrap_or(reducer),
                longest: longest(phase, stage),
                known_columns: stage.x.map_or(Some(1), |x| phase.dims[x].len.known()).map(|len| len as usize),
                sides: [stage.x, stage.y]
                    .map(|dim| dim.map(|dim| (phase.dims[dim].at(&bounds).len as usize, phase.dims[dim].input))),
                capabilities,
                input_bytes: if stage.fed { 0 } else { input_bytes },
                binder: program.map(|program| Binder { program, x: stage.x.map(|x| phase.dims[x]), ahead: None }),
            });
            phase_kernels(
                &mut list,
                phase,
                stages.collect(),
                number + 1 == plan.phases.len(),
                axes.iter().any(|axis| axis.dynamic),
            )
        });
        let phases = phases.collect();
        (Self { plan, phases }, list)
    }
}

fn phase_kernels(
    list: &mut KernelList,
    phase: &Phase,
    writers: Vec<StageWriter>,
    is_last: bool,
    is_dynamic: bool,
) -> PhaseKernels {
    let (outermost, inner) = writers.split_last().expect("a phase has a stage");
    let mut stages: Vec<_> = inner.iter().map(|writer| writer.kernels(list, Some(false))).collect();
    stages.push(outermost.kernels(list, (is_dynamic || !phase.may_split).then_some(is_last)));
    let split = phase.may_split.then(|| {
        let (reducer, last_kept) = (outermost.reducer, phase.kept.checked_sub(1));
        let words = reducer.identity.len();
        let access = if outermost.stage.x == last_kept { Access::CONTIGUOUS } else { Access::Strided };
        let (output, most_lanes) =
            last_kept.map_or((Access::CONTIGUOUS, 1), |dim| (Access::of(phase.dims[dim].output), PADDING));
        let states = Delivery {
            to_state: Function::identity(&reducer.state_types()),
            inputs: vec![Operand::scratch(Role::Input, words)],
            most_lanes,
        };
        SplitKernels {
            store: outermost.delivery().kernel(list, reducer, false, access, None),
            merge: list.in_scratch("merge", &reducer.merge, &[words, words], PADDING),
            emit: states.kernel(
                list,
                reducer,
                is_last,
                output,
                outermost.binder.map(|binder| Binder { x: last_kept.map(|dim| phase.dims[dim]), ..binder }),
            ),
        }
    });
    PhaseKernels { stages, split }
}

//! Chooses the kernels that carry out a stage's plan.

mod operands;
mod prefetch;
mod staggered;
mod tier;

use foldsmith_balancer::{Access, PADDING, Phase, Plan, Problem, SymbolicSize, Work};
use foldsmith_jit::loops::{self, Map, Operand, Role, Transpose};
use foldsmith_jit::reducer::{BlockInfo, Decided};
use foldsmith_jit::scalar::{Function, Source, Type};
use foldsmith_jit::vector::Capabilities;

use super::keep::Kept;
use super::{KernelId, KernelList, Scales};
use crate::program::{Program, Stage};
pub(super) use operands::{Delivery, OperandKernels};
pub(super) use staggered::StaggeredKernels;
use tier::TierWriter;

/// What all kernels of one stage of a program are written for.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub program: &'a Program,
    pub stage: &'a Stage,
    pub kept: Option<&'a Kept>,
    /// Not empty for a [`DirectStage`](super::direct::DirectStage).
    pub further: &'a [(Source, Access)],
    pub capabilities: Capabilities,
    /// Whether the stage prefetches the next tile of rows, which the first stage is about to read.
    pub prefetches_next_tile: bool,
}

/// A kernel that stores something for each point of a tile.
pub(super) struct Emit {
    pub kernel: KernelId,
    /// The operands whose streams follow its usual arguments.
    pub operands: Vec<usize>,
}

/// Computes an output in the order of its input, into scratch, and then transposes it into its place.
pub(super) struct TransposedStore {
    /// For tiles whose columns lie along the tier's `y`.
    pub compute: Emit,
    pub transpose: KernelId,
    /// The fewest rows and columns that `transpose` takes.
    pub side: usize,
    /// Stores whole rows of the transposed tile. Storing squares would write each cache line in two visits.
    pub copy: KernelId,
}

pub(super) struct PhaseKernels {
    pub tiers: Vec<TierKernels>,
    pub split: Option<SplitKernels>,
}

/// For a reduction that threads share.
pub(super) struct SplitKernels {
    /// Takes the place of the outermost tier's `emit`, and stores a unit's states.
    pub store: Emit,
    pub merge: KernelId,
    /// Turns merged states into the phase's results.
    pub emit: Emit,
}

/// A kernel cannot branch on its data, so an unrolled run would otherwise always pay for its retry.
pub(super) struct Unretried {
    /// Stores the states without a retry.
    pub store: Emit,
    /// Tells from those states whether the retry is needed after all.
    pub scales: Scales,
    /// If the tier stages its states: stores them with the retry. In other tiers the sink's kernel does that.
    pub store_retried: Option<Emit>,
}

#[derive(Default)]
pub(super) struct TierKernels {
    pub passes: Vec<PassKernels>,
    /// `None` if the run never has more than one block. Then `emit` also does the last pass's closing.
    pub merge: Option<KernelId>,
    /// For rows: merges each even state with the next.
    pub merge_neighbours: Option<KernelId>,
    /// Delivers a tile's results. For `Direct` and `Pack` it is the whole tier. `None` if every call is split.
    pub emit: Option<Emit>,
    /// For `Pack`: stands in for `emit` on tiles that have room for its rectangle.
    pub transpose: Option<(Emit, Transpose)>,
    /// For `Direct`, if the reducer has a retry.
    pub unretried: Option<Unretried>,
    /// For elementwise work: stands in for `emit`.
    pub transposed_store: Option<TransposedStore>,
    /// For a tier with a band: copies states.
    pub copy: Option<KernelId>,
    pub staggered: Option<StaggeredKernels>,
    /// Whether the elements are computed by a map, and not just copied if they are packed.
    pub is_mapped: bool,
    /// The sources of the streams that follow a fold's usual arguments.
    pub further: Vec<Source>,
    pub decided: Option<Decided>,
    pub block_info: Vec<BlockInfo>,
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
    /// For `Along`: the operand in which the pass keeps a value of each element.
    pub keeps: Option<usize>,
    /// For `Along`: a word of the pass's context, the block value that gets it, and the kernel that copies it there.
    pub keeps_context: Option<(usize, usize, KernelId)>,
    /// For a retry.
    pub scales: Option<Scales>,
    /// Whether the pass is the one that brings the elements from memory.
    pub is_first_look: bool,
    /// Whether even one plain stream is prefetched.
    pub prefetches_all: bool,
}

/// The kernels of each phase of `plan`.
pub(super) fn of_plan(context: Context, plan: &Plan, problem: &Problem, list: &mut KernelList) -> Vec<PhaseKernels> {
    let Some((map, reducer)) = context.stage.reduction() else {
        return vec![elementwise(context, &plan.phases[0], list)];
    };
    let (Context { program, capabilities, .. }, bounds) = (context, &problem.bounds);
    let over_states = plan.phases.iter().any(|phase| phase.outermost().over_states).then(|| reducer.over_states());
    // What a broadcast repeats comes from a cache.
    let leader = &program.operands[program.leader(context.stage)];
    let moving = program.space.bounds.iter().zip(&leader.strides).filter(|&(_, &stride)| stride != SymbolicSize::ZERO);
    let input_bytes = moving.map(|(len, _)| len).product::<usize>() * leader.ty.size();

    let of_phase = |(number, phase): (usize, &Phase)| {
        let writers = phase.tiers.iter().map(|tier| {
            let dims = tier.joined.lengthen(&phase.dims, SymbolicSize::times);
            TierWriter {
                tier,
                reducer: over_states.as_ref().filter(|_| tier.over_states).unwrap_or(reducer),
                map: (problem.work != Work::Reduce && number == 0).then_some(map),
                longest: dims[tier.run.clone()].iter().map(|dim| dim.len.at(bounds) as usize).product(),
                run: (!tier.fed && tier.run.len() == 1).then(|| dims[tier.run.start]),
                known_columns: tier.x.map_or(Some(1), |x| dims[x].len.known()).map(|len| len as usize),
                sides: [tier.x, tier.y].map(|dim| dim.map(|dim| (dims[dim].len.at(bounds) as usize, dims[dim].input))),
                first_indices: tier.x.map_or(Access::BROADCAST, |x| Access::of(dims[x].index)),
                capabilities,
                input_bytes,
                operands: OperandKernels { context, x: tier.x.map(|x| dims[x]), y: None },
            }
        });
        reducing(list, phase, writers.collect(), number + 1 == plan.phases.len(), problem.is_dynamic)
    };
    plan.phases.iter().enumerate().map(of_phase).collect()
}

fn elementwise(context: Context, phase: &Phase, list: &mut KernelList) -> PhaseKernels {
    let only = phase.outermost();
    let [x, y] = [only.x, only.y].map(|dim| dim.map(|dim| phase.dims[dim]));
    let (kernels, mut tier) = (OperandKernels { context, x, y }, TierKernels::default());
    tier.emit = Some(kernels.finish(list, Delivery::of_nothing(only.memory.vector_lanes)));
    tier.transposed_store = (only.memory.staging.pitch > 0).then(|| kernels.transposed_store(list)).flatten();
    PhaseKernels { tiers: vec![tier], split: None }
}

fn reducing(
    list: &mut KernelList,
    phase: &Phase,
    writers: Vec<TierWriter>,
    finishes: bool,
    is_dynamic: bool,
) -> PhaseKernels {
    let (outermost, inner) = writers.split_last().expect("a phase has a tier");
    let mut tiers: Vec<_> = inner.iter().map(|writer| writer.kernels(list, Some(false))).collect();
    tiers.push(outermost.kernels(list, (is_dynamic || !phase.may_split).then_some(finishes)));
    let split = phase.may_split.then(|| {
        let (reducer, last_kept) = (outermost.reducer, phase.kept.checked_sub(1));
        let (words, x) = (reducer.identity.len(), last_kept.map(|dim| phase.dims[dim]));
        let access = if outermost.tier.x == last_kept { Access::CONTIGUOUS } else { Access::Strided };
        let merged = Delivery {
            to_state: Function::identity(&reducer.state_types()),
            inputs: vec![Operand::scratch(Role::Input, words)],
            most_lanes: if x.is_some() { PADDING } else { 1 },
        };
        SplitKernels {
            store: outermost.delivery().store_states(list, access),
            merge: in_scratch(list, "merge", &reducer.merge, &[words, words], PADDING),
            emit: match finishes {
                true => OperandKernels { x, ..outermost.operands }.finish(list, merged),
                false => merged.store_states(list, x.map_or(Access::CONTIGUOUS, |x| Access::of(x.output))),
            },
        }
    });
    PhaseKernels { tiers, split }
}

/// The kernel for a function of padded tuples with these numbers of words.
pub(super) fn in_scratch(
    list: &mut KernelList,
    name: &'static str,
    function: &Function,
    words: &[usize],
    most_lanes: usize,
) -> KernelId {
    let outputs = vec![Operand::scratch(Role::Output, function.results().len())];
    list.add(
        name,
        loops::Kernel::Map(Map { function: function.clone(), inputs: scratch_operands(words), outputs, most_lanes }),
    )
}

fn scratch_operands(words: &[usize]) -> Vec<Operand> {
    let roles = [Role::Input, Role::Context, Role::Extra];
    roles.into_iter().zip(words).map(|(role, &words)| Operand::scratch(role, words)).collect()
}

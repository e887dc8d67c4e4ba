//! A plan, and the kernels that carry it out.

use foldsmith_balancer::tuning::{
    CACHED_BYTES, KNOWN_ROW, LANES_TOGETHER, NEAR_BYTES, PREFETCHING_COST, SHORTEST_STREAM_BYTES, STREAMS,
};
use foldsmith_balancer::{Access, LANES, Machine, PADDING, Phase, Plan, Problem, Stage, Traits, Tuple, Walk};
use foldsmith_jit::loops::{self, Along, Chain, Map, Operand, Role, Subtree};
use foldsmith_jit::reducer::{Fact, Pass, Reducer};
use foldsmith_jit::scalar::{Function, Type};

use super::Order;
use super::geometry::Geometry;

/// A position in the list of kernels.
pub(super) type KernelId = usize;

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
    /// Delivers a tile's results. For `Direct` and `Pack` it is the whole stage. `None` if every call is split.
    pub emit: Option<KernelId>,
    pub facts: Vec<Fact>,
    pub is_exact: bool,
    pub element_bytes: usize,
}

pub(super) struct PassKernels {
    pub fold: KernelId,
    pub close: Option<KernelId>,
    /// For `Narrow`: joins two halves of the lanes.
    pub join: Option<KernelId>,
    /// For `Narrow`: copies the context, so that every lane has it.
    pub spread: Option<KernelId>,
    /// For `Along`, the streams that a long row is read as. For `Wide`, the lanes in each sweep.
    pub streams: usize,
    pub position: Option<Type>,
}

/// The kernels of a recipe, each with what it is for.
#[derive(Default)]
pub(super) struct KernelList {
    pub kernels: Vec<loops::Kernel>,
    pub names: Vec<&'static str>,
}

impl Recipe {
    /// For a geometry that has elements.
    pub fn new(geometry: &Geometry, reducer: &Reducer, order: Order, machine: Machine) -> (Self, KernelList) {
        let problem = Problem { axes: &geometry.axes, memory_order: order == Order::Memory, traits: traits(reducer) };
        let plan = Plan::new(&problem, machine);
        let over_states = plan.phases.iter().any(|phase| phase.outermost().over_states).then(|| reducer.over_states());
        let mut list = KernelList::default();
        let phases = plan.phases.iter().enumerate().map(|(number, phase)| {
            let stages = phase.stages.iter().map(|stage| StageWriter {
                stage,
                reducer: over_states.as_ref().filter(|_| stage.over_states).unwrap_or(reducer),
                longest: phase.dims[stage.run.clone()]
                    .iter()
                    .map(|dim| dim.len.at(&geometry.bounds) as usize)
                    .product(),
                input_bytes: geometry.bounds.iter().product::<usize>() * geometry.dtype.size(),
            });
            phase_kernels(&mut list, phase, stages.collect(), number + 1 == plan.phases.len(), geometry.is_dynamic())
        });
        let phases = phases.collect();
        (Self { plan, phases }, list)
    }
}

fn traits(reducer: &Reducer) -> Traits {
    let tuple =
        |types: &[Type]| Tuple { words: types.len(), word_bytes: types.iter().map(|ty| ty.size()).max().unwrap_or(1) };
    let state = tuple(&reducer.state_types());
    let others = reducer
        .passes
        .iter()
        .flat_map(|pass| [tuple(&pass.fold_types()), tuple(&pass.context)])
        .chain([tuple(&reducer.fact_types())]);
    Traits {
        element: tuple(reducer.passes[0].element_types()),
        state,
        working: others
            .fold(state, |a, b| Tuple { words: a.words.max(b.words), word_bytes: a.word_bytes.max(b.word_bytes) }),
        lane_bytes: reducer.passes.iter().map(|pass| pass.step.widest()).max().unwrap_or(1),
        passes: reducer.passes.len(),
        element_cost: reducer.passes.iter().map(|pass| pass.step.cost()).sum(),
        merge_cost: reducer.merge.cost(),
        exact: reducer.exact,
        positional: reducer.facts.contains(&Fact::FirstIndex),
        ranks_blocks: reducer.ranks_blocks,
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
            store: outermost.delivery().kernel(list, reducer, false, access),
            merge: list.in_scratch("merge", &reducer.merge, &[words, words], PADDING),
            emit: states.kernel(list, reducer, is_last, output),
        }
    });
    PhaseKernels { stages, split }
}

impl KernelList {
    fn add(&mut self, name: &'static str, kernel: loops::Kernel) -> KernelId {
        self.kernels.iter().position(|known| *known == kernel).unwrap_or_else(|| {
            self.kernels.push(kernel);
            self.names.push(name);
            self.kernels.len() - 1
        })
    }

    /// A function of padded tuples with these numbers of words.
    fn in_scratch(&mut self, name: &'static str, function: &Function, words: &[usize], most_lanes: usize) -> KernelId {
        let output = Operand::scratch(Role::Output, function.results().len());
        self.add(
            name,
            loops::Kernel::Map(Map { function: function.clone(), inputs: scratch_operands(words), output, most_lanes }),
        )
    }
}

fn scratch_operands(words: &[usize]) -> Vec<Operand> {
    [Role::Input, Role::Context, Role::Extra]
        .into_iter()
        .zip(words)
        .map(|(role, &words)| Operand::scratch(role, words))
        .collect()
}

/// How a tile's states are had when the time comes to deliver them.
struct Delivery {
    to_state: Function,
    inputs: Vec<Operand>,
    most_lanes: usize,
}

impl Delivery {
    fn kernel(mut self, list: &mut KernelList, reducer: &Reducer, finishes: bool, access: Access) -> KernelId {
        let function = if finishes { reducer.finishing(&self.to_state) } else { self.to_state };
        if finishes {
            self.inputs.push(Operand::exact(Role::Totals, reducer.totals.len(), Access::BROADCAST));
        }
        let output = Operand::exact(Role::Output, function.results().len(), access);
        let map = Map { function, inputs: self.inputs, output, most_lanes: self.most_lanes };
        list.add(if finishes { "finish" } else { "store" }, loops::Kernel::Map(map))
    }
}

struct StageWriter<'a> {
    stage: &'a Stage,
    reducer: &'a Reducer,
    /// The run's length at the bounds.
    longest: usize,
    input_bytes: usize,
}

impl StageWriter<'_> {
    fn has_one_block(&self) -> bool {
        self.longest <= self.stage.block
    }

    /// `finishes` tells whether `emit` gives results or states, if there is to be an `emit`.
    fn kernels(&self, list: &mut KernelList, finishes: Option<bool>) -> StageKernels {
        let (stage, reducer) = (self.stage, self.reducer);
        let passes = if matches!(stage.walk, Walk::Direct | Walk::Pack) { &[] } else { &reducer.passes[..] };
        let words = reducer.identity.len();
        StageKernels {
            passes: passes
                .iter()
                .enumerate()
                .map(|(number, pass)| self.pass_kernels(list, pass, number + 1 == passes.len()))
                .collect(),
            merge: (!self.has_one_block()).then(|| {
                if stage.walk != Walk::Along {
                    return list.in_scratch("merge", &reducer.merge, &[words, words], stage.memory.vector_lanes);
                }
                // There is one merge for each block, so it hardly matters that they are done one by one.
                let [a, b, output] =
                    [Role::Input, Role::Context, Role::Output].map(|role| Operand::exact(role, words, Access::Strided));
                list.add(
                    "merge",
                    loops::Kernel::Map(Map {
                        function: reducer.merge.clone(),
                        inputs: vec![a, b],
                        output,
                        most_lanes: 1,
                    }),
                )
            }),
            emit: finishes.map(|finishes| self.delivery().kernel(list, reducer, finishes, stage.output)),
            facts: reducer.facts.clone(),
            is_exact: reducer.exact,
            element_bytes: reducer.passes[0].element_types()[0].size(),
        }
    }

    fn closing_words(&self, pass: &Pass) -> [usize; 3] {
        [pass.identity.len(), pass.context.len(), self.reducer.facts.len()]
    }

    fn pass_kernels(&self, list: &mut KernelList, pass: &Pass, is_last: bool) -> PassKernels {
        let (stage, exact) = (self.stage, self.reducer.exact);
        let is_narrow = stage.walk == Walk::Narrow;
        let most_lanes = if stage.walk == Walk::Along { PADDING } else { stage.memory.vector_lanes };
        let is_long = self.longest * pass.element_types()[0].size() >= 2 * SHORTEST_STREAM_BYTES;
        let rows_join_up = stage.known_len.is_some_and(|len| len.is_multiple_of(stage.block));
        let is_beyond_l2 = self.input_bytes > NEAR_BYTES;
        let streams = match stage.walk {
            Walk::Along
                if is_beyond_l2
                    && (is_long || rows_join_up)
                    && stage.input == Access::CONTIGUOUS
                    && pass.context.is_empty() =>
            {
                2
            }
            Walk::Wide
                if !exact
                    && stage.known_len.is_some()
                    && stage.input == Access::CONTIGUOUS
                    && pass.step.cost() <= 4 =>
            {
                1 << (LANES * STREAMS / self.longest).clamp(1, LANES_TOGETHER).ilog2()
            }
            _ => 1,
        };
        let fold = if stage.walk == Walk::Along {
            loops::Kernel::Along(Along {
                pass: pass.clone(),
                access: stage.input,
                block: stage.block,
                exact,
                known_len: stage.known_len.filter(|&len| len <= KNOWN_ROW),
                // Only what changes the code counts: having no partial group, or no group beside whole rounds of them.
                len_multiple: [512, 128, 32]
                    .into_iter()
                    .find(|multiple| stage.known_len.is_some_and(|len| len.is_multiple_of(*multiple)))
                    .unwrap_or(1),
                streams,
                prefetches: if pass.context.is_empty() {
                    is_beyond_l2 && (!is_long || self.input_bytes <= CACHED_BYTES)
                } else {
                    pass.step.cost() >= PREFETCHING_COST
                },
            })
        } else {
            loops::Kernel::Chain(Chain {
                pass: pass.clone(),
                access: stage.input,
                positions_vary: is_narrow,
                subtree: (streams > 1).then(|| Subtree { folds: streams, least_count: self.longest * streams / LANES }),
                most_lanes,
            })
        };
        let closes = (pass.needs_closing() || !is_last) && !(is_last && self.has_one_block());
        let (words, context) = (pass.identity.len(), pass.context.len());
        PassKernels {
            fold: list.add("fold", fold),
            join: is_narrow.then(|| list.in_scratch("join", &pass.join, &[words, words], most_lanes)),
            close: closes.then(|| list.in_scratch("close", &pass.close, &self.closing_words(pass), most_lanes)),
            spread: (is_narrow && context > 0)
                .then(|| list.in_scratch("spread", &Function::identity(&pass.context), &[context], most_lanes)),
            streams,
            position: pass.position,
        }
    }

    fn delivery(&self) -> Delivery {
        let (stage, reducer) = (self.stage, self.reducer);
        let last = &reducer.passes[reducer.passes.len() - 1];
        let elements = Operand::exact(Role::Input, last.element_types().len(), stage.input);
        let states = || Function::identity(&reducer.state_types());
        let words = reducer.identity.len();
        let (to_state, inputs) = match stage.walk {
            Walk::Pack => (Function::identity(last.element_types()), vec![elements]),
            Walk::Direct => {
                let facts = Operand::scratch(Role::Extra, reducer.facts.len());
                (reducer.block(self.longest), vec![Operand { sources: self.longest, ..elements }, facts])
            }
            _ if self.has_one_block() => (last.close.clone(), scratch_operands(&self.closing_words(last))),
            Walk::Along => {
                return Delivery {
                    to_state: states(),
                    inputs: vec![Operand::exact(Role::Input, words, Access::Strided)],
                    most_lanes: 1,
                };
            }
            _ => (states(), scratch_operands(&[words])),
        };
        Delivery { to_state, inputs, most_lanes: stage.memory.vector_lanes }
    }
}

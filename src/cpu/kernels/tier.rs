//! The kernels of one tier.

use foldsmith_balancer::tuning::*;
use foldsmith_balancer::{Access, Dim, LANES, PADDING, SymbolicSize, Tier, Walk, has_adjacent_sources};
use foldsmith_jit::loops::{self, Along, Chain, Map, Operand, Role, Subtree, Transpose};
use foldsmith_jit::reducer::{Pass, Reducer};
use foldsmith_jit::scalar::{Bound, Function, Source, Type};
use foldsmith_jit::vector::Capabilities;

use super::operands::{Delivery, OperandKernels};
use super::{Emit, PassKernels, StaggeredKernels, TierKernels, Unretried, in_scratch, scratch_operands};
use crate::cpu::{KernelList, Scales};

/// Chooses what one tier's kernels are specialised on.
pub(super) struct TierWriter<'a> {
    pub tier: &'a Tier,
    pub reducer: &'a Reducer,
    /// The run's length at the bounds.
    pub longest: usize,
    /// The run's dimension, if it has only one and is read where it lies.
    pub run: Option<Dim<SymbolicSize>>,
    pub known_columns: Option<usize>,
    /// The length at the bounds, and the step through the input, of `x` and of `y`.
    pub sides: [Option<(usize, SymbolicSize)>; 2],
    /// How the indices of the results' first elements change along `x`.
    pub first_indices: Access,
    pub input_bytes: usize,
    pub capabilities: Capabilities,
    /// Computes the innermost run's elements, unless they are the input's own.
    pub map: Option<&'a Bound>,
    pub operands: OperandKernels<'a>,
}

impl TierWriter<'_> {
    fn has_one_block(&self) -> bool {
        self.longest <= self.tier.block
    }

    /// Only the tier that reads the operands has further streams.
    fn further(&self) -> impl Iterator<Item = &(Source, Access)> {
        self.operands.context.further.iter().filter(|_| !self.tier.over_states)
    }

    /// `finishes` tells whether `emit` gives results or states, if there is to be an `emit`.
    pub fn kernels(&self, list: &mut KernelList, finishes: Option<bool>) -> TierKernels {
        let (tier, reducer) = (self.tier, self.reducer);
        let passes = if matches!(tier.walk, Walk::Direct | Walk::Pack) { &[] } else { &reducer.passes[..] };
        let words = reducer.identity.len();
        TierKernels {
            passes: passes
                .iter()
                .enumerate()
                .map(|(number, pass)| self.pass_kernels(list, pass, number + 1 == passes.len()))
                .collect(),
            merge: (!self.has_one_block())
                .then(|| in_scratch(list, "merge", &reducer.merge, &[words, words], tier.memory.vector_lanes)),
            merge_neighbours: (!self.has_one_block() && tier.walk == Walk::Along)
                .then(|| list.add("merge neighbours", merge_neighbours(reducer))),
            emit: finishes.map(|finishes| match self.map {
                Some(map) if tier.walk == Walk::Pack => {
                    self.operands.map(list, map, tier.output, tier.memory.vector_lanes)
                }
                _ if finishes => self.operands.finish(list, self.delivery()),
                _ => self.delivery().store_states(list, tier.output),
            }),
            transpose: self.transpose().map(|shape| {
                (Emit { kernel: list.add("transpose", loops::Kernel::Transpose(shape)), operands: Vec::new() }, shape)
            }),
            unretried: self.unretried(list, finishes == Some(false)),
            transposed_store: None,
            is_mapped: self.map.is_some(),
            copy: tier.band.map(|_| list.add("copy", exact_copy(&reducer.state_types()))),
            staggered: (tier.band.and_then(|band| band.stagger))
                .map(|stagger| StaggeredKernels::new(list, reducer, stagger.alignment, self.input_bytes > NEAR_BYTES)),
            reads_far_rows: self.reads_far_rows(),
            stages_in_l2: self.stages_in_l2(),
            ahead: self.ahead(),
            further: self.further().map(|&(source, _)| source).collect(),
            decided: reducer.decided,
            block_info: reducer.block_info.clone(),
            is_exact: reducer.exact,
            element_bytes: reducer.passes[0].element_types()[0].size(),
        }
    }

    fn unretried(&self, list: &mut KernelList, emits_states: bool) -> Option<Unretried> {
        let (tier, (last, earlier)) = (self.tier, self.reducer.passes.split_last()?);
        let can_check_output = emits_states && tier.walk == Walk::Direct && tier.output == Access::CONTIGUOUS;
        let scales = Scales::of(last).filter(|_| tier.stages_states || can_check_output)?;
        let mut store = |reducer: &Reducer| self.unrolled(reducer).store_states(list, Access::CONTIGUOUS);
        Some(Unretried {
            store: store(&Reducer { passes: earlier.to_vec(), ..self.reducer.clone() }),
            scales,
            store_retried: tier.stages_states.then(|| store(self.reducer)),
        })
    }

    /// For a pack whose rows, and not its columns, are neighbours in the input.
    fn transpose(&self) -> Option<Transpose> {
        let ([Some((columns, _)), Some((rows, step))], &[ty]) = (self.sides, self.reducer.passes[0].element_types())
        else {
            return None;
        };
        let Capabilities { vector_bytes, vector_registers, .. } = self.capabilities;
        let columns = 1 << (vector_bytes / ty.size()).min(TRANSPOSED_COLUMNS).min(columns).ilog2();
        // A rectangle must stay in registers.
        let rows = 1 << (vector_registers * 2 / 3).min(TRANSPOSED_ROWS).min(columns).min(rows).ilog2();
        let is_plain_pack = self.tier.walk == Walk::Pack && self.map.is_none();
        let crosses = step == SymbolicSize::constant(1)
            && self.tier.output == Access::CONTIGUOUS
            && self.tier.input != Access::BROADCAST;
        (is_plain_pack && crosses && rows > 2).then_some(Transpose {
            ty,
            rows,
            columns,
            prefetches: self.is_beyond_l2(),
        })
    }

    fn closing_words(&self, pass: &Pass) -> [usize; 3] {
        [pass.identity.len(), pass.context.len(), self.reducer.block_info.len()]
    }

    fn pass_kernels(&self, list: &mut KernelList, pass: &Pass, is_last: bool) -> PassKernels {
        let (tier, exact) = (self.tier, self.reducer.exact);
        let is_narrow = tier.walk == Walk::Narrow;
        let most_lanes = if tier.walk == Walk::Along { PADDING } else { tier.memory.vector_lanes };
        let further: Vec<Access> = self.further().map(|&(_, access)| access).collect();
        let rows_join_up = further.is_empty() && tier.known_len.is_some_and(|len| len.is_multiple_of(tier.block));
        let is_first_look =
            self.reducer.passes.iter().find(|pass| pass.is_full()).is_some_and(|first| std::ptr::eq(first, pass));
        let streams = match tier.walk {
            Walk::Along if tier.input == Access::CONTIGUOUS && is_first_look => {
                let is_long_stream = further.is_empty() && (self.has_long_rows(pass) || rows_join_up);
                let for_memory = if self.is_beyond_l2() && is_long_stream { 2 } else { 1 };
                let blocks = if rows_join_up { usize::MAX } else { self.longest / tier.block };
                self.streams_for_latency(pass).min(1 << blocks.max(1).ilog2()).max(for_memory)
            }
            Walk::Wide
                if !exact
                    && pass.is_full()
                    && pass.position.is_none()
                    && tier.known_len.is_some()
                    && tier.input == Access::CONTIGUOUS
                    && pass.step.cost() <= 4 =>
            {
                1 << (LANES * STREAMS / self.longest).clamp(1, LANES_TOGETHER).ilog2()
            }
            _ => 1,
        };
        let is_last_look =
            self.reducer.passes.iter().rfind(|pass| pass.is_full()).is_some_and(|last| std::ptr::eq(last, pass));
        let kept = self.operands.context.kept.filter(|_| is_last_look);
        let fold = if tier.walk == Walk::Along {
            loops::Kernel::Along(Along {
                pass: pass.clone(),
                keeping_step: kept.map(|kept| kept.joined_to(pass)),
                access: tier.input,
                further,
                block: tier.block,
                exact,
                known_len: tier.known_len.filter(|&len| len <= KNOWN_ROW),
                // Only what changes the code counts: having no partial group, or no group beside whole rounds of them.
                len_multiple: [512, 128, 32]
                    .into_iter()
                    .find(|multiple| tier.known_len.is_some_and(|len| len.is_multiple_of(*multiple)))
                    .unwrap_or(1),
                streams,
                rows_together: if streams == 1 && is_first_look { self.rows_for_latency(pass) } else { 1 },
                prefetches: self.prefetches_rows(pass, is_first_look),
                prefetches_samples: is_first_look && self.prefetches_samples(),
            })
        } else {
            loops::Kernel::Chain(Chain {
                pass: pass.clone(),
                access: tier.input,
                further,
                positions_vary: is_narrow,
                prefetches: self.may_prefetch(),
                vectors: self.vectors_side_by_side(pass),
                subtree: (streams > 1).then(|| Subtree { folds: streams, least_count: self.longest * streams / LANES }),
                most_lanes,
            })
        };
        let closes = !is_last || (pass.needs_closing() && !self.has_one_block());
        let (words, context) = (pass.identity.len(), pass.context.len());
        PassKernels {
            fold: list.add("fold", fold),
            join: is_narrow.then(|| in_scratch(list, "join", &pass.join, &[words, words], most_lanes)),
            close: closes.then(|| in_scratch(list, "close", &pass.close, &self.closing_words(pass), most_lanes)),
            spread: (is_narrow && context > 0)
                .then(|| in_scratch(list, "spread", &Function::identity(&pass.context), &[context], most_lanes)),
            shortest_stream: if self.is_beyond_l2() { SHORTEST_STREAM_BYTES } else { 0 },
            streams,
            position: pass.position,
            is_sampled: pass.is_sampled,
            keeps: kept.map(|kept| kept.operand),
            keeps_context: kept
                .and_then(|kept| kept.context)
                .map(|(word, operand)| (word, operand, list.add("copy", exact_copy(&pass.context[word..=word])))),
            scales: Scales::of(pass),
            is_first_look,
            prefetches_all: self.prefetches_all(),
        }
    }

    /// The order gives a block few vectors if those are wide. A core overlaps two blocks by itself, and memory
    /// delivers at most half as fast as the cache.
    fn streams_for_latency(&self, pass: &Pass) -> usize {
        let Capabilities { vector_bytes, chains, .. } = self.capabilities;
        let vectors = (LANES * pass.widest()).div_ceil(vector_bytes);
        let overlapped = if self.prefetches_all() { 4 } else { 2 };
        let is_light = !self.reducer.exact && pass.step.cost() <= LIGHT_STEP_OPERATIONS;
        let is_starved = is_light && overlapped * vectors < chains;
        if is_starved { 1 << (chains / (vectors * pass.identity.len())).max(1).ilog2() } else { 1 }
    }

    /// The same for rows of too few blocks, on a core that overlaps too little by itself. Rows that are compiled in have no loop
    /// to wait in.
    fn rows_for_latency(&self, pass: &Pass) -> usize {
        let (rows, together) = (self.sides[0].map_or(1, |(rows, _)| rows), self.streams_for_latency(pass));
        let has_loop = self.tier.known_len.is_none_or(|len| len > KNOWN_ROW);
        let is_plain = self.tier.input == Access::CONTIGUOUS && self.further().next().is_none();
        let pays = self.capabilities.chains > OVERLAPPED_CHAINS && rows >= together && !self.is_beyond_l2();
        if has_loop && is_plain && pays { together } else { 1 }
    }

    /// A narrow matrix is best read a whole row at a time, which is in the order of memory. Otherwise a step should take
    /// at least two cache lines.
    fn vectors_side_by_side(&self, pass: &Pass) -> usize {
        let lanes = self.capabilities.vector_bytes / pass.widest();
        let whole_row = self
            .known_columns
            .filter(|_| self.tier.walk == Walk::Narrow)
            .map(|columns| (columns * LANES).div_ceil(lanes));
        let is_narrow_element = lanes * pass.element_types()[0].size() < 32;
        match whole_row {
            Some(vectors) if vectors <= WHOLE_ROW_VECTORS => vectors,
            _ if self.stages_in_l2() => (STAGED_STEP_BYTES / (lanes * pass.element_types()[0].size())).max(1),
            _ if is_narrow_element && self.known_columns.is_some_and(|columns| columns >= 32 * lanes) => {
                WIDENING_VECTORS
            }
            _ if self.capabilities.vector_bytes == 64 && pass.step.cost() <= 2 => self.capabilities.chains,
            _ => 4,
        }
    }

    pub fn delivery(&self) -> Delivery {
        let (tier, reducer) = (self.tier, self.reducer);
        let last = &reducer.passes[reducer.passes.len() - 1];
        let states = || Function::identity(&reducer.state_types());
        let words = reducer.identity.len();
        let (to_state, inputs) = match tier.walk {
            Walk::Pack => {
                let prefetches_ahead = self.reads_far_rows();
                (Function::identity(last.element_types()), vec![Operand { prefetches_ahead, ..self.elements() }])
            }
            Walk::Direct if !tier.stages_states => return self.unrolled(reducer),
            _ if self.has_one_block() && !tier.stages_states => {
                (last.close.clone(), scratch_operands(&self.closing_words(last)))
            }
            _ => (states(), scratch_operands(&[words])),
        };
        Delivery { to_state, inputs, most_lanes: tier.memory.vector_lanes }
    }

    fn elements(&self) -> Operand {
        Operand::exact(Role::Input, self.reducer.passes[0].element_types().len(), self.tier.input)
    }

    /// Computes the states of a direct walk from its elements.
    fn unrolled(&self, reducer: &Reducer) -> Delivery {
        let (tier, elements) = (self.tier, self.elements());
        // The index of each result's first element, and the step to its next.
        let indices = [(Role::Extra, self.first_indices), (Role::Context, Access::BROADCAST)]
            .map(|(role, access)| Operand { is_coordinate: true, ..Operand::exact(role, 1, access) });
        let element_bytes = reducer.passes[0].element_types()[0].size();
        let is_wide = self.known_columns.is_none_or(|columns| columns * element_bytes >= STAGED_STEP_BYTES);
        let are_adjacent = |(run, (_, x_step))| has_adjacent_sources(&run, x_step, elements.words);
        let sources = Operand {
            sources: self.longest,
            has_adjacent_sources: self.run.zip(self.sides[0]).is_some_and(are_adjacent),
            prefetches_ahead: is_wide && self.stages_in_l2(),
            ..elements
        };
        let inputs = [sources].into_iter().chain(indices.into_iter().filter(|_| tier.is_positional())).collect();
        Delivery { to_state: reducer.block(self.longest), inputs, most_lanes: tier.memory.vector_lanes }
    }
}

/// Copies tuples, and touches nothing past the last.
fn exact_copy(types: &[Type]) -> loops::Kernel {
    let [inputs, outputs] =
        [Role::Input, Role::Output].map(|role| vec![Operand::exact(role, types.len(), Access::CONTIGUOUS)]);
    loops::Kernel::Map(Map { function: Function::identity(types), inputs, outputs, most_lanes: PADDING })
}

/// One level of the tree over the blocks of rows. `Input` and `Context` are the even and the odd states. A column whose
/// coordinate in `Extra` is not negative has no odd state, and keeps its even one.
fn merge_neighbours(reducer: &Reducer) -> loops::Kernel {
    let words = reducer.identity.len();
    let function = Function::new(&[reducer.merge.parameters(), &[Type::I32]].concat(), |graph, arguments| {
        let (&coordinate, states) = arguments.split_last().expect("the coordinate comes last");
        let is_pair = coordinate.lt(coordinate.number(0.0));
        let merged = reducer.merge.call(graph, states);
        merged.into_iter().zip(states).map(|(merged, &even)| is_pair.select(merged, even)).collect()
    });
    let [even, odd] =
        [Role::Input, Role::Context].map(|role| Operand { access: Access::Step(2), ..Operand::scratch(role, words) });
    loops::Kernel::Map(Map {
        function,
        inputs: vec![even, odd, Operand { is_coordinate: true, ..Operand::scratch(Role::Extra, 1) }],
        outputs: vec![Operand::scratch(Role::Output, words)],
        // A vector's loads span twice its lanes.
        most_lanes: PADDING / 2,
    })
}

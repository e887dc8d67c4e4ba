//! Runs a [`Contraction`] on a CPU. The planner's [`TilePlan`] defines *tile*, *panel* and *strip*.

mod pack;
mod task;

use foldsmith_balancer::contraction::{Method, SQUARE, TilePlan, Vectors, WindowLoop};
use foldsmith_balancer::tuning::NEAR_BYTES;
use foldsmith_balancer::{Access, Machine, PADDING};
use foldsmith_jit::loops::{Kernel, Map, Operand, RegisterTile, Role, TileAlongK, TileAlongN};
use foldsmith_jit::reducer::BlockInfo;
use foldsmith_jit::scalar::Function;
use foldsmith_jit::vector::{Cache, Capabilities};
use pack::Packer;
use task::Task;

use super::kernels::{Context, Delivery, Emit, OperandKernels, in_scratch};
use super::walk::StageCall;
use super::{KernelId, KernelList};
use crate::error::Error;
use crate::explanation::Listing;
use crate::pool::{Pool, run_parts};
use crate::program::{Contraction, Program, TileWindow};

pub(super) struct PlannedContraction {
    pub plan: TilePlan,
    /// For each of the plan's methods.
    methods: Vec<MethodKernels>,
    /// Turns a block's folds into states, unless they are that already.
    close: Option<KernelId>,
    block_info: Vec<BlockInfo>,
    merge: KernelId,
    /// Copies states.
    copy: KernelId,
    finish: Emit,
    /// The operand that `finish` stores to first.
    output: usize,
    window: Option<(TileWindow, WindowLoop)>,
}

struct MethodKernels {
    /// For each number of rows that a call can have.
    fold: Vec<Option<KernelId>>,
    pack_m: Packer,
    n: SourceOfN,
}

enum SourceOfN {
    /// The fold loads this operand where it lies.
    Operand(usize),
    Packed(Packer),
}

impl PlannedContraction {
    pub fn new(
        program: &Program,
        contraction: &Contraction,
        threads: usize,
        capabilities: Capabilities,
        list: &mut KernelList,
    ) -> Self {
        let (Contraction { problem, reducer, .. }, stage) = (contraction, &program.stages[0]);
        let machine = Machine { threads, vector_bytes: capabilities.vector_bytes };
        let plan = TilePlan::new(problem, machine, capabilities.vector_registers);
        let context = Context { program, stage, kept: None, further: &[], capabilities, prefetches_next_tile: false };
        let methods =
            plan.methods.iter().map(|method| MethodKernels::new(context, contraction, method, list)).collect();

        let (pass, words) = (&reducer.passes[0], reducer.identity.len());
        // Wider vectors would store past the end of a strip, into the states of other results.
        let most_lanes = plan.methods.iter().map(|method| method.lanes).fold(PADDING, usize::min);
        let close = pass.needs_closing().then(|| {
            let of_block = Operand {
                steps: Some([0; 2]),
                ..Operand::exact(Role::Uniforms, reducer.block_info.len(), Access::BROADCAST)
            };
            let inputs = vec![Operand::scratch(Role::Input, pass.identity.len()), of_block];
            let outputs = vec![Operand::scratch(Role::Output, words)];
            list.add("close", Kernel::Map(Map { function: pass.close.clone(), inputs, outputs, most_lanes }))
        });
        let states = Function::identity(&reducer.state_types());
        let delivery = Delivery {
            to_state: states.clone(),
            inputs: vec![Operand::scratch(Role::Input, words)],
            most_lanes: PADDING,
        };
        Self {
            methods,
            close,
            block_info: reducer.block_info.clone(),
            merge: in_scratch(list, "merge", &reducer.merge, &[words, words], most_lanes),
            copy: in_scratch(list, "copy", &states, &[words], most_lanes),
            finish: OperandKernels { context, x: Some(plan.loops.n), y: None }.finish(list, delivery),
            output: stage.outputs[0],
            window: contraction.window(program),
            plan,
        }
    }

    pub fn listing(&self, shape: &[usize]) -> Listing {
        let (reasons, forms) = self.plan.reasons(shape);
        Listing { plan: self.plan.describe(shape), reasons, forms, ..Listing::default() }
    }

    /// # Safety
    /// As for [`PlannedStage::run`](super::stage::PlannedStage::run). Any windows must be as [`TileWindow`] demands.
    pub unsafe fn run(&self, call: &StageCall, pool: Option<&dyn Pool>) -> Result<(), Error> {
        let tasks = &self.plan.tasks(call.shape);
        let reads_its_own_memory = self.window.is_some() || !self.block_info.is_empty();
        if (tasks.threads > 1 || reads_its_own_memory) && call.callee.gives_up() {
            return Ok(());
        }
        let is_suited = || call.callee.suits_this_thread();
        let (tiles, units) = (tasks.tiles(), tasks.units);
        run_parts(pool, [tasks.threads, tiles * units], tasks.worth_waking, is_suited, |seat, number| {
            // SAFETY: passed on. Tasks have results or partial states of their own, and seats have scratch of their own.
            unsafe { Task::new(self, call, tasks, seat, number / units) }.reduce(number % units);
        })?;
        for tile in (0..tiles).filter(|_| units > 1) {
            // SAFETY: as above, and all units have been reduced.
            unsafe { Task::new(self, call, tasks, 0, tile) }.merge_units();
        }
        Ok(())
    }
}

impl MethodKernels {
    fn new(context: Context, contraction: &Contraction, method: &Method, list: &mut KernelList) -> Self {
        let Contraction { problem, sides: [of_m, of_n], reducer } = contraction;
        let (loops, lens) = (&problem.loops, problem.loops.lens(&problem.bounds));
        let is_along_k = method.vectors == Vectors::AlongK;
        let pack_m =
            Packer::new(context, of_m, [loops.m, loops.k], (problem.sides[0].lies_along_k, true), SQUARE, list);
        let (n, n_values) = match of_n.operands().next().filter(|_| !method.packs_n) {
            Some(operand) => (SourceOfN::Operand(operand), of_n.function.clone()),
            None => {
                let directions = (problem.sides[1].lies_along_k, is_along_k);
                let packer = Packer::new(context, of_n, [loops.n, loops.k], directions, method.lanes, list);
                (SourceOfN::Packed(packer), Function::identity(&of_n.function.result_types()))
            }
        };

        let is_far = lens.batch * lens.n * lens.k * problem.sides[1].element_bytes > NEAR_BYTES;
        let prefetches = (is_far && !method.packs_n).then_some(Cache::L2);
        let is_ragged = problem.window == Some(WindowLoop::K);
        let has_any_rows = is_ragged || loops.m.len.known().is_none();
        let needed = method.row_counts(lens.m);
        let mut fold = |rows: usize| {
            let (pass, n_values, columns) =
                (reducer.passes[0].clone(), n_values.clone(), method.register_columns(rows));
            let tile = RegisterTile { pass, n_values, lanes: method.lanes, rows, columns, prefetches };
            let kernel = match method.vectors {
                Vectors::AlongK => Kernel::TileAlongK(TileAlongK(tile)),
                Vectors::AlongN => Kernel::TileAlongN(TileAlongN { tile, is_padded: method.packs_n, is_ragged }),
            };
            list.add("fold", kernel)
        };
        let is_needed = |rows: usize| needed.contains(&rows) || (has_any_rows && (1..=method.panel).contains(&rows));
        Self { fold: (0..=method.register_rows).map(|rows| is_needed(rows).then(|| fold(rows))).collect(), pack_m, n }
    }
}

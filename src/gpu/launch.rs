//! One launch of a program: its kernel, and how a call gets the kernel's arguments.

use std::sync::Arc;

use foldsmith_balancer::grid::tuning::{KNOWN_STEP, VECTOR_BYTES};
use foldsmith_balancer::grid::{LaunchPlan, Leaf, Track};
use foldsmith_balancer::{Columns, SymbolicSize};
use foldsmith_gpu::kernels::{self, Fold, FoldStage, KernelSpec, Role, Store, Window, bind_columns};
use foldsmith_gpu::{Binding, Launch, Shader};
use foldsmith_jit::scalar::Type;

use super::{Alignment, check_workgroups, shader};
use crate::error::Error;
use crate::program::{Array, Program, Stage, StageKind, Storage};

/// What the launches of some stages have to work with.
pub(super) struct Resources<'a> {
    pub program: &'a Program,
    pub stages: &'a [Stage],
    /// The operand whose strides decided the plan.
    pub leader: usize,
    pub alignment: Alignment,
    pub index: Type,
    /// The number of the scratch among a call's memories.
    pub scratch_memory: usize,
    /// Where each row value starts in the scratch, and where the last one ends. `None` if they stay in registers.
    pub row_value_offsets: Option<&'a [usize]>,
    /// Where stored states start in the scratch.
    pub states_offset: usize,
}

pub(super) struct PlannedLaunch {
    pub shader: Arc<Shader>,
    plan: LaunchPlan,
    /// The first buffers and the first parameters, which are for stored states.
    of_states: (Vec<Binding>, Vec<u64>),
    /// The sizes of the launch that are compiled in.
    known_sizes: Vec<Option<isize>>,
    operands: Vec<PassedOperand>,
}

/// An operand that the kernel has arguments for.
struct PassedOperand {
    number: usize,
    /// The steps that are compiled in.
    known: Track<Option<isize>>,
    /// For a row value in scratch.
    in_scratch: Option<Binding>,
}

impl PlannedLaunch {
    pub fn new(resources: &Resources, plan: LaunchPlan) -> Result<Self, Error> {
        let Resources { program, stages, index, scratch_memory, .. } = *resources;
        check_workgroups(plan.sizes(&program.space.bounds).workgroups())?;
        let (reads_points, finishes) = (plan.layout.leaf == Leaf::Elements, plan.sink.is_none());
        let store = |stage: &Stage| Store { function: stage.function.clone(), outputs: stage.outputs.clone() };
        let (mut folds, mut write, mut touched) = (Vec::new(), None, Vec::new());
        let window = program
            .window
            .as_ref()
            .filter(|_| reads_points && stages.iter().any(|stage| !matches!(stage.kind, StageKind::PerRow)));
        touched.extend(window.iter().flat_map(|window| window.ends.touched()));
        for stage in stages.iter().filter(|stage| reads_points || !program.is_per_block(stage)) {
            let is_per_block = program.is_per_block(stage);
            let finishes = finishes || is_per_block;
            touched.extend(stage.touched().filter(|_| finishes));
            let Some((map, reducer)) = stage.reduction() else {
                write = Some(store(stage));
                continue;
            };
            touched.extend(map.operands().filter(|_| reads_points));
            let reducer = if reads_points { reducer.clone() } else { reducer.over_states() };
            let (map, finish) = (reads_points.then(|| map.clone()), finishes.then(|| store(stage)));
            folds.push(FoldStage { map, reducer, finish, is_per_block });
        }

        let gathers = program.gathers.iter().filter(|gather| touched.contains(&gather.operand));
        touched.extend(gathers.flat_map(|gather| gather.distance.operands()).collect::<Vec<_>>());

        let (mut buffers, mut parameters) = (Vec::new(), Vec::new());
        for Columns { offset, pitch } in [plan.source, plan.sink].into_iter().flatten() {
            let first = Binding { memory: scratch_memory, offset: resources.states_offset + offset, bytes: pitch };
            let (columns, pitch) = bind_columns(&folds[folds.len() - 1].reducer.state_types(), first);
            buffers.extend(columns);
            parameters.extend(pitch);
        }
        let described: Vec<Option<kernels::Operand>> = (0..program.operands.len())
            .map(|number| touched.contains(&number).then(|| resources.describe(number, &plan)))
            .collect();
        let passed = |(number, operand): (usize, &Option<kernels::Operand>)| {
            let offsets = resources.row_value_offsets.filter(|_| resources.is_in_scratch(number));
            let in_scratch = offsets.map(|offsets| Binding {
                memory: scratch_memory,
                offset: offsets[number],
                bytes: offsets[number + 1] - offsets[number],
            });
            Some(PassedOperand { number, known: operand.as_ref()?.known.clone(), in_scratch })
        };
        let (operands, known) = (described.iter().enumerate().filter_map(passed).collect(), plan.known_sizes());
        let known_sizes = known.to_vec();
        let fold = Fold {
            layout: plan.layout,
            known,
            index,
            operands: described,
            uniforms: program.uniforms.clone(),
            window: window.map(|window| Window { ends: store(&window.ends), rotates: window.moves_blocks }),
            stages: folds,
            write,
        };
        Ok(Self {
            shader: shader(KernelSpec::Fold(Box::new(fold))),
            plan,
            of_states: (buffers, parameters),
            known_sizes,
            operands,
        })
    }

    /// The launch for a call with `shape`.
    pub fn fit(&self, program: &Program, arrays: &[Array], shape: &[usize], uniforms: &[u64]) -> Launch {
        let ((mut buffers, mut parameters), sizes) = (self.of_states.clone(), self.plan.sizes(shape));
        let unknown = |(size, known): (isize, Option<isize>)| known.is_none().then_some(size as u64);
        parameters.extend(sizes.to_vec().into_iter().zip(self.known_sizes.iter().copied()).filter_map(unknown));
        for PassedOperand { number, known, in_scratch } in &self.operands {
            let operand = &program.operands[*number];
            parameters.extend(self.plan.track(&operand.strides, shape).iter().zip(known.iter()).filter_map(unknown));
            buffers.extend(*in_scratch);
            if let Storage::Buffer(memory) = operand.storage {
                buffers.push(Binding { memory, offset: 0, bytes: arrays[memory].span_at(shape) * operand.ty.size() });
            }
        }
        parameters.extend(uniforms);
        Launch { shader: self.shader.clone(), workgroups: sizes.workgroups(), buffers, parameters }
    }
}

impl Resources<'_> {
    /// Whether an operand is a row value that passes from launch to launch.
    fn is_in_scratch(&self, number: usize) -> bool {
        let is_window_end = self.program.window.iter().any(|window| window.ends.outputs.contains(&number));
        self.program.operands[number].storage == Storage::RowValue && self.row_value_offsets.is_some() && !is_window_end
    }

    /// An operand as the kernel of `plan` sees it.
    fn describe(&self, number: usize, plan: &LaunchPlan) -> kernels::Operand {
        let (program, layout, operand) = (self.program, &plan.layout, &self.program.operands[number]);
        let (ty, steps) = (operand.ty, plan.steps_through(&operand.strides));
        if matches!(operand.storage, Storage::RowValue | Storage::BlockValue) && !self.is_in_scratch(number) {
            return kernels::Operand {
                ty,
                role: Role::RowValue,
                width: 1,
                known: steps.map(|_| Some(0)),
                distance: None,
            };
        }
        let distance =
            program.gathers.iter().find(|gather| gather.operand == number).map(|gather| gather.distance.clone());
        let leader = &program.operands[self.leader];
        let is_like_leader = layout.leaf == Leaf::Elements && steps == plan.steps_through(&leader.strides);
        let is_written = self.stages.iter().any(|stage| stage.outputs.contains(&number));

        // The most elements in an access that goes along the last of `own`, if all other steps keep it aligned.
        let widest_along = |own: &[SymbolicSize], others: &[SymbolicSize], most: usize| {
            let (&step, outer) = own.split_last().expect("there is a dimension");
            let aligning = outer.iter().chain(others).chain([&steps.nested]).map(|step| step.power_of_two_factor());
            if step == SymbolicSize::ONE && most.is_power_of_two() { aligning.fold(most, usize::min) } else { 1 }
        };
        let widest = match operand.storage {
            Storage::Coordinate => 1,
            _ if operand.words > 1 || distance.is_some() => 1,
            _ if is_like_leader && !(is_written && layout.nested.is_some()) => layout.load,
            _ => widest_along(&steps.run, &steps.kept, layout.vector).max(widest_along(
                &steps.kept,
                &steps.run,
                layout.columns,
            )),
        };
        let alignment = if operand.is_buffer() { self.alignment[usize::from(is_written)] } else { VECTOR_BYTES };
        let width = widest.min(alignment / ty.size()).max(1);
        let role = match operand.storage {
            Storage::Coordinate => Role::Coordinate,
            _ if is_written => Role::Output { words: operand.words, word_step: operand.word_stride },
            _ => Role::Input {
                is_streamed: is_like_leader && layout.reads_once && width == layout.load,
                stops_at_window: program.window.as_ref().is_some_and(|window| {
                    steps.run != [SymbolicSize::ZERO] && window.outside.function.operands().all(|read| read != number)
                }),
            },
        };
        let largest_known = if plan.serves_many_lengths { 1 } else { KNOWN_STEP };
        let mut known = steps.map(|step| step.known().filter(|step| step.unsigned_abs() <= largest_known));
        known.origin = (!steps.iter().any(SymbolicSize::is_negative)).then_some(0);
        kernels::Operand { ty, role, width, known, distance }
    }
}

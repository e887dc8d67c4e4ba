//! The kernels that touch a program's operands: a stage's map, and the function that yields its outputs.

use foldsmith_balancer::tuning::LEAST_TRANSPOSED_TILE;
use foldsmith_balancer::{Access, Dim, PADDING, SymbolicSize};
use foldsmith_jit::loops::{self, Map, Operand, Role, Transpose};
use foldsmith_jit::scalar::{Bound, Function, Source, Type};

use super::{Context, Emit, TransposedStore};
use crate::cpu::KernelList;
use crate::program::Storage;

/// How a tile's states, or its elements, are had when the time comes to store something for them.
pub(in crate::cpu) struct Delivery {
    /// Makes a state from the words of `inputs`.
    pub to_state: Function,
    pub inputs: Vec<Operand>,
    pub most_lanes: usize,
}

impl Delivery {
    /// For a kernel that reads nothing but operands.
    pub fn of_nothing(most_lanes: usize) -> Self {
        Self { to_state: Function::identity(&[]), inputs: Vec::new(), most_lanes }
    }

    /// The kernel that stores the states as they are.
    pub fn store_states(self, list: &mut KernelList, access: Access) -> Emit {
        let outputs = vec![Operand::exact(Role::Output, self.to_state.results().len(), access)];
        let map = Map { function: self.to_state, inputs: self.inputs, outputs, most_lanes: self.most_lanes };
        Emit { kernel: list.add("store", loops::Kernel::Map(map)), operands: Vec::new() }
    }
}

/// Writes the kernels of a stage for tiles whose columns lie along the loop `x`, and whose rows along `y`.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct OperandKernels<'a> {
    pub context: Context<'a>,
    pub x: Option<Dim<SymbolicSize>>,
    pub y: Option<Dim<SymbolicSize>>,
}

impl OperandKernels<'_> {
    /// Fills the buffer that feeds the innermost run.
    pub fn map(&self, list: &mut KernelList, map: &Bound, access: Access, most_lanes: usize) -> Emit {
        let outputs = vec![Operand::exact(Role::Output, map.function.results().len(), access)];
        let (kernel, operands) = self.kernel(Delivery::of_nothing(most_lanes), map, outputs, Vec::new());
        Emit { kernel: list.add("map", kernel), operands }
    }

    /// Stores the stage's outputs. The first is the walk's own output stream.
    pub fn finish(&self, list: &mut KernelList, delivery: Delivery) -> Emit {
        let stage = self.context.stage;
        let roles = [Role::Output].into_iter().chain((0..).map(Role::Further));
        let outputs = stage.outputs.iter().zip(roles).map(|(&number, role)| self.operand(number, role, true)).collect();
        let further = stage.outputs.iter().skip(1).copied().collect();
        let (kernel, operands) = self.kernel(delivery, &stage.function, outputs, further);
        Emit { kernel: list.add(stage.kind.kernel_name(), kernel), operands }
    }

    /// `None` unless the stage has one value for each point.
    pub fn transposed_store(&self, list: &mut KernelList) -> Option<TransposedStore> {
        let Context { stage, capabilities, .. } = self.context;
        let &[ty] = &stage.function.function.result_types()[..] else { return None };
        let context = Context { prefetches_next_tile: false, ..self.context };
        let into_scratch = vec![Operand::exact(Role::Output, 1, Access::CONTIGUOUS)];
        let swapped = Self { context, x: self.y, y: self.x };
        let (compute, operands) =
            swapped.kernel(Delivery::of_nothing(PADDING), &stage.function, into_scratch, Vec::new());
        // A square must stay in registers.
        let most = (capabilities.vector_bytes / ty.size()).min(capabilities.vector_registers / 2);
        let side = 1 << most.min(LEAST_TRANSPOSED_TILE).ilog2();
        let [input, output] = [Role::Input, Role::Output].map(|role| Operand::exact(role, 1, Access::CONTIGUOUS));
        let outputs = vec![Operand { prefetches_next_tile: true, ..output }];
        let copy = Map { function: Function::identity(&[ty]), inputs: vec![input], outputs, most_lanes: PADDING };
        Some(TransposedStore {
            compute: Emit { kernel: list.add(stage.kind.kernel_name(), compute), operands },
            transpose: list.add(
                "transpose",
                loops::Kernel::Transpose(Transpose { ty, rows: side, columns: side, prefetches: false }),
            ),
            side,
            copy: list.add("copy", loops::Kernel::Map(copy)),
        })
    }

    fn operand(&self, number: usize, role: Role, is_output: bool) -> Operand {
        let operand = &self.context.program.operands[number];
        let [x_step, y_step] =
            [self.x, self.y].map(|dim| dim.map_or(SymbolicSize::ZERO, |dim| dim.step_through(&operand.strides)));
        let access = if x_step == SymbolicSize::ZERO && is_output { Access::CONTIGUOUS } else { Access::of(x_step) };
        Operand {
            is_coordinate: operand.storage == Storage::Coordinate,
            // Reading and writing would otherwise take turns: a layer norm from memory is then 1.25 times slower.
            prefetches_next_tile: self.context.prefetches_next_tile
                && operand.is_buffer()
                && !is_output
                && y_step != SymbolicSize::ZERO,
            ..Operand::exact(role, operand.words, access)
        }
    }

    /// The kernel for `function`, whose state words are the delivered state. `further` lists the operands of the further
    /// streams, and is returned with those that `function` reads.
    fn kernel(
        &self,
        delivery: Delivery,
        function: &Bound,
        outputs: Vec<Operand>,
        mut further: Vec<usize>,
    ) -> (loops::Kernel, Vec<usize>) {
        let Delivery { to_state, mut inputs, most_lanes } = delivery;
        let program = self.context.program;
        let read: Vec<usize> = function.operands().collect();
        for &number in &read {
            inputs.push(self.operand(number, Role::Further(further.len() as u8), false));
            further.push(number);
        }
        let after_last = |source: &Source| if let Source::Uniform(number) = source { number + 1 } else { 0 };
        let uniforms = &program.uniforms[..function.sources.iter().map(after_last).fold(0, usize::max)];
        inputs
            .push(Operand { steps: Some([0; 2]), ..Operand::exact(Role::Uniforms, uniforms.len(), Access::BROADCAST) });

        let of_operands: Vec<Type> = read.iter().map(|&number| program.operands[number].ty).collect();
        let function = Function::new(&[to_state.parameters(), &of_operands, uniforms].concat(), |graph, values| {
            let (delivered, rest) = values.split_at(to_state.parameters().len());
            let (state, (elements, uniforms)) = (to_state.call(graph, delivered), rest.split_at(read.len()));
            let argument = |source: &Source| match *source {
                Source::StateWord(word) => state[word],
                Source::Uniform(number) | Source::UserScalar(number) => uniforms[number],
                Source::Operand(number) => elements[read.iter().position(|&own| own == number).expect("it is listed")],
            };
            function.function.call(graph, &function.sources.iter().map(argument).collect::<Vec<_>>())
        });
        (loops::Kernel::Map(Map { function, inputs, outputs, most_lanes }), further)
    }
}

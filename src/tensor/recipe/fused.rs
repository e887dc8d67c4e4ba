//! The kernels of a fused reduction that touch its operands: the map, the finish and the write.

use foldsmith_balancer::{Access, Dim, PADDING, Plan, Term};
use foldsmith_jit::loops::{self, Map, Operand, Role};
use foldsmith_jit::scalar::{Bound, Function, Source, Type};

use super::KernelId;
use super::list::{Delivery, KernelList};
use crate::fuse::Program;

/// What the walk needs to know besides its recipe.
pub(in crate::tensor) struct FusedKernels {
    /// With the dimensions of its columns and of its rows.
    pub write: Option<(KernelId, [Option<usize>; 2])>,
    /// The most results in a tile that is written, so that its elements are still in cache.
    pub most_rows: usize,
    /// The words that finishing leaves for writing.
    pub row_values: usize,
}

/// Writes the kernels of a program whose vectors lie along one dimension.
#[derive(Clone, Copy)]
pub(super) struct Binder<'a> {
    pub program: &'a Program,
    pub x: Option<Dim<Term>>,
    /// The dimension along which the next tile is prefetched, if any.
    pub ahead: Option<Dim<Term>>,
}

impl Binder<'_> {
    /// Operand `number` is the stream `Further(number)`.
    fn operand(&self, number: usize, is_output: bool) -> Operand {
        let operand = &self.program.operands[number];
        let step = self.x.map_or(0, |x| operand.step(&self.program.axes, x.point.at(&[])));
        let access = if step == 0 && is_output { Access::CONTIGUOUS } else { Access::of(Term::constant(step)) };
        Operand {
            is_coordinate: !operand.is_array(),
            prefetches_next_tile: operand.is_array()
                && !is_output
                && self.ahead.is_some_and(|y| operand.step(&self.program.axes, y.point.at(&[])) != 0),
            ..Operand::exact(Role::Further(number as u8), operand.words, access)
        }
    }

    /// The kernel for `bound`, which holds the results of `held`, a function of `inputs`.
    fn kernel(
        &self,
        held: &Function,
        mut inputs: Vec<Operand>,
        bound: &Bound,
        outputs: Vec<Operand>,
        most_lanes: usize,
    ) -> loops::Kernel {
        let operands: Vec<(Source, Type)> =
            bound.parameters().filter(|(source, _)| matches!(source, Source::Operand(_))).collect();
        let used = bound
            .parameters()
            .filter_map(|(source, ty)| if let Source::Number(number) = source { Some((number, ty)) } else { None });
        let mut numbers = Vec::new();
        for (number, ty) in used {
            numbers.resize(numbers.len().max(number + 1), Type::U8);
            numbers[number] = ty;
        }
        inputs.extend(bound.operands().map(|number| self.operand(number, false)));
        inputs.push(Operand { steps: Some([0; 2]), ..Operand::exact(Role::Totals, numbers.len(), Access::BROADCAST) });

        let types: Vec<Type> =
            held.parameters().iter().copied().chain(operands.iter().map(|&(_, ty)| ty)).chain(numbers).collect();
        let function = Function::new(&types, |graph, values| {
            let (own, rest) = values.split_at(held.parameters().len());
            let (held, (given, numbers)) = (held.call(graph, own), rest.split_at(operands.len()));
            let argument = |source: &Source| match *source {
                Source::Held(word) => held[word],
                Source::Number(number) | Source::Scalar(number) => numbers[number],
                Source::Operand(_) => {
                    given[operands.iter().position(|(known, _)| known == source).expect("it is listed")]
                }
            };
            bound.function.call(graph, &bound.sources.iter().map(argument).collect::<Vec<_>>())
        });
        loops::Kernel::Map(Map { function, inputs, outputs, most_lanes })
    }

    /// Fills the buffer that feeds the first reducing stage.
    pub fn map(&self, map: &Bound, access: Access, most_lanes: usize) -> loops::Kernel {
        let output = Operand::exact(Role::Output, map.function.results().len(), access);
        self.kernel(&Function::identity(&[]), Vec::new(), map, vec![output], most_lanes)
    }

    /// Stores the results, and the row values in `Output`.
    pub fn finish(&self, delivery: Delivery) -> loops::Kernel {
        let program = self.program;
        let row_values = Operand::exact(Role::Output, program.row_values().len(), Access::CONTIGUOUS);
        let outputs = program.results.iter().map(|&number| self.operand(number, true)).chain([row_values]).collect();
        self.kernel(&delivery.to_state, delivery.inputs, &program.finish, outputs, delivery.most_lanes)
    }
}

impl FusedKernels {
    pub fn new(program: &Program, plan: &Plan, list: &mut KernelList, rows_in_cache: usize) -> Self {
        let (Some(write), phase) = (&program.write, &plan.phases[0]) else {
            return Self { write: None, most_rows: 0, row_values: 0 };
        };
        let (stage, output) = (phase.outermost(), &program.operands[write.outputs[0]]);
        // Vectors lie where the output is nearest, unless that is too short for one.
        let mut dims: Vec<usize> = (phase.kept..phase.dims.len()).chain(stage.x).chain(stage.y).collect();
        dims.sort_by_key(|&dim| {
            let dim = phase.dims[dim].at(&[]);
            (dim.len == 1, dim.len < 4, output.step(&program.axes, dim.point).unsigned_abs())
        });
        let [x, y] = [0, 1].map(|rank| dims.get(rank).copied());
        let (is_along, row_values) = (x.is_some_and(|x| x >= phase.kept), program.row_values());
        let access = match x {
            _ if is_along => Access::BROADCAST,
            _ if x == stage.x => Access::CONTIGUOUS,
            _ => Access::Strided,
        };
        // Reading and writing would otherwise take turns: a layer norm from memory is then 1.25 times slower.
        let ahead = y.filter(|&y| is_along && y < phase.kept);
        let binder = Binder { program, x: x.map(|x| phase.dims[x]), ahead: ahead.map(|y| phase.dims[y]) };
        let outputs = write.outputs.iter().map(|&number| binder.operand(number, true)).collect();
        let held = vec![Operand::exact(Role::Input, row_values.len(), access)];
        let kernel = binder.kernel(&Function::identity(&row_values), held, &write.function, outputs, PADDING);
        // Across results, a tile must be several cache lines wide, whatever that costs.
        let most_rows = if is_along { rows_in_cache } else { rows_in_cache.max(PADDING).next_multiple_of(PADDING) };
        Self { write: Some((list.add("write", kernel), [x, y])), most_rows, row_values: row_values.len() }
    }
}

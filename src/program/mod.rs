//! What every front lowers to, and every target runs: operands over one space of points, and a list of stages.
//!
//! A plain reduction is the program with one input and one stage. A softmax has a stage that reduces each row, and one
//! that writes each element. The *row* of a result is the set of points that are reduced into it.

mod contraction;
mod signature;
mod space;
mod uniforms;

use std::cmp::Reverse;
use std::ops::Range;

pub(crate) use contraction::{Contraction, TileWindow};
use foldsmith_balancer::{Axis, MAX_RANK, Operands, Problem, Strides, SymbolicSize, Traits, Work};
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::{Bound, Expr, Source, Type};
use rustc_hash::FxHashMap;
pub(crate) use signature::Signature;
pub(crate) use space::{Array, Extent, PerAxis, SIZE_LIMIT, Space, axis_set};
pub(crate) use uniforms::{ScalarCheck, UniformValues, Uniforms};

use crate::names::named_enum;

/// The most that a program has of each. `docs/fusion.md` lists them.
pub(crate) mod limits {
    use std::ops::RangeInclusive;

    use crate::error::{Error, ensure};

    pub const INPUTS: usize = 8;
    pub const OUTPUTS: usize = 8;
    pub const BUFFERS: usize = INPUTS + OUTPUTS;
    pub const SCALARS: usize = 32;
    /// The longest chain of reductions in which each uses the result of the one before.
    pub const STAGES: usize = 8;
    /// The words of all reducers' states together, and the values of all outputs together.
    pub const WORDS: usize = 256;
    /// The most row values, and separately the most uniforms that are computed from scalars.
    pub const HANDED_ON: usize = 64;
    /// The reducers' finish parameters, and the values that are computed from scalars alone.
    pub const UNIFORMS: usize = WORDS + HANDED_ON;
    /// Inputs, outputs, coordinates along each axis and among the reduced ones, the ends of a window, gathers, and what stages
    /// hand on. A CPU may add two to each gather and block value, and one to each stage.
    pub const OPERANDS: usize = BUFFERS + super::MAX_RANK + 1 + 2 + 3 * INPUTS + STAGES + 3 * HANDED_ON;

    pub fn check_count(what: &str, count: usize, allowed: RangeInclusive<usize>) -> Result<(), Error> {
        let (least, most) = (allowed.start(), allowed.end());
        ensure!(allowed.contains(&count), Argument, "there must be {least} to {most} {what}, not {count}");
        Ok(())
    }
}

named_enum! {
    /// The order in which a result's elements are taken.
    pub enum Order as "order" {
        /// Row-major over the reduced axes, so that the bits do not depend on the strides.
        Logical = "logical",
        /// Whatever suits the strides. The bits then depend on those, and still on nothing else.
        Memory = "memory",
    }
}

/// Something with a value at each point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Operand {
    pub storage: Storage,
    pub ty: Type,
    /// The step along each axis, in elements. A buffer is given by its lowest address, even if some steps are negative.
    pub strides: Strides,
    /// An output may have several values at each point, `word_stride` elements apart.
    pub words: usize,
    pub word_stride: isize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// One of the call's buffers. The inputs come first, and then the outputs.
    Buffer(usize),
    /// Not stored: the value at a point is the offset that the strides give, which makes it an index.
    Coordinate,
    /// One value for each row, which a stage leaves for later stages. A target decides where, and sets the strides.
    RowValue,
    /// Likewise, one value for each block of each row. A stage with such outputs takes each block as if it were a row.
    BlockValue,
    /// Likewise, one value for each point. Only a target adds these to a program.
    PointValue,
}

/// One step of a program. It sees the row values of all stages before it.
#[derive(Clone)]
pub(crate) struct Stage {
    pub kind: StageKind,
    /// Computes the words of the outputs. In a stage that reduces, [`Source::StateWord`] reads the row's final state.
    pub function: Bound,
    /// The operands that the results of `function` are stored to.
    pub outputs: Vec<usize>,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "most stages reduce")]
pub(crate) enum StageKind {
    /// Maps each point to an element, reduces each row, and then has outputs for each row.
    Reduce { map: Bound, reducer: Reducer },
    /// Has outputs for each row, with no reduction.
    PerRow,
    /// Has outputs for each point. Only the last stage may write the call's buffers so.
    PerPoint,
}

/// The part of each row outside which no element changes a reduction, so that a target need not read those.
#[derive(Clone)]
pub(crate) struct Window {
    /// Runs before all other stages, and leaves each row's start and end as row values.
    pub ends: Stage,
    /// What the write comes to outside the window. It has no outputs if the program writes nothing.
    pub outside: Stage,
    /// Whether the blocks of a row must be counted from its window's start. Within one block the start changes no bit:
    /// it only rotates the lanes, and folding by halves pairs the same lanes after any rotation.
    pub moves_blocks: bool,
}

/// An operand that is one element of each row of an input. Only the stage that comes first reads it, once for each row.
#[derive(Clone)]
pub(crate) struct Gather {
    /// It has the input's storage, and the strides of the rows' lowest addresses.
    pub operand: usize,
    /// Yields how many elements further the value lies, as an `I64`.
    pub distance: Bound,
}

#[derive(Clone)]
pub(crate) struct Program {
    pub space: Space,
    pub operands: Vec<Operand>,
    pub stages: Vec<Stage>,
    pub window: Option<Window>,
    /// Only a program that is a [`Contraction`] may have this.
    pub tile_window: Option<TileWindow>,
    pub gathers: Vec<Gather>,
    /// The types of the values that are the same for a whole call.
    pub uniforms: Vec<Type>,
    pub order: Order,
}

impl Operand {
    pub fn new(storage: Storage, ty: Type, strides: Strides) -> Self {
        Self { storage, ty, strides, words: 1, word_stride: 0 }
    }

    pub fn is_buffer(&self) -> bool {
        matches!(self.storage, Storage::Buffer(_))
    }

    /// Whether the values are in memory, and can differ from point to point.
    pub fn is_array(&self) -> bool {
        matches!(self.storage, Storage::Buffer(_) | Storage::PointValue)
    }

    /// Whether it moves along every axis that `other` does, so that it is not broadcast against that.
    pub fn is_as_large_as(&self, other: &Self) -> bool {
        self.strides
            .iter()
            .zip(&other.strides)
            .all(|(&own, &its)| own != SymbolicSize::ZERO || its == SymbolicSize::ZERO)
    }
}

impl StageKind {
    /// What a stage of this kind does, in an explanation.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Reduce { .. } => "reduce",
            Self::PerRow => "compute results",
            Self::PerPoint => "write",
        }
    }

    /// What the kernel that stores its outputs is called in listings and profiles.
    pub fn kernel_name(&self) -> &'static str {
        if let Self::PerPoint = self { "write" } else { "finish" }
    }
}

impl Stage {
    /// The stage that reduces the elements of `inputs` with no map, and stores the reducer's results. The reducer's
    /// finish parameters must be the first uniforms.
    pub fn plain(reducer: Reducer, inputs: Range<usize>, outputs: Range<usize>) -> Self {
        let element = inputs.zip(reducer.passes[0].element_types());
        let map = Bound::new(|tracer| element.map(|(input, &ty)| tracer.get(Source::Operand(input), ty)).collect());
        Self {
            function: Self::finish_of(&reducer, 0),
            kind: StageKind::Reduce { map, reducer },
            outputs: outputs.collect(),
        }
    }

    /// The `finish` of `reducer`, reading its state from the state words and its finish parameters from the uniforms,
    /// starting at `first_parameter`.
    pub fn finish_of(reducer: &Reducer, first_parameter: usize) -> Bound {
        Bound::new(|tracer| {
            let argument = |(position, &ty): (usize, &Type)| match position.checked_sub(reducer.identity.len()) {
                None => tracer.get(Source::StateWord(position), ty),
                Some(parameter) => tracer.get(Source::Uniform(first_parameter + parameter), ty),
            };
            let arguments: Vec<Expr> = reducer.finish.parameters().iter().enumerate().map(argument).collect();
            reducer.finish.call(tracer.graph, &arguments)
        })
    }

    /// The map and the reducer, if the stage reduces.
    pub fn reduction(&self) -> Option<(&Bound, &Reducer)> {
        if let StageKind::Reduce { map, reducer } = &self.kind { Some((map, reducer)) } else { None }
    }

    /// The operands that `function` reads or writes.
    pub fn touched(&self) -> impl Iterator<Item = usize> {
        self.function.operands().chain(self.outputs.iter().copied())
    }

    /// The operands that the stage touches at every point, and not just once for each row.
    pub fn touched_at_each_point(&self) -> Vec<usize> {
        match &self.kind {
            StageKind::Reduce { map, .. } => map.operands().collect(),
            StageKind::PerRow => Vec::new(),
            StageKind::PerPoint => self.touched().collect(),
        }
    }
}

impl Program {
    /// Gives the row values these strides.
    pub fn lay_out_row_values(&mut self, strides: &Strides) {
        let row_values = self.operands.iter_mut().filter(|operand| operand.storage == Storage::RowValue);
        row_values.for_each(|operand| operand.strides.clone_from(strides));
    }

    /// The offset of each operand in a scratch area, and then the area's size. `count` gives the number of values that
    /// the area has for an operand of each storage.
    pub fn scratch_offsets(&self, count: impl Fn(Storage) -> usize, alignment: usize) -> Vec<usize> {
        let ends = self.operands.iter().scan(0, |end, operand| {
            *end += (count(operand.storage) * operand.ty.size()).next_multiple_of(alignment);
            Some(*end)
        });
        [0].into_iter().chain(ends).collect()
    }

    /// Whether `stage` takes each block as if it were a row.
    pub fn is_per_block(&self, stage: &Stage) -> bool {
        stage.outputs.iter().any(|&output| self.operands[output].storage == Storage::BlockValue)
    }

    /// The block values that `stage` reads at each point.
    pub fn block_values_of(&self, stage: &Stage) -> Vec<usize> {
        let mut touched = stage.touched_at_each_point();
        touched.retain(|&number| self.operands[number].storage == Storage::BlockValue);
        touched
    }

    /// The *leader* of `stage`: the operand whose strides decide its loops, which is usually the largest buffer that it
    /// reads.
    pub fn leader(&self, stage: &Stage) -> usize {
        let size = |&number: &usize| {
            let Operand { ty, strides, .. } = &self.operands[number];
            let moving = self.space.bounds.iter().zip(strides).filter(|&(_, &stride)| stride != SymbolicSize::ZERO);
            (moving.map(|(&len, _)| len).product::<usize>(), ty.size())
        };
        let read = stage.reduction().map_or(&stage.function, |(map, _)| map).operands();
        let largest =
            read.filter(|&number| self.operands[number].is_array()).min_by_key(|number| Reverse(size(number)));
        // An input that is broadcast says little about the loops of a stage that only writes.
        match largest {
            _ if stage.reduction().is_some() => largest.unwrap_or(0),
            Some(input) if size(&input).0 >= size(&stage.outputs[0]).0 => input,
            _ => stage.outputs[0],
        }
    }

    /// What the planner needs to know to run `stages` in one nest of loops, over the points that `axes` span.
    pub fn problem(&self, stages: &[Stage], axes: &[Axis], bounds: &[usize], is_dynamic: bool) -> Problem {
        let strides = |number: usize| self.operands[number].strides.clone();
        let (first, leader) = (&stages[0], self.leader(&stages[0]));
        let reductions = || stages.iter().filter_map(Stage::reduction);
        let (mut operands, mut operations) = (Operands::default(), 0);
        for stage in stages {
            let cost = |function: &Bound| function.function.cost() + function.sources.len();
            if let (StageKind::PerPoint, [_, _, ..]) = (&stage.kind, stages) {
                operands.revisited.extend(stage.touched().map(strides));
            } else {
                operands.per_result.extend(stage.touched().map(strides));
            }
            operations += stage.reduction().map_or(cost(&stage.function), |(map, reducer)| {
                let beyond_reducer = stage.function.function.cost().saturating_sub(reducer.finish.cost());
                map.function.cost() + beyond_reducer / self.space.row_len(&self.space.bounds).max(1)
            });
        }
        let work = match (&first.kind, stages.len()) {
            (_, 2..) => Work::ReduceAndRevisit,
            (StageKind::Reduce { map, .. }, _)
                if map.function.is_identity_of_all() && map.sources == [Source::Operand(leader)] =>
            {
                Work::Reduce
            }
            (StageKind::Reduce { .. }, _) => Work::MapAndReduce,
            _ => Work::Elementwise,
        };
        let mut axes = axes.to_vec();
        if work == Work::Elementwise {
            operands.mapped = operands.per_result.clone();
            for axis in axes.iter_mut().filter(|axis| axis.reduced) {
                let is_visited = matches!(first.kind, StageKind::PerPoint);
                *axis = Axis { len: if is_visited { axis.len } else { SymbolicSize::ONE }, reduced: false };
            }
        } else {
            operands.mapped = reductions().flat_map(|(map, _)| map.operands()).map(strides).collect();
            operations += if work == Work::Reduce { 0 } else { operands.mapped.len() };
        }
        let elementwise = || Traits::elementwise(self.operands[leader].ty.size(), first.function.function.widest());
        Problem {
            input: strides(leader),
            output: first
                .outputs
                .first()
                .map_or_else(|| vec![SymbolicSize::ZERO; axes.len()], |&output| strides(output)),
            axes,
            bounds: bounds.to_vec(),
            is_dynamic,
            operands,
            memory_order: self.order == Order::Memory,
            work,
            traits: reductions()
                .map(|(_, reducer)| reducer.traits())
                .reduce(Traits::followed_by)
                .unwrap_or_else(elementwise),
            operations,
        }
    }

    /// The stage that stores the results of rows without elements. `None` if the program has no results.
    pub fn stage_for_empty_rows(&self) -> Option<Stage> {
        let mut outputs = Vec::new();
        let function = Bound::new(|tracer| {
            let (mut row_values, mut results) = (FxHashMap::default(), Vec::new());
            let is_per_row = |stage: &&Stage| !matches!(stage.kind, StageKind::PerPoint) && !self.is_per_block(stage);
            for stage in self.stages.iter().filter(is_per_row) {
                let known = |source| match (source, stage.reduction()) {
                    (Source::StateWord(word), Some((_, reducer))) => {
                        Some(tracer.graph.constant(reducer.identity[word]))
                    }
                    (Source::Operand(number), _) => row_values.get(&number).copied(),
                    _ => None,
                };
                let mut values = stage.function.call_with(tracer, known).into_iter();
                for &number in &stage.outputs {
                    let own = values.by_ref().take(self.operands[number].words);
                    if self.operands[number].is_buffer() {
                        outputs.push(number);
                        results.extend(own);
                    } else {
                        row_values.extend(own.map(|value| (number, value)));
                    }
                }
            }
            results
        });
        (!outputs.is_empty()).then_some(Stage { kind: StageKind::PerRow, function, outputs })
    }
}

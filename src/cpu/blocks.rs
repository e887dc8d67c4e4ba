//! Stages that work on the blocks of rows.
//!
//! Such a stage is planned as an ordinary one over two further axes, which take the place of the reduced ones: the
//! blocks of a row, and the elements of a block. It runs once for a row's whole blocks, and once for a shorter last one.
//! That needs each operand to step evenly along the row. Where one does not, its values go through scratch first.

use foldsmith_balancer::{Axis, BLOCK, SymbolicSize};
use foldsmith_jit::scalar::{Bound, Source, Type};

use super::keep::at_each_point_mut;
use crate::program::{Operand, Program, Stage, StageKind, Storage};

/// Whether `stage` must be planned over blocks.
pub(super) fn works_on_blocks(program: &Program, stage: &Stage) -> bool {
    program.is_per_block(stage) || !program.block_values_of(stage).is_empty()
}

/// The axes of a tile, with its rows cut into `blocks` blocks of `len` elements.
pub(super) fn axes_of_blocks(tile: &[Axis], blocks: SymbolicSize, len: SymbolicSize) -> Vec<Axis> {
    let rows =
        tile.iter().map(|&axis| if axis.reduced { Axis { len: SymbolicSize::ONE, reduced: false } } else { axis });
    rows.chain([Axis { len: blocks, reduced: false }, Axis { len, reduced: true }]).collect()
}

/// The step from each element of a row to the next, if that is always the same.
pub(super) fn step_along_rows(axes: &[Axis], strides: &[SymbolicSize]) -> Option<SymbolicSize> {
    let mut inwards = axes.iter().zip(strides).rev().filter(|(axis, _)| axis.reduced && axis.len != SymbolicSize::ONE);
    let Some((innermost, &step)) = inwards.next() else { return Some(SymbolicSize::ZERO) };
    let span =
        inwards.try_fold(step.times(innermost.len), |span, (axis, &own)| (own == span).then(|| span.times(axis.len)));
    span.map(|_| step)
}

/// The strides along the two further axes, for an operand with this step along its rows.
pub(super) fn strides_of_blocks(step: SymbolicSize) -> [SymbolicSize; 2] {
    [step.times(SymbolicSize::constant(BLOCK as isize)), step]
}

/// Returns `stage`, after the stages that move to scratch whatever would keep it from being planned. `point_value`
/// describes an operand in scratch.
pub(super) fn through_scratch(
    program: &mut Program,
    mut stage: Stage,
    point_value: impl Fn(Type) -> Operand,
) -> Vec<Stage> {
    let (axes, block_values) = (program.space.for_planning().0, program.block_values_of(&stage));
    let steps_evenly = |&number: &usize| {
        let operand = &program.operands[number];
        operand.storage == Storage::BlockValue || step_along_rows(&axes, &operand.strides).is_some()
    };
    let (is_even, is_per_block) =
        (stage.touched_at_each_point().iter().all(steps_evenly), program.is_per_block(&stage));
    let fits_blocks = is_even && (is_per_block || stage.reduction().is_none());
    let read = |numbers: &[usize]| {
        Bound::new(|tracer| {
            numbers.iter().map(|&own| tracer.get(Source::Operand(own), program.operands[own].ty)).collect()
        })
    };
    let mut moved = Vec::new();
    if !fits_blocks && !block_values.is_empty() {
        moved.push(read(&block_values));
    }
    let mut stages = Vec::new();
    let mut store = |values: Bound, user: &mut Bound| {
        let first = program.operands.len();
        program.operands.extend(values.function.result_types().into_iter().map(&point_value));
        *user = user.reusing(&values, |position| Some(Source::Operand(first + position)));
        stages.push(Stage {
            kind: StageKind::PerPoint,
            function: values,
            outputs: (first..program.operands.len()).collect(),
        });
    };
    if let Some(function) = at_each_point_mut(&mut stage) {
        moved.into_iter().for_each(|block_values| store(block_values, function));
        if is_per_block && !is_even {
            store(function.clone(), function);
        }
    }
    stages.into_iter().chain([stage]).collect()
}

//! Decides which of a program's stages share their launches, and plans those launches.
//!
//! If a workgroup or a cluster can hold whole rows, all stages run in one launch. Otherwise each stage has launches of
//! its own, and leaves its row values in scratch. Block values never leave the registers: each launch that needs some
//! runs their stage itself.

use foldsmith_balancer::grid::{Arrangement, Device, Grid, Layout};
use foldsmith_balancer::{Problem, Tuple, Work};

use crate::program::{Program, Stage, StageKind};

/// Stages that share their launches.
pub(super) struct Part {
    pub stages: Vec<Stage>,
    /// The operand whose strides decide the launches.
    pub leader: usize,
    pub grid: Grid,
}

/// `device.alignment` is that of the inputs, in bytes.
pub(super) fn plan_parts(program: &Program, device: Device) -> Vec<Part> {
    let (whole, whole_device, leader) = problem(program, &program.stages, device);
    let grid = Grid::new(&whole, whole_device);
    let is_per_row = |stage: &Stage| matches!(stage.kind, StageKind::PerRow);
    if program.stages.len() == 1 || (grid.launches.len() == 1 && !program.stages.iter().any(is_per_row)) {
        return vec![Part { stages: program.stages.clone(), leader, grid }];
    }
    let part = |stage: &Stage| {
        let needed = program.block_values_of(stage);
        let of_blocks = program.stages.iter().filter(|own| own.outputs.iter().any(|output| needed.contains(output)));
        let stages: Vec<Stage> = of_blocks.chain([stage]).cloned().collect();
        let follows_blocks = stages.len() > 1 || program.window.is_some();
        // Down columns, a thread then loads its row values once for all its points, and not again for each.
        let Layout { arrangement, columns, nested, .. } = grid.launches[0].layout;
        let is_down_columns = arrangement == Arrangement::Columns && columns > 1 && nested.is_none();
        if (follows_blocks || is_down_columns) && matches!(stage.kind, StageKind::PerPoint) {
            return Part { stages, leader, grid: Grid::without_merging(&whole, whole_device) };
        }
        let (mut own, device, leader) = problem(program, &stages[stages.len() - 1..], device);
        if stages.len() > 1 {
            // The blocks must be those of the order, even if this stage's reducer could take others.
            (own.traits.exact, own.traits.idempotent, own.work) = (false, false, Work::MapAndReduce);
            own.operands.mapped.clone_from(&whole.operands.mapped);
        }
        Part { stages, leader, grid: Grid::new(&own, device) }
    };
    program.stages.iter().filter(|stage| !program.is_per_block(stage)).map(part).collect()
}

/// The problem of running `stages` together, the device as its planner must see it, and its leader.
fn problem(program: &Program, stages: &[Stage], device: Device) -> (Problem, Device, usize) {
    let (axes, bounds) = program.space.for_planning();
    let mut problem = program.problem(stages, &axes, &bounds, program.space.has_dynamic_axes());
    let (first, leader_number) = (&stages[0], program.leader(&stages[0]));
    let leader = &program.operands[leader_number];

    // Each thread finds its own window and block values.
    let of_blocks = stages.iter().filter(|stage| program.is_per_block(stage));
    let in_each_thread = program.window.iter().map(|window| &window.ends).chain(of_blocks);
    let read = in_each_thread.flat_map(|stage| stage.function.operands());
    problem.operands.mapped.extend(read.map(|number| program.operands[number].strides.clone()));

    let positions = program.gathers.iter().flat_map(|gather| gather.distance.operands());
    problem.operands.per_result.extend(positions.map(|number| program.operands[number].strides.clone()));

    // The planner sizes a thread's work by the bytes of an element. So count, as one element, the values of all
    // arrays that are not broadcast against the leader: each of them takes registers.
    let touched = if first.reduction().is_some() { first.touched_at_each_point() } else { first.touched().collect() };
    let streamed = touched.into_iter().map(|number| &program.operands[number]);
    let bytes: usize = streamed
        .filter(|operand| operand.is_buffer() && operand.is_as_large_as(leader))
        .map(|operand| operand.ty.size())
        .sum();
    // Two passes hold the elements and what is made of them, and a write needs room besides.
    let crowding = if problem.work == Work::ReduceAndRevisit && problem.traits.passes > 1 { 2 } else { 1 };
    problem.traits.element =
        Tuple { words: crowding * (bytes / leader.ty.size()).max(1), word_bytes: leader.ty.size() };
    let of_rows = stages.iter().filter(|stage| !program.is_per_block(stage));
    let functions = of_rows.filter_map(Stage::reduction).map(|(map, _)| map);
    problem.traits.element_cost += functions
        .chain(first.reduction().is_none().then_some(&first.function))
        .map(|own| own.function.cost())
        .sum::<usize>();

    // A row that is taken from its window's start is not aligned, and lies unlike its neighbours.
    let is_rotated = program.window.as_ref().is_some_and(|window| window.moves_blocks);
    let alignment = if is_rotated { 1 } else { (device.alignment / leader.ty.size()).max(1) };
    (problem, Device { alignment, rows_lie_alike: !is_rotated, ..device }, leader_number)
}

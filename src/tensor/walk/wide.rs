//! Wide columns. Each lane of a block is a sweep over the tile, and lanes are taken in the order in which they join.

use foldsmith_balancer::LANES;
use foldsmith_balancer::tuning::{COLUMN_AHEAD_BYTES, SHORT_SWEEP_BYTES, STREAMS};
use foldsmith_jit::loops::{Arguments, Field, Role, Stream};

use super::stage::{Chunk, Stage};
use crate::tensor::recipe::KernelId;

/// Every `step`th element of a block, from `first` on: `count` in all.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub first: usize,
    pub step: usize,
    pub count: usize,
}

impl Stage<'_> {
    pub fn wide(&self, chunk: &Chunk, arguments: &mut Arguments) -> Stream {
        let (facts, bytes) = (self.facts_of_one_block(chunk), self.kernels.element_bytes);
        let tiled = |buffer: Stream| buffer.stepping(1, facts.y_step);
        let states = tiled(self.level(chunk.level));
        arguments.tile(chunk.tile.rows(), chunk.tile.columns()).stream(Role::Extra, facts);
        for (number, pass) in self.kernels.passes.iter().enumerate() {
            let folds = tiled(self.level(self.fold_level(chunk, number)));
            arguments.stream(Role::Context, tiled(self.context(number)));
            let lanes = if self.kernels.is_exact { 1 } else { LANES / pass.streams };
            for_each_lane(lanes.min(chunk.len), 0, 1, (0, 0), &mut |first, (height, joins)| {
                let lane = Lane { first, step: lanes, count: (chunk.len - first).div_ceil(lanes) };
                // The lanes come in bit-reversed order, and after the last the next matrix usually follows.
                let next = (first.reverse_bits() | usize::MAX >> lanes.ilog2())
                    .checked_add(1)
                    .map_or(chunk.len, usize::reverse_bits);
                let to_next = (next as i64 - first as i64) * chunk.elements.source_step * bytes as i64;
                let is_short = pass.streams > 1 && chunk.tile.columns() * bytes < SHORT_SWEEP_BYTES;
                arguments.field(Field::Ahead, if is_short { to_next } else { COLUMN_AHEAD_BYTES as i64 });
                let top = Stream { base: folds.base + (height * self.plan.memory.stack_step) as i64, ..folds };
                self.chain(pass.fold, chunk.elements, lane, STREAMS, (top, joins), arguments);
            });
            self.close(number, arguments, folds, tiled(self.context(number + 1)), states);
        }
        states
    }

    /// Folds a lane of the tile in `arguments`, at most `streams` rows at a time, at the level `top` of the stack. Then
    /// joins `joins` levels below to it.
    pub fn chain(
        &self,
        kernel: KernelId,
        elements: Stream,
        lane: Lane,
        streams: usize,
        (top, joins): (Stream, usize),
        arguments: &mut Arguments,
    ) {
        let stack_step = self.plan.memory.stack_step as i64;
        let each = if lane.count > streams { lane.count.div_ceil(lane.count.div_ceil(streams)) } else { streams };
        arguments.field(Field::StackStep, stack_step).field(Field::PositionStep, lane.step as i64);
        let mut done = 0;
        loop {
            let (count, position) = (each.min(lane.count - done), (lane.first + done * lane.step) as i64);
            let is_last = done + count == lane.count;
            let joins = if is_last { joins as i64 } else { 0 };
            let sources = Stream {
                source_step: lane.step as i64 * elements.source_step,
                ..elements.skip(position * elements.source_step)
            };
            arguments
                .field(Field::Count, count as i64)
                .field(Field::Position, position)
                .field(Field::Resume, done as i64)
                .field(Field::Joins, joins);
            self.task.call(
                kernel,
                arguments
                    .stream(Role::Input, sources)
                    .stream(Role::Output, Stream { base: top.base - joins * stack_step, ..top }),
            );
            if is_last {
                return;
            }
            done += count;
        }
    }
}

/// Visits the lanes `first`, `first + step`, ... below `lanes` so that a stack folds them by halves. Each comes with the
/// height of the stack under it, and how many of those levels it completes.
fn for_each_lane(
    lanes: usize,
    first: usize,
    step: usize,
    (height, joins): (usize, usize),
    visit: &mut impl FnMut(usize, (usize, usize)),
) {
    if first + step >= lanes {
        return visit(first, (height, joins));
    }
    for_each_lane(lanes, first, 2 * step, (height, 0), visit);
    for_each_lane(lanes, first + step, 2 * step, (height + 1, joins + 1), visit);
}

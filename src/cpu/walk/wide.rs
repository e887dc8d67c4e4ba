//! Wide columns. Each lane of a block is a sweep over the tile, and lanes are taken in the order in which they join.

use arrayvec::ArrayVec;
use foldsmith_balancer::tuning::{DIRECT_SOURCES, NARROW_ROW_BYTES, SHORT_SWEEP_BYTES, STREAMS};
use foldsmith_balancer::{LANES, share};
use foldsmith_jit::loops::{Arguments, Field, Role, Stream};

use foldsmith_jit::reducer::looked_at;

use super::tier::{Chunk, Tier};
use crate::cpu::KernelId;
use crate::cpu::kernels::PassKernels;

/// Every `step`th element of a block, from `first` on: `count` in all.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub first: usize,
    pub step: usize,
    pub count: usize,
    pub in_any_order: bool,
}

impl Tier<'_> {
    pub fn wide(&self, chunk: &Chunk, arguments: &mut Arguments) -> Stream {
        let (block_info, tile) = (self.info_of_one_block(chunk), [chunk.tile.rows(), chunk.tile.columns()]);
        let tiled = |buffer: Stream| buffer.stepping(1, block_info.y_step);
        let states = tiled(self.level(chunk.level));
        arguments.tile(tile[0], tile[1]).stream(Role::Extra, block_info);
        let context = |number| tiled(self.context(number));
        let folds = |number| tiled(self.level(self.fold_level(chunk, number)));
        self.run_passes(
            (states, tile),
            arguments,
            context,
            |number, arguments| {
                arguments.stream(Role::Context, context(number));
                self.fold_wide(chunk, &self.kernels.passes[number], folds(number), arguments);
            },
            |number, output, arguments| {
                self.close(number, arguments.stream(Role::Context, context(number)), folds(number), output);
            },
        );
        states
    }

    /// Folds the chunk's block into `folds`, a lane at a time.
    fn fold_wide(&self, chunk: &Chunk, pass: &PassKernels, folds: Stream, arguments: &mut Arguments) {
        let bytes = self.kernels.element_bytes;
        let lanes = if self.kernels.is_exact { 1 } else { LANES / pass.streams };
        let len = looked_at(chunk.len, pass.is_sampled);
        let further: ArrayVec<Stream, DIRECT_SOURCES> = self.further(chunk).collect();
        for_each_lane(lanes.min(len), 0, 1, (0, 0), &mut |first, (height, joins)| {
            let lane = Lane {
                first,
                step: lanes,
                count: (len - first).div_ceil(lanes),
                in_any_order: self.kernels.is_exact && pass.position.is_none(),
            };
            // The lanes come in bit-reversed order, and after the last the next matrix usually follows.
            let next = (first.reverse_bits() | usize::MAX >> lanes.ilog2())
                .checked_add(1)
                .map_or(chunk.len, usize::reverse_bits);
            let to_next = (next as i64 - first as i64) * chunk.elements.source_step * bytes as i64;
            let short = if pass.streams > 1 { SHORT_SWEEP_BYTES } else { NARROW_ROW_BYTES };
            let aims_at_next = lanes > 1 && (self.kernels.stages_in_l2 || chunk.tile.columns() * bytes < short);
            arguments.field(Field::Ahead, if aims_at_next { to_next } else { self.kernels.ahead as i64 });
            let top = Stream { base: folds.base + (height * self.plan.memory.stack_step) as i64, ..folds };
            self.chain(pass.fold, (chunk.elements, &further), lane, STREAMS, (top, joins), arguments);
        });
    }

    /// Folds a lane of the tile in `arguments`, at most `streams` rows at a time, at the level `top` of the stack. Then
    /// joins `joins` levels below to it.
    pub fn chain(
        &self,
        kernel: KernelId,
        (elements, further): (Stream, &[Stream]),
        lane: Lane,
        streams: usize,
        (top, joins): (Stream, usize),
        arguments: &mut Arguments,
    ) {
        let stack_step = self.plan.memory.stack_step as i64;
        let calls = if lane.count > streams { lane.count.div_ceil(streams) } else { 1 };
        // Where the order is free, each call reads the rows just after the last one's, which continues its streams.
        let step = (lane.step * if lane.in_any_order { calls } else { 1 }) as i64;
        arguments.field(Field::StackStep, stack_step).field(Field::PositionStep, step);
        for call in 0..calls {
            let part = if calls > 1 { share(lane.count, calls, call) } else { 0..lane.count };
            let position = (lane.first + lane.step * if lane.in_any_order { call } else { part.start }) as i64;
            let joins = if call + 1 == calls { joins as i64 } else { 0 };
            let sources =
                |all: &Stream| Stream { source_step: step * all.source_step, ..all.skip(position * all.source_step) };
            arguments.field(Field::Count, part.len() as i64).field(Field::Position, position);
            arguments
                .field(Field::Resume, call as i64)
                .field(Field::Joins, joins)
                .stream(Role::Input, sources(&elements));
            arguments.stream(Role::Output, Stream { base: top.base - joins * stack_step, ..top });
            self.task.call_with_further(kernel, arguments, further.iter().map(sources));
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

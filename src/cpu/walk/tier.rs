//! What all walks share: fetching elements, the tree over chunks, closing passes and delivering results.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use foldsmith_balancer::tuning::{L1_WAY_BYTES, STREAMS};
use foldsmith_balancer::{self as balancer, Dim, Walk};
use foldsmith_jit::loops::{Arguments, Field, Role, Stream, Transpose};
use foldsmith_jit::scalar::Source;

use super::along::RowBatch;
use super::block_info::{Blocks, all_decided};
use super::tiles::{Origin, POINT, Span, Tile, for_each_region, for_each_tile, input_offset, join_spans, row_major};
use super::{Callee, Task};
use crate::cpu::kernels::{Emit, TierKernels, Unretried};
use crate::cpu::{KernelId, Scales};

/// Where results go, and the kernel that puts them there.
#[derive(Clone, Copy)]
pub(super) struct Sink<'a> {
    pub emit: &'a Emit,
    pub stream: Stream,
}

/// One tier, in one task.
pub(super) struct Tier<'a> {
    pub task: &'a Task<'a>,
    number: usize,
    pub plan: &'a balancer::Tier,
    pub kernels: &'a TierKernels,
    pub limits: balancer::Tile,
    /// What the buffer of block info describes, if that is one block for each point of a tile.
    pub info_written: Cell<Option<Blocks>>,
}

/// Up to a chunk of the run, for each point of a tile.
pub(super) struct Chunk<'a> {
    pub tile: &'a Tile,
    /// Its `source_step` leads along the run.
    pub elements: Stream,
    /// The position of its first element in the run.
    pub start: usize,
    pub len: usize,
    /// The index of the first element of the tile's first point, and the step from each element to the next.
    pub first_index: i64,
    pub index_step: i64,
    /// The level of the stack that the chunk's states go to. Those above are free.
    pub level: usize,
}

impl Task<'_> {
    #[inline]
    pub(super) fn tier(&self, number: usize) -> Tier<'_> {
        let run = self.run;
        Tier {
            task: self,
            number,
            plan: &run.phase.tiers[number],
            kernels: &run.kernels.tiers[number],
            limits: run.schedule.tiles[number],
            info_written: Cell::new(None),
        }
    }
}

impl Tier<'_> {
    /// Reduces `range` of the run, which is a subtree of its order, for every point of `region`.
    pub fn produce(&self, region: &[Span], origin: Origin, range: Range<usize>, sink: Sink) {
        if let Some(kernels) = &self.kernels.transposed_store {
            return self.store_transposed(kernels, region, origin, sink);
        }
        let limits = [self.limits.x, self.most_rows(region)];
        // Holds the context and block info of the last pass, for a sink that also does the closing.
        let mut arguments = Arguments::default();
        for_each_tile(region, [self.plan.x, self.plan.y], limits, origin, &mut |tile| {
            // Tiles of a pack can be tiny, so they take the shortest way.
            let states = match self.plan.walk {
                Walk::Pack if !self.kernels.reads_far_rows => tile.in_input(self.task.run.input),
                Walk::Pack => {
                    let rows = RowBatch {
                        elements: tile.in_input(self.task.run.input),
                        count: tile.rows(),
                        len: tile.columns(),
                    };
                    arguments.field(Field::Ahead, rows.ahead(self.kernels.ahead, self.kernels.element_bytes));
                    rows.elements
                }
                _ => self.reduce(tile, range.clone(), 0, &mut arguments),
            };
            arguments.tile(tile.rows(), tile.columns()).stream(Role::Input, states);
            let fits = |shape: &Transpose| tile.rows() >= shape.rows && tile.columns() >= shape.columns;
            let transpose = self.kernels.transpose.as_ref().filter(|(_, shape)| fits(shape));
            let output = tile.in_output(sink.stream);
            match &self.kernels.unretried {
                Some(kernels) => self.emit_unrolled(kernels, tile, sink.emit, output, &mut arguments),
                None => self.task.emit(transpose.map_or(sink.emit, |(emit, _)| emit), output, tile, &mut arguments),
            }
        });
    }

    /// Reduces the elements in `arguments`, and repeats that with scales only if some block of the tile is out of range.
    fn emit_unrolled(&self, kernels: &Unretried, tile: &Tile, emit: &Emit, output: Stream, arguments: &mut Arguments) {
        let mut store = |states: Stream, retried: &Emit| {
            self.task.emit(&kernels.store, states, tile, arguments);
            let size = [tile.rows(), tile.columns()];
            self.if_out_of_range(&kernels.scales, states, size, || self.task.emit(retried, states, tile, arguments));
        };
        let Some(retried) = &kernels.store_retried else { return store(output, emit) };
        let staged = self.level(0).stepping(1, self.plan.row_pitch(tile.columns()) as i64);
        store(staged, retried);
        arguments.stream(Role::Input, staged);
        self.task.emit(emit, output, tile, arguments);
    }

    /// A transposing pack fills a line of each row in several visits, so the lines of all rows must fit in their sets of L1.
    #[inline]
    fn most_rows(&self, region: &[Span]) -> usize {
        let Some((_, shape)) = self.kernels.transpose else { return self.limits.y };
        let rows = region.iter().find(|span| Some(span.id) == self.plan.y);
        let pitch = rows.map_or(1, |rows| rows.dim.output.unsigned_abs() * self.kernels.element_bytes);
        let sets = L1_WAY_BYTES >> (pitch | L1_WAY_BYTES).trailing_zeros();
        self.limits.y.min((STREAMS * sets).max(shape.rows))
    }

    /// Leaves the states of `range` at `level` of the stack, and returns how they lie there. A tier that is all in its
    /// sink's kernel returns the elements.
    fn reduce(&self, tile: &Tile, range: Range<usize>, level: usize, arguments: &mut Arguments) -> Stream {
        if range.len() > self.limits.chunk && self.task.run.is_decided.load(Relaxed) {
            // Another unit has settled the result. This one must still leave some state, and one block gives that.
            return self.reduce(
                tile,
                range.start..range.start + self.plan.block.min(self.limits.chunk),
                level,
                arguments,
            );
        }
        if range.len() > self.limits.chunk {
            let middle = range.start + range.len().next_power_of_two() / 2;
            let earlier = self.reduce(tile, range.start..middle, level, arguments);
            if self.is_decided(tile, earlier) {
                return earlier;
            }
            let later = self.reduce(tile, middle..range.end, level + 1, arguments);
            self.task.combine(self.merge(), tile.rows(), tile.columns(), earlier, later);
            return earlier;
        }
        if let Some(band) = &self.plan.band {
            return self.in_bands(band, tile, range, level, arguments);
        }
        let elements = if self.plan.fed {
            self.in_place(tile, &range).unwrap_or_else(|| self.feed(tile, range.clone()))
        } else {
            let source_step = self.innermost().input as i64;
            Stream { source_step, ..tile.in_input(self.task.run.input).skip(range.start as i64 * source_step) }
        };
        let chunk = self.chunk(tile, range, elements, level);
        match self.plan.walk {
            Walk::Along => self.along(&chunk, arguments),
            Walk::Wide => self.wide(&chunk, arguments),
            Walk::Narrow => self.narrow(&chunk, arguments),
            Walk::Direct => {
                if self.plan.is_positional() {
                    let first_index =
                        Stream::counting(chunk.first_index).stepping(tile.x.index as i64, tile.y.index as i64);
                    arguments
                        .stream(Role::Extra, first_index)
                        .stream(Role::Context, Stream::counting(chunk.index_step));
                }
                arguments.field(Field::Ahead, self.kernels.ahead as i64);
                chunk.elements
            }
            Walk::Pack => chunk.elements,
        }
    }

    /// The elements of `range`, with their indices. However many dimensions a run has, its indices change evenly.
    #[inline]
    pub fn chunk<'t>(&self, tile: &'t Tile, range: Range<usize>, elements: Stream, level: usize) -> Chunk<'t> {
        let index_step = self.innermost().index as i64;
        let first_index = tile.origin.index + range.start as i64 * index_step;
        Chunk { tile, elements, start: range.start, len: range.len(), first_index, index_step, level }
    }

    /// The streams of the words of the chunk's elements that come after the leader's, laid out like [`Chunk::elements`].
    #[inline]
    pub fn further(&self, chunk: &Chunk) -> impl ExactSizeIterator<Item = Stream> {
        let call = self.task.run.call;
        self.kernels.further.iter().map(move |&source| match source {
            Source::Operand(number) => {
                let source_step = self.innermost().step_through(&call.operands[number].strides).at(call.shape) as i64;
                Stream {
                    source_step,
                    ..self.task.operand_in(chunk.tile, number).skip(chunk.start as i64 * source_step)
                }
            }
            Source::Uniform(number) | Source::UserScalar(number) => {
                Stream { base: call.uniforms + (number * size_of::<u64>()) as i64, ..Stream::default() }
            }
            Source::StateWord(_) => unreachable!("a map has no state"),
        })
    }

    #[inline]
    fn innermost(&self) -> &Dim {
        self.run().last().unwrap_or(&POINT)
    }

    /// Whether no further element can change a result of the tile, given its `states` so far.
    fn is_decided(&self, tile: &Tile, states: Stream) -> bool {
        let (Some(decided), Callee::Module(_), run) = (self.kernels.decided, self.task.run.call.callee, self.task.run)
        else {
            return false;
        };
        if run.is_decided.load(Relaxed) {
            return true;
        }
        let is_decided = all_decided(states, [tile.rows(), tile.columns()], decided);
        if is_decided && run.schedule.results == 1 {
            run.is_decided.store(true, Relaxed);
        }
        is_decided
    }

    pub fn run(&self) -> &[Dim] {
        &self.task.run.schedule.dims[self.plan.run.clone()]
    }

    /// The elements of `range` where they lie, if that is side by side as a pack would leave them.
    fn in_place(&self, tile: &Tile, range: &Range<usize>) -> Option<Stream> {
        let (row, outer) = self.run().split_last()?;
        let (width, is_copied) = (row.len as usize, !self.plan.over_states && !self.kernels.is_mapped);
        if !is_copied || self.plan.walk != Walk::Along || row.input != 1 || range.start % width + range.len() > width {
            return None;
        }
        let offset = input_offset(outer, range.start / width) + (range.start % width) as i64;
        Some(Stream { source_step: 1, ..tile.in_input(self.task.run.input).skip(offset) })
    }

    /// Has the tier before write the elements of `range` for every point of the tile.
    pub fn feed(&self, tile: &Tile, range: Range<usize>) -> Stream {
        let len = range.len() as isize;
        let (step, x_step) = if self.plan.walk == Walk::Along { (1, len) } else { (tile.x.len, 1) };
        let y_step = len * tile.x.len;
        let buffer = self.task.buffer(self.plan.memory.feed);

        let (inner, sink) = self.feeder(buffer);
        let inner_len = inner.plan.run_len(&self.task.run.schedule.dims);
        let run = row_major(self.run(), step, |dim, output| Dim { output, ..dim });
        let origin = Origin { output: -(range.start as i64) * step as i64, ..tile.origin };
        for_each_region(&run, self.plan.run.start, range, origin, |region, origin| {
            for (id, dim, output) in [(self.plan.y, tile.y, y_step), (self.plan.x, tile.x, x_step)] {
                region.extend(id.map(|id| Span { id, dim: Dim { output, ..dim } }));
            }
            join_spans(region, &inner.plan.joined, &self.task.run.schedule.dims);
            inner.produce(region, origin, 0..inner_len, sink);
        });
        Stream { source_step: step as i64, ..buffer.stepping(x_step as i64, y_step as i64) }
    }

    /// The tier before, and the sink that has it write to `buffer`.
    pub fn feeder(&self, buffer: Stream) -> (Tier<'_>, Sink<'_>) {
        let inner = self.task.tier(self.number - 1);
        let emit = inner.kernels.emit.as_ref().expect("an inner tier has an emit");
        (inner, Sink { emit, stream: buffer })
    }

    pub fn merge(&self) -> KernelId {
        self.kernels.merge.expect("a run of several blocks has a merge")
    }

    /// A level of the stack.
    #[inline]
    pub fn level(&self, level: usize) -> Stream {
        let bottom = self.task.buffer(self.plan.memory.stack);
        Stream { base: bottom.base + (level * self.plan.memory.stack_step) as i64, ..bottom }
    }

    /// The level that the folds of pass `number` go to: the chunk's own, unless closing is to put the states there.
    #[inline]
    pub fn fold_level(&self, chunk: &Chunk, number: usize) -> usize {
        chunk.level + usize::from(self.kernels.passes[number].close.is_some())
    }

    /// The buffer with the context of pass `number`.
    #[inline]
    pub fn context(&self, number: usize) -> Stream {
        self.task.buffer(self.plan.memory.contexts[number % 2])
    }

    /// Runs all passes over a tile of blocks, whose `states` lie as `tile` rows and columns.
    ///
    /// `fold(number, _)` folds a pass, and `close(number, output, _)` closes it. `context(number)` is a pass's context.
    #[inline]
    pub fn run_passes(
        &self,
        (states, tile): (Stream, [usize; 2]),
        arguments: &mut Arguments,
        context: impl Fn(usize) -> Stream,
        fold: impl Fn(usize, &mut Arguments),
        close: impl Fn(usize, Stream, &mut Arguments),
    ) {
        let (last, last_pass) = (self.kernels.passes.len() - 1, self.kernels.passes.last().expect("there is a pass"));
        let last_plain = last - usize::from(last_pass.scales.is_some());
        for number in 0..last_plain {
            fold(number, arguments);
            close(number, context(number + 1), arguments);
        }
        fold(last_plain, arguments);
        match &last_pass.scales {
            None => close(last, states, arguments),
            // What a retry takes as its context is already the state of a block in range.
            Some(scales) if last_pass.close.is_some() => {
                close(last_plain, states, arguments);
                self.if_out_of_range(scales, states, tile, || {
                    close(last_plain, context(last), arguments);
                    fold(last, arguments);
                    close(last, states, arguments);
                });
            }
            Some(scales) => {
                close(last_plain, context(last), arguments);
                self.if_out_of_range(scales, context(last), tile, || fold(last, arguments));
                close(last, states, arguments);
            }
        }
    }

    #[inline]
    fn if_out_of_range(&self, scales: &Scales, states: Stream, tile: [usize; 2], retry: impl FnOnce()) {
        match self.task.run.call.callee {
            Callee::Recorder(recorder) => recorder.retry(scales, states, tile, retry),
            // SAFETY: a kernel has just written that tile, in scratch that no other task touches.
            Callee::Module(_) if unsafe { scales.are_one(states, tile) } => {}
            Callee::Module(_) => retry(),
        }
    }

    /// Closes pass `number` for the tile, context and block info in `arguments`, unless that is left to the sink.
    #[inline]
    pub fn close(&self, number: usize, arguments: &mut Arguments, folds: Stream, output: Stream) {
        if let Some(close) = self.kernels.passes[number].close {
            self.task.call(close, arguments.stream(Role::Input, folds).stream(Role::Output, output));
        }
    }
}

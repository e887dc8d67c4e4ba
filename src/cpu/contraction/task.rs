//! Takes one tile of a contraction through the blocks of the order.

use std::ops::Range;
use std::ptr;

use arrayvec::ArrayVec;
use foldsmith_balancer::contraction::tuning::{MOST_WORDS, REGISTER_ROWS, SHORT_ROW_BLOCKS};
use foldsmith_balancer::contraction::{Method, PANEL_PITCH, SQUARE, TileTasks, Vectors, WindowLoop};
use foldsmith_balancer::{BLOCK, Columns, LANES};
use foldsmith_jit::loops::{Arguments, Field, Role, Stream};
use foldsmith_jit::reducer::BlockInfo;
use foldsmith_jit::scalar::Scalar;
use smallvec::SmallVec;

use super::pack::pieces;
use super::{MethodKernels, PlannedContraction, SourceOfN};
use crate::cpu::KernelId;
use crate::cpu::kernels::Emit;
use crate::cpu::walk::{StageCall, pairings};

// The positions of the loops in a point.
pub(super) const M: usize = 0;
pub(super) const N: usize = 1;
pub(super) const K: usize = 2;

pub(super) struct Task<'a> {
    planned: &'a PlannedContraction,
    pub method: &'a Method,
    kernels: &'a MethodKernels,
    call: &'a StageCall<'a>,
    tasks: &'a TileTasks,
    /// The address of the seat's own scratch.
    own: i64,
    number: usize,
    /// The tile's points along `m` and `n`.
    points: [Range<usize>; 2],
    /// For each operand: its stream at the first point of the tile's matrix, and its step along each loop.
    operands: SmallVec<[(Stream, [i64; 3]); 24]>,
}

/// A panel and a strip, and their place among those of the tile.
struct Region {
    rows: Range<usize>,
    columns: Range<usize>,
    number: usize,
}

/// One block of a region's elements.
struct Block {
    /// Its place among the blocks of the task.
    number: usize,
    elements: Range<usize>,
    is_last: bool,
    /// The packed values of the region's rows.
    packed_rows: Stream,
}

impl<'a> Task<'a> {
    /// # Safety
    /// As for [`PlannedContraction::run`]. No other thread may use the seat, or write what this task does.
    pub unsafe fn new(
        planned: &'a PlannedContraction,
        call: &'a StageCall<'a>,
        tasks: &'a TileTasks,
        seat: usize,
        number: usize,
    ) -> Self {
        let (plan, (matrix, points)) = (&planned.plan, tasks.tile(number));
        let locate = |operand: usize| {
            let (strides, mut rest) = (&call.operands[operand].strides, matrix as isize);
            let mut offset = plan.loops.origin(strides, call.shape);
            for dim in plan.loops.batch.iter().rev() {
                let len = dim.len.at(call.shape);
                offset += rest % len * dim.step_through(strides).at(call.shape);
                rest /= len;
            }
            let steps = [&plan.loops.m, &plan.loops.n, &plan.loops.k]
                .map(|dim| dim.step_through(strides).at(call.shape) as i64);
            (call.start_of(operand).skip(offset as i64), steps)
        };
        let [first, size] = plan.thread_scratch;
        Self {
            planned,
            method: &plan.methods[tasks.method],
            kernels: &planned.methods[tasks.method],
            call,
            tasks,
            own: call.scratch + (first + seat * size) as i64,
            number,
            points,
            operands: (0..call.operands.len()).map(locate).collect(),
        }
    }

    /// Reduces one subtree of `k`, and finishes the results if that is all of it.
    pub fn reduce(&self, unit: usize) {
        let [rows, columns] = self.points.clone();
        let elements = unit * self.tasks.unit..self.tasks.lens.k.min((unit + 1) * self.tasks.unit);
        if !self.has_windows(WindowLoop::K) {
            let needed = self.needed_columns(rows.clone());
            // Strips start at a whole vector.
            let first = columns.start + (needed.start - columns.start) / self.method.lanes * self.method.lanes;
            return self.reduce_rows(rows, first..needed.end, elements, unit);
        }
        // Only rows whose windows start together have the same blocks.
        let mut first = rows.start;
        while first < rows.end {
            let start = self.window(first).start;
            let end = (first..rows.end).find(|&row| self.window(row).start != start).unwrap_or(rows.end);
            self.reduce_rows(first..end, columns.clone(), self.windows(first..end), unit);
            first = end;
        }
    }

    fn reduce_rows(&self, rows: Range<usize>, columns: Range<usize>, elements: Range<usize>, unit: usize) {
        let (method, strips) = (self.method, self.tasks.tile[1] / self.method.strip);
        let blocks_until = |end: usize| (end - elements.start).div_ceil(BLOCK).max(1);
        let block_until =
            |number: usize, end: usize| elements.start + number * BLOCK..end.min(elements.start + (number + 1) * BLOCK);
        let packed_rows = |place: usize| {
            self.buffer(method.memory.packed[M])
                .skip((place * method.panel.next_multiple_of(SQUARE) * PANEL_PITCH) as i64)
        };
        for blocks in pieces(0..blocks_until(elements.end), method.panel_blocks).filter(|_| !columns.is_empty()) {
            if let (SourceOfN::Packed(packer), Vectors::AlongN) = (&self.kernels.n, method.vectors) {
                self.pack_strips(packer, columns.clone(), block_until(blocks.start, elements.end));
            }
            for (panel, rows) in pieces(rows.clone(), method.panel).enumerate() {
                let end = if self.has_windows(WindowLoop::K) { self.windows(rows.clone()).end } else { elements.end };
                let (blocks, needed) =
                    (blocks.start..blocks.end.min(blocks_until(end)), self.needed_columns(rows.clone()));
                for (place, number) in blocks.clone().enumerate() {
                    self.pack_rows(&self.kernels.pack_m, M, rows.clone(), block_until(number, end), packed_rows(place));
                }
                let is_needed = |(_, own): &(usize, Range<usize>)| own.start < needed.end && needed.start < own.end;
                for (strip, columns) in pieces(columns.clone(), method.strip).enumerate().filter(is_needed) {
                    let region = Region { rows: rows.clone(), columns, number: panel * strips + strip };
                    for (place, number) in blocks.clone().enumerate() {
                        let (elements, is_last) = (block_until(number, end), number + 1 == blocks_until(end));
                        let block = Block { number, elements, is_last, packed_rows: packed_rows(place) };
                        let (strip_len, way_back) = (method.strip as i64, -((place * BLOCK) as i64));
                        let next = match blocks.len() {
                            // A short last block could not prefetch all of the next strip's first one.
                            ..=SHORT_ROW_BLOCKS => [strip_len, 0],
                            _ if number + 1 < blocks.end => [0, BLOCK as i64],
                            _ => [strip_len, way_back],
                        };
                        self.reduce_block(&region, &block, self.side_of_n(&region, &block, strip, next), unit);
                    }
                }
            }
        }
    }

    /// The stream from which the fold reads the side of `n`, and how far ahead it prefetches. `next` is the way to the
    /// first point of a later call, along `n` and `k`.
    fn side_of_n(&self, region: &Region, block: &Block, strip: usize, next: [i64; 2]) -> (Stream, i64) {
        let first = [0, region.columns.start, block.elements.start];
        match (&self.kernels.n, self.method.vectors) {
            (&SourceOfN::Operand(number), Vectors::AlongK) => {
                let stream = self.operand_at(number, first, [K, N]);
                (stream, next[0] * stream.y_step + next[1])
            }
            (&SourceOfN::Operand(number), Vectors::AlongN) => {
                let stream = self.operand_at(number, first, [N, K]);
                (Stream { source_step: LANES as i64 * stream.y_step, ..stream }, 0)
            }
            (SourceOfN::Packed(packer), Vectors::AlongK) => {
                let packed = self.buffer(self.method.memory.packed[N]).stepping(1, PANEL_PITCH as i64);
                self.pack_rows(packer, N, region.columns.clone(), block.elements.clone(), packed);
                (packed, 0)
            }
            (SourceOfN::Packed(_), Vectors::AlongN) => (self.packed_strip(strip), 0),
        }
    }

    /// Folds a block, and merges its states with those that wait for them.
    fn reduce_block(&self, region: &Region, block: &Block, side_of_n: (Stream, i64), unit: usize) {
        let (memory, depth) = (&self.method.memory, block.number.count_ones() as usize);
        let level = |level: usize| {
            let place = if memory.level_step == 0 {
                0
            } else {
                level * memory.level_step + region.number * self.method.region_len()
            };
            self.buffer(memory.states).skip(place as i64)
        };
        match self.planned.close {
            None => self.fold(region, block, side_of_n, level(depth)),
            Some(close) => {
                self.fold(region, block, side_of_n, self.buffer(memory.folds));
                self.close(close, region, block, level(depth));
            }
        }
        let merges = if block.is_last { depth } else { block.number.trailing_ones() as usize };
        for earlier in (depth - merges..depth).rev() {
            self.on_states(self.planned.merge, region, &[level(earlier), level(earlier + 1)], level(earlier));
        }
        match (block.is_last, self.tasks.units) {
            (false, _) => {}
            (true, 1) => self.finish(region, level(0)),
            (true, _) => self.on_states(self.planned.copy, region, &[level(0)], self.partial(region, unit)),
        }
    }

    fn fold(&self, region: &Region, block: &Block, (side_of_n, ahead): (Stream, i64), folds: Stream) {
        let (method, mut arguments) = (self.method, Arguments::default());
        arguments
            .tile(1, region.columns.len())
            .field(Field::Count, block.elements.len() as i64)
            .field(Field::Ahead, ahead);
        arguments.stream(Role::Context, side_of_n).stream(Role::Extra, self.buffer(method.memory.pending));
        arguments.field(Field::StackStep, (method.register_rows * method.strip) as i64);
        for rows in pieces(region.rows.clone(), method.rows_in_a_call(region.rows.len())) {
            let (before, mut lens) = ((rows.start - region.rows.start) as i64, ArrayVec::<i64, REGISTER_ROWS>::new());
            if self.has_windows(WindowLoop::K) {
                let Range { start, end } = block.elements;
                lens.extend(rows.clone().map(|row| (self.window(row).end.clamp(start, end) - start) as i64));
                let [shortest, longest] = [i64::min, i64::max].map(|pick| lens.iter().copied().fold(lens[0], pick));
                arguments.field(Field::Count, shortest).field(Field::LONGEST, longest);
                arguments.stream(Role::Uniforms, words_at(&lens));
            }
            arguments.stream(Role::Input, block.packed_rows.skip(before * PANEL_PITCH as i64));
            arguments.stream(Role::Output, folds.skip(before * folds.y_step));
            self.call(self.kernels.fold[rows.len()].expect("the plan has listed every height"), &arguments);
        }
    }

    fn close(&self, kernel: KernelId, region: &Region, block: &Block, states: Stream) {
        let value = |info: &BlockInfo| match *info {
            BlockInfo::Count(ty) => Scalar::number(ty, block.elements.len() as f64).bits as i64,
            BlockInfo::FirstIndex => block.elements.start as i64,
            BlockInfo::IndexStep => 1,
        };
        let block_info: SmallVec<[i64; 3 * MOST_WORDS]> = self.planned.block_info.iter().map(value).collect();
        let mut arguments = Arguments::default();
        arguments.tile(region.rows.len(), region.columns.len()).stream(Role::Uniforms, words_at(&block_info));
        self.call(
            kernel,
            arguments.stream(Role::Input, self.buffer(self.method.memory.folds)).stream(Role::Output, states),
        );
    }

    /// Merges the states that the tile's units have left, and finishes the results.
    pub fn merge_units(&self) {
        let ([rows, columns], strips) = (self.points.clone(), self.tasks.tile[1] / self.method.strip);
        for (panel, rows) in pieces(rows, self.method.panel).enumerate() {
            for (strip, columns) in pieces(columns.clone(), self.method.strip).enumerate() {
                let region = &Region { rows: rows.clone(), columns, number: panel * strips + strip };
                for (distance, pairs) in pairings(self.tasks.units) {
                    for earlier in (0..pairs).map(|pair| 2 * pair * distance as usize) {
                        let both = [earlier, earlier + distance as usize].map(|unit| self.partial(region, unit));
                        self.on_states(self.planned.merge, region, &both, both[0]);
                    }
                }
                self.finish(region, self.partial(region, 0));
            }
        }
    }

    fn finish(&self, region: &Region, states: Stream) {
        let (first, mut arguments) = ([region.rows.start, region.columns.start, 0], Arguments::default());
        arguments.tile(region.rows.len(), region.columns.len()).stream(Role::Input, states);
        arguments.stream(Role::Output, self.operand_at(self.planned.output, first, [N, M]));
        self.emit(&self.planned.finish, &mut arguments, first, [N, M]);
    }

    /// Calls a kernel on the states of a region.
    fn on_states(&self, kernel: KernelId, region: &Region, inputs: &[Stream], output: Stream) {
        let mut arguments = Arguments::default();
        arguments.tile(region.rows.len(), region.columns.len());
        for (role, &input) in [Role::Input, Role::Context].into_iter().zip(inputs) {
            arguments.stream(role, input);
        }
        self.call(kernel, arguments.stream(Role::Output, output));
    }

    /// Where a unit leaves the states of a region.
    fn partial(&self, region: &Region, unit: usize) -> Stream {
        let (Columns { offset, pitch }, [rows, columns]) = (self.planned.plan.partials, self.tasks.tile);
        let place = (self.number * self.tasks.units + unit) * rows * columns + region.number * self.method.region_len();
        let base = self.call.scratch + offset as i64;
        Stream { base, pitch: pitch as i64, offset: place as i64, ..self.buffer(Columns::default()) }
    }

    fn has_windows(&self, along: WindowLoop) -> bool {
        self.planned.window.is_some_and(|(_, own)| own == along)
    }

    #[inline]
    fn window(&self, row: usize) -> Range<usize> {
        let (window, _) = self.planned.window.expect("the rows have windows");
        let read = |operand: usize| {
            let Stream { base, offset, .. } = self.operand_at(operand, [row, 0, 0], [M, M]);
            // SAFETY: this is the operand's element for a row of the call. The buffer need not be aligned.
            unsafe {
                ptr::with_exposed_provenance::<i32>(base as usize).offset(offset as isize).read_unaligned() as usize
            }
        };
        window.start.map_or(0, read)..read(window.end)
    }

    /// The least range that covers the windows of `rows`.
    fn windows(&self, rows: Range<usize>) -> Range<usize> {
        let cover = |all: Range<usize>, own: Range<usize>| all.start.min(own.start)..all.end.max(own.end);
        rows.map(|row| self.window(row)).reduce(cover).expect("there is a row")
    }

    /// The tile's columns in which some of `rows` have a result to store.
    fn needed_columns(&self, rows: Range<usize>) -> Range<usize> {
        let Range { start, end } = self.points[N];
        let needed = if self.has_windows(WindowLoop::N) { self.windows(rows) } else { start..end };
        needed.start.clamp(start, end)..needed.end.clamp(start, end)
    }

    /// A buffer of the seat's own, with rows as long as a strip.
    #[inline]
    pub(super) fn buffer(&self, Columns { offset, pitch }: Columns) -> Stream {
        Stream { base: self.own + offset as i64, pitch: pitch as i64, ..Stream::default() }
            .stepping(1, self.method.strip as i64)
    }

    /// The packed values of a strip: `y_step` leads to the next lane, and `source_step` to the lane's next element.
    #[inline]
    pub(super) fn packed_strip(&self, strip: usize) -> Stream {
        let (memory, source_step) = (&self.method.memory, self.method.strip as i64);
        let first = self.buffer(memory.packed[N]).skip((strip * LANES * memory.lane_step) as i64);
        Stream { source_step, ..first.stepping(1, memory.lane_step as i64) }
    }

    /// An operand from the point `first` on, with its columns and its rows along these loops.
    #[inline]
    fn operand_at(&self, number: usize, first: [usize; 3], [x, y]: [usize; 2]) -> Stream {
        let (stream, steps) = self.operands[number];
        let distance = first.iter().zip(steps).map(|(&place, step)| place as i64 * step).sum();
        stream.skip(distance).stepping(steps[x], steps[y])
    }

    /// Calls a kernel that reads the program's operands and uniforms, as [`operand_at`](Self::operand_at) finds them.
    #[inline]
    pub(super) fn emit(&self, emit: &Emit, arguments: &mut Arguments, first: [usize; 3], along: [usize; 2]) {
        let further = emit.operands.iter().map(|&number| self.operand_at(number, first, along));
        // SAFETY: see `new`.
        unsafe {
            self.call.callee.call_with_further(
                emit.kernel,
                arguments.stream(Role::Uniforms, self.call.uniform_stream()),
                further,
            )
        }
    }

    #[inline]
    pub(super) fn call(&self, kernel: KernelId, arguments: &Arguments) {
        // SAFETY: see `new`. The plan has booked each buffer for the largest tile.
        unsafe { self.call.callee.call(kernel, arguments.words()) }
    }
}

/// A tuple that is the same for a whole kernel call, with each word in 64 bits.
fn words_at(words: &[i64]) -> Stream {
    Stream { base: words.as_ptr().expose_provenance() as i64, pitch: size_of::<i64>() as i64, ..Stream::default() }
}

//! Takes each tile of rows through the stages.

use std::ops::Range;
use std::ptr;

use arrayvec::ArrayVec;
use foldsmith_balancer::tuning::WINDOW_GROUP_POINTS;
use foldsmith_balancer::{BLOCK, LANES, MAX_DIMS, MAX_RANK, TileSchedule};
use foldsmith_jit::scalar::Type;

use super::{Extent, LAST_BLOCK_LEN, TileStage, TiledStages};
use crate::cpu::Addresses;
use crate::cpu::walk::{Callee, StageCall};
use crate::error::Error;
use crate::pool::{Pool, run_parts};
use crate::program::{Operand, Storage, limits};

/// The values of the variables that stages are planned for.
pub(super) type Variables = ArrayVec<usize, { MAX_RANK + 1 + LAST_BLOCK_LEN }>;

/// Some rows of a tile, and the same part of each.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    /// The first of the rows and their number, along the axis that tiles cut.
    rows: [usize; 2],
    /// The first element and the length of the window, or else of the row.
    window: [usize; 2],
    /// The same for the part of the window that a stage runs on, counted from the window's start.
    part: [usize; 2],
}

impl Piece {
    pub fn of_rows(rows: usize, len: usize) -> Self {
        Self { rows: [0, rows], window: [0, len], part: [0, len] }
    }

    fn within(self, window: Range<usize>) -> Self {
        Self { window: [window.start, window.len()], part: [0, window.len()], ..self }
    }

    /// `None` if that part of the window is empty.
    #[inline]
    pub fn part(self, extent: Extent) -> Option<Self> {
        let [_, len] = self.window;
        let part = match extent {
            Extent::WholeBlocks => [0, len - len % BLOCK],
            Extent::LastBlock => [len - len % BLOCK, len % BLOCK],
            _ => [0, len],
        };
        (part[1] > 0).then_some(Self { part, ..self })
    }

    #[inline]
    pub fn variables(self, shape: &[usize]) -> Variables {
        let [_, len] = self.window;
        shape.iter().copied().chain([self.rows[1], len, len / BLOCK, len % BLOCK]).collect()
    }
}

/// One tile of one call. Only [`TiledStages::run`] makes these, so its caller vouches for all that they touch.
struct TileRun<'a> {
    plan: &'a TiledStages,
    operands: &'a [Operand],
    shape: &'a [usize],
    /// With the scratch of the thread's seat.
    at: Addresses<'a>,
    callee: Callee<'a>,
    /// For each loop over tiles, the innermost first: its axis, and the points before, in and after the tile.
    place: ArrayVec<(usize, [usize; 3]), MAX_DIMS>,
    /// The most threads that may share a stage.
    threads: usize,
    pool: Option<&'a dyn Pool>,
}

impl TiledStages {
    /// # Safety
    /// As for [`CpuCode::run`](crate::cpu::CpuCode::run), with a shape that has no zero.
    pub unsafe fn run(
        &self,
        operands: &[Operand],
        shape: &[usize],
        at: Addresses,
        callee: Callee,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let schedule @ TileSchedule { tiles, threads, worth_waking, .. } = &self.tiles.schedule(shape);
        if (*threads > 1 || self.window.is_some() || !self.gathers.is_empty()) && callee.gives_up() {
            return Ok(());
        }
        let run_tile = |seat: usize, number: usize, pool: Option<&dyn Pool>| {
            let at = Addresses { scratch: at.scratch + (seat * self.seat_bytes) as i64, ..at };
            let (place, threads) = (schedule.place(number).collect(), if *threads > 1 { 1 } else { usize::MAX });
            TileRun { plan: self, operands, shape, at, callee, place, threads, pool }.run(schedule.len_of(number))
        };
        if *threads == 1 {
            return (0..*tiles).try_for_each(|number| run_tile(0, number, pool));
        }
        run_parts(
            pool,
            [*threads, *tiles],
            *worth_waking,
            || callee.suits_this_thread(),
            |seat, number| {
                run_tile(seat, number, None).expect("a walk on one thread fails only by a panic");
            },
        )
    }
}

impl TileRun<'_> {
    fn run(&self, rows: usize) -> Result<(), Error> {
        let (stages, len) = (&self.plan.stages[..], self.plan.row_len.at(self.shape) as usize);
        let whole = Piece::of_rows(rows, len);
        let (positions, stages) = stages.split_at((stages[0].extent == Extent::Positions).into());
        positions.iter().try_for_each(|stage| self.run_stage(stage, whole))?;
        for gather in &self.plan.gathers {
            let variables = whole.variables(self.shape);
            let address =
                |number: usize| self.address(&self.operands[number], self.plan.offsets[number], whole, &variables);
            // SAFETY: see the type. The first stage has stored the distances, which stay within the rows.
            unsafe { gather.run(self.operands, &self.plan.tiles.axes, &variables, address) };
        }
        let Some(ends) = self.plan.window else {
            return stages.iter().try_for_each(|stage| self.run_stage(stage, whole));
        };
        let mut first = 0;
        while first < rows {
            let (count, window) = self.next_group(ends, first..rows, len);
            let group = Piece { rows: [first, count], ..whole };
            for stage in stages {
                let parts = match stage.extent {
                    Extent::OutsideWindow => [0..window.start, window.end..len],
                    _ => [window.clone(), 0..0],
                };
                parts.into_iter().try_for_each(|part| self.run_stage(stage, group.within(part)))?;
            }
            first += count;
        }
        Ok(())
    }

    /// Takes as many of `rows` as can run together, and returns their number and a window that covers theirs. The
    /// stages still mask each row by its own window, so a wider one changes no bit unless it moves the blocks.
    fn next_group(&self, ends: [usize; 2], rows: Range<usize>, len: usize) -> (usize, Range<usize>) {
        // Whole rounds of the lanes need no partial vector.
        let padded = |start: usize, end: usize| start..len.min(start + (end - start).max(1).next_multiple_of(LANES));
        let (mut count, mut kept, mut shared) = (0, 0, None::<Range<usize>>);
        for row in rows {
            let [start, end] = ends.map(|operand| self.row_value(operand, row));
            let own = (start < end).then(|| padded(start, end));
            let (joined, keeps_blocks) = match (&shared, &own) {
                (Some(shared), Some(own)) => {
                    let joined = shared.start.min(own.start)..shared.end.max(own.end);
                    (
                        Some(joined.clone()),
                        joined.len() <= BLOCK || (joined.start, joined.start) == (shared.start, own.start),
                    )
                }
                _ => (shared.clone().or(own.clone()), true),
            };
            let points = (count + 1) * joined.as_ref().map_or(LANES.min(len), Range::len);
            kept += own.map_or(0, |own| own.len());
            let is_worthwhile = points <= self.plan.tiles.most_points && points - kept <= WINDOW_GROUP_POINTS;
            if count > 0 && !(keeps_blocks && is_worthwhile) {
                break;
            }
            (count, shared) = (count + 1, joined);
        }
        (count, shared.unwrap_or(padded(0, 0)))
    }

    /// The start or the end of a row's window.
    #[inline]
    fn row_value(&self, operand: usize, row: usize) -> usize {
        let start = self.at.scratch as usize + self.plan.offsets[operand];
        // SAFETY: the first stage has stored one for each row of the tile, in the seat's own scratch.
        unsafe {
            match self.operands[operand].ty {
                Type::I32 => ptr::with_exposed_provenance::<i32>(start).add(row).read() as usize,
                _ => ptr::with_exposed_provenance::<i64>(start).add(row).read() as usize,
            }
        }
    }

    #[inline]
    fn run_stage(&self, stage: &TileStage, piece: Piece) -> Result<(), Error> {
        let Some(piece) = piece.part(stage.extent) else { return Ok(()) };
        let (variables, offsets) = (piece.variables(self.shape), &self.plan.offsets);
        let mut addresses = ArrayVec::<i64, { limits::OPERANDS }>::new();
        let address = |(operand, &offset)| self.address(operand, offset, piece, &variables);
        addresses.extend(self.operands.iter().zip(offsets).map(address));
        let call = StageCall {
            callee: self.callee,
            operands: self.operands,
            addresses: &addresses,
            shape: &variables,
            uniforms: self.at.uniforms,
            scratch: self.at.scratch + offsets[self.operands.len()] as i64,
            threads: self.threads,
        };
        // SAFETY: see the type. Tiles are disjoint, and each seat has scratch of its own.
        unsafe { stage.planned.run(&call, self.pool) }
    }

    /// An operand's lowest address within `piece`, or the least value of a coordinate there.
    #[inline]
    fn address(&self, operand: &Operand, offset: usize, piece: Piece, variables: &[usize]) -> i64 {
        let (rank, size) = (self.shape.len(), operand.ty.size());
        let stride = |axis: usize| operand.strides[axis].at(variables);
        let in_scratch = |skipped: usize| self.at.scratch + (offset + skipped * size) as i64;
        let in_array = || {
            let past = |axis: usize, before: usize, after: usize| match stride(axis) {
                stride @ ..0 => after * stride.unsigned_abs(),
                stride => before * stride as usize,
            };
            let [first, count] = piece.rows;
            let of_rows = self.place.iter().enumerate().map(|(depth, &(axis, [before, within, after]))| match depth {
                0 => past(axis, before + first, after + within - first - count),
                _ => past(axis, before, after),
            });
            let (start, len) = (piece.window[0] + piece.part[0], self.plan.row_len.at(variables) as usize);
            of_rows.sum::<usize>() + past(rank + 1, start, len - start - piece.part[1])
        };
        match operand.storage {
            Storage::Buffer(buffer) => (self.at.buffers[buffer].1.address + in_array() * size) as i64,
            Storage::Coordinate => in_array() as i64,
            Storage::RowValue => in_scratch(piece.rows[0]),
            Storage::BlockValue => in_scratch(piece.part[0] / BLOCK * stride(rank) as usize),
            Storage::PointValue => in_scratch(piece.part[0]),
        }
    }
}

//! Cuts a program of several stages into tiles of whole rows.
//!
//! All stages run on one tile before any starts on the next, so the later stages find the rows in cache. Each stage is
//! planned as a problem of its own, with the shape of a tile.

use arrayvec::ArrayVec;

use crate::dims::simplify;
use crate::schedule::threads_worth_using;
use crate::tuning::{
    ACROSS_ROW_TILE_BYTES, MOST_TILE_ROWS, OPERATIONS_PER_CYCLE, REVISITED_TILE_BYTES, TRANSPOSED_ROW_TILE_BYTES,
    UNEVEN_TILES_ALLOWANCE, WAKING_CYCLES, WINDOW_GROUP_POINTS, WINDOW_GROUPS, WINDOWED_ROW,
};
use crate::{Axis, Dim, MAX_DIMS, Machine, PADDING, Problem, Strides, SymbolicSize};

/// How the rows of a problem fall into tiles.
#[derive(Clone, Debug)]
pub struct RowTiles {
    /// The axes of one tile. Kept axes that tiles do not span have length 1.
    pub axes: Vec<Axis>,
    /// The bounds of the problem's variables, and then of one more: the length of a tile along the axis that is cut.
    pub bounds: Vec<usize>,
    /// Whether tiles differ in shape, within a call or between calls.
    pub is_dynamic: bool,
    /// The strides of a dense array with a value for each row of a tile.
    pub row_strides: Strides,
    /// The most rows in a tile.
    pub most_rows: usize,
    /// The most points that go through all stages together.
    pub most_points: usize,
    /// Whether only each row's window is reduced. A tile then lies along one axis, and is cut into groups of rows with
    /// about the same window, each of at most `most_points`.
    pub follows_windows: bool,
    /// Whether the elements of a row lie nearer to each other than neighbouring rows do.
    pub are_rows_contiguous: bool,
    /// The most threads that take tiles of their own, and the most that share one tile.
    pub threads: [usize; 2],
    /// The loops over tiles, outermost first, as lengths along axes. The last is the one that is cut.
    loops: Vec<(usize, SymbolicSize)>,
    /// The rows of a tile for each point of the axis that is cut.
    inner_rows: SymbolicSize,
    row_len: SymbolicSize,
    /// The size of an element of the widest array.
    point_bytes: usize,
    point_cycles: f64,
    /// The rows that a tile should have to use its cache lines and prefetched streams. Threads share a tile before
    /// they take narrower ones, which is up to 1.6 times faster.
    wanted_rows: usize,
    offered_threads: usize,
}

/// Whether rows have windows, outside which their elements change nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Windows {
    /// They have none.
    Absent,
    /// Reducing whole rows gives the same bits.
    Optional,
    /// The blocks of a row start where its window does.
    Binding,
}

/// The tiles of one call.
#[derive(Clone, Debug)]
pub struct TileSchedule {
    /// For each loop over tiles: its axis, its length, and how far one tile reaches along it.
    loops: ArrayVec<[usize; 3], MAX_DIMS>,
    /// The number of tiles.
    pub tiles: usize,
    /// The threads that take whole tiles. If that is 1, threads may share the work within each tile instead.
    pub threads: usize,
    /// Whether there is enough work to wake sleeping threads for.
    pub worth_waking: bool,
}

impl RowTiles {
    /// `problem` covers all stages. `arrays` has the strides and the element size of what they touch at each point.
    pub fn new(problem: &Problem, arrays: &[(&Strides, usize)], windows: Windows, machine: Machine) -> Self {
        let (bounds, kept) = (&problem.bounds, simplify(problem).kept);
        let at_bounds = |len: SymbolicSize| len.at(bounds) as usize;
        let reduced = || problem.axes.iter().enumerate().filter(|(_, axis)| axis.reduced);
        let row_len = reduced().fold(SymbolicSize::ONE, |len, (_, axis)| len.times(axis.len));

        let distance = |step: SymbolicSize| Some(step.at(bounds).unsigned_abs()).filter(|&distance| distance > 0);
        // The rows that are interleaved in an array: those that lie nearer than the steps of a row, from `least_step` up.
        let interleaved_rows = |strides: &Strides, least_step: usize| -> usize {
            let along = reduced().filter(|(_, axis)| at_bounds(axis.len) > 1);
            let steps = along.filter_map(|(axis, _)| distance(strides[axis]));
            let Some(nearest) = steps.filter(|&step| step >= least_step).min() else { return 1 };
            let is_nearer =
                |dim: &&Dim<SymbolicSize>| distance(dim.step_through(strides)).is_some_and(|own| own < nearest);
            kept.iter().filter(is_nearer).map(|dim| at_bounds(dim.len)).product()
        };
        // The rows that fill `bytes` of memory. Each may bring a few adjacent elements, as a channels-last group does.
        let rows_for = |bytes: usize, strides: &Strides, size: usize| {
            let next_row = kept.iter().filter_map(|dim| distance(dim.step_through(strides))).min().unwrap_or(1);
            interleaved_rows(strides, next_row).min((bytes / size / next_row).max(1))
        };
        let fewest = arrays.iter().map(|&(strides, size)| rows_for(TRANSPOSED_ROW_TILE_BYTES, strides, size));
        let fewest = fewest.fold(1, usize::max);
        let wanted_rows =
            rows_for(ACROSS_ROW_TILE_BYTES, &problem.input, problem.traits.element.word_bytes).max(fewest);

        let are_rows_contiguous = interleaved_rows(&problem.input, 1) == 1;
        let (len, neighbours) = (at_bounds(row_len), kept.last().map_or(1, |dim| at_bounds(dim.len)));
        let skipping_pays = are_rows_contiguous && len >= WINDOWED_ROW && len * neighbours >= WINDOW_GROUP_POINTS;
        let follows_windows = windows == Windows::Binding || (windows == Windows::Optional && skipping_pays);

        let operations = problem.operations + problem.traits.element_cost;
        let mut tiles = Self {
            axes: problem
                .axes
                .iter()
                .map(|&axis| if axis.reduced { axis } else { Axis { len: SymbolicSize::ONE, ..axis } })
                .collect(),
            bounds: [&bounds[..], &[1]].concat(),
            is_dynamic: problem.is_dynamic || follows_windows,
            follows_windows,
            row_strides: vec![SymbolicSize::ZERO; problem.axes.len()],
            most_rows: 1,
            most_points: 0,
            are_rows_contiguous,
            threads: [machine.threads; 2],
            loops: kept.iter().filter_map(|dim| Some((usize::from(dim.direction?.axis), dim.len))).collect(),
            inner_rows: SymbolicSize::ONE,
            row_len,
            point_bytes: arrays.iter().map(|&(_, size)| size).fold(1, usize::max),
            point_cycles: (operations * problem.traits.lane_bytes) as f64
                / (OPERATIONS_PER_CYCLE * machine.vector_bytes as f64),
            wanted_rows,
            offered_threads: machine.threads,
        };
        tiles.settle_shape(bounds);
        let room = (REVISITED_TILE_BYTES / tiles.point_bytes).max(wanted_rows.min(tiles.most_rows) * len);
        tiles.most_points = room.min(tiles.most_rows * len);
        tiles
    }

    /// Tiles span the inner kept axes that fit whole, and part of the next.
    fn settle_shape(&mut self, bounds: &[usize]) {
        let rows = self.rows_in_a_tile(bounds);
        while let [.., _, (axis, len)] = self.loops[..]
            && !self.follows_windows
            && self.inner_rows.times(len).at(bounds) as usize <= rows
        {
            (self.axes[axis].len, self.row_strides[axis]) = (len, self.inner_rows);
            self.inner_rows = self.inner_rows.times(len);
            self.loops.pop();
        }
        let (schedule, inner_rows) = (self.schedule(bounds), self.inner_rows.at(bounds) as usize);
        if !self.is_dynamic {
            self.threads = if schedule.threads > 1 { [schedule.threads, 1] } else { [1, self.offered_threads] };
        }
        let Some(&[axis, len, step]) = schedule.loops.last() else { return };
        // Shorter rows make for more of them.
        let most = if self.is_dynamic { len.min((MOST_TILE_ROWS / inner_rows).max(1)) } else { step };
        self.is_dynamic |= len % step != 0;
        self.axes[axis].len =
            if self.is_dynamic { SymbolicSize::variable(bounds.len()) } else { SymbolicSize::constant(step as isize) };
        (self.bounds[bounds.len()], self.row_strides[axis], self.most_rows) =
            (most, self.inner_rows, most * inner_rows);
    }

    fn rows_in_a_tile(&self, shape: &[usize]) -> usize {
        let row_bytes = (self.row_len.at(shape) as usize).saturating_mul(self.point_bytes);
        let groups = if self.follows_windows { WINDOW_GROUPS } else { 1 };
        (groups * REVISITED_TILE_BYTES / row_bytes).max(self.wanted_rows).min(MOST_TILE_ROWS)
    }

    /// The tiles of a call whose `shape` is within the bounds and has no zero.
    pub fn schedule(&self, shape: &[usize]) -> TileSchedule {
        let mut loops: ArrayVec<[usize; 3], MAX_DIMS> =
            self.loops.iter().map(|&(axis, len)| [axis, len.at(shape) as usize, 1]).collect();
        let (inner_rows, points) = (self.inner_rows.at(shape) as usize, loops.iter().map(|[_, len, _]| len).product());
        let cycles = points as f64 * inner_rows as f64 * self.row_len.at(shape) as f64 * self.point_cycles;
        let (threads, worth_waking) = (threads_worth_using(cycles, self.offered_threads), cycles >= WAKING_CYCLES);
        let Some([_, len, step]) = loops.last_mut() else {
            return TileSchedule { loops, tiles: 1, threads: 1, worth_waking };
        };

        let most_inner_rows = self.inner_rows.at(&self.bounds) as usize;
        let largest = (self.rows_in_a_tile(shape) / inner_rows).min(MOST_TILE_ROWS / most_inner_rows).max(1);
        let (len, outer) = (*len, usize::div_ceil(points, *len));
        let even_step = |pieces: usize| {
            let step = len.div_ceil(pieces);
            // Tiles that start within a vector or a cache line would share it.
            if self.wanted_rows > 1 && step >= PADDING {
                step.next_multiple_of(PADDING).min(largest).min(len)
            } else {
                step
            }
        };
        let fewest_pieces = len.div_ceil(largest);
        let shared_step = even_step((fewest_pieces * outer).next_multiple_of(threads).div_ceil(outer).min(len));
        let busiest = (outer * len.div_ceil(shared_step)).div_ceil(threads) * shared_step;
        let is_shared = threads > 1
            && shared_step * inner_rows >= self.wanted_rows
            && busiest as f64 * threads as f64 <= points as f64 * UNEVEN_TILES_ALLOWANCE;
        *step = if is_shared { shared_step } else { even_step(fewest_pieces) };
        let tiles = outer * len.div_ceil(*step);
        TileSchedule { loops, tiles, threads: if is_shared { threads } else { 1 }, worth_waking }
    }
}

impl TileSchedule {
    /// The length of tile `number` along the axis that is cut.
    #[inline]
    pub fn len_of(&self, number: usize) -> usize {
        self.place(number).next().map_or(1, |(_, [_, within, _])| within)
    }

    /// Where tile `number` lies: for each loop over tiles its axis, and the points before, in and after the tile.
    #[inline]
    pub fn place(&self, mut number: usize) -> impl Iterator<Item = (usize, [usize; 3])> {
        self.loops.iter().rev().map(move |&[axis, len, step]| {
            let pieces = len.div_ceil(step);
            let before = number % pieces * step;
            number /= pieces;
            let within = step.min(len - before);
            (axis, [before, within, len - before - within])
        })
    }
}

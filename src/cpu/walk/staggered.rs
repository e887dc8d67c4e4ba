//! Folds a band of a transposed run where it lies. [`Staggered`](foldsmith_jit::reducer::staggered) explains how.
//!
//! A row owns the blocks that start in it. The last of those runs on into the next row, so columns past a row's end stand for
//! that row's first ones.

use std::ops::Range;

use foldsmith_balancer::tuning::FAR_COLUMN_AHEAD_BYTES;
use foldsmith_balancer::{BLOCK, LANES, Stagger};
use foldsmith_jit::loops::{Arguments, Field, Role, Stream};

use super::Task;
use super::block_info::copy_tuples;
use crate::cpu::kernels::StaggeredKernels;

/// Neighbouring rows of one matrix.
pub(super) struct StaggeredBand<'a> {
    pub task: &'a Task<'a>,
    pub plan: Stagger,
    pub kernels: &'a StaggeredKernels,
    /// From the first row's start. `y_step` leads from column to column.
    pub elements: Stream,
    pub element_bytes: usize,
    pub rows: usize,
    /// Whether the matrix has a row after the band's last.
    pub has_next_row: bool,
    pub width: usize,
    /// Where the first row starts among the elements that are reduced. It may start before them.
    pub first_index: isize,
}

impl StaggeredBand<'_> {
    /// Stores the state of each block that starts in the band, lies within its matrix and ends by element `len`.
    pub fn fold_blocks(&self, len: usize, states: Stream) {
        let [block, width] = [BLOCK, self.width].map(|len| len as isize);
        let end = (len as isize).min(self.first_index + (self.rows + usize::from(self.has_next_row)) as isize * width);
        let row_starts = (0..self.rows as isize).map(|row| self.first_index + row * width);
        let past_row = |start: isize| (-(start + width)).rem_euclid(block) as usize;
        // In whole groups, since a place leaves its block only in a step.
        let reach = (self.width + row_starts.clone().map(past_row).fold(0, usize::max)).next_multiple_of(LANES);

        let closed = self.task.buffer(self.plan.closed);
        self.start();
        for window in (0..reach).step_by(BLOCK) {
            let window_end = reach.min(window + BLOCK);
            self.take(window..window_end.min(self.width), self.elements, self.rows);
            // Without gaps, what follows a matrix's last row is the next column. It can be read, and spoils no other row.
            let rows = self.rows - usize::from(!self.has_next_row && !self.is_dense());
            self.take(
                window.max(self.width)..window_end,
                self.elements.skip(1 - width as i64 * self.elements.y_step),
                rows,
            );
            self.close(closed);

            let ended = row_starts.clone().enumerate().filter_map(|(row, row_start)| {
                let number = (row_start + window as isize).div_euclid(block);
                let is_own = (row_start.max(0)..row_start + width).contains(&(number * block));
                (is_own && (number + 1) * block <= end).then_some([row, number as usize])
            });
            copy_tuples([closed, states], &self.kernels.state_sizes, ended);
        }
    }

    /// Whether each column of the band directly follows the one before.
    fn is_dense(&self) -> bool {
        self.elements.y_step == self.rows as i64
    }

    fn records(&self) -> Stream {
        self.task.buffer(self.plan.records).stepping(1, self.rows as i64)
    }

    fn start(&self) {
        let indices = Stream::counting(self.first_index as i64).stepping(self.width as i64, 0);
        let mut arguments = Arguments::default();
        arguments.tile(LANES, self.rows).stream(Role::Input, indices).stream(Role::Output, self.records());
        self.task.call(self.kernels.start, arguments.stream(Role::Context, Stream::counting(0).stepping(0, 1)));
    }

    /// Takes in some columns of one window, for the first `rows`.
    fn take(&self, mut columns: Range<usize>, elements: Stream, rows: usize) {
        let column_bytes = elements.y_step * self.element_bytes as i64;
        let mut arguments = Arguments::default();
        let columns_ahead = FAR_COLUMN_AHEAD_BYTES.div_ceil(rows * self.element_bytes);
        arguments.field(Field::Ahead, column_bytes.wrapping_mul(columns_ahead as i64));
        while !columns.is_empty() {
            let (place, [many, few]) = (columns.start % LANES, self.kernels.steps);
            let (kernel, groups) = if place == 0 && columns.len() >= many.1 * LANES { many } else { few };
            let places = columns.len().min(LANES - place);
            if self.is_dense() {
                arguments.tile(1, places * rows)
            } else {
                arguments.tile(places, rows)
            };
            let first = elements.skip(columns.start as i64 * elements.y_step);
            let records = self.records().skip((place * self.rows) as i64);
            arguments.stream(Role::Input, Stream { source_step: LANES as i64 * elements.y_step, ..first });
            arguments.stream(Role::Extra, Stream::counting((columns.start % BLOCK / LANES) as i64));
            self.task.call(kernel, arguments.stream(Role::Context, records).stream(Role::Output, records));
            columns.start += groups * places;
        }
    }

    fn close(&self, closed: Stream) {
        let records = self.records();
        let base = records.base + self.kernels.fold_words as i64 * records.pitch;
        let mut arguments = Arguments::default();
        arguments.tile(1, self.rows).stream(Role::Input, Stream { base, source_step: records.y_step, ..records });
        self.task.call(self.kernels.close, arguments.stream(Role::Output, closed));
    }
}

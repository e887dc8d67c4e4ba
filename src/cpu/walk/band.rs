//! A run that is taken in [bands](foldsmith_balancer::Band). Its blocks are reduced out of order, and merged in order.

use std::ops::Range;

use foldsmith_balancer::{BLOCK, Band, Dim, PADDING, Stagger, share};
use foldsmith_jit::loops::{Arguments, Role, Stream};

use super::staggered::StaggeredBand;
use super::tier::Tier;
use super::tiles::{Origin, Tile, for_each_region, input_offset, row_major};

/// The part of a run whose blocks' states are merged together.
struct Subtree<'a> {
    band: &'a Band,
    tile: &'a Tile,
    range: Range<usize>,
    /// The elements in a row.
    width: usize,
    /// The lowest level of the stack that is free.
    level: usize,
    /// One for each block of `range`.
    states: Stream,
}

impl Subtree<'_> {
    /// The first place from `at` on where a block starts, or the end.
    fn boundary(&self, at: usize) -> usize {
        self.range.end.min(self.range.start + at.saturating_sub(self.range.start).next_multiple_of(BLOCK))
    }
}

impl Tier<'_> {
    /// Leaves the state of `range`, which is at most the band's chunk, at `level` of the stack. The tile is one point.
    pub fn in_bands(
        &self,
        band: &Band,
        tile: &Tile,
        range: Range<usize>,
        level: usize,
        arguments: &mut Arguments,
    ) -> Stream {
        let dims = &self.task.run.schedule.dims;
        let (height, width) = (dims[band.dim].len as usize, band.columns(self.plan, dims));
        let subtree = Subtree { band, tile, range: range.clone(), width, level, states: self.task.buffer(band.states) };
        let (mut row, end) = (range.start / width, range.end.div_ceil(width));
        while row < end {
            let in_matrix = (height - row % height).min(end - row);
            let stagger = band.stagger.filter(|stagger| in_matrix >= stagger.least_rows);
            let count = match stagger {
                Some(stagger) => {
                    share(in_matrix.div_ceil(PADDING), in_matrix.div_ceil(stagger.rows), 0).len() * PADDING
                }
                None => band.rows - row % height % band.rows,
            };
            let rows = row..row + count.min(in_matrix);
            row = rows.end;
            match stagger {
                Some(stagger) => self.fold_in_place(&subtree, stagger, rows, arguments),
                None => self.fold_packed(&subtree, rows, arguments),
            }
        }
        self.merge_blocks(1, range.len().div_ceil(BLOCK), subtree.states, subtree.states);
        self.copy(1, subtree.states, self.level(level));
        self.level(level)
    }

    /// Stores the states of the blocks that start in `rows`, which are of one matrix.
    fn fold_in_place(&self, subtree: &Subtree, plan: Stagger, rows: Range<usize>, arguments: &mut Arguments) {
        if self.task.run.call.callee.gives_up() {
            return;
        }
        let &Subtree { band, tile, ref range, width, states, .. } = subtree;
        let (columns, outer) = self.run().split_last().expect("the run has rows and columns");
        let elements = tile.in_input(self.task.run.input).skip(input_offset(outer, rows.start));
        let has_next_row = !rows.end.is_multiple_of(self.task.run.schedule.dims[band.dim].len as usize);
        let band = StaggeredBand {
            task: self.task,
            plan,
            kernels: self.kernels.staggered.as_ref().expect("such a band has its kernels"),
            elements: elements.stepping(1, columns.input as i64),
            element_bytes: self.kernels.element_bytes,
            rows: rows.len(),
            has_next_row,
            width,
            first_index: (rows.start * width) as isize - range.start as isize,
        };
        band.fold_blocks(range.len(), states);

        // That leaves the last block, if it is short or runs on into the next matrix.
        let end = subtree.boundary(rows.end * width);
        let last = range.start + (end - 1 - range.start) / BLOCK * BLOCK..end;
        if last.start >= rows.start * width && (last.len() < BLOCK || (end > rows.end * width && !has_next_row)) {
            self.fold_piece(subtree, last.clone(), self.feed(tile, last), arguments);
        }
    }

    /// Like [`fold_in_place`](Self::fold_in_place), through the feed.
    fn fold_packed(&self, subtree: &Subtree, rows: Range<usize>, arguments: &mut Arguments) {
        let (&Subtree { band, tile, ref range, width, .. }, feed) = (subtree, self.task.buffer(self.plan.memory.feed));
        for first in (0..width).step_by(band.window) {
            // For each row, the elements of the blocks that start in the window.
            let ends = [first, width.min(first + band.window)];
            let pieces = rows.clone().map(|row| (row, ends.map(|column| subtree.boundary(row * width + column))));
            let pieces = pieces.filter(|(_, [start, end])| start < end);
            let Some(reach) = pieces.clone().map(|(row, [_, end])| end - row * width).max() else { continue };

            self.pack(band, tile, rows.clone(), first..reach.min(width), feed);
            if reach > width {
                let next_rows = rows.start + 1..(rows.end + 1).min(range.end.div_ceil(width));
                self.pack(band, tile, next_rows, 0..reach - width, feed.skip((width - first) as i64));
            }
            for (row, [start, end]) in pieces {
                let place = (row - rows.start) * band.pitch() + (start - row * width - first);
                self.fold_piece(subtree, start..end, Stream { source_step: 1, ..feed.skip(place as i64) }, arguments);
            }
        }
    }

    /// Stores the states of the blocks of `piece`, whose `elements` are packed.
    fn fold_piece(&self, subtree: &Subtree, piece: Range<usize>, elements: Stream, arguments: &mut Arguments) {
        let first_block = ((piece.start - subtree.range.start) / BLOCK) as i64;
        let blocks = self.blocks_along(&self.chunk(subtree.tile, piece, elements, subtree.level), arguments);
        self.copy(blocks, self.level(subtree.level), subtree.states.skip(first_block));
    }

    /// Copies `rows` by `columns` of the run to the corner of `buffer`.
    fn pack(&self, band: &Band, tile: &Tile, rows: Range<usize>, columns: Range<usize>, buffer: Stream) {
        let (outer, inner) = self.run().split_at(band.dim + 1 - self.plan.run.start);
        let [outer, inner] = [(outer, band.pitch() as isize), (inner, 1)]
            .map(|(dims, step)| row_major(dims, step, |dim, output| Dim { output, ..dim }));
        let origin = Origin { output: -((rows.start * band.pitch() + columns.start) as i64), ..tile.origin };
        let (pack, sink) = self.feeder(buffer);
        for_each_region(&outer, self.plan.run.start, rows, origin, |of_rows, origin| {
            for_each_region(&inner, band.dim + 1, columns.clone(), origin, |region, origin| {
                region.extend(of_rows.iter().copied());
                pack.produce(region, origin, 0..1, sink);
            });
        });
    }

    /// Touches no state beyond `count`, which the kernels that fold do.
    fn copy(&self, count: usize, from: Stream, to: Stream) {
        let kernel = self.kernels.copy.expect("a tier with a band has a copy");
        self.task.call(kernel, Arguments::default().tile(1, count).stream(Role::Input, from).stream(Role::Output, to));
    }
}

//! A run that is packed in [bands](foldsmith_balancer::Band). Its blocks are reduced out of order, and merged in order.

use std::ops::Range;

use foldsmith_balancer::{BLOCK, Band, Dim};
use foldsmith_jit::loops::{Arguments, Role, Stream};

use super::tier::Tier;
use super::tiles::{Origin, Tile, for_each_region, row_major};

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
        let (feed, states) = (self.task.buffer(self.plan.memory.feed), self.task.buffer(band.states));
        let boundary = |at: usize| range.end.min(range.start + at.saturating_sub(range.start).next_multiple_of(BLOCK));

        let mut rows = range.start / width..range.start / width;
        while rows.end * width < range.end {
            let count = (band.rows - rows.end % height % band.rows).min(height - rows.end % height);
            rows = rows.end..(rows.end + count).min(range.end.div_ceil(width));
            for first in (0..width).step_by(band.window) {
                // For each row, the elements of the blocks that start in the window.
                let ends = [first, width.min(first + band.window)];
                let pieces = rows.clone().map(|row| (row, ends.map(|column| boundary(row * width + column))));
                let pieces = pieces.filter(|(_, [start, end])| start < end);
                let Some(reach) = pieces.clone().map(|(row, [_, end])| end - row * width).max() else { continue };

                self.pack(band, tile, rows.clone(), first..reach.min(width), feed);
                if reach > width {
                    let next_rows = rows.start + 1..(rows.end + 1).min(range.end.div_ceil(width));
                    self.pack(band, tile, next_rows, 0..reach - width, feed.skip((width - first) as i64));
                }
                for (row, [start, end]) in pieces {
                    let place = (row - rows.start) * band.pitch() + (start - row * width - first);
                    let elements = Stream { source_step: 1, ..feed.skip(place as i64) };
                    let chunk = self.chunk(tile, start..end, elements, level);
                    self.blocks_along(&chunk, arguments);
                    let first_block = ((start - range.start) / BLOCK) as i64;
                    self.copy(chunk.len.div_ceil(BLOCK), self.level(level), states.skip(first_block));
                }
            }
        }
        self.merge_blocks(1, range.len().div_ceil(BLOCK), states, states);
        self.copy(1, states, self.level(level));
        self.level(level)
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

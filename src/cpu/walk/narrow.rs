//! Narrow columns. All lanes of a block are folded side by side, into a buffer row of `32 * columns`, which is then
//! folded by halves. The buffer's rows are the chunk's blocks or, if it has only one, the tile's rows.

use foldsmith_balancer::LANES;
use foldsmith_balancer::tuning::{COLUMN_AHEAD_BYTES, FAR_STREAM_BYTES, GATHER_AHEAD_BYTES, STREAMS};
use foldsmith_jit::loops::{Arguments, Field, Role, Stream};

use foldsmith_jit::reducer::looked_at;

use super::tier::{Chunk, Tier};
use super::wide::Lane;

/// The blocks that become the rows of the buffer.
struct Matrix {
    /// `y_step` leads from block to block.
    elements: Stream,
    rows: usize,
    /// The first rows are whole blocks, and the others have `last_len` elements for each column.
    whole_rows: usize,
    last_len: usize,
    columns: usize,
}

impl Tier<'_> {
    pub fn narrow(&self, chunk: &Chunk, arguments: &mut Arguments) -> Stream {
        let (block, columns) = (self.plan.block, chunk.tile.columns());
        let blocks = chunk.len.div_ceil(block);
        let (mut elements, rows) = (chunk.elements, blocks * chunk.tile.rows());
        let block_info = self.info_of_one_block(chunk);
        if blocks > 1 {
            elements.y_step = block as i64 * elements.source_step;
            self.write_info_of_blocks(chunk, block_info);
        }
        let whole_rows = chunk.len / block * chunk.tile.rows();

        let in_lanes = |buffer: Stream| buffer.stepping(1, self.plan.lanes_pitch(columns) as i64);
        let states = self.level(chunk.level).stepping(1, block_info.y_step);
        let matrix = Matrix { elements, rows, whole_rows, columns, last_len: chunk.len % block };
        let context = |number| in_lanes(self.context(number));
        let folds = |number| self.level(self.fold_level(chunk, number)).stepping(1, block_info.y_step);
        self.run_passes(
            (states, [rows, columns]),
            arguments,
            context,
            |number, arguments| self.fold_narrow(number, &matrix, [context(number), folds(number)], arguments),
            |number, output, arguments| {
                arguments.tile(rows, columns).stream(Role::Context, context(number)).stream(Role::Extra, block_info);
                self.close(number, arguments, folds(number), output);
            },
        );
        if blocks > 1 {
            self.task.merge_rows(self.merge(), blocks, columns, states);
        }
        states
    }

    /// Folds each block of `matrix` into `folds`, for pass `number`.
    fn fold_narrow(&self, number: usize, matrix: &Matrix, [context, folds]: [Stream; 2], arguments: &mut Arguments) {
        let (&Matrix { elements, rows, whole_rows, columns, last_len }, pass) = (matrix, &self.kernels.passes[number]);
        let lanes = self.task.buffer(self.plan.memory.staging).stepping(1, context.y_step);
        let halves = || (0..LANES.ilog2()).map(|power| columns << power);
        for (spread, half) in pass.spread.into_iter().flat_map(|spread| halves().map(move |half| (spread, half))) {
            arguments.tile(rows, half).stream(Role::Input, context).stream(Role::Output, context.skip(half as i64));
            self.task.call(spread, arguments);
        }
        if let Some(ty) = pass.position {
            let positions = self.task.buffer(self.plan.memory.positions).stepping(1, columns as i64);
            self.fill(positions, ty, [LANES, columns], [0, 1, 0]);
        }
        for (first, count, len) in [(0, whole_rows, self.plan.block), (whole_rows, rows - whole_rows, last_len)] {
            let streams = [elements, context, lanes].map(|stream| stream.skip(first as i64 * stream.y_step));
            self.fold_lanes(number, streams, [count, columns, looked_at(len, pass.is_sampled)], arguments);
        }

        let join = pass.join.expect("a narrow walk has a join");
        for half in halves().rev() {
            arguments.tile(rows, half).stream(Role::Input, lanes).stream(Role::Context, lanes.skip(half as i64));
            self.task.call(join, arguments.stream(Role::Output, if half == columns { folds } else { lanes }));
        }
    }

    /// Folds each lane of `rows` blocks of `len` elements.
    fn fold_lanes(
        &self,
        number: usize,
        [elements, context, lanes]: [Stream; 3],
        [rows, columns, len]: [usize; 3],
        arguments: &mut Arguments,
    ) {
        let bytes = self.kernels.element_bytes as i64;
        let is_matrix = elements.source_step == columns as i64 * elements.x_step;
        let is_far = (LANES as i64 * elements.source_step * bytes).unsigned_abs() >= FAR_STREAM_BYTES as u64;
        let streams = if is_matrix && is_far { STREAMS } else { usize::MAX };
        // Blocks that take several calls each are finished one by one, to keep memory in order.
        let together = if is_matrix && len <= streams.saturating_mul(LANES) { rows.max(1) } else { 1 };
        let pass = &self.kernels.passes[number];
        let ahead = match (is_matrix, is_far) {
            // A later lane, and not the gap before it.
            (false, _) => elements.source_step * bytes * COLUMN_AHEAD_BYTES.div_ceil(columns * bytes as usize) as i64,
            (true, true) => self.kernels.ahead as i64,
            // Rows that are close together are one stream, which the hardware may follow better without help.
            (true, false) if pass.prefetches_all => GATHER_AHEAD_BYTES as i64,
            (true, false) => 0,
        };
        arguments.field(Field::Ahead, ahead);

        let positions = self.task.buffer(self.plan.memory.positions);
        let longer = len % LANES;
        for row in (0..rows).step_by(together) {
            for (first, width, count) in [(0, longer, len / LANES + 1), (longer, LANES - longer, len / LANES)] {
                let [mut context, mut lanes, mut positions] = [context, lanes, positions]
                    .map(|buffer| buffer.skip(row as i64 * buffer.y_step + (first * columns) as i64));
                let mut elements = elements.skip(row as i64 * elements.y_step + first as i64 * elements.source_step);
                if is_matrix {
                    arguments.tile(together, width * columns);
                } else {
                    // Each lane is a row of the call. What a store writes past one lane's end, the next overwrites.
                    arguments.tile(width, columns);
                    elements.y_step = elements.source_step;
                    [&mut context, &mut lanes, &mut positions]
                        .into_iter()
                        .for_each(|buffer| buffer.y_step = columns as i64);
                }
                if width > 0 {
                    arguments.stream(Role::Context, context).stream(Role::Extra, positions);
                    let lane = Lane { first: 0, step: LANES, count, in_any_order: false };
                    self.chain(pass.fold, (elements, &[]), lane, streams, (lanes, 0), arguments);
                }
            }
        }
    }
}

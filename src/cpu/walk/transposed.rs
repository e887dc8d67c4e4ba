//! An elementwise output that is transposed against its input. Both are then touched a whole cache line at a time.

use foldsmith_balancer::tuning::TRANSPOSED_TILE;
use foldsmith_jit::loops::{Arguments, Role};

use super::tier::{Sink, Tier};
use super::tiles::{Origin, Span, Tile, for_each_tile};
use crate::cpu::kernels::TransposedStore;

impl Tier<'_> {
    pub fn store_transposed(&self, kernels: &TransposedStore, region: &[Span], origin: Origin, sink: Sink) {
        let (mut arguments, staging) = (Arguments::default(), self.task.buffer(self.plan.memory.staging));
        for_each_tile(region, [self.plan.x, self.plan.y], [TRANSPOSED_TILE; 2], origin, &mut |tile| {
            let (rows, columns) = (tile.rows(), tile.columns());
            if rows.min(columns) < kernels.side {
                return self.task.emit(sink.emit, tile.in_output(sink.stream), tile, arguments.tile(rows, columns));
            }
            let swapped = Tile { x: tile.y, y: tile.x, ids: [tile.ids[1], tile.ids[0]], origin: tile.origin };
            let pitch = TRANSPOSED_TILE as i64;
            self.task.emit(&kernels.compute, staging.stepping(1, pitch), &swapped, arguments.tile(columns, rows));
            let transposed = staging.skip(pitch * pitch).stepping(1, pitch);
            arguments.tile(rows, columns).stream(Role::Input, staging.stepping(pitch, 1));
            self.task.call(kernels.transpose, arguments.stream(Role::Output, transposed));
            arguments.stream(Role::Input, transposed).stream(Role::Output, tile.in_output(sink.stream));
            self.task.call(kernels.copy, &arguments);
        });
    }
}

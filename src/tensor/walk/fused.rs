//! Finds a fused reduction's operands for a tile, and writes a tile's rows once their results are known.

use arrayvec::ArrayVec;
use foldsmith_balancer::Dim;
use foldsmith_jit::loops::{ARGUMENT_WORDS, Arguments, Role, STREAM_WORDS, Stream};

use super::tiles::{Origin, Region, Span, Tile, for_each_tile};
use super::{Callee, Task};
use crate::fuse::{OPERANDS, Program};
use crate::tensor::recipe::{FusedKernels, KernelId};

/// A program's operands in one call.
pub(in crate::tensor) struct Operands<'a> {
    pub program: &'a Program,
    pub kernels: &'a FusedKernels,
    pub memories: &'a [i64],
    /// The address of the first thread's row values, the bytes between their columns, and those to the next thread's.
    pub row_values: usize,
    pub pitch: usize,
    pub thread_bytes: usize,
}

impl Task<'_> {
    /// Calls a kernel that has a stream for each operand after its usual arguments.
    pub(super) fn call_fused(&self, operands: &Operands, kernel: KernelId, tile: &Tile, arguments: &Arguments) {
        let (axes, mut words) =
            (&operands.program.axes, ArrayVec::<i64, { ARGUMENT_WORDS + OPERANDS * STREAM_WORDS }>::new());
        words.try_extend_from_slice(arguments.words()).expect("there is room for every operand");
        for operand in &operands.program.operands {
            let stream = Stream {
                base: operand.address(operands.memories),
                pitch: (operand.word_step * operand.ty.size() as isize) as i64,
                offset: operand.place(axes, tile.origin.point as usize) as i64,
                x_step: operand.step(axes, tile.x.point) as i64,
                y_step: operand.step(axes, tile.y.point) as i64,
                source_step: 0,
            };
            words.try_extend_from_slice(&stream.words()).expect("there is room for every operand");
        }
        let Callee::Module(module) = self.run.callee else { unreachable!("a fused walk is not recorded") };
        // SAFETY: see the type. The streams lead to the operands' elements for the points of the tile.
        unsafe { module.call(kernel, &words) };
    }

    /// The largest tile within `limits` that the phase's last stage may finish at once.
    #[inline]
    pub(super) fn finishing_limits(&self, [x, y]: [usize; 2]) -> [usize; 2] {
        match self.run.operands.filter(|operands| operands.kernels.write.is_some()) {
            Some(Operands { kernels, .. }) if x > kernels.most_rows => [kernels.most_rows, 1],
            Some(Operands { kernels, .. }) => [x, y.min(kernels.most_rows / x)],
            None => [x, y],
        }
    }

    /// Finishes a tile with `kernel`, and then writes its rows if there is anything to write.
    pub(super) fn finish_fused(&self, operands: &Operands, kernel: KernelId, tile: &Tile, arguments: &mut Arguments) {
        let base = (operands.row_values + self.seat * operands.thread_bytes) as i64;
        let row_values = Stream { base, pitch: operands.pitch as i64, ..Stream::default() };
        self.call_fused(
            operands,
            kernel,
            tile,
            arguments.stream(Role::Output, row_values.stepping(1, tile.x.len as i64)),
        );

        let Some((write, ids)) = operands.kernels.write else { return };
        let (phase, dims) = (self.run.phase, &self.run.schedule.dims);
        let mut region: Region = (phase.kept..dims.len()).map(|id| Span { id, dim: dims[id] }).collect();
        for (id, dim, output) in [(phase.outermost().y, tile.y, tile.x.len), (phase.outermost().x, tile.x, 1)] {
            region.extend(id.map(|id| Span { id, dim: Dim { output, ..dim } }));
        }
        for_each_tile(&region, ids, [usize::MAX; 2], Origin { output: 0, ..tile.origin }, &mut |part| {
            arguments.tile(part.rows(), part.columns()).stream(Role::Input, part.in_output(row_values));
            self.call_fused(operands, write, part, arguments);
        });
    }
}

//! Computes the values of one side of a contraction, and lays them out for the kernel that folds them.

use std::ops::Range;

use foldsmith_balancer::contraction::{PANEL_PITCH, SQUARE};
use foldsmith_balancer::{Access, Dim, LANES, PADDING, SymbolicSize};
use foldsmith_jit::loops::{Arguments, Kernel, Role, Stream, Transpose};
use foldsmith_jit::scalar::{Bound, Type};

use super::task::{K, N, Task};
use crate::cpu::kernels::{Context, Emit, OperandKernels};
use crate::cpu::{KernelId, KernelList};

pub(super) struct Packer {
    /// Its vectors lie in the direction in which the operands do.
    map: Emit,
    reads_along_k: bool,
    /// Empty if the packed values lie in that direction too. Otherwise a kernel for each word, and the side of its squares.
    transposes: Vec<(KernelId, usize)>,
}

impl Packer {
    /// `loops` are the side's own loop and `k`. The pair says whether the operands lie along `k`, and whether the packed
    /// values are to. No transposed square is wider than `widest_square`.
    pub fn new(
        context: Context,
        side: &Bound,
        loops: [Dim<SymbolicSize>; 2],
        (reads_along_k, writes_along_k): (bool, bool),
        widest_square: usize,
        list: &mut KernelList,
    ) -> Self {
        let [x, y] = if reads_along_k { [loops[1], loops[0]] } else { loops }.map(Some);
        let map = OperandKernels { context, x, y }.map(list, side, Access::CONTIGUOUS, PADDING);
        let capabilities = context.capabilities;
        let transpose = |ty: Type| {
            // A square must stay in registers.
            let most =
                (capabilities.vector_bytes / ty.size()).min(capabilities.vector_registers.next_power_of_two() / 2);
            let side = most.min(widest_square).min(SQUARE);
            (
                list.add(
                    "transpose",
                    Kernel::Transpose(Transpose { ty, rows: side, columns: side, prefetches: false }),
                ),
                side,
            )
        };
        let types = side.function.result_types().into_iter().filter(|_| reads_along_k != writes_along_k);
        Self { map, reads_along_k, transposes: types.map(transpose).collect() }
    }
}

impl Task<'_> {
    /// Packs some points of the loop `side` into rows that lie [`PANEL_PITCH`] apart. `elements` is at most a block.
    pub(super) fn pack_rows(
        &self,
        packer: &Packer,
        side: usize,
        points: Range<usize>,
        elements: Range<usize>,
        to: Stream,
    ) {
        let to = to.stepping(1, PANEL_PITCH as i64);
        if packer.reads_along_k {
            return self.map(packer, side, points, elements, to);
        }
        let untransposed =
            self.buffer(self.method.memory.untransposed).stepping(1, points.len().next_multiple_of(SQUARE) as i64);
        self.map(packer, side, points.clone(), elements.clone(), untransposed);
        self.transpose(packer, [points.len(), elements.len()], untransposed, to);
    }

    /// Packs one block of each strip of `columns`. Within a strip, the elements of each lane follow each other.
    pub(super) fn pack_strips(&self, packer: &Packer, columns: Range<usize>, elements: Range<usize>) {
        let strips = || pieces(columns.clone(), self.method.strip).enumerate();
        let steps = || pieces(elements.clone(), LANES).enumerate();
        let place = |strip: usize, step: usize| self.packed_strip(strip).skip((step * self.method.strip) as i64);
        if !packer.reads_along_k {
            for (step, lanes) in steps() {
                strips().for_each(|(strip, points)| self.map(packer, N, points, lanes.clone(), place(strip, step)));
            }
            return;
        }
        let untransposed = self.buffer(self.method.memory.untransposed).stepping(1, PANEL_PITCH as i64);
        for (strip, points) in strips() {
            self.map(packer, N, points.clone(), elements.clone(), untransposed);
            for (step, lanes) in steps() {
                let from = untransposed.skip((step * LANES) as i64);
                self.transpose(packer, [lanes.len(), points.len()], from, place(strip, step));
            }
        }
    }

    fn map(&self, packer: &Packer, side: usize, points: Range<usize>, elements: Range<usize>, to: Stream) {
        let mut first = [0; 3];
        (first[side], first[K]) = (points.start, elements.start);
        let (along, tile) = match packer.reads_along_k {
            true => ([K, side], [points.len(), elements.len()]),
            false => ([side, K], [elements.len(), points.len()]),
        };
        self.emit(&packer.map, Arguments::default().tile(tile[0], tile[1]).stream(Role::Output, to), first, along);
    }

    /// Turns the columns of `from` into `rows` rows of `to`. Both have room for whole squares.
    fn transpose(&self, packer: &Packer, [rows, columns]: [usize; 2], from: Stream, to: Stream) {
        for (word, &(kernel, side)) in (0..).zip(&packer.transposes) {
            let [from, to] =
                [from.stepping(from.y_step, 1), to].map(|all| Stream { base: all.base + word * all.pitch, ..all });
            let mut arguments = Arguments::default();
            arguments.tile(rows.next_multiple_of(side), columns.next_multiple_of(side));
            self.call(kernel, arguments.stream(Role::Input, from).stream(Role::Output, to));
        }
    }
}

/// Cuts `range` into pieces of `len`, and a shorter last one.
#[inline]
pub(super) fn pieces(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}

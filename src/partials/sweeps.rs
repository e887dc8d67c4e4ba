//! The CPU code of a 2D reducer. A *sweep* is one trip over the tile, which combines up to `SOURCES_PER_SWEEP` sources.
//! With more sources there are several sweeps, and the *carry*, a buffer on the stack, holds the running result.

use std::mem::MaybeUninit;
use std::sync::Arc;

use foldsmith_balancer::Access;
use foldsmith_balancer::tuning::{ALIGNED_COLUMNS, CARRY_BYTES, SOURCES_PER_SWEEP};
use foldsmith_jit::in_order::{FoldLocation, InOrder};
use foldsmith_jit::loops::{Arguments, Kernel, Map, Operand, Role, Stream};
use foldsmith_targets::{DefaultFloatMode, Module};

use super::{CACHE_LINE, Reduce2d};
use crate::cpu::KernelList;
use crate::{Error, Target};

const SOURCES: Role = Role::Bare(0);
const DESTINATION: Role = Role::Bare(1);

/// The kernels' positions in the module. If there is only one sweep, its kernel is `FIRST`.
const FIRST: usize = 0;
const LAST: usize = 1;
const MIDDLE: usize = 2;

#[repr(align(64))]
struct Carry(MaybeUninit<[u8; CARRY_BYTES]>);

/// One call. The addresses are those of the first source and of the destination.
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    pub source: usize,
    pub destination: usize,
    pub rows: usize,
    pub columns: usize,
}

#[derive(Clone)]
pub(super) struct Sweeps {
    pub module: Arc<Module>,
    pub count: usize,
    carry_size: usize,
}

impl Sweeps {
    pub fn compile(problem: &Reduce2d, fold: InOrder, target: Target) -> Result<Self, Error> {
        let (count, carry_size) = (problem.sources.div_ceil(SOURCES_PER_SWEEP), fold.carry().size());
        let strided = |role: Role, steps: [usize; 2]| Operand {
            steps: Some(steps.map(|step| step as i64)),
            ..Operand::exact(role, 1, Access::CONTIGUOUS)
        };
        let operand = |place: FoldLocation| match place {
            FoldLocation::Destination => strided(DESTINATION, [problem.destination_row_step, 0]),
            FoldLocation::Carry => Operand::scratch(Role::Extra, 1),
        };
        let sweep = |from: Option<FoldLocation>, sources: usize, to: FoldLocation| {
            let read = Operand { sources, ..strided(SOURCES, [problem.source_row_step, problem.source_distance]) };
            Kernel::Map(Map {
                function: fold.function(from, sources, to),
                inputs: from.map(operand).into_iter().chain([read]).collect(),
                outputs: vec![operand(to)],
                // The carry's rows are padded to whole lines, and no further.
                most_lanes: CACHE_LINE / carry_size,
            })
        };
        let start = problem.accumulate.then_some(FoldLocation::Destination);
        let last_sources = problem.sources - (count - 1) * SOURCES_PER_SWEEP;
        let kernels = if count == 1 {
            vec![sweep(start, last_sources, FoldLocation::Destination)]
        } else {
            let ends = [
                sweep(start, SOURCES_PER_SWEEP, FoldLocation::Carry),
                sweep(Some(FoldLocation::Carry), last_sources, FoldLocation::Destination),
            ];
            let middle = (count > 2).then(|| sweep(Some(FoldLocation::Carry), SOURCES_PER_SWEEP, FoldLocation::Carry));
            ends.into_iter().chain(middle).collect()
        };
        let list = KernelList { names: vec!["sweep"; kernels.len()], kernels };
        Ok(Self {
            module: list.compile(target, format_args!("2d_{}_{}", problem.op, problem.dtype))?,
            count,
            carry_size,
        })
    }

    /// # Safety
    /// `problem` must be the one that was compiled, and the tile not empty. Its elements must be readable in each
    /// source and writable in the destination, with exposed provenance. Nothing else may write the former or touch the
    /// latter. The module must suit this thread.
    #[inline]
    pub unsafe fn run(&self, problem: &Reduce2d, tile: Tile) {
        let _mode = DefaultFloatMode::enter();
        if self.count > 1 {
            // SAFETY: the contract is the same.
            return unsafe { self.run_in_pieces(problem, tile) };
        }
        // SAFETY: the contract is the same, and the two parts make up the tile.
        unsafe {
            if tile.rows > 1 || tile.columns < ALIGNED_COLUMNS || tile.destination.is_multiple_of(CACHE_LINE) {
                return self.sweep(tile);
            }
            let (size, output_size) = (problem.dtype.size(), problem.output_dtype.size());
            let head = (tile.destination.wrapping_neg() % CACHE_LINE) >> output_size.trailing_zeros();
            self.sweep(Tile { columns: head, ..tile });
            let (source, destination) = (tile.source + head * size, tile.destination + head * output_size);
            self.sweep(Tile { source, destination, rows: 1, columns: tile.columns - head });
        }
    }

    /// # Safety
    /// As for [`run`](Self::run), with one sweep and in the default floating-point mode. There may be no columns.
    #[inline]
    unsafe fn sweep(&self, tile: Tile) {
        let mut arguments = Arguments::<4>::default();
        arguments.tile(tile.rows, tile.columns);
        arguments.stream(SOURCES, at(tile.source)).stream(DESTINATION, at(tile.destination));
        // SAFETY: the kernel touches only the tile's elements, for which the caller vouches.
        unsafe { self.module.call(FIRST, arguments.words()) };
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn run_in_pieces(&self, problem: &Reduce2d, tile: Tile) {
        let mut carry = Carry(MaybeUninit::uninit());
        let capacity = CARRY_BYTES / self.carry_size;
        let width = tile.columns.min(capacity).next_multiple_of(CACHE_LINE / self.carry_size);
        let (height, size, output_size) = (capacity / width, problem.dtype.size(), problem.output_dtype.size());
        let mut arguments = <Arguments>::default();
        arguments.stream(Role::Extra, at(carry.0.as_mut_ptr().expose_provenance()).stepping(1, width as i64));

        for row in (0..tile.rows).step_by(height) {
            for column in (0..tile.columns).step_by(width) {
                let source = tile.source + (row * problem.source_row_step + column) * size;
                let destination = tile.destination + (row * problem.destination_row_step + column) * output_size;
                arguments.tile(height.min(tile.rows - row), width.min(tile.columns - column));
                arguments.stream(DESTINATION, at(destination));
                for sweep in 0..self.count {
                    let kernel = match sweep {
                        0 => FIRST,
                        _ if sweep + 1 == self.count => LAST,
                        _ => MIDDLE,
                    };
                    let skipped = sweep * SOURCES_PER_SWEEP * problem.source_distance;
                    arguments.stream(SOURCES, at(source + skipped * size));
                    // SAFETY: the piece lies in the caller's tile and, with its padding, fits the carry, which the
                    // first sweep writes before any reads it.
                    unsafe { self.module.call(kernel, arguments.words()) };
                }
            }
        }
    }
}

#[inline]
fn at(address: usize) -> Stream {
    Stream { base: address as i64, ..Stream::default() }
}

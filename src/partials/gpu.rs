//! The 2D reducer and the accumulator as a launch.

use std::ptr;
use std::sync::Arc;

use foldsmith_balancer::grid::tuning::VECTOR_BYTES;
use foldsmith_gpu::kernels::{Combine, KernelSpec};
use foldsmith_gpu::{Binding, Launch, Shader, Staged};
use foldsmith_jit::scalar::Type;
use once_cell::race::OnceBox;

use super::{Reduce2d, Tile};
use crate::buffer::Region;
use crate::error::ensure;
use crate::gpu::{PlannedCall, backend, check_workgroups, index_type, shader};
use crate::program::SIZE_LIMIT;
use crate::{Error, Target};

const WIDTHS: usize = VECTOR_BYTES.ilog2() as usize + 1;

/// A call's memories are the sources and the destination.
#[derive(Clone)]
pub(crate) struct TileCode {
    pub(crate) problem: Reduce2d,
    pub(crate) target: Target,
    widest: Combine,
    /// For each width of a load, with narrow and with wide indices.
    variants: Arc<[[OnceBox<Arc<Shader>>; 2]; WIDTHS]>,
}

impl TileCode {
    fn plan(problem: &Reduce2d, target: Target) -> Result<Self, Error> {
        let widest = Combine {
            fold: problem.fold()?,
            accumulates: problem.accumulate,
            first_sources: (problem.sources - 1) % Combine::ROUND + 1,
            loops: problem.sources > Combine::ROUND,
            columns: VECTOR_BYTES / problem.dtype.size(),
            index: Type::U32,
        };
        Ok(Self { problem: problem.clone(), target, widest, variants: Arc::default() })
    }

    pub fn plan_call(problem: &Reduce2d, [rows, columns]: [usize; 2], target: Target) -> Result<PlannedCall, Error> {
        let code = Self::plan(problem, target)?;
        problem.check_limits()?;
        problem.check_rows_are_apart(rows, columns)?;
        let [read, written] = problem.spans(rows, columns);
        let bytes =
            (read as u128 * problem.dtype.size() as u128).max(written as u128 * problem.output_dtype.size() as u128);
        ensure!(bytes < SIZE_LIMIT, Shape, "{rows} row(s) of {columns} span 2^56 bytes or more");
        let launch =
            (written > 0).then(|| code.launch(Tile { source: 0, destination: 0, rows, columns })).transpose()?;
        Ok(PlannedCall { launches: launch.into_iter().collect(), inputs: 1, outputs: 1, scratch_bytes: 0 })
    }

    /// Compiles the kernel for aligned rows of whole vectors. Others are compiled when they are first met.
    pub fn compile(problem: &Reduce2d, target: Target) -> Result<Self, Error> {
        let code = Self::plan(problem, target)?;
        backend(target).check()?;
        let usual = code.launch(Tile { source: 0, destination: 0, rows: 1, columns: VECTOR_BYTES })?;
        backend(target).prepare(&[usual.shader])?;
        Ok(code)
    }

    /// For a tile that has elements, at addresses that are multiples of their sizes.
    pub(crate) fn launch(&self, tile: Tile) -> Result<Launch, Error> {
        let (problem, Tile { rows, columns, .. }) = (&self.problem, tile);
        let (sizes, spans) = ([problem.dtype.size(), problem.output_dtype.size()], problem.spans(rows, columns));
        let steps = if rows > 1 { [problem.source_row_step, problem.destination_row_step] } else { [0; 2] };
        let distance = if problem.sources > 1 { problem.source_distance } else { 0 };
        let starts = [tile.source / sizes[0], tile.destination / sizes[1]];
        let power = [&steps[..], &starts, &[distance, columns]]
            .concat()
            .into_iter()
            .fold(self.widest.columns, |a, b| a | b)
            .trailing_zeros();
        let index = index_type(spans[0].max(spans[1]));
        let combine = Combine { columns: 1 << power, index, ..self.widest.clone() };

        let (row_slots, rounds) = (columns >> power, (problem.sources - 1) / Combine::ROUND);
        let workgroups = (rows * row_slots).div_ceil(combine.slots());
        check_workgroups(workgroups)?;
        let variant = &self.variants[power as usize][usize::from(index == Type::U64)];
        Ok(Launch {
            shader: variant.get_or_init(|| Box::new(shader(KernelSpec::Combine(combine)))).clone(),
            workgroups,
            buffers: (0..2).map(|memory| Binding { memory, offset: 0, bytes: spans[memory] * sizes[memory] }).collect(),
            parameters: [rows * row_slots, row_slots, steps[0], steps[1], distance, rounds]
                .map(|size| size as u64)
                .to_vec(),
        })
    }

    /// # Safety
    /// The tile must have elements, and lie in host memory that is valid for it.
    pub unsafe fn run_on_host(&self, tile: Tile) -> Result<(), Error> {
        let (problem, launch) = (&self.problem, self.launch(Tile { source: 0, destination: 0, ..tile })?);
        let (dtype, size) = (problem.output_dtype, problem.output_dtype.size());
        // Only rows are copied, since the gaps between them may be someone else's.
        let rows = (0..tile.rows)
            .map(|row| row * problem.destination_row_step * size)
            .map(|start| start..start + tile.columns * size);
        let mut before = foldsmith_gpu::Failure::zeros(launch.buffers[1].bytes).map_err(crate::gpu::refusal)?;
        // SAFETY: the caller's promise. The memories are those that the launch was fitted to.
        unsafe {
            for row in rows.clone().filter(|_| problem.accumulate) {
                let held = Region { dtype, address: tile.destination + row.start, bytes: row.len() };
                before[row].copy_from_slice(held.as_slice());
            }
            let sources =
                Region { dtype: problem.dtype, address: tile.source, bytes: launch.buffers[0].bytes }.as_slice();
            let after =
                backend(self.target).run(&[launch], &[Staged::Input(sources), Staged::Updated(&before)])?.remove(0);
            for row in rows {
                ptr::with_exposed_provenance_mut::<u8>(tile.destination + row.start)
                    .copy_from(after[row.clone()].as_ptr(), row.len());
            }
        }
        Ok(())
    }
}

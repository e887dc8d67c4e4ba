//! Combines equally spaced matrices into one.

use std::fmt;

use foldsmith_jit::in_order::InOrder;
use foldsmith_jit::reducer::extreme::End;
use foldsmith_targets::DefaultFloatMode;

use super::gpu::TileCode;
use super::sweeps::{Sweeps, Tile};
use crate::error::{ensure, error};
use crate::inspect::{RunTimer, Subject};
use crate::pool::MAX_THREADS;
use crate::program::SIZE_LIMIT;
use crate::{DType, Error, Input, Op, Output, Target};

/// One for each thread that there can be.
const MAX_SOURCES: usize = MAX_THREADS;

/// Describes `destination = (destination, or nothing) + source 0 + ... + source n-1`, from left to right, over rows of
/// contiguous elements. Mistakes are reported by [`compile`](Self::compile).
///
/// ```
/// use foldsmith::{DType, Op, Reduce2d};
///
/// // Two packed 2 x 2 sources are added to the left of a 2 x 3 matrix.
/// let reducer = Reduce2d::new(Op::Sum, DType::I32).sources(2, 4).row_steps(2, 3).accumulate(true).compile()?;
/// let mut matrix = [100; 6];
/// reducer.run(&[1, 2, 3, 4, 10, 20, 30, 40], &mut matrix, 2, 2)?;
/// assert_eq!(matrix, [111, 122, 100, 133, 144, 100]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Reduce2d {
    pub(super) op: Op,
    pub(crate) dtype: DType,
    pub(crate) output_dtype: DType,
    pub(crate) sources: usize,
    pub(crate) source_distance: usize,
    pub(crate) source_row_step: usize,
    pub(crate) destination_row_step: usize,
    pub(crate) accumulate: bool,
    pub(crate) target: Option<Target>,
}

impl Reduce2d {
    /// Creates a description for `op`, which must be `Sum`, `Min` or `Max`. By default there is one source, both row
    /// steps are 0, and the destination is overwritten.
    pub fn new(op: Op, dtype: DType) -> Self {
        Self {
            op,
            dtype,
            output_dtype: dtype,
            sources: 1,
            source_distance: 0,
            source_row_step: 0,
            destination_row_step: 0,
            accumulate: false,
            target: None,
        }
    }

    /// Sets the number of sources, from 1 to 65,536, and the distance in elements from the start of one to the start of
    /// the next.
    pub fn sources(self, count: usize, distance: usize) -> Self {
        Self { sources: count, source_distance: distance, ..self }
    }

    /// Sets the distance in elements from the start of one row to the start of the next, in a source and in the
    /// destination.
    pub fn row_steps(self, source: usize, destination: usize) -> Self {
        Self { source_row_step: source, destination_row_step: destination, ..self }
    }

    /// Sets whether the destination's old value is the first term. By default the destination is overwritten, and never
    /// read.
    pub fn accumulate(self, accumulate: bool) -> Self {
        Self { accumulate, ..self }
    }

    /// Sets the destination's type. The default is the sources' type. The only other choice is `F32`, for sources of
    /// narrower floats.
    pub fn output_dtype(self, output_dtype: DType) -> Self {
        Self { output_dtype, ..self }
    }

    /// Sets the target to compile for, like [`Reduce::target`](crate::Reduce::target).
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Generates the code, or finds it in the cache.
    ///
    /// # Errors
    /// If the reducer or the types are not supported, a number is past its limit, or the target does not run here.
    pub fn compile(&self) -> Result<Reducer2d, Error> {
        self.fold()?;
        self.check_limits()?;
        Target::compile_with(self.target, |target| self.compile_for(target), Reducer2d::subject)
    }

    pub(crate) fn compile_for(&self, target: Target) -> Result<Reducer2d, Error> {
        let _mode = DefaultFloatMode::enter();
        let code = match target.is_gpu() {
            true => Reducer2dCode::Gpu(TileCode::compile(self, target)?),
            false => Reducer2dCode::Cpu(Sweeps::compile(self, self.fold()?, target)?),
        };
        Ok(Reducer2d { problem: self.clone(), target, code })
    }

    /// For a log.
    pub(crate) fn problem(&self) -> String {
        format!("2d {} of {} {} source(s) into {}", self.op, self.sources, self.dtype, self.output_dtype)
    }

    /// The elements that a tile reaches in the sources, and in the destination.
    #[inline]
    pub(crate) fn spans(&self, rows: usize, columns: usize) -> [usize; 2] {
        if rows == 0 || columns == 0 {
            return [0; 2];
        }
        let span = |row_step: usize| (rows - 1).saturating_mul(row_step).saturating_add(columns);
        let last_source = (self.sources - 1).saturating_mul(self.source_distance);
        [span(self.source_row_step).saturating_add(last_source), span(self.destination_row_step)]
    }

    #[inline]
    pub(crate) fn check_rows_are_apart(&self, rows: usize, columns: usize) -> Result<(), Error> {
        let step = self.destination_row_step;
        ensure!(
            rows <= 1 || columns <= step,
            Shape,
            "the destination's rows overlap: they have {columns} elements, and its row step is {step}"
        );
        Ok(())
    }

    pub(crate) fn fold(&self) -> Result<InOrder, Error> {
        let end = match self.op {
            Op::Sum => None,
            Op::Min => Some(End::Min),
            Op::Max => Some(End::Max),
            op => return Err(error!(Argument, "partial results are combined with sum, min or max, not {op}")),
        };
        let (from, to) = (self.dtype, self.output_dtype);
        ensure!(
            to == from || to == from.widened(),
            Type,
            "{from} cannot be combined into {to}: the types must be equal, or a narrower float into f32"
        );
        Ok(InOrder { end, source: from.scalar(), destination: to.scalar() })
    }

    pub(super) fn check_limits(&self) -> Result<(), Error> {
        let count = self.sources;
        ensure!((1..=MAX_SOURCES).contains(&count), Argument, "sources must be from 1 to {MAX_SOURCES}, not {count}");
        for (what, times, step, dtype) in [
            ("distance between sources", (count - 1).max(1), self.source_distance, self.dtype),
            ("row step of the sources", 1, self.source_row_step, self.dtype),
            ("row step of the destination", 1, self.destination_row_step, self.output_dtype),
        ] {
            let bytes = step as u128 * (times * dtype.size()) as u128;
            ensure!(bytes < SIZE_LIMIT, Shape, "the {what}, {step}, is too large: it spans 2^56 bytes or more");
        }
        Ok(())
    }
}

/// A compiled [`Reduce2d`]. It is cheap to clone, and any number of threads may run it at once.
#[derive(Clone)]
pub struct Reducer2d {
    pub(super) problem: Reduce2d,
    target: Target,
    code: Reducer2dCode,
}

#[derive(Clone)]
enum Reducer2dCode {
    Cpu(Sweeps),
    Gpu(TileCode),
}

impl Reducer2d {
    /// Combines `rows` rows of `columns` elements, on the calling thread. Either number may be 0.
    ///
    /// `sources` starts at the first source and reaches to the end of the last. Both buffers may be longer than needed,
    /// and gaps between the destination's rows are left alone. Generated code neither locks nor allocates. A
    /// destination that accumulates must be initialised. For a GPU target, the buffers are copied there and back.
    ///
    /// # Errors
    /// If a buffer has the wrong type, is too short or overlaps the other, the destination's rows overlap, or this
    /// thread has changed its SVE vector length. Nothing has then been written.
    #[inline]
    pub fn run<'a>(
        &self,
        sources: impl Into<Input<'a>>,
        destination: impl Into<Output<'a>>,
        rows: usize,
        columns: usize,
    ) -> Result<(), Error> {
        let problem = &self.problem;
        problem.check_rows_are_apart(rows, columns)?;
        let spans = problem.spans(rows, columns);
        let sources = sources.into().0.first(spans[0], problem.dtype, "source")?;
        let destination = destination.into().0.first(spans[1], problem.output_dtype, "destination")?;
        ensure!(!sources.overlaps(destination), Buffer, "the destination overlaps the sources");

        // SAFETY: both buffers are borrowed for the call, hold the tile, and do not overlap.
        unsafe { self.run_logged(Tile { source: sources.address, destination: destination.address, rows, columns }) }
    }

    /// The target that the code was generated for.
    pub fn target(&self) -> Target {
        self.target
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn gpu_code(&self) -> Option<&TileCode> {
        if let Reducer2dCode::Gpu(code) = &self.code { Some(code) } else { None }
    }

    #[inline]
    pub(crate) fn check_this_thread(&self) -> Result<(), Error> {
        if let Reducer2dCode::Cpu(sweeps) = &self.code {
            crate::target::check_this_thread(&sweeps.module)
        } else {
            Ok(())
        }
    }

    fn subject(&self) -> Subject {
        let sweeps = if let Reducer2dCode::Cpu(sweeps) = &self.code { sweeps.count } else { 1 };
        Subject { problem: self.problem.problem(), target: self.target.name(), plan: format!("{sweeps} sweep(s)") }
    }

    /// Runs and logs a whole call. [`run_checked`](Self::run_checked) does not log, since it may be one piece of a
    /// call.
    ///
    /// # Safety
    /// The same as for `run_checked`.
    #[inline]
    pub(super) unsafe fn run_logged(&self, tile: Tile) -> Result<(), Error> {
        let timer = RunTimer::start();
        // SAFETY: passed on.
        unsafe { self.run_checked(tile) }?;
        // A borrowed tile would pass through memory, which costs a short call a fifth of its time.
        let Tile { rows, columns, .. } = tile;
        let problem = move || format!("{}, {rows}x{columns}", self.problem.problem());
        timer.report("run", || Subject { problem: problem(), ..self.subject() });
        Ok(())
    }

    /// # Safety
    /// As for [`Sweeps::run`], but the tile may be empty, and any thread may call.
    #[inline]
    pub(crate) unsafe fn run_checked(&self, tile: Tile) -> Result<(), Error> {
        self.check_this_thread()?;
        // SAFETY: the code was compiled for this problem, and the caller vouches for the tile.
        unsafe {
            match &self.code {
                _ if tile.rows == 0 || tile.columns == 0 => {}
                Reducer2dCode::Cpu(sweeps) => sweeps.run(&self.problem, tile),
                Reducer2dCode::Gpu(code) => code.run_on_host(tile)?,
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Reducer2d {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reducer2d")
            .field("problem", &self.problem)
            .field("target", &self.target)
            .finish_non_exhaustive()
    }
}

//! The description of what happens to each range, and its compiled form.

use std::fmt;

use super::gpu::RangeCode;
use super::{RangeCall, Ranges};
use crate::inspect::Subject;
use crate::pool::checked_threads;
use crate::{DType, Error, Input, Op, Output, Reduce2d, Reducer2d, Target};

/// Describes a copy of [`Ranges`] from several sources into one destination, or their addition to it.
///
/// ```
/// use foldsmith::{CopyRanges, DType, RangeRequest, Ranges};
///
/// // Pages 2 and 0 of a pool, of two elements each.
/// let page = |from: usize, to: usize| RangeRequest { peer: 0, source: 2 * from, destination: 2 * to, size: 2 };
/// let ranges = Ranges::new(&[6], 4, [page(2, 0), page(0, 1)])?;
/// let mut gathered = [0; 4];
/// CopyRanges::new(DType::I32).compile()?.run(&ranges, [&[1, 2, 3, 4, 5, 6]], &mut gathered)?;
/// assert_eq!(gathered, [5, 6, 1, 2]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct CopyRanges {
    /// What happens to one range.
    pub(crate) each: Reduce2d,
    pub(crate) coalesce: bool,
    threads: Option<usize>,
    pub(crate) target: Option<Target>,
}

impl CopyRanges {
    /// Describes a copy from sources whose elements have type `dtype`.
    pub fn new(dtype: DType) -> Self {
        Self { each: Reduce2d::new(Op::Sum, dtype), coalesce: true, threads: None, target: None }
    }

    /// Sets whether each range is added to the destination, as an [`Accumulator`](crate::Accumulator) would add it. By
    /// default it overwrites the destination.
    pub fn accumulate(self, accumulate: bool) -> Self {
        Self { each: self.each.accumulate(accumulate), ..self }
    }

    /// Sets the destination's type. The default is the sources' type. The only other choice is `F32`, for sources of
    /// narrower floats.
    pub fn output_dtype(self, dtype: DType) -> Self {
        Self { each: self.each.output_dtype(dtype), ..self }
    }

    /// Sets whether adjacent requests are merged into one copy. By default they are. The result is the same either way.
    pub fn coalesce(self, coalesce: bool) -> Self {
        Self { coalesce, ..self }
    }

    /// Sets the most threads that a call on a CPU may use. The default is [`default_threads`](crate::default_threads).
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets the target to compile for, like [`Reduce::target`](crate::Reduce::target).
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Generates the code, or finds it in the cache.
    ///
    /// # Errors
    /// If the types do not go together, the threads are out of range, or the target does not run here.
    pub fn compile(&self) -> Result<RangeCopier, Error> {
        self.each.fold()?;
        let threads = checked_threads(self.threads)?;
        let compile = |target: Target| {
            let code = if target.is_gpu() {
                CopierCode::Gpu(RangeCode::compile(self, target)?)
            } else if self.keeps_bits() {
                target.check().map(|()| CopierCode::Cpu(None))?
            } else {
                CopierCode::Cpu(Some(self.each.compile_for(target)?))
            };
            Ok(RangeCopier { problem: self.clone(), threads, target, code })
        };
        Target::compile_with(self.target, compile, RangeCopier::subject)
    }

    /// Whether bytes are copied as they are. Those of bools are not, since an output may hold only 0 and 1.
    pub(crate) fn keeps_bits(&self) -> bool {
        !self.each.accumulate && self.each.dtype == self.each.output_dtype && self.each.dtype != DType::Bool
    }
}

/// A compiled [`CopyRanges`]. It is cheap to clone, and any number of threads may run it at once.
#[derive(Clone)]
pub struct RangeCopier {
    pub(super) problem: CopyRanges,
    pub(super) threads: usize,
    target: Target,
    pub(super) code: CopierCode,
}

#[derive(Clone)]
pub(super) enum CopierCode {
    /// `None` for a plain copy of bytes, which needs no generated code.
    Cpu(Option<Reducer2d>),
    Gpu(RangeCode),
}

impl RangeCopier {
    /// Moves `ranges` from the sources, in the order of their peers, into `destination`.
    ///
    /// # Errors
    /// As for [`RangeCall::run`].
    pub fn run<'a>(
        &'a self,
        ranges: &'a Ranges,
        sources: impl IntoIterator<Item: Into<Input<'a>>>,
        destination: impl Into<Output<'a>>,
    ) -> Result<(), Error> {
        sources.into_iter().fold(self.call(ranges), RangeCall::input).output(destination).run()
    }

    /// Starts a call. Use this instead of [`run`](Self::run) to supply a pool.
    pub fn call<'a>(&'a self, ranges: &'a Ranges) -> RangeCall<'a> {
        RangeCall::new(self, ranges)
    }

    /// The target that the code was generated for.
    pub fn target(&self) -> Target {
        self.target
    }

    pub(super) fn subject(&self) -> Subject {
        let CopyRanges { each, coalesce, .. } = &self.problem;
        let verb = if each.accumulate { "add" } else { "copy" };
        let problem = format!("{verb} ranges of {} to {}", each.dtype, each.output_dtype);
        Subject {
            problem,
            target: self.target.name(),
            plan: if *coalesce { "coalesced" } else { "one by one" }.to_owned(),
        }
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn gpu_code(&self) -> Option<&RangeCode> {
        if let CopierCode::Gpu(code) = &self.code { Some(code) } else { None }
    }
}

impl fmt::Debug for RangeCopier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RangeCopier")
            .field("problem", &self.problem)
            .field("target", &self.target)
            .finish_non_exhaustive()
    }
}

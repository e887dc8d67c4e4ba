//! The `export` of each description. All plan one call for any device of their target, on aligned buffers.

use std::fmt;

use foldsmith_jit::scalar::Scalar;
use foldsmith_targets::DefaultFloatMode;

use super::export::{Export, exported_target};
use crate::dtype::scalar_of;
use crate::error::ensure;
use crate::executable::Lowered;
use crate::partials::gpu::TileCode;
use crate::ranges::gpu::RangeCode;
use crate::segments::Description;
use crate::segments::gpu::SegmentCode;
use crate::target::Purpose;
use crate::{
    Accumulate, Attention, CopyRanges, DeviceSegments, Element, Error, Fuse, Ranges, Reduce, Reduce2d, SegmentReduce,
    Spmv, Target, TopK,
};

/// A builder for the export of one call with scalars, or with a shape of its own.
#[must_use = "nothing happens before `export`"]
pub struct ExportCall<'a> {
    work: Work<'a>,
    /// The target that the description names.
    target: Option<Target>,
    shape: Option<&'a [usize]>,
    scalars: Vec<Scalar>,
}

#[derive(Debug)]
enum Work<'a> {
    Reduce(&'a Reduce),
    Fuse(&'a Fuse),
    Attention(&'a Attention),
    TopK(&'a TopK),
    Segments(&'a Description, &'a DeviceSegments),
    Analysis(&'a DeviceSegments),
    Tile { problem: &'a Reduce2d, rows: usize, columns: usize },
    Ranges(&'a CopyRanges, &'a Ranges),
}

impl Reduce {
    /// The source and the launches for the target, which must be [`Target::Cuda`], [`Target::Hip`] or [`Target::Wgpu`] and
    /// need not run here. Dynamic axes are at their bounds.
    ///
    /// # Errors
    /// If the description is inconsistent or past a limit, or the target is another.
    pub fn export(&self) -> Result<Export, Error> {
        self.export_call().export()
    }

    /// Starts the export of a call that gives lengths for the dynamic axes.
    pub fn export_call(&self) -> ExportCall<'_> {
        ExportCall::new(Work::Reduce(self), self.target)
    }
}

impl Fuse {
    /// As [`Reduce::export`], for a description without scalars.
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export(&self) -> Result<Export, Error> {
        self.export_call().export()
    }

    /// Starts the export of a call with scalars, or with a shape of its own. All calls have the same source, and differ
    /// in their numbers and their workgroups.
    pub fn export_call(&self) -> ExportCall<'_> {
        ExportCall::new(Work::Fuse(self), self.target)
    }
}

impl Attention {
    /// As [`Reduce::export`], for a call with this `scale`.
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export(&self, scale: f64) -> Result<Export, Error> {
        ExportCall::new(Work::Attention(self), self.target).scalar(scale).export()
    }
}

impl TopK {
    /// As [`Reduce::export`].
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export(&self) -> Result<Export, Error> {
        ExportCall::new(Work::TopK(self), self.target).export()
    }
}

impl SegmentReduce {
    /// As [`Reduce::export`], for a call with the buffers of [`SegmentKernel::gpu_call`](crate::SegmentKernel::gpu_call).
    /// If `segments` can report a bad row or index, the last output is that status word.
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export(&self, segments: &DeviceSegments) -> Result<Export, Error> {
        ExportCall::new(Work::Segments(&self.0, segments), self.0.target).export()
    }
}

impl Spmv {
    /// As [`SegmentReduce::export`], for `alpha = 1` and `beta = 0`.
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export(&self, pattern: &DeviceSegments) -> Result<Export, Error> {
        self.export_call(pattern).export()
    }

    /// Starts the export of a call whose scalars are `alpha` and `beta`.
    pub fn export_call<'a>(&'a self, pattern: &'a DeviceSegments) -> ExportCall<'a> {
        ExportCall::new(Work::Segments(&self.0, pattern), self.0.target)
    }
}

impl DeviceSegments {
    /// As [`Reduce::export`], for a call with the buffers of [`analyse`](Self::analyse).
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export_analysis(&self, target: Target) -> Result<Export, Error> {
        ExportCall::new(Work::Analysis(self), Some(target)).export()
    }
}

impl Reduce2d {
    /// As [`Reduce::export`], for `rows` rows of `columns` elements. The input is the sources, and the output the
    /// destination.
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export(&self, rows: usize, columns: usize) -> Result<Export, Error> {
        ExportCall::new(Work::Tile { problem: self, rows, columns }, self.target).export()
    }
}

impl Accumulate {
    /// As [`Reduce::export`], for `len` elements. The input is the source, and the output the destination.
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export(&self, len: usize) -> Result<Export, Error> {
        self.0.export(1, len)
    }
}

impl CopyRanges {
    /// As [`Reduce::export`]. The inputs are a copy of [`Ranges::table`] and then the sources, and the output is the
    /// destination. Each source has a launch of its own.
    ///
    /// # Errors
    /// As for [`ExportCall::export`].
    pub fn export(&self, ranges: &Ranges) -> Result<Export, Error> {
        ExportCall::new(Work::Ranges(self, ranges), self.target).export()
    }
}

impl<'a> ExportCall<'a> {
    fn new(work: Work<'a>, target: Option<Target>) -> Self {
        Self { work, target, shape: None, scalars: Vec::new() }
    }

    /// Adds the next scalar.
    pub fn scalar(mut self, value: impl Element) -> Self {
        self.scalars.push(scalar_of(value));
        self
    }

    /// As [`FusedCall::shape`](crate::FusedCall::shape).
    pub fn shape(self, shape: &'a [usize]) -> Self {
        Self { shape: Some(shape), ..self }
    }

    /// The source and the launches.
    ///
    /// # Errors
    /// If the description is inconsistent or past a limit, its target has no source, or a scalar or the shape does not
    /// fit it.
    pub fn export(self) -> Result<Export, Error> {
        let (_mode, target, scalars) = (DefaultFloatMode::enter(), exported_target(self.target)?, &self.scalars);
        let takes_a_shape = matches!(self.work, Work::Reduce(_) | Work::Fuse(_));
        ensure!(self.shape.is_none() || takes_a_shape, Shape, "only a tensor reduction, plain or fused, takes a shape");
        let call = match self.work {
            Work::Reduce(reduce) => Lowered::build(Purpose::Export, || reduce.lower())?.plan_call(self.shape, scalars),
            Work::Fuse(fuse) => Lowered::build(Purpose::Export, || fuse.lower())?.plan_call(self.shape, scalars),
            Work::Attention(attention) => attention.executable(Purpose::Export)?.plan_call(None, scalars),
            Work::TopK(top) => top.executable(Purpose::Export)?.plan_call(None, scalars),
            Work::Segments(description, segments) => SegmentCode::plan_call(description, segments, scalars, target),
            Work::Analysis(segments) => segments.plan_analysis(target),
            Work::Tile { problem, rows, columns } => TileCode::plan_call(problem, [rows, columns], target),
            Work::Ranges(problem, ranges) => RangeCode::plan_call(problem, ranges, target),
        };
        Export::of(&call?, target)
    }
}

impl fmt::Debug for ExportCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExportCall").field("work", &self.work).field("shape", &self.shape).finish_non_exhaustive()
    }
}

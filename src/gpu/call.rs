//! Checks a call on device memory, so that kernels can trust it.
#![cfg_attr(not(any(feature = "cuda", feature = "wgpu")), expect(dead_code, reason = "only a back end ends a call"))]

use std::borrow::Cow;
use std::fmt;

use foldsmith_balancer::grid::SCRATCH_ALIGNMENT;
use foldsmith_gpu::Launch;
use foldsmith_jit::scalar::Scalar;
use foldsmith_targets::DefaultFloatMode;
use smallvec::SmallVec;

use super::{DeviceSegments, FusedCode, RangeCode, SegmentCode, TensorCode, TileCode, segments, summary};
use crate::buffer::{Region, fit_apart};
use crate::dtype::scalar_of;
use crate::error::{ensure, error};
use crate::fuse::{Code, Formula};
use crate::inspect::{RunTimer, Subject};
use crate::partials::Tile;
use crate::segments::Definition;
use crate::{
    Accumulator, DType, Element, Error, FusedKernel, Kernel, RangeCopier, Ranges, Reducer2d, SegmentKernel, Target,
};

/// One run on device memory, being put together. `M` is the back end's kind of memory, and decides how the call ends:
/// with `launch` for CUDA, or `encode` for wgpu.
///
/// Buffers are laid out as an [`Input`](crate::Input) is, and start at a multiple of their elements' size.
#[must_use = "nothing happens before `launch` or `encode`"]
pub struct GpuCall<'a, M> {
    target: Target,
    work: Option<Work<'a>>,
    inputs: SmallVec<[M; 2]>,
    outputs: SmallVec<[M; 2]>,
    scratch: Option<M>,
    shape: Option<&'a [usize]>,
    scalars: SmallVec<[Scalar; 2]>,
}

#[derive(Clone, Copy)]
enum Work<'a> {
    Tensor(&'a TensorCode),
    Fused(&'a Formula, &'a FusedCode),
    Segments(&'a Definition, &'a SegmentCode, &'a DeviceSegments),
    Analysis(&'a DeviceSegments),
    Tile { code: &'a TileCode, rows: usize, columns: usize },
    Ranges(&'a RangeCode, &'a Ranges),
}

/// Where some device memory is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Addresses compare only within one space.
    pub space: u64,
    pub address: u64,
    pub bytes: usize,
}

/// A call that has been checked.
pub(super) struct Job<'a, M> {
    pub launches: Cow<'a, [Launch]>,
    /// The inputs, and then the outputs. The launches' next memory is the scratch.
    pub memories: SmallVec<[M; 4]>,
    /// The caller's scratch, and the bytes to skip to its first aligned one.
    pub scratch: Option<(M, usize)>,
    /// What is needed from there on.
    pub scratch_bytes: usize,
    pub report: Report<'a>,
}

/// Tells the log of a job, once it has been handed over.
pub(super) struct Report<'a> {
    timer: RunTimer,
    target: Target,
    work: Work<'a>,
    shape: Option<&'a [usize]>,
}

impl Report<'_> {
    pub fn send(self, launches: &[Launch]) {
        let problem = || match self.work {
            Work::Tensor(TensorCode { geometry, .. }) => geometry.problem(self.shape.unwrap_or(&geometry.bounds)),
            Work::Fused(formula, _) => formula.problem(),
            Work::Segments(definition, ..) => definition.problem(),
            Work::Analysis(_) => "analysis of offsets".to_owned(),
            Work::Tile { code, rows, columns } => format!("{}, {rows}x{columns}", code.problem.problem()),
            Work::Ranges(..) => "ranges".to_owned(),
        };
        self.timer.report("launch", || Subject { problem: problem(), target: self.target, plan: summary(launches) });
    }
}

impl Kernel {
    /// Starts a call on device memory, for a kernel whose target is [`Target::Cuda`] or [`Target::Wgpu`].
    pub fn gpu_call<M>(&self) -> GpuCall<'_, M> {
        GpuCall::new(self.target(), self.gpu_code().map(Work::Tensor))
    }
}

impl FusedKernel {
    /// Starts a call on device memory, as [`call`](Self::call) does on the host's. For a call in place, give the same
    /// memory as an input and as an output.
    pub fn gpu_call<M>(&self) -> GpuCall<'_, M> {
        let work = if let Code::Gpu(code) = &self.0.code { Some(Work::Fused(&self.0.formula, code)) } else { None };
        GpuCall::new(self.target(), work)
    }
}

impl SegmentKernel {
    /// Starts a call on device memory, as [`call`](Self::call) does on the host's. Its first inputs are those that
    /// `segments` stands for. Complex numbers start at a multiple of their whole size.
    pub fn gpu_call<'a, M>(&'a self, segments: &'a DeviceSegments) -> GpuCall<'a, M> {
        let (definition, code) = self.parts();
        GpuCall::new(self.target(), code.map(|code| Work::Segments(definition, code, segments)))
    }

    /// The working memory for such a call, at any alignment.
    pub fn gpu_scratch_bytes(&self, segments: &DeviceSegments) -> usize {
        segments::scratch_bytes(self.parts().0, segments)[0]
    }
}

impl DeviceSegments {
    /// Starts the analysis of [`unanalysed`](Self::unanalysed) offsets on their own device. Its input is the offsets.
    /// Its outputs are a table, at a multiple of 16 bytes, and a summary, of the [sizes](Self::analysis_bytes) that they
    /// need. [`with_analysis`](Self::with_analysis) then takes the summary.
    pub fn analyse<M>(&self, target: Target) -> GpuCall<'_, M> {
        GpuCall::new(target, Some(Work::Analysis(self)))
    }
}

impl Reducer2d {
    /// Starts a call on device memory, as [`run`](Self::run) is on the host's. Its input is the sources, and its
    /// output the destination.
    pub fn gpu_call<M>(&self, rows: usize, columns: usize) -> GpuCall<'_, M> {
        GpuCall::new(self.target(), self.gpu_code().map(|code| Work::Tile { code, rows, columns }))
    }
}

impl Accumulator {
    /// Starts a call on `len` elements of device memory. Its input is the source, and its output the destination.
    pub fn gpu_call<M>(&self, len: usize) -> GpuCall<'_, M> {
        self.0.gpu_call(1, len)
    }
}

impl RangeCopier {
    /// Starts a call on device memory. Its inputs are a copy of [`Ranges::table`] and then the sources, and its output
    /// is the destination.
    pub fn gpu_call<'a, M>(&'a self, ranges: &'a Ranges) -> GpuCall<'a, M> {
        GpuCall::new(self.target(), self.gpu_code().map(|code| Work::Ranges(code, ranges)))
    }
}

impl<'a, M> GpuCall<'a, M> {
    fn new(target: Target, work: Option<Work<'a>>) -> Self {
        Self {
            target,
            work,
            inputs: SmallVec::new(),
            outputs: SmallVec::new(),
            scratch: None,
            shape: None,
            scalars: SmallVec::new(),
        }
    }

    /// Adds the next input.
    pub fn input(mut self, input: M) -> Self {
        self.inputs.push(input);
        self
    }

    /// Adds the next output.
    pub fn output(mut self, output: M) -> Self {
        self.outputs.push(output);
        self
    }

    /// Adds the next scalar of a fused kernel or of a [`Spmv`](crate::Spmv).
    pub fn scalar(mut self, value: impl Element) -> Self {
        self.scalars.push(scalar_of(value));
        self
    }

    /// As [`Call::shape`](crate::Call::shape).
    pub fn shape(mut self, shape: &'a [usize]) -> Self {
        self.shape = Some(shape);
        self
    }

    /// At least [`Kernel::scratch_bytes`], [`FusedKernel::scratch_bytes`] or [`SegmentKernel::gpu_scratch_bytes`] of
    /// working memory, with any contents, which no other call uses meanwhile. Without it, a call that needs some
    /// allocates it.
    pub fn scratch(mut self, scratch: M) -> Self {
        self.scratch = Some(scratch);
        self
    }

    pub(super) fn check(self, target: Target, place: impl Fn(&M) -> Place) -> Result<Job<'a, M>, Error> {
        let timer = RunTimer::start();
        let wrong_target = || error!(Target, "the kernel is for {}, and cannot run on {target}", self.target);
        let work = self.work.filter(|_| self.target == target).ok_or_else(wrong_target)?;
        ensure!(
            self.shape.is_none() || matches!(work, Work::Tensor(_)),
            Shape,
            "only a plain tensor reduction takes a shape"
        );
        ensure!(
            self.scalars.is_empty() || matches!(work, Work::Fused(..) | Work::Segments(..)),
            Argument,
            "only a fused kernel or a matrix product takes scalars"
        );
        let places: SmallVec<[Place; 4]> = self.inputs.iter().chain(&self.outputs).map(&place).collect();
        let given = [self.inputs.len(), self.outputs.len()];
        let untyped = || places.iter().map(|place| place.region(DType::U8)).collect::<Result<Buffers, _>>();
        let (buffers, launches, [room, scratch_bytes]) = match work {
            Work::Tensor(code) => {
                let geometry = &code.geometry;
                let shape = self.shape.unwrap_or(&geometry.bounds);
                geometry.check_shape(shape)?;
                let sizes = geometry.sizes(shape);
                geometry.check_has_a_result(sizes)?;
                let buffers = plain_buffers(
                    &places,
                    given,
                    code.output_count(),
                    [geometry.dtype, geometry.output_dtype],
                    [sizes.input_span, sizes.output_span],
                )?;
                let launches = code.launches(shape, [address_bits(&buffers[..1])?, address_bits(&buffers[1..])?])?;
                (buffers, launches, [code.scratch_bytes(), code.aligned_scratch_bytes])
            }
            Work::Fused(formula, code) => {
                let dtypes = formula.inputs.iter().chain(&formula.outputs).map(|array| array.dtype);
                let mut buffers: Buffers =
                    places.iter().zip(dtypes).map(|(place, dtype)| place.region(dtype)).collect::<Result<_, _>>()?;
                formula.check_buffers(given, &mut buffers)?;
                let _mode = DefaultFloatMode::enter();
                let launches = code.launches(formula, address_bits(&buffers)?, &formula.numbers(&self.scalars)?)?;
                (buffers, launches, [code.scratch_bytes(), code.aligned_scratch_bytes])
            }
            Work::Segments(definition, code, rows) => {
                let (buffers, launches) = code.checked_launches(definition, rows, given, &untyped()?, &self.scalars)?;
                (buffers, launches.into(), segments::scratch_bytes(definition, rows))
            }
            Work::Analysis(rows) => {
                let (buffers, launches) = rows.analysis_launches(given, &untyped()?)?;
                (buffers, launches.into(), [0; 2])
            }
            Work::Tile { code: code @ TileCode { problem, .. }, rows, columns } => {
                problem.check_rows_are_apart(rows, columns)?;
                let buffers = plain_buffers(
                    &places,
                    given,
                    1,
                    [problem.dtype, problem.output_dtype],
                    problem.spans(rows, columns),
                )?;
                address_bits(&buffers)?;
                let tile = Tile { source: buffers[0].1.address, destination: buffers[1].1.address, rows, columns };
                let launch = (buffers[1].1.bytes > 0).then(|| code.launch(tile)).transpose()?;
                (buffers, launch.into_iter().collect(), [0; 2])
            }
            Work::Ranges(code, ranges) => {
                let buffers = code.check_buffers(ranges, &places, given)?;
                address_bits(&buffers)?;
                let launches = code.launches_on_device(ranges, &buffers)?;
                (buffers.into(), launches.into(), [0; 2])
            }
        };
        let skip = |scratch: &M| {
            let (space, scratch) = place(scratch).region(DType::U8)?;
            let scratch = scratch.first(room, DType::U8, "scratch")?;
            ensure!(
                !buffers.iter().any(|&(of, buffer)| of == space && buffer.overlaps(scratch)),
                Buffer,
                "the scratch overlaps a buffer"
            );
            Ok(if room == 0 { 0 } else { scratch.address.wrapping_neg() % SCRATCH_ALIGNMENT })
        };
        let skip = self.scratch.as_ref().map(skip).transpose()?;
        let memories = self.inputs.into_iter().chain(self.outputs).collect();
        let report = Report { timer, target, work, shape: self.shape };
        Ok(Job { launches, memories, scratch: self.scratch.zip(skip), scratch_bytes, report })
    }
}

/// Each with its address space.
pub(super) type Buffers = SmallVec<[(u64, Region); 4]>;

impl Place {
    pub(super) fn region(self, dtype: DType) -> Result<(u64, Region), Error> {
        let (address, bytes) = (self.address as usize, self.bytes);
        ensure!(address.checked_add(bytes).is_some(), Buffer, "a buffer runs past the last address");
        Ok((self.space, Region { dtype, address, bytes }))
    }
}

/// Cuts one input and `outputs` outputs, none of which may overlap, to their spans.
fn plain_buffers(
    places: &[Place],
    given: [usize; 2],
    outputs: usize,
    dtypes: [DType; 2],
    spans: [usize; 2],
) -> Result<Buffers, Error> {
    let kinds = (0..=outputs).map(|at| at.min(1));
    let wanted: SmallVec<[_; 4]> = kinds.map(|kind| (["input", "output"][kind], dtypes[kind], spans[kind])).collect();
    let typed = places.iter().enumerate().map(|(at, place)| place.region(dtypes[at.min(1)]));
    let mut buffers: Buffers = typed.collect::<Result<_, _>>()?;
    fit_apart(&mut buffers, given, &wanted, outputs)?;
    Ok(buffers)
}

/// The bits that any of the addresses has, which tell their common alignment.
fn address_bits(buffers: &[(u64, Region)]) -> Result<u64, Error> {
    buffers.iter().filter(|(_, buffer)| buffer.bytes > 0).try_fold(0, |bits, &(_, Region { dtype, address, .. })| {
        ensure!(
            address.is_multiple_of(dtype.size()),
            Buffer,
            "a buffer of {dtype} does not start at a multiple of {} bytes",
            dtype.size()
        );
        Ok(bits | address as u64)
    })
}

impl<M: fmt::Debug> fmt::Debug for GpuCall<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GpuCall")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}

//! Checks a call on device memory, so that kernels can trust it.
#![cfg_attr(not(any(feature = "cuda", feature = "wgpu")), expect(dead_code, reason = "only a back end ends a call"))]

use std::borrow::Cow;
use std::{fmt, iter};

use foldsmith_balancer::grid::SCRATCH_ALIGNMENT;
use foldsmith_gpu::Launch;
use foldsmith_jit::scalar::Scalar;
use foldsmith_targets::DefaultFloatMode;
use smallvec::SmallVec;

use crate::buffer::{Buffer, Buffers, Region, fit_apart};
use crate::dtype::scalar_of;
use crate::error::{ensure, error};
use crate::executable::Executable;
use crate::gpu::{check_aligned, summary, unaligned_scratch_bytes};
use crate::inspect::{RunTimer, Subject};
use crate::partials::Tile;
use crate::partials::gpu::TileCode;
use crate::ranges::gpu::RangeCode;
use crate::segments::CheckedSegmentReduce;
use crate::segments::gpu::{self as segments, SegmentCode};
use crate::segments::many::gpu::GpuList;
use crate::{
    Accumulator, DType, DeviceSegments, Element, Error, FusedKernel, Kernel, ManyKernel, RangeCopier, Ranges,
    Reducer2d, SegmentKernel, Target, scratch,
};

/// A builder for one run on device memory. `M` is the back end's kind of memory, and decides how the call ends:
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
    Program(&'a Executable),
    Segments(&'a CheckedSegmentReduce, &'a SegmentCode, &'a DeviceSegments),
    Analysis(&'a DeviceSegments),
    Many { kernel: &'a ManyKernel, code: &'a GpuList, places: Option<&'a [usize]> },
    Tile { code: &'a TileCode, rows: usize, columns: usize },
    Ranges(&'a RangeCode, &'a Ranges),
}

/// The address and size of some device memory.
#[derive(Clone, Copy)]
pub(super) struct DeviceLocation {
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
    /// The bytes of scratch that the launches need, from that aligned byte on.
    pub scratch_bytes: usize,
    pub report: Report<'a>,
}

/// Logs a job once the driver has accepted it.
pub(super) struct Report<'a> {
    timer: RunTimer,
    target: Target,
    work: Work<'a>,
    shape: Option<&'a [usize]>,
}

impl Report<'_> {
    pub fn send(self, launches: &[Launch]) {
        let problem = || match self.work {
            Work::Program(Executable { signature, .. }) => {
                signature.describe(self.shape.unwrap_or(&signature.space.bounds))
            }
            Work::Segments(definition, ..) => definition.problem(),
            Work::Analysis(_) => "analysis of segments".to_owned(),
            Work::Many { kernel, .. } => kernel.parts().0.problem(),
            Work::Tile { code, rows, columns } => format!("{}, {rows}x{columns}", code.problem.problem()),
            Work::Ranges(..) => "ranges".to_owned(),
        };
        self.timer.report("launch", || Subject {
            problem: problem(),
            target: self.target.name(),
            plan: summary(launches),
        });
    }
}

impl Kernel {
    /// Starts a call on device memory, for a kernel whose target is [`Target::Cuda`] or [`Target::Wgpu`].
    pub fn gpu_call<M>(&self) -> GpuCall<'_, M> {
        GpuCall::of_program(&self.0)
    }
}

impl FusedKernel {
    /// Starts a call on device memory, as [`call`](Self::call) does on the host's. For a call in place, give the same
    /// memory as an input and as an output.
    pub fn gpu_call<M>(&self) -> GpuCall<'_, M> {
        GpuCall::of_program(&self.0)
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

impl ManyKernel {
    /// Starts a call on device memory. Each input is one tensor, which is all of its bytes. `places` is as for
    /// [`ManyCall::places`](crate::ManyCall::places); without it, the results of tensor `i` go to index `i`.
    pub fn gpu_call<'a, M>(&'a self, places: Option<&'a [usize]>) -> GpuCall<'a, M> {
        GpuCall::new(self.target(), self.parts().1.map(|code| Work::Many { kernel: self, code, places }))
    }

    /// The working memory, at any alignment, for such a call on tensors with these numbers of elements.
    pub fn gpu_scratch_bytes(&self, lens: impl IntoIterator<Item = usize>) -> usize {
        self.parts().1.map_or(0, |code| unaligned_scratch_bytes(code.aligned_scratch_bytes(lens.into_iter())))
    }
}

impl DeviceSegments {
    /// Starts the analysis of [`unanalysed`](Self::unanalysed) offsets, or of a [`grouping`](Self::grouping), on their
    /// own device. Its input is the offsets or the index. Its outputs are a table, at a multiple of 16 bytes, and a summary, of the [sizes](Self::analysis_bytes) that they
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

    fn of_program(executable: &'a Executable) -> Self {
        Self::new(executable.target, executable.target.is_gpu().then_some(Work::Program(executable)))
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

    /// At least [`Kernel::scratch_bytes`], [`FusedKernel::scratch_bytes`], [`SegmentKernel::gpu_scratch_bytes`] or
    /// [`ManyKernel::gpu_scratch_bytes`] of working memory, with any contents, which no other call uses meanwhile.
    /// Without it, a call that needs some allocates it.
    pub fn scratch(mut self, scratch: M) -> Self {
        self.scratch = Some(scratch);
        self
    }

    pub(super) fn check(self, target: Target, place: impl Fn(&M) -> DeviceLocation) -> Result<Job<'a, M>, Error> {
        let timer = RunTimer::start();
        let wrong_target = || error!(Target, "the kernel is for {}, and cannot run on {target}", self.target);
        let work = self.work.filter(|_| self.target == target).ok_or_else(wrong_target)?;
        let takes_a_shape = matches!(work, Work::Program(..));
        ensure!(self.shape.is_none() || takes_a_shape, Shape, "only a tensor reduction, plain or fused, takes a shape");
        ensure!(
            self.scalars.is_empty() || matches!(work, Work::Program(..) | Work::Segments(..)),
            Argument,
            "only a fused kernel or a matrix product takes scalars"
        );
        let given = [self.inputs.len(), self.outputs.len()];
        let mut buffers: Buffers =
            self.inputs.iter().chain(&self.outputs).map(|memory| place(memory).bytes()).collect::<Result<_, _>>()?;
        let (buffers, launches, [room, scratch_bytes]) = match work {
            Work::Program(executable @ Executable { signature, .. }) => {
                give_types(&mut buffers, signature.arrays.iter().map(|array| array.dtype));
                let shape = signature.check(self.shape, given, &mut buffers)?;
                check_aligned(&buffers)?;
                let _mode = DefaultFloatMode::enter();
                let launches = executable.launches(shape, &buffers, &self.scalars)?;
                (buffers, launches, [executable.scratch_bytes(), executable.aligned_scratch_bytes()])
            }
            Work::Segments(definition, code, rows) => {
                let (buffers, launches) = code.checked_launches(definition, rows, given, &buffers, &self.scalars)?;
                (buffers, launches.into(), segments::scratch_bytes(definition, rows))
            }
            Work::Many { kernel, code, places } => {
                let CheckedSegmentReduce { dtype, outputs, .. } = kernel.parts().0;
                give_types(&mut buffers, iter::repeat_n(*dtype, given[0]).chain(outputs.iter().copied()));
                check_aligned(&buffers)?;
                let list = kernel.check(&mut buffers, given, places)?;
                let (launches, bytes) = (code.launches_on_device(list)?, code.aligned_scratch_bytes(list.lens()));
                (buffers, launches.into(), [unaligned_scratch_bytes(bytes), bytes])
            }
            Work::Analysis(rows) => {
                let (buffers, launches) = rows.analysis_launches(given, &buffers, target)?;
                (buffers, launches.into(), [rows.analysis_scratch_bytes(), rows.sorting_bytes()])
            }
            Work::Tile { code: code @ TileCode { problem, .. }, rows, columns } => {
                problem.check_rows_are_apart(rows, columns)?;
                let [read, written] = problem.spans(rows, columns);
                give_types(&mut buffers, [problem.dtype, problem.output_dtype]);
                let wanted = [("input", problem.dtype, read), ("output", problem.output_dtype, written)];
                fit_apart(&mut buffers, given, &wanted, 1)?;
                check_aligned(&buffers)?;
                let tile = Tile { source: buffers[0].1.address, destination: buffers[1].1.address, rows, columns };
                let launch = (buffers[1].1.bytes > 0).then(|| code.launch(tile)).transpose()?;
                (buffers, launch.into_iter().collect(), [0; 2])
            }
            Work::Ranges(code, ranges) => {
                let buffers = code.check_buffers(ranges, &buffers, given)?;
                check_aligned(&buffers)?;
                let launches = code.launches_on_device(ranges, &buffers)?;
                (buffers.into(), launches.into(), [0; 2])
            }
        };
        let skip = |memory: &M| {
            let given = place(memory).bytes()?;
            scratch::check(given, room, &buffers)?;
            Ok(if room == 0 { 0 } else { given.1.address.wrapping_neg() % SCRATCH_ALIGNMENT })
        };
        let skip = self.scratch.as_ref().map(skip).transpose()?;
        let memories = self.inputs.into_iter().chain(self.outputs).collect();
        let report = Report { timer, target, work, shape: self.shape };
        Ok(Job { launches, memories, scratch: self.scratch.zip(skip), scratch_bytes, report })
    }
}

impl DeviceLocation {
    pub fn bytes(self) -> Result<Buffer, Error> {
        let (address, bytes) = (self.address as usize, self.bytes);
        ensure!(address.checked_add(bytes).is_some(), Buffer, "a buffer runs past the last address");
        Ok((self.space, Region { dtype: DType::U8, address, bytes }))
    }
}

/// Device memory has no type of its own, so it gets the one that the kernel wants.
fn give_types(buffers: &mut [Buffer], dtypes: impl IntoIterator<Item = DType>) {
    buffers.iter_mut().zip(dtypes).for_each(|((_, region), dtype)| region.dtype = dtype);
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

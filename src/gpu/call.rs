//! Checks a call on device memory, so that kernels can trust it.
#![cfg_attr(not(any(feature = "cuda", feature = "wgpu")), expect(dead_code, reason = "only a back end ends a call"))]

use std::borrow::Cow;
use std::fmt;

use foldsmith_balancer::grid::SCRATCH_ALIGNMENT;
use foldsmith_gpu::Launch;
use smallvec::SmallVec;

use super::{TensorCode, TileCode};
use crate::buffer::Region;
use crate::error::{ensure, error};
use crate::partials::Tile;
use crate::{Accumulator, DType, Error, Kernel, Reducer2d, Target};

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
}

#[derive(Clone, Copy)]
enum Work<'a> {
    Tensor(&'a TensorCode),
    Tile { code: &'a TileCode, rows: usize, columns: usize },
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
}

impl Kernel {
    /// Starts a call on device memory, for a kernel whose target is [`Target::Cuda`] or [`Target::Wgpu`].
    pub fn gpu_call<M>(&self) -> GpuCall<'_, M> {
        GpuCall::new(self.target(), self.gpu_code().map(Work::Tensor))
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

impl<'a, M> GpuCall<'a, M> {
    fn new(target: Target, work: Option<Work<'a>>) -> Self {
        Self { target, work, inputs: SmallVec::new(), outputs: SmallVec::new(), scratch: None, shape: None }
    }

    /// Adds the input.
    pub fn input(mut self, input: M) -> Self {
        self.inputs.push(input);
        self
    }

    /// Adds the next output.
    pub fn output(mut self, output: M) -> Self {
        self.outputs.push(output);
        self
    }

    /// As [`Call::shape`](crate::Call::shape).
    pub fn shape(mut self, shape: &'a [usize]) -> Self {
        self.shape = Some(shape);
        self
    }

    /// At least [`Kernel::scratch_bytes`] of working memory, with any contents, which no other call uses meanwhile.
    /// Without it, a call that needs some allocates it.
    pub fn scratch(mut self, scratch: M) -> Self {
        self.scratch = Some(scratch);
        self
    }

    pub(super) fn check(self, target: Target, place: impl Fn(&M) -> Place) -> Result<Job<'a, M>, Error> {
        let wrong_target = || error!(Target, "the kernel is for {}, and cannot run on {target}", self.target);
        let work = self.work.filter(|_| self.target == target).ok_or_else(wrong_target)?;
        let (dtypes, spans, outputs, scratch_bytes) = match work {
            Work::Tensor(code) => {
                let geometry = &code.geometry;
                let shape = self.shape.unwrap_or(&geometry.bounds);
                geometry.check_shape(shape)?;
                let sizes = geometry.sizes(shape);
                geometry.check_has_a_result(sizes)?;
                let spans = [sizes.input_span, sizes.output_span];
                ([geometry.dtype, geometry.output_dtype], spans, code.output_count(), code.scratch_bytes())
            }
            Work::Tile { code: TileCode { problem, .. }, rows, columns } => {
                ensure!(self.shape.is_none(), Shape, "only a tensor reduction takes a shape");
                problem.check_rows_are_apart(rows, columns)?;
                ([problem.dtype, problem.output_dtype], problem.spans(rows, columns), 1, 0)
            }
        };
        let given = (self.inputs.len(), self.outputs.len());
        ensure!(
            given == (1, outputs),
            Buffer,
            "the kernel takes 1 input and {outputs} output(s), and was given {} and {}",
            given.0,
            given.1
        );

        let mut touched: SmallVec<[(u64, Region, &str); 4]> = SmallVec::new();
        let mut touch = |memory: &M, len: usize, dtype: DType, what: &'static str| {
            let Place { space, address, bytes } = place(memory);
            let region = Region { dtype, address: address as usize, bytes }.first(len, dtype, what)?;
            ensure!(region.address.checked_add(bytes).is_some(), Buffer, "the {what} runs past the last address");
            let is_aligned = region.address.is_multiple_of(dtype.size());
            ensure!(
                is_aligned || len == 0,
                Buffer,
                "the {what} does not start at a multiple of {} bytes",
                dtype.size()
            );
            if let Some((.., other)) = touched.iter().find(|(of, other, _)| *of == space && other.overlaps(region)) {
                return Err(error!(Buffer, "the {what} overlaps the {other}"));
            }
            touched.push((space, region, what));
            Ok(if len == 0 { 0 } else { address })
        };
        let input = touch(&self.inputs[0], spans[0], dtypes[0], "input")?;
        let mut outputs = self.outputs.iter().map(|output| touch(output, spans[1], dtypes[1], "output"));
        let output = outputs.try_fold(0, |bits, address| address.map(|address| bits | address))?;
        let scratch =
            self.scratch.as_ref().map(|scratch| touch(scratch, scratch_bytes, DType::U8, "scratch")).transpose()?;

        let (launches, scratch_bytes) = match work {
            Work::Tensor(code) => (
                code.launches(self.shape.unwrap_or(&code.geometry.bounds), [input, output])?,
                code.aligned_scratch_bytes,
            ),
            Work::Tile { .. } if spans[1] == 0 => (Cow::default(), 0),
            Work::Tile { code, rows, columns } => {
                let tile = Tile { source: input as usize, destination: output as usize, rows, columns };
                (Cow::Owned(vec![code.launch(tile)?]), 0)
            }
        };
        let skip = scratch.map(|address| address.wrapping_neg() as usize % SCRATCH_ALIGNMENT);
        let memories = self.inputs.into_iter().chain(self.outputs).collect();
        Ok(Job { launches, memories, scratch: self.scratch.zip(skip), scratch_bytes })
    }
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

//! A program that has been compiled for a target: what every tensor kernel is, whichever front described it.

mod sequence;

#[cfg(feature = "gpu")]
use std::borrow::Cow;
use std::fmt;

use foldsmith_balancer::selection::Selection;
use foldsmith_jit::reducer::extreme::End;
use foldsmith_jit::scalar::Scalar;
use foldsmith_targets::DefaultFloatMode;
pub(crate) use sequence::{Memory, Sequence, Step, TEMPORARY_ALIGNMENT};

use crate::buffer::Buffer;
use crate::cpu::{self, Addresses, CpuCode, CpuSelector};
use crate::error::Error;
use crate::explanation::Explanation;
use crate::gpu::{self, GpuCode, GpuSelector};
use crate::inspect::{RunTimer, Subject};
use crate::pool::Pool;
use crate::program::{Program, Signature, UniformValues};
use crate::scratch::Scratch;
use crate::target::{Purpose, Target};

/// A front's description, checked and lowered.
pub(crate) struct Lowered {
    pub program: Program,
    pub signature: Signature,
    pub threads: usize,
    /// The target that the caller named.
    pub target: Option<Target>,
}

pub(crate) struct Executable {
    pub signature: Signature,
    pub target: Target,
    code: TargetCode,
    /// The uniforms of a call at the bounds, computed once. `None` if the program takes scalars, or refuses such a
    /// call.
    usual_uniforms: Option<Box<[u64]>>,
}

enum TargetCode {
    Cpu(Box<CpuCode>),
    Gpu(Box<GpuCode>),
    CpuSelection(Box<CpuSelector>),
    GpuSelection(Box<GpuSelector>),
    /// Other programs, all for the same kind of target.
    Sequence(Box<Sequence>),
}

/// What a call on host memory may bring besides its buffers and scalars.
#[derive(Default)]
pub(crate) struct CallOptions<'a> {
    pub shape: Option<&'a [usize]>,
    pub scratch: Option<&'a mut [u8]>,
    pub pool: Option<&'a dyn Pool>,
}

impl Target {
    /// Finds out whether the target runs on this machine. For a GPU that starts its driver.
    ///
    /// # Errors
    /// Why it does not.
    pub fn check(self) -> Result<(), Error> {
        if self.is_gpu() { gpu::check(self) } else { self.runnable().map(drop) }
    }
}

impl Purpose {
    /// Finds out whether code for `target` can serve this purpose on this machine.
    pub fn check(self, target: Target) -> Result<(), Error> {
        if self == Self::Run { target.check() } else { Ok(()) }
    }
}

impl Lowered {
    /// Constants are computed while descriptions are lowered and kernels are built, so `lower` and all that follows it
    /// run in the default floating-point mode.
    pub fn build(purpose: Purpose, lower: impl FnOnce() -> Result<Self, Error>) -> Result<Executable, Error> {
        let _mode = DefaultFloatMode::enter();
        let Self { program, signature, threads, target } = lower()?;
        if !signature.space.has_dynamic_axes() {
            signature.check_has_results(&signature.space.bounds)?;
        }
        let label = signature.plain.map_or("fused".to_owned(), |op| format!("{op}_{}", signature.arrays[0].dtype));
        let compile = |target: Target| match target.is_gpu() {
            true => Ok((target, TargetCode::Gpu(Box::new(GpuCode::build(&program, &signature, target, purpose)?)))),
            false => Ok((target, TargetCode::Cpu(Box::new(CpuCode::compile(&program, threads, target, &label)?)))),
        };
        let describe =
            |(target, code): &(Target, TargetCode)| code.subject(&signature, *target, &signature.space.bounds);
        let (target, code) = Target::compile_with(target, compile, describe)?;
        let mut uniforms = UniformValues::new();
        let usual_uniforms =
            signature.compute_uniforms(&[], &signature.space.bounds, &mut uniforms).ok().map(|()| uniforms[..].into());
        Ok(Executable { signature, target, code, usual_uniforms })
    }

    /// Dynamic axes are at their bounds.
    pub fn explain(lower: impl FnOnce() -> Result<Self, Error>) -> Result<Explanation, Error> {
        let _mode = DefaultFloatMode::enter();
        let Self { program, signature, threads, target } = lower()?;
        signature.check_has_results(&signature.space.bounds)?;
        let target = Target::demanded_or_best(target)?;
        let listing = match target.is_gpu() {
            true => GpuCode::explain(&program, &signature, target),
            false => cpu::explain(&program, threads, target),
        };
        Ok(Explanation { target, listing: listing? })
    }
}

impl TargetCode {
    fn subject(&self, signature: &Signature, target: Target, shape: &[usize]) -> Subject {
        let plan = match self {
            Self::Cpu(code) => code.plan.summary(shape),
            Self::Gpu(code) => code.summary(),
            Self::CpuSelection(_) | Self::GpuSelection(_) => "the best elements of each row".to_owned(),
            Self::Sequence(sequence) => sequence.summary(),
        };
        Subject { problem: signature.describe(shape), target: target.name(), plan }
    }
}

impl Executable {
    /// The steps must stay within the arrays of `signature`, and take its scalars.
    pub fn of_sequence(signature: Signature, target: Target, sequence: Sequence) -> Self {
        Self { signature, target, code: TargetCode::Sequence(Box::new(sequence)), usual_uniforms: None }
    }

    /// The arrays of `signature` are the input, the extremes of any groups, the values and the indices.
    pub fn of_selection(
        selection: &Selection,
        end: End,
        signature: Signature,
        threads: usize,
        target: Option<Target>,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let (_mode, ty) = (DefaultFloatMode::enter(), signature.arrays[0].dtype.scalar());
        let compile = |target: Target| {
            let code = match target.is_gpu() {
                true => {
                    TargetCode::GpuSelection(Box::new(GpuSelector::build(selection, end, &signature, target, purpose)?))
                }
                false => TargetCode::CpuSelection(Box::new(CpuSelector::compile(selection, end, ty, threads, target)?)),
            };
            Ok((target, code))
        };
        let describe =
            |(target, code): &(Target, TargetCode)| code.subject(&signature, *target, &signature.space.bounds);
        let (target, code) = Target::compile_with(target, compile, describe)?;
        Ok(Self { signature, target, code, usual_uniforms: Some(Box::default()) })
    }

    /// The bytes of scratch that a call needs, for any shape within the bounds and at any alignment.
    #[inline]
    pub fn scratch_bytes(&self) -> usize {
        match &self.code {
            TargetCode::Cpu(code) => code.plan.scratch_bytes(),
            TargetCode::Gpu(code) => code.scratch_bytes(),
            TargetCode::CpuSelection(code) => code.scratch_bytes(),
            TargetCode::GpuSelection(code) => code.scratch_bytes(),
            TargetCode::Sequence(sequence) => sequence.scratch_bytes(),
        }
    }

    /// The most threads of the CPU that a call uses.
    pub fn threads(&self) -> usize {
        match &self.code {
            TargetCode::Cpu(code) => code.plan.threads(),
            TargetCode::CpuSelection(code) => code.threads,
            TargetCode::Gpu(_) | TargetCode::GpuSelection(_) => 1,
            TargetCode::Sequence(sequence) => sequence.threads(),
        }
    }

    fn suits_this_thread(&self) -> bool {
        if let TargetCode::Cpu(code) = &self.code { code.suits_this_thread() } else { true }
    }

    /// The scratch that a GPU's launches need, if it starts at an aligned address.
    #[cfg(feature = "gpu")]
    pub fn aligned_scratch_bytes(&self) -> usize {
        match &self.code {
            TargetCode::Cpu(_) | TargetCode::CpuSelection(_) => unreachable!("the target is a GPU"),
            TargetCode::Gpu(code) => code.aligned_scratch_bytes,
            TargetCode::GpuSelection(code) => code.aligned_scratch_bytes,
            TargetCode::Sequence(sequence) => sequence.aligned_scratch_bytes(),
        }
    }

    /// A GPU's launches for a call whose shape and buffers the signature has accepted. Of the buffers, only their
    /// alignment counts. The thread must be in the default floating-point mode.
    #[cfg(feature = "gpu")]
    pub fn launches(
        &self,
        shape: &[usize],
        buffers: &[Buffer],
        scalars: &[Scalar],
    ) -> Result<Cow<'_, [foldsmith_gpu::Launch]>, Error> {
        let mut uniforms = UniformValues::new();
        self.signature.compute_uniforms(scalars, shape, &mut uniforms)?;
        match &self.code {
            TargetCode::Cpu(_) | TargetCode::CpuSelection(_) => unreachable!("the target is a GPU"),
            TargetCode::Gpu(code) => code.launches(shape, gpu::alignment_of(buffers, self.signature.inputs), &uniforms),
            TargetCode::GpuSelection(code) => Ok(Cow::Borrowed(&code.launches)),
            TargetCode::Sequence(sequence) => sequence.launches(buffers, scalars).map(Cow::Owned),
        }
    }

    /// The same for a call on aligned buffers that do not exist yet.
    #[cfg(feature = "gpu")]
    pub fn plan_call(&self, shape: Option<&[usize]>, scalars: &[Scalar]) -> Result<gpu::PlannedCall, Error> {
        let (Signature { arrays, inputs, .. }, scratch_bytes) = (&self.signature, self.aligned_scratch_bytes());
        let buffers = gpu::stand_ins(arrays.iter().map(|array| (array.dtype, array.span)));
        let launches = self.launches(self.signature.check_shape(shape)?, &buffers, scalars)?.into_owned();
        Ok(gpu::PlannedCall { launches, inputs: *inputs, outputs: arrays.len() - inputs, scratch_bytes })
    }

    /// Runs a GPU's launches on copies of host memory.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and the signature must have accepted the call.
    #[cfg(feature = "gpu")]
    #[inline(never)]
    unsafe fn run_on_copies(&self, shape: &[usize], buffers: &[Buffer], scalars: &[Scalar]) -> Result<(), Error> {
        let launches = self.launches(shape, &gpu::as_copied(self.target, buffers), scalars)?;
        // SAFETY: passed on.
        unsafe {
            gpu::run_on_host(self.target, &launches, (&self.signature, shape), buffers, self.aligned_scratch_bytes())
        }
    }

    /// Formats it as a public type called `name`.
    pub fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = self.signature.describe(&self.signature.space.bounds);
        f.debug_struct(name).field("target", &self.target).field("problem", &problem).finish_non_exhaustive()
    }

    /// Checks a call on host memory, and runs it. `given` counts the inputs and the outputs that the caller named.
    ///
    /// # Safety
    /// The buffers must be borrowed for the whole call, the outputs exclusively.
    pub unsafe fn run(
        &self,
        given: [usize; 2],
        buffers: &mut [Buffer],
        scalars: &[Scalar],
        options: &mut CallOptions,
    ) -> Result<(), Error> {
        let (signature, shape, scratch, pool) = (&self.signature, options.shape, options.scratch.take(), options.pool);
        let usual = self.usual_uniforms.as_deref().filter(|_| shape.is_none() && scalars.is_empty());
        let shape = signature.check(shape, given, buffers)?;
        let _mode = DefaultFloatMode::enter();
        let mut computed = UniformValues::new();
        let uniforms = match usual {
            Some(usual) => usual,
            None => signature.compute_uniforms(scalars, shape, &mut computed).map(|()| &computed[..])?,
        };
        let timer = RunTimer::start();
        match &self.code {
            TargetCode::Cpu(code) => {
                let scratch = Scratch::new(scratch, code.plan.scratch_bytes(), buffers)?;
                let uniforms = uniforms.as_ptr().expose_provenance() as i64;
                // SAFETY: the buffers and the scratch were checked, and the caller vouches for them.
                unsafe { code.run(shape, Addresses { buffers, uniforms, scratch: scratch.address as i64 }, pool) }
            }
            TargetCode::CpuSelection(code) => {
                let scratch = Scratch::new(scratch, code.scratch_bytes(), buffers)?;
                // SAFETY: as above.
                unsafe { code.run(buffers, scratch.address, pool) }
            }
            TargetCode::Sequence(sequence) if !self.target.is_gpu() => {
                let scratch = Scratch::new(scratch, sequence.scratch_bytes(), buffers)?;
                // SAFETY: as above.
                unsafe { sequence.run(buffers, scalars, scratch.address, pool) }
            }
            #[cfg(feature = "gpu")]
            // SAFETY: as above.
            _ => unsafe { self.run_on_copies(shape, buffers, scalars) },
            #[cfg(not(feature = "gpu"))]
            _ => Err(self.target.left_out()),
        }?;
        timer.report("run", || self.code.subject(signature, self.target, shape));
        Ok(())
    }
}

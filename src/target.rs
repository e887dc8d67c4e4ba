//! What kernels are generated for, and which of those run here.

use std::sync::atomic::AtomicBool;
use std::time::Instant;

use foldsmith_targets::{Isa, Module, Runnable, VectorLength};

use crate::error::{ensure, error};
use crate::inspect::{self, Subject, is_first};
use crate::lazy::Lazy;
use crate::names::named_enum;
use crate::settings::{self, SETTINGS};
use crate::{Error, ErrorKind};

named_enum! {
    /// The instruction set or GPU interface that a kernel is generated for. All targets except `Wgpu` give the same
    /// bits.
    pub enum Target as "target" {
        /// x86-64 with AVX-512 F, VL, BW and DQ, and BMI2.
        Avx512 = "avx512",
        /// x86-64 with AVX2, FMA and F16C.
        Avx2 = "avx2",
        /// 64-bit Arm with SVE, at the vector length of the first thread that asks for a target.
        Sve = "sve",
        /// 64-bit Arm with NEON.
        Neon = "neon",
        /// 128-bit vectors through Cranelift, for other CPUs. It needs the Cargo feature `cranelift`.
        Cranelift = "cranelift",
        /// Interprets kernels instead of generating machine code. It runs on every CPU that the crate compiles for, but
        /// is at least a hundred times slower.
        Interpreter = "interpreter",
        /// NVIDIA GPUs from compute capability 7.5, with a driver for CUDA 12. It needs the Cargo feature `cuda`.
        Cuda = "cuda",
        /// Any GPU that wgpu supports. Its driver may round differently from the other targets. It needs the Cargo
        /// feature `wgpu`.
        Wgpu = "wgpu",
        /// GPU kernels, run slowly on the CPU with every access checked. It needs the Cargo feature `gpu`.
        GpuInterpreter = "gpu-interpreter",
        /// AMD's GPUs, as HIP source. Its kernels can be exported and explained, but foldsmith does not launch them. It
        /// needs the Cargo feature `gpu`.
        Hip = "hip",
    }
}

/// What code is generated for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To run on this machine.
    Run,
    /// To be exported. Its launches suit any device of a GPU target, and no driver is started.
    #[cfg(feature = "gpu")]
    Export,
}

const OVERRIDE: &str = "FOLDSMITH_TARGET";
const SVE_BITS: &str = "FOLDSMITH_SVE_BITS";

/// The CPU targets, the best first. `Target::ALL` is not in this order, because new targets are added at its end.
const PREFERRED: [Target; 6] =
    [Target::Avx512, Target::Avx2, Target::Sve, Target::Neon, Target::Cranelift, Target::Interpreter];

/// The targets of this machine, the best first. Detection is slow in a virtual machine, so it is done once.
static RUNNABLE: Lazy<Vec<(Target, Runnable)>> = Lazy::new(|| {
    let mut runnable: Vec<_> =
        PREFERRED.iter().filter_map(|&target| Some((target, target.isa_of_this_thread()?.runnable()?))).collect();
    // SVE that is no wider than NEON gains little, and pays for its predicates and its two-address forms.
    if let [(Target::Sve, sve), (Target::Neon, neon), ..] = runnable[..]
        && sve.isa().capabilities().vector_bytes == neon.isa().capabilities().vector_bytes
    {
        runnable.swap(0, 1);
    }
    runnable
});

impl Target {
    /// The CPU targets that run on this machine, the best first. A GPU is used only when it is asked for.
    pub fn available() -> &'static [Self] {
        static AVAILABLE: Lazy<Vec<Target>> = Lazy::new(|| RUNNABLE.iter().map(|&(target, _)| target).collect());
        &AVAILABLE
    }

    /// Whether this is one of the GPU targets.
    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Cuda | Self::Hip | Self::Wgpu | Self::GpuInterpreter)
    }

    /// The error for a GPU target that this build lacks.
    #[cfg(not(all(feature = "cuda", feature = "wgpu")))]
    pub(crate) fn left_out(self) -> Error {
        if self == Self::Hip {
            return error!(
                Target,
                "foldsmith does not launch hip kernels, and needs the Cargo feature `gpu` to `export` them"
            );
        }
        let feature = if self == Self::GpuInterpreter { "gpu" } else { self.name() };
        let advice = if cfg!(feature = "gpu") { "; `export` still gives its kernels" } else { "" };
        error!(
            Target,
            "foldsmith was built without the Cargo feature `{feature}`, so target {self} does not run here{advice}"
        )
    }

    /// The instruction set of a CPU target. It also answers for a target that does not run here, so that `explain`
    /// works.
    pub(crate) fn isa(self) -> Result<Isa, Error> {
        if let Ok(runnable) = self.runnable() {
            return Ok(runnable.isa());
        }
        let text = settings::word(SVE_BITS);
        if self != Self::Sve || text.is_empty() {
            return Ok(self.isa_of_this_thread().expect("the target is a CPU"));
        }
        let bits = text.parse::<usize>().ok().filter(|bits| bits.is_multiple_of(8));
        let vector_length = bits
            .and_then(|bits| VectorLength::from_bytes(bits / 8))
            .ok_or_else(|| error!(Target, "{SVE_BITS} must be a multiple of 128 from 128 to 2048, not {text:?}"))?;
        Ok(Isa::Sve { vector_length })
    }

    fn isa_of_this_thread(self) -> Option<Isa> {
        Some(match self {
            Self::Avx512 => Isa::Avx512,
            Self::Avx2 => Isa::Avx2,
            Self::Sve => Isa::sve(),
            Self::Neon => Isa::Neon,
            Self::Cranelift => Isa::Cranelift,
            Self::Interpreter => Isa::Interpreter,
            Self::Cuda | Self::Hip | Self::Wgpu | Self::GpuInterpreter => return None,
        })
    }

    pub(crate) fn runnable(self) -> Result<Runnable, Error> {
        RUNNABLE.iter().find(|&&(target, _)| target == self).map(|&(_, runnable)| runnable).ok_or_else(|| {
            let names: Vec<&str> = Self::available().iter().map(|target| target.name()).collect();
            let is_left_out = self == Self::Cranelift && !cfg!(feature = "cranelift");
            let cause = if is_left_out { "foldsmith was built without the Cargo feature `cranelift`, so " } else { "" };
            error!(Target, "{cause}target {self} does not run on this machine, which has {}", names.join(", "))
        })
    }

    /// The target that the caller or the environment asks for, if either does.
    pub(crate) fn demanded(by_caller: Option<Self>) -> Result<Option<Self>, Error> {
        static BY_ENVIRONMENT: Lazy<Result<Option<Target>, Error>> = Lazy::new(|| {
            let name = settings::word(OVERRIDE);
            (!name.is_empty()).then(|| name.parse().map_err(|cause| error!(Target, "{OVERRIDE}: {cause}"))).transpose()
        });
        if by_caller.is_some() { Ok(by_caller) } else { BY_ENVIRONMENT.clone() }
    }

    /// The requested target, or else the best one. `explain` and export use this: they run nothing, so need no
    /// fallback.
    pub(crate) fn demanded_or_best(by_caller: Option<Self>) -> Result<Self, Error> {
        Ok(Self::demanded(by_caller)?.unwrap_or(Self::available()[0]))
    }

    /// Calls `compile` with the target that is asked for or, if none is, with the best one that yields code.
    pub(crate) fn compile_with<T>(
        by_caller: Option<Self>,
        compile: impl Fn(Self) -> Result<T, Error>,
        describe: impl Fn(&T) -> Subject,
    ) -> Result<T, Error> {
        let compile = |target: Self| {
            let (started, result) = (Instant::now(), compile(target));
            match &result {
                Ok(compiled) => inspect::compiled(started, || describe(compiled)),
                Err(refusal) if refusal.kind() == ErrorKind::Target => inspect::declined(target.name(), refusal),
                Err(_) => {}
            }
            result
        };
        if let Some(target) = Self::demanded(by_caller)? {
            return compile(target);
        }
        let cause = match Self::best() {
            Self::Interpreter if cfg!(feature = "cranelift") => "no code generator suits this CPU".to_owned(),
            Self::Interpreter => "no code generator suits this CPU without the Cargo feature `cranelift`".to_owned(),
            best => match compile(best) {
                Err(refusal) if refusal.kind() == ErrorKind::Target => refusal.to_string(),
                result => return result,
            },
        };
        ensure!(SETTINGS.fallback, Target, "{cause}, and FOLDSMITH_FALLBACK forbids the slow interpreter");
        if is_first(&HAS_WARNED) {
            inspect::warn(format_args!("{cause}; using the slow interpreter"));
        }
        compile(Self::Interpreter)
    }

    /// Returns the best target of this machine. The first call also logs why each more preferred target was passed
    /// over.
    fn best() -> Self {
        let best = Self::available()[0];
        if is_first(&HAS_CHOSEN) {
            for &target in PREFERRED.iter().take_while(|&&target| target != best) {
                match target.runnable() {
                    Ok(_) => inspect::declined(target.name(), format_args!("it is no wider than {best}")),
                    Err(reason) => inspect::declined(target.name(), reason),
                }
            }
        }
        best
    }
}

static HAS_CHOSEN: AtomicBool = AtomicBool::new(false);
static HAS_WARNED: AtomicBool = AtomicBool::new(false);

/// Refuses a thread that has another SVE vector length than `module` was generated for.
#[inline]
pub(crate) fn check_this_thread(module: &Module) -> Result<(), Error> {
    if module.target().suits_this_thread() { Ok(()) } else { Err(other_vector_length(module.target().isa())) }
}

#[cold]
fn other_vector_length(isa: Isa) -> Error {
    let (Isa::Sve { vector_length }, Some(own)) = (isa, VectorLength::of_this_thread()) else {
        unreachable!("{isa:?} is the same on every thread")
    };
    error!(
        Target,
        "this thread's SVE vector length is {} bits, but this process's sve code is for {} bits: restore that length, \
         or use the target neon",
        own.bits(),
        vector_length.bits()
    )
}

#[test]
fn every_cpu_target_has_a_rank() {
    assert!(Target::ALL.iter().all(|target| PREFERRED.contains(target) != target.is_gpu()));
}

//! The instruction sets: what each can do, how to emit it, and whether this host has it.

use foldsmith_jit::vector::{Capabilities, Inst, Prefetching, Program};

use crate::{MachineCode, VectorLength, aarch64, cranelift, x64};

/// An instruction set, or another way to run the vector IR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// x86-64 with AVX-512 F, VL, BW and DQ, and BMI2.
    Avx512,
    /// x86-64 with AVX2, FMA and F16C.
    Avx2,
    /// 64-bit Arm with SVE.
    Sve {
        /// The vector length that code is generated for. The code is wrong at any other.
        vector_length: VectorLength,
    },
    /// 64-bit Arm.
    Neon,
    /// Whatever Cranelift makes for this host. It runs only with the `cranelift` feature.
    Cranelift,
    /// No machine code: the IR's own interpreter.
    Interpreter,
}

/// The interpreter's cost depends more on the number of instructions than on the number of lanes. So it claims wide
/// vectors and every operation. With the most chains of any target, it also runs the loops that only an A64FX would.
const INTERPRETER: Capabilities = Capabilities {
    vector_bytes: 64,
    vector_registers: 32,
    chains: 16,
    cache_line: 64,
    prefetching: Prefetching::Usual,
    mask_registers: true,
    native: |_, _| true,
};

impl Isa {
    /// SVE with the vector length of the calling thread, or with a typical one if the host has none.
    pub fn sve() -> Self {
        Self::Sve { vector_length: VectorLength::of_this_thread().unwrap_or(VectorLength::TYPICAL) }
    }

    /// Every set that this host can execute. The conformance tests run on each, and know it by its name in lower case.
    pub fn on_host() -> Vec<Runnable> {
        [Self::Avx512, Self::Avx2, Self::sve(), Self::Neon, Self::Cranelift, Self::Interpreter]
            .into_iter()
            .filter_map(Self::runnable)
            .collect()
    }

    /// The vector width and the optional operations that loop builders may use.
    pub fn capabilities(self) -> Capabilities {
        match self {
            Self::Avx512 => Capabilities { prefetching: x64::detect::prefetching(), ..x64::avx512::CAPABILITIES },
            Self::Avx2 => x64::avx2::CAPABILITIES,
            Self::Sve { vector_length } => aarch64::sve::capabilities(vector_length),
            Self::Neon => aarch64::neon::CAPABILITIES,
            Self::Cranelift => cranelift::CAPABILITIES,
            Self::Interpreter => INTERPRETER,
        }
    }

    /// How many machine instructions an arithmetic instruction of the IR becomes.
    pub fn instructions_for(self, inst: &Inst) -> usize {
        if matches!(self, Self::Avx512) { x64::avx512::instructions_for(inst) } else { 1 }
    }

    /// Emits machine code for programs that were built with this set's capabilities. It returns `None` for the
    /// interpreter, which has no machine code, and for Cranelift, whose code comes from `Module::new` because it can
    /// only be made for the host and may fail.
    pub fn emit(self, programs: &[Program]) -> Option<MachineCode> {
        match self {
            Self::Avx512 => Some(x64::emit::<x64::avx512::Avx512>(programs, x64::Convention::HOST)),
            Self::Avx2 => Some(x64::emit::<x64::avx2::Avx2>(programs, x64::Convention::HOST)),
            Self::Sve { vector_length } => {
                Some(aarch64::emit(programs, |program| aarch64::sve::Sve::new(program, vector_length)))
            }
            Self::Neon => {
                Some(aarch64::emit(programs, |program| aarch64::neon::Neon::new(program, aarch64::detect::has_fmlal())))
            }
            Self::Cranelift | Self::Interpreter => None,
        }
    }

    /// A listing of one kernel's instructions.
    #[cfg(feature = "disassembly")]
    pub fn disassemble(self, code: &MachineCode, kernel: usize) -> String {
        match self {
            Self::Avx512 | Self::Avx2 => x64::disassemble(code, kernel),
            Self::Sve { .. } | Self::Neon => aarch64::disassemble(code, kernel),
            Self::Cranelift | Self::Interpreter => String::new(),
        }
    }

    /// A listing of each program's machine code, if it has any.
    #[cfg(feature = "disassembly")]
    pub fn listings(self, programs: &[Program]) -> Option<Vec<String>> {
        #[cfg(feature = "cranelift")]
        if self == Self::Cranelift {
            return cranelift::listings(programs);
        }
        self.emit(programs).map(|code| (0..programs.len()).map(|kernel| self.disassemble(&code, kernel)).collect())
    }

    /// Proof that this host can execute the set, if it can.
    pub fn runnable(self) -> Option<Runnable> {
        let present = match self {
            Self::Avx512 => x64::detect::has_avx512(),
            Self::Avx2 => x64::detect::has_avx2(),
            Self::Sve { vector_length } => VectorLength::of_this_thread() == Some(vector_length),
            Self::Neon => aarch64::detect::has_neon(),
            Self::Cranelift => cranelift::suits_host(),
            Self::Interpreter => true,
        };
        present.then_some(Runnable(self))
    }
}

/// An instruction set that this host has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Runnable(Isa);

impl Runnable {
    /// The instruction set.
    pub fn isa(self) -> Isa {
        self.0
    }

    /// Whether the calling thread can run its code. Only SVE's vector length differs from thread to thread.
    #[inline]
    pub fn suits_this_thread(self) -> bool {
        match self.0 {
            Isa::Sve { vector_length } if cfg!(target_arch = "aarch64") => {
                VectorLength::of_this_thread() == Some(vector_length)
            }
            _ => true,
        }
    }
}

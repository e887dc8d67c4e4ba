//! SVE, without SVE2, for one length of register.
//!
//! Kernels use the start of each register: the largest power of two that fits, up to the IR's widest vector. What lies
//! beyond is unspecified, like any lane that does not matter, and a predicate keeps it away from memory.

mod arithmetic;
mod convert;
mod emitter;
mod encode;
mod memory;
mod shuffle;

use foldsmith_jit::scalar::{Binary, Type};
use foldsmith_jit::vector::{Capabilities, Inst, MAX_VECTOR_BYTES, Op, Prefetching, Program};

use super::assembler::Assembler;
use super::{Extension, INTEGER_REGISTERS, destination, register};
use crate::allocate::{Allocation, RegisterFile};
use emitter::{Emitter, Leftovers};
use encode::{Governing, P, Z};
use shuffle::ShuffleSteps;

/// Free for use within one IR instruction.
const SPARE: Z = Z(31);
const SPARE_PREDICATE: Governing = Governing::new(P(6)).unwrap();
/// Every byte that kernels use.
const IN_USE: Governing = Governing::new(P(7)).unwrap();

/// Those that a caller saves come first.
const VECTORS: &[u8] =
    &[0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 8, 9, 10, 11, 12, 13, 14, 15];
/// Those that can govern a load or a store come first.
const MASKS: &[u8] = &[0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// The length of an SVE register: a multiple of 128 bits, up to 2048.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VectorLength(u16);

impl VectorLength {
    /// What code is emitted for where there is no SVE to ask: the 256 bits of Neoverse V1.
    pub const TYPICAL: Self = Self(32);

    /// The length of this many bytes, if the architecture allows it.
    pub fn from_bytes(bytes: usize) -> Option<Self> {
        (bytes.is_multiple_of(16) && (16..=256).contains(&bytes)).then_some(Self(bytes as u16))
    }

    /// That of the calling thread, if the host has SVE.
    #[inline]
    pub fn of_this_thread() -> Option<Self> {
        super::detect::sve_bytes().and_then(Self::from_bytes)
    }

    /// In bits.
    pub fn bits(self) -> usize {
        8 * self.bytes()
    }

    fn bytes(self) -> usize {
        self.0.into()
    }

    fn bytes_in_use(self) -> usize {
        MAX_VECTOR_BYTES.min(1 << self.bytes().ilog2())
    }

    /// A predicate has a bit for each byte.
    fn predicate_bytes(self) -> usize {
        self.bytes() / 8
    }
}

pub(crate) fn capabilities(length: VectorLength) -> Capabilities {
    // The one core with 512 bits, the A64FX, has a 9-cycle addition and long cache lines.
    let (chains, cache_line) = if length.bytes_in_use() == 64 { (16, 256) } else { (8, 64) };
    Capabilities {
        vector_bytes: length.bytes_in_use(),
        vector_registers: VECTORS.len(),
        chains,
        cache_line,
        prefetching: Prefetching::Usual,
        mask_registers: true,
        native,
    }
}

fn native(op: Op, ty: Type) -> bool {
    match op {
        Op::Binary(Binary::Smaller | Binary::Larger) | Op::Ordered => false,
        // Each halving is an instruction.
        Op::Convert(from) => from.size() <= 4 * ty.size(),
        _ => true,
    }
}

pub(crate) struct Sve {
    length: VectorLength,
    shuffles: Vec<ShuffleSteps>,
    leftovers: Leftovers,
}

impl Sve {
    pub fn new(program: &Program, length: VectorLength) -> Self {
        let shuffles = program.shuffles.iter().map(|shuffle| ShuffleSteps::new(shuffle, length)).collect();
        Self { length, shuffles, leftovers: Leftovers::default() }
    }
}

impl Extension for Sve {
    /// A slot holds a whole predicate too: that is an eighth of a register, of which at least a quarter is in use.
    fn registers(&self) -> RegisterFile {
        RegisterFile { ints: INTEGER_REGISTERS, vectors: VECTORS, masks: MASKS, slot_bytes: self.length.bytes_in_use() }
    }

    fn enter(&mut self, asm: &mut Assembler, _: &Allocation) {
        Emitter::new(asm, self.length, &mut self.leftovers).set_first_bytes(IN_USE, self.length.bytes_in_use());
    }

    fn emit(&mut self, asm: &mut Assembler, inst: &Inst) {
        let out = &mut Emitter::new(asm, self.length, &mut self.leftovers);
        match inst.op {
            Op::Shuffle(pattern) => {
                self.shuffles[pattern as usize].emit(out, result(inst), [vector(inst, 0), vector(inst, 1)])
            }
            Op::Convert(from) => convert::emit(out, from, inst.ty, result(inst), vector(inst, 0)),
            _ if memory::emit(out, inst) => {}
            _ => arithmetic::emit(out, inst),
        }
    }

    fn emit_fused(&mut self, asm: &mut Assembler, producer: &Inst, inst: &Inst) -> bool {
        convert::emit_fused(&mut Emitter::new(asm, self.length, &mut self.leftovers), producer, inst)
    }

    fn forget_temporaries(&mut self) {
        self.leftovers = Leftovers::default();
    }
}

fn result(inst: &Inst) -> Z {
    Z(destination(inst))
}

fn vector(inst: &Inst, position: usize) -> Z {
    Z(register(inst, position))
}

fn mask(inst: &Inst, position: usize) -> P {
    P(register(inst, position))
}

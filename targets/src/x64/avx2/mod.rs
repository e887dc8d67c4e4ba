//! AVX2, with FMA and F16C. Masks are vectors.

mod arithmetic;
mod by_hand;
mod encode;
mod memory;
mod shuffle;

use foldsmith_jit::scalar::{Binary, Type, Unary};
use foldsmith_jit::vector::{Capabilities, Inst, Op, Prefetching, Program};

use super::assembler::{Assembler, Source};
use super::operands::Operands;
use super::{Extension, INTEGER_REGISTERS};
use crate::allocate::RegisterFile;
use shuffle::ShuffleSteps;

const VECTOR_BYTES: usize = 32;
/// Free for use within one IR instruction.
const SPARE: u8 = 15;

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    vector_bytes: VECTOR_BYTES,
    vector_registers: SPARE as usize,
    chains: 8,
    cache_line: 64,
    prefetching: Prefetching::Usual,
    mask_registers: false,
    native,
};

fn native(op: Op, ty: Type) -> bool {
    match op {
        Op::Unary(Unary::Abs) | Op::Binary(Binary::Min | Binary::Max) => !ty.is_float() && ty.size() < 8,
        Op::Binary(Binary::Smaller | Binary::Larger) => true,
        Op::Ordered => matches!(ty, Type::F32 | Type::F64),
        Op::Convert(from) => from == Type::F16 || ty == Type::F16,
        // Masked stores exist too, but are microcoded on AMD cores and slower there than a few plain ones.
        Op::LoadMasked(_) => ty.size() >= 4,
        _ => false,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Width {
    Xmm,
    Ymm,
}

impl Width {
    fn holding(bytes: usize) -> Self {
        if bytes > 16 { Self::Ymm } else { Self::Xmm }
    }

    fn bytes(self) -> usize {
        if self == Self::Ymm { 32 } else { 16 }
    }
}

pub(crate) struct Avx2 {
    shuffles: Vec<ShuffleSteps>,
}

impl Extension for Avx2 {
    const REGISTERS: RegisterFile = RegisterFile {
        ints: INTEGER_REGISTERS,
        vectors: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14],
        masks: &[],
        slot_bytes: VECTOR_BYTES,
    };
    const SPARES: &[u8] = &[SPARE];

    fn new(program: &Program) -> Self {
        Self { shuffles: program.shuffles.iter().map(ShuffleSteps::new).collect() }
    }

    fn bytes_read_from_memory(inst: &Inst, position: usize) -> Option<usize> {
        arithmetic::bytes_read_from_memory(inst, position)
    }

    fn emit(&mut self, asm: &mut Assembler, operands: Operands) {
        if let Op::Shuffle(pattern) = operands.inst.op {
            let args = [0, 1].map(|position| operands.register(position));
            self.shuffles[pattern as usize].emit(asm, operands.dst(), args);
        } else if !memory::emit(asm, operands) {
            arithmetic::emit(asm, operands);
        }
    }
}

fn copy(asm: &mut Assembler, dst: u8, source: Source) {
    if source != Source::Register(dst) {
        encode::one(asm, super::mnemonic::One::Vmovups, Width::Ymm, dst, source);
    }
}

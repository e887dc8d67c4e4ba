//! AVX-512 as Skylake-X has it: F, VL, BW and DQ. Masks have their own registers, with a bit for each lane.

mod arithmetic;
mod encode;
mod forms;
mod mask;
mod memory;
mod shuffle;

use foldsmith_jit::scalar::{Binary, Type, Unary};
use foldsmith_jit::vector::{Capabilities, Class, Inst, Op, Prefetching, Program};

use super::assembler::{Assembler, Source};
use super::mnemonic::One;
use super::operands::Operands;
use super::{Extension, INTEGER_REGISTERS};
use crate::allocate::RegisterFile;
pub(crate) use arithmetic::instructions_for;
use encode::Width;
use shuffle::ShuffleSteps;

const VECTOR_BYTES: usize = 64;
/// Free for use within one IR instruction.
const SPARE: u8 = 30;
/// Likewise, for the indices of a permutation or another constant.
const INDICES: u8 = 31;

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    vector_bytes: VECTOR_BYTES,
    vector_registers: Avx512::REGISTERS.vectors.len(),
    chains: 8,
    cache_line: 64,
    prefetching: Prefetching::Usual,
    mask_registers: true,
    native,
};

fn native(op: Op, ty: Type) -> bool {
    match op {
        Op::Unary(Unary::Abs) | Op::Binary(Binary::Min) => !ty.is_float(),
        // For floats that is three instructions, but the expansion takes four to six.
        Op::Binary(Binary::Max) => true,
        Op::Binary(Binary::Smaller | Binary::Larger) | Op::Compare(_) | Op::Convert(_) => true,
        Op::Ordered => matches!(ty, Type::F32 | Type::F64),
        Op::Shift(..) => ty.size() > 1,
        Op::FirstLanes | Op::LoadMasked(_) | Op::StoreMasked(_) => true,
        _ => false,
    }
}

pub(crate) struct Avx512 {
    shuffles: Vec<ShuffleSteps>,
}

impl Extension for Avx512 {
    const REGISTERS: RegisterFile = RegisterFile {
        ints: INTEGER_REGISTERS,
        // Those that Windows has a kernel save come last.
        vectors: &[
            0, 1, 2, 3, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 6, 7, 8, 9, 10, 11, 12, 13, 14,
            15,
        ],
        // k0 cannot mask an instruction.
        masks: &[1, 2, 3, 4, 5, 6, 7],
        slot_bytes: VECTOR_BYTES,
    };
    const SPARES: &[u8] = &[SPARE, INDICES];

    fn new(program: &Program) -> Self {
        Self { shuffles: program.shuffles.iter().map(ShuffleSteps::new).collect() }
    }

    fn bytes_read_from_memory(inst: &Inst, position: usize) -> Option<usize> {
        arithmetic::bytes_read_from_memory(inst, position)
    }

    fn emit(&mut self, asm: &mut Assembler, operands: Operands) {
        let inst = operands.inst;
        if inst.dst.iter().chain(&inst.args).all(|reg| reg.class != Class::Vector) {
            mask::emit(asm, operands);
        } else if let Op::Shuffle(pattern) = inst.op {
            let args = [0, 1].map(|position| operands.register(position));
            self.shuffles[pattern as usize].emit(asm, operands.dst(), args);
        } else if !memory::emit(asm, operands) {
            arithmetic::emit(asm, operands);
        }
    }
}

fn copy(asm: &mut Assembler, width: Width, dst: u8, source: Source) {
    if source != Source::Register(dst) {
        forms::one(One::Vmovups).at(width).emit(asm, dst, source);
    }
}

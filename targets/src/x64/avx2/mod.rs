//! AVX2, with FMA and F16C. Masks are vectors.

mod arithmetic;
mod by_hand;
mod encode;
mod memory;
mod shuffle;

use foldsmith_jit::scalar::{Binary, Type, Unary};
use foldsmith_jit::vector::{Capabilities, Inst, Op, Program};

use super::assembler::{Assembler, Source};
use super::{Extension, INTEGER_REGISTERS, in_memory};
use crate::allocate::RegisterFile;
use shuffle::Recipe;

const VECTOR_BYTES: usize = 32;
/// Free for use within one IR instruction.
const SPARE: u8 = 15;

pub(crate) const CAPABILITIES: Capabilities =
    Capabilities { vector_bytes: VECTOR_BYTES, vector_registers: SPARE as usize, mask_registers: false, native };

fn native(op: Op, ty: Type) -> bool {
    match op {
        Op::Unary(Unary::Abs) | Op::Binary(Binary::Min | Binary::Max) => !ty.is_float() && ty.size() < 8,
        Op::Binary(Binary::Smaller | Binary::Larger) => true,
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
    shuffles: Vec<Recipe>,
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
        Self { shuffles: program.shuffles.iter().map(Recipe::new).collect() }
    }

    fn emit(&mut self, asm: &mut Assembler, inst: &Inst) {
        if let Op::Shuffle(pattern) = inst.op {
            self.shuffles[pattern as usize].emit(
                asm,
                destination(inst),
                [0, 1].map(|position| register(inst, position)),
            );
        } else if !memory::emit(asm, inst) {
            arithmetic::emit(asm, inst, None);
        }
    }

    fn emit_fused(&mut self, asm: &mut Assembler, producer: &Inst, inst: &Inst) -> bool {
        let mut positions = (0..inst.args.len()).filter(|&position| Some(inst.args[position]) == producer.dst);
        let (Some(position), None) = (positions.next(), positions.next()) else { return false };
        let Some(needed) = arithmetic::bytes_read_from_memory(inst, position) else { return false };
        let Some((source, _)) = in_memory(asm, producer, VECTOR_BYTES).filter(|&(_, bytes)| bytes >= needed) else {
            return false;
        };
        arithmetic::emit(asm, inst, Some((position, source)));
        true
    }
}

fn destination(inst: &Inst) -> u8 {
    inst.dst.expect("the instruction has a result").index as u8
}

fn register(inst: &Inst, position: usize) -> u8 {
    inst.args[position].index as u8
}

fn copy(asm: &mut Assembler, dst: u8, source: Source) {
    if source != Source::Register(dst) {
        encode::one(asm, super::mnemonic::One::Vmovups, Width::Ymm, dst, source);
    }
}

//! Instructions that move vectors: between registers, from integers and constants, and to and from memory.

use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::Op;

use super::encode::Width::{self, Xmm, Zmm};
use super::forms::{self, *};
use super::{VECTOR_BYTES, copy};
use crate::x64::assembler::{Assembler, STACK_POINTER, Source};
use crate::x64::mnemonic::{self, One, Two, by_size};
use crate::x64::operands::{Operands, in_memory};

/// Returns whether the instruction was of this kind.
pub(super) fn emit(asm: &mut Assembler, operands: Operands) -> bool {
    let inst = operands.inst;
    let (ty, width) = (inst.ty, Width::holding(inst.bytes()));
    let (dst, arg) = (|| operands.dst(), |position| operands.register(position));
    let at = |offset| Source::Memory { base: arg(0), offset };
    match inst.op {
        Op::Move => copy(asm, Zmm, dst(), operands.source(0)),
        Op::Constant(0) => forms::two(Two::Vpxor).at(Xmm).emit(asm, dst(), dst(), Source::Register(dst())),
        Op::Constant(_) | Op::LaneNumbers | Op::Reload(_) => {
            let (source, _) = in_memory(asm, inst, VECTOR_BYTES).expect("these lie in memory");
            copy(asm, Zmm, dst(), source);
        }
        Op::Splat => {
            let forms = [VPBROADCASTB_INTEGER, VPBROADCASTW_INTEGER, VPBROADCASTD_INTEGER, VPBROADCASTQ_INTEGER];
            by_size(ty, 1, &forms).at(width).emit(asm, dst(), operands.source(0));
        }
        Op::Load(offset) => load(asm, inst.bytes(), dst(), at(offset)),
        Op::LoadSplat(offset) => forms::one(mnemonic::broadcast(ty)).at(width).emit(asm, dst(), at(offset)),
        Op::LoadMasked(offset) => {
            let form = by_size(ty, 1, &[VMOVDQU8, VMOVDQU16, VMOVDQU32, VMOVDQU64]);
            form.at(width).zeroing(arg(1)).emit(asm, dst(), at(offset));
        }
        Op::LoadLane(offset, lane) => {
            let form = by_size(ty, 1, &[VPINSRB, VPINSRW, VINSERTPS, VPINSRQ]);
            form.at(Xmm).immediate(if ty.size() == 4 { lane << 4 } else { lane }).emit(asm, dst(), arg(1), at(offset));
        }
        Op::Store(offset) => store(asm, inst.bytes(), at(offset), arg(1)),
        Op::StoreMasked(offset) => {
            let form = by_size(ty, 1, &[VMOVDQU8_STORE, VMOVDQU16_STORE, VMOVDQU32_STORE, VMOVDQU64_STORE]);
            form.at(width).masked(arg(2)).emit(asm, at(offset), arg(1));
        }
        Op::StoreLane(offset, lane) => store_lane(asm, ty, lane, at(offset), arg(1)),
        Op::Spill(offset) => {
            store(asm, VECTOR_BYTES, Source::Memory { base: STACK_POINTER, offset: offset as i32 }, arg(0))
        }
        _ => return false,
    }
    true
}

fn load(asm: &mut Assembler, bytes: usize, dst: u8, from: Source) {
    let form = match bytes {
        1 => forms::one(One::Vpbroadcastb),
        2 => forms::one(One::Vpbroadcastw),
        4 => VMOVSS,
        8 => VMOVSD,
        _ => forms::one(One::Vmovups),
    };
    form.at(Width::holding(bytes)).emit(asm, dst, from);
}

fn store(asm: &mut Assembler, bytes: usize, to: Source, vector: u8) {
    match bytes {
        1 | 2 => store_lane(asm, Type::integer(bytes, false), 0, to, vector),
        4 => VMOVSS_STORE.at(Xmm).emit(asm, to, vector),
        8 => VMOVSD_STORE.at(Xmm).emit(asm, to, vector),
        _ => VMOVUPS_STORE.at(Width::holding(bytes)).emit(asm, to, vector),
    }
}

fn store_lane(asm: &mut Assembler, ty: Type, lane: u8, to: Source, vector: u8) {
    by_size(ty, 1, &[VPEXTRB, VPEXTRW, VEXTRACTPS, VPEXTRQ]).at(Xmm).immediate(lane).emit(asm, to, vector);
}

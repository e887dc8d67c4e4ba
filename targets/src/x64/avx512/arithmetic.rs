//! Lane-wise instructions, one of whose arguments may be read straight from memory.

use foldsmith_jit::scalar::{Binary, Compare, Type};
use foldsmith_jit::vector::{Inst, Op};

use super::encode::Width;
use super::forms::{self, *};
use super::{INDICES, SPARE, VECTOR_BYTES, copy};
use crate::x64::assembler::{Assembler, Source};
use crate::x64::mnemonic::{self, by_size};
use crate::x64::operands::{Operands, commutes, table};

/// For `vcvtps2ph`.
const TO_NEAREST_EVEN: u8 = 0;

fn is_float_max(inst: &Inst) -> bool {
    inst.op == Op::Binary(Binary::Max) && inst.ty.is_float()
}

pub(crate) fn instructions_for(inst: &Inst) -> usize {
    if is_float_max(inst) { 3 } else { 1 }
}

pub(super) fn bytes_read_from_memory(inst: &Inst, position: usize) -> Option<usize> {
    let whole = Width::holding(inst.bytes()).bytes();
    match inst.op {
        Op::Binary(op) if (position == 1 || commutes(op)) && !is_float_max(inst) => Some(whole),
        Op::Select => (position == 1).then_some(whole),
        Op::Compare(_) | Op::Fma | Op::Unary(_) | Op::Shift(..) => Some(whole),
        Op::Convert(from) if from.size() <= inst.ty.size() => Some(whole / (inst.ty.size() / from.size())),
        Op::Convert(Type::F64) => Some(Width::holding(2 * inst.bytes()).bytes()),
        _ => None,
    }
}

pub(super) fn emit(asm: &mut Assembler, operands: Operands) {
    let inst = operands.inst;
    let (ty, dst, width) = (inst.ty, operands.dst(), Width::holding(inst.bytes()));
    match inst.op {
        Op::Binary(_) if is_float_max(inst) => float_max(asm, ty, width, dst, [0, 1].map(|n| operands.register(n))),
        Op::Binary(op) => {
            let (a, b) = operands.memory_last();
            forms::two(mnemonic::binary(op, ty)).at(width).emit(asm, dst, a, b);
        }
        Op::Unary(op) => forms::one(mnemonic::unary(op, ty)).at(width).emit(asm, dst, operands.source(0)),
        Op::Shift(direction, amount) => {
            forms::shift(mnemonic::shift(direction, ty)).emit(asm, width, dst, operands.source(0), amount)
        }
        Op::Compare(op) => compare(asm, op, width, operands),
        Op::Ordered => {
            let compare = by_size(ty, 4, &[VCMPPS, VCMPPD]).at(width).immediate(mnemonic::ORDERED);
            compare.masked(operands.register(0)).emit(asm, dst, operands.register(1), operands.source(2));
        }
        Op::Select => {
            let blend = by_size(ty, 1, &[VPBLENDMB, VPBLENDMW, VBLENDMPS, VBLENDMPD]).at(width);
            blend.masked(operands.register(0)).emit(asm, dst, operands.register(2), operands.source(1));
        }
        Op::Fma => {
            let (overwritten, op, a, b) = operands.fma();
            copy(asm, width, dst, overwritten);
            forms::two(op).at(width).emit(asm, dst, a, b);
        }
        Op::Convert(from) if from.size() <= ty.size() => {
            forms::one(mnemonic::widen(from, ty)).at(width).emit(asm, dst, operands.source(0))
        }
        Op::Convert(from) => narrow(asm, from, operands),
        op => unreachable!("{op:?} is not native to AVX-512"),
    }
}

/// The two orders differ only for a NaN, whose bits survive an OR, and for two zeros, whose signs need an AND.
fn float_max(asm: &mut Assembler, ty: Type, width: Width, dst: u8, [a, b]: [u8; 2]) {
    const AND_WHERE_THIRD_ELSE_OR: u8 = 0b1101_0100;
    let (larger, signs) = (mnemonic::binary(Binary::Larger, ty), table(asm, ty, VECTOR_BYTES, |_| ty.sign_bit()));
    copy(asm, width, INDICES, signs);
    forms::two(larger).at(width).emit(asm, SPARE, a, Source::Register(b));
    forms::two(larger).at(width).emit(asm, dst, b, Source::Register(a));
    VPTERNLOGD.at(width).immediate(AND_WHERE_THIRD_ELSE_OR).emit(asm, dst, SPARE, Source::Register(INDICES));
}

fn compare(asm: &mut Assembler, op: Compare, width: Width, operands: Operands) {
    let ty = operands.inst.ty;
    // For the operands in their order, and for them swapped.
    let predicates = match (op, ty.is_float()) {
        (Compare::Eq, _) => [0x00, 0x00],
        (Compare::Ne, _) => [0x04, 0x04],
        (Compare::Lt, true) => [0x11, 0x1e],
        (Compare::Le, true) => [0x12, 0x1d],
        (Compare::Lt, false) => [0x01, 0x06],
        (Compare::Le, false) => [0x02, 0x05],
    };
    let form = match ty {
        _ if ty.is_float() => by_size(ty, 4, &[VCMPPS, VCMPPD]),
        _ if ty.is_signed() => by_size(ty, 1, &[VPCMPB, VPCMPW, VPCMPD, VPCMPQ]),
        _ => by_size(ty, 1, &[VPCMPUB, VPCMPUW, VPCMPUD, VPCMPUQ]),
    };
    let (a, b) = operands.memory_last();
    form.at(width).immediate(predicates[usize::from(operands.is_in_memory(0))]).emit(asm, operands.dst(), a, b);
}

fn narrow(asm: &mut Assembler, from: Type, operands: Operands) {
    let (to, width) = (operands.inst.ty, Width::holding(from.size() * operands.inst.lanes));
    let instruction = match (from, from.size()) {
        (Type::F64, _) => return VCVTPD2PS.at(width).emit(asm, operands.dst(), operands.source(0)),
        (Type::F32, _) => VCVTPS2PH.at(width).immediate(TO_NEAREST_EVEN),
        (_, 2) => VPMOVWB.at(width),
        (_, 4) => by_size(to, 1, &[VPMOVDB, VPMOVDW]).at(width),
        _ => by_size(to, 1, &[VPMOVQB, VPMOVQW, VPMOVQD]).at(width),
    };
    instruction.emit(asm, Source::Register(operands.dst()), operands.register(0));
}

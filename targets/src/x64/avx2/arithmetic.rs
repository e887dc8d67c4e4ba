//! Lane-wise instructions, one of whose arguments may be read straight from memory.

use foldsmith_jit::scalar::{Binary, Compare, Type};
use foldsmith_jit::vector::{Inst, Op};

use super::by_hand::{VCMPPD, VCMPPS, VMOVMSKPS, vex};
use super::encode::{self, in_width, with_source};
use super::{SPARE, VECTOR_BYTES, Width, copy};
use crate::x64::assembler::{Assembler, Source, x64};
use crate::x64::mnemonic::{self, ByImmediate, ORDERED, One, Two, by_size};
use crate::x64::operands::{Operands, commutes};

fn is_long_multiply(inst: &Inst) -> bool {
    inst.op == Op::Binary(Binary::Mul) && matches!(inst.ty, Type::I64 | Type::U64)
}

pub(super) fn bytes_read_from_memory(inst: &Inst, position: usize) -> Option<usize> {
    let whole = Width::holding(inst.bytes()).bytes();
    match inst.op {
        Op::Binary(op) if (position == 1 || commutes(op)) && !is_long_multiply(inst) => Some(whole),
        Op::Compare(Compare::Lt) if !inst.ty.is_float() => (position == 0).then_some(whole),
        Op::Compare(_) | Op::Select => (position == 1).then_some(whole),
        Op::Fma | Op::Unary(_) => Some(whole),
        Op::Convert(from) if from.size() <= inst.ty.size() => Some(whole / (inst.ty.size() / from.size())),
        _ => None,
    }
}

pub(super) fn emit(asm: &mut Assembler, operands: Operands) {
    let inst = operands.inst;
    let (ty, dst, width) = (inst.ty, operands.dst(), Width::holding(inst.bytes()));
    let (arg, source) = (|position| operands.register(position), |position| operands.source(position));
    match inst.op {
        Op::Binary(_) if is_long_multiply(inst) => long_multiply(asm, width, dst, arg(0), arg(1)),
        Op::Binary(op) => {
            let (a, b) = operands.memory_last();
            encode::two(asm, mnemonic::binary(op, ty), width, dst, a, b);
        }
        Op::Unary(op) => encode::one(asm, mnemonic::unary(op, ty), width, dst, source(0)),
        Op::Shift(direction, amount) => {
            encode::by_immediate(asm, mnemonic::shift(direction, ty), width, dst, arg(0), amount)
        }
        Op::Compare(op) if ty.is_float() => compare_floats(asm, op, ty, width, dst, arg(0), source(1)),
        Op::Compare(Compare::Eq) => {
            let equal = by_size(ty, 1, &[Two::Vpcmpeqb, Two::Vpcmpeqw, Two::Vpcmpeqd, Two::Vpcmpeqq]);
            encode::two(asm, equal, width, dst, arg(0), source(1));
        }
        Op::Compare(_) => {
            let greater = by_size(ty, 1, &[Two::Vpcmpgtb, Two::Vpcmpgtw, Two::Vpcmpgtd, Two::Vpcmpgtq]);
            encode::two(asm, greater, width, dst, arg(1), source(0));
        }
        Op::Ordered => {
            vex(asm, by_size(ty, 4, &[VCMPPS, VCMPPD]), width, [SPARE, arg(1)], source(2), Some(ORDERED));
            encode::two(asm, Two::Vandps, width, dst, arg(0), Source::Register(SPARE));
        }
        Op::AnyLane => vex(asm, VMOVMSKPS, width, [dst, 0], source(0), None),
        Op::Select if ty.size() >= 4 => in_width!(asm, width, vblendvps V(dst), V(arg(2)), @source(1), V(arg(0))),
        Op::Select => in_width!(asm, width, vpblendvb V(dst), V(arg(2)), @source(1), V(arg(0))),
        Op::Fma => {
            let (overwritten, op, a, b) = operands.fma();
            match overwritten {
                Source::Register(_) => copy(asm, dst, overwritten),
                // Memory may end with the operand, so a whole register must not be read.
                _ => encode::one(asm, One::Vmovups, width, dst, overwritten),
            }
            encode::two(asm, op, width, dst, a, b);
        }
        Op::Convert(from) if from.size() <= ty.size() => {
            encode::one(asm, mnemonic::widen(from, ty), width, dst, source(0))
        }
        Op::Convert(from) => match (ty, Width::holding(from.size() * inst.lanes)) {
            (Type::F32, Width::Xmm) => x64!(asm; vcvtpd2ps Rx(dst), Rx(arg(0))),
            (Type::F32, Width::Ymm) => x64!(asm; vcvtpd2ps Rx(dst), Ry(arg(0))),
            (_, Width::Xmm) => x64!(asm; vcvtps2ph Rx(dst), Rx(arg(0)), 0),
            (_, Width::Ymm) => x64!(asm; vcvtps2ph Rx(dst), Ry(arg(0)), 0),
        },
        op => unreachable!("{op:?} is not native to AVX2"),
    }
}

fn compare_floats(asm: &mut Assembler, op: Compare, ty: Type, width: Width, dst: u8, a: u8, b: Source) {
    let predicate: u8 = match op {
        Compare::Eq => 0x00,
        Compare::Ne => 0x04,
        Compare::Lt => 0x11,
        Compare::Le => 0x12,
    };
    vex(asm, by_size(ty, 4, &[VCMPPS, VCMPPD]), width, [dst, a], b, Some(predicate));
}

/// low(a) * low(b) + ((low(a) * high(b) + high(a) * low(b)) << 32)
fn long_multiply(asm: &mut Assembler, width: Width, dst: u8, a: u8, b: u8) {
    let spare = Source::Register(SPARE);
    let sums_to_high_halves =
        (0..VECTOR_BYTES as u8).map(|byte| if byte & 4 == 0 { 0x80 } else { (byte & 8) / 2 + (byte & 3) });
    let sums_to_high_halves = asm.constant(sums_to_high_halves);
    encode::by_immediate(asm, ByImmediate::Vpshufd, width, SPARE, b, 0b10_11_00_01);
    encode::two(asm, Two::Vpmulld, width, SPARE, a, spare);
    encode::two(asm, Two::Vphaddd, width, SPARE, SPARE, spare);
    encode::two(asm, Two::Vpshufb, width, SPARE, SPARE, sums_to_high_halves);
    encode::two(asm, Two::Vpmuludq, width, dst, a, Source::Register(b));
    encode::two(asm, Two::Vpaddq, width, dst, dst, spare);
}

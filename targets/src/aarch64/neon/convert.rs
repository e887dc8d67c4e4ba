//! Conversions. Each instruction doubles or halves the size of the elements.

use foldsmith_jit::scalar::{Binary, Shift, Type};
use foldsmith_jit::vector::{Inst, Op};

use super::{SPARE, arranged, copy};
use crate::aarch64::assembler::{Assembler, a64};
use crate::aarch64::{destination, register};

/// An instruction between elements of `$size` bytes, in the low half of a register, and those of twice the size.
macro_rules! long {
    ($asm:ident, $size:expr, $name:ident $(wide($wide:expr)),+, narrow($narrow:expr)) => {
        match $size {
            1 => a64!($asm; $name $(V($wide).H8),+, V($narrow).B8),
            2 => a64!($asm; $name $(V($wide).S4),+, V($narrow).H4),
            _ => a64!($asm; $name $(V($wide).D2),+, V($narrow).S2),
        }
    };
}

pub(super) fn emit(asm: &mut Assembler, from: Type, to: Type, dst: u8, source: u8) {
    match (from, to) {
        (Type::F16, _) => a64!(asm; fcvtl V(dst).S4, V(source).H4),
        (Type::F32, Type::F64) => a64!(asm; fcvtl V(dst).D2, V(source).S2),
        // fcvtn dst.4h, source.4s, which dynasm lacks.
        (Type::F32, _) => a64!(asm; .u32 0x0e21_6800 | u32::from(source) << 5 | u32::from(dst)),
        (Type::F64, _) => a64!(asm; fcvtn V(dst).S2, V(source).D2),
        (Type::U64, Type::F64) => a64!(asm; ucvtf V(dst).D2, V(source).D2),
        _ => {
            let resized = resize(asm, from, to.size(), dst, source);
            if to.is_float() {
                arranged!(asm, to.size(), floats, scvtf(dst, resized));
            }
        }
    }
}

/// Returns the register that holds the integers at `size` bytes: `dst`, unless they already had that size.
fn resize(asm: &mut Assembler, from: Type, size: usize, dst: u8, source: u8) -> u8 {
    let next = if size > from.size() { 2 * from.size() } else { from.size() / 2 };
    match next {
        _ if size == from.size() => return source,
        _ if size > from.size() && from.is_signed() => long!(asm, from.size(), sxtl wide(dst), narrow(source)),
        _ if size > from.size() => long!(asm, from.size(), uxtl wide(dst), narrow(source)),
        1 => a64!(asm; xtn V(dst).B8, V(source).H8),
        2 => a64!(asm; xtn V(dst).H4, V(source).S4),
        _ => a64!(asm; xtn V(dst).S2, V(source).D2),
    }
    resize(asm, Type::integer(next, from.is_signed()), size, dst, dst)
}

/// The last doubling of an integer can be part of an addition, or of the shift that makes an f32 of a bf16.
pub(super) fn emit_fused(asm: &mut Assembler, widening: &Inst, inst: &Inst) -> bool {
    let (Op::Convert(from), size) = (widening.op, widening.ty.size()) else { return false };
    if from.is_float() || widening.ty.is_float() || inst.ty.is_float() || from.size() > size || inst.ty.size() != size {
        return false;
    }
    let mut others = inst.args.iter().filter(|&&arg| Some(arg) != widening.dst);
    match (inst.op, others.next()) {
        (Op::Shift(Shift::Left, 16), _) if (from.size(), size) == (2, 4) => {
            a64!(asm; shll V(destination(inst)).S4, V(register(widening, 0)).H4, 16);
        }
        (Op::Binary(Binary::Add), Some(other)) => {
            let (dst, other) = (destination(inst), other.index as u8);
            let half = resize(asm, from, size / 2, SPARE[0], register(widening, 0));
            if from.is_signed() {
                long!(asm, size / 2, saddw wide(dst), wide(other), narrow(half));
            } else {
                long!(asm, size / 2, uaddw wide(dst), wide(other), narrow(half));
            }
        }
        _ => return false,
    }
    true
}

/// Adds f16 elements, or their squares, to f32 ones without widening them first, which is the slow step.
pub(super) fn emit_fmlal(asm: &mut Assembler, widening: &Inst, inst: &Inst) -> bool {
    if widening.op != Op::Convert(Type::F16) || inst.ty != Type::F32 || inst.dst.is_none() {
        return false;
    }
    let is_widened = |position: usize| Some(inst.args[position]) == widening.dst;
    let (halves, dst) = (register(widening, 0), destination(inst));
    let (factor, addend) = match inst.op {
        Op::Fma if is_widened(0) && is_widened(1) && !is_widened(2) => (halves, register(inst, 2)),
        Op::Binary(Binary::Add) if is_widened(0) != is_widened(1) => (SPARE[0], register(inst, is_widened(0).into())),
        _ => return false,
    };
    if dst == halves && dst != addend {
        return false;
    }
    if factor != halves {
        // 1.0 as an f16.
        a64!(asm; movi V(factor).H8, 0x3c, lsl 8);
    }
    copy(asm, dst, addend);
    a64!(asm; fmlal V(dst).S4, V(halves).H4, V(factor).H4);
    true
}

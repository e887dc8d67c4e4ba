//! Lane-wise operations.

use foldsmith_jit::scalar::{Binary, Compare, Shift, Type, Unary};
use foldsmith_jit::vector::{Class, Inst, Op};

use super::emitter::Emitter;
use super::encode::{self, Bitwise, Comparison, Destructive, Logic, Merging, MultiplyAdd, P, Plain, ShiftBy, Size, Z};
use super::{IN_USE, mask, result, vector};
use crate::aarch64::destination;

pub(super) fn emit(out: &mut Emitter, inst: &Inst) {
    let (ty, size, dst) = (inst.ty, Size::of(inst.ty), result(inst));
    let arg = |position| vector(inst, position);
    match inst.op {
        Op::Unary(op) => {
            // A merging instruction would otherwise wait for whatever last wrote `dst`.
            out.starting_from(dst, arg(0), encode::merging(unary(op, ty), size, dst, IN_USE, arg(0)))
        }
        Op::Binary(op) if inst.args[0].class == Class::Mask => {
            out.put(encode::logic(logic(op), P(destination(inst)), IN_USE.predicate(), mask(inst, 0), mask(inst, 1)))
        }
        Op::Binary(op) => binary(out, op, ty, dst, arg(0), arg(1)),
        Op::Shift(direction, amount) => {
            let op = match direction {
                Shift::Left => ShiftBy::Lsl,
                Shift::Right if ty.is_signed() => ShiftBy::Asr,
                Shift::Right => ShiftBy::Lsr,
            };
            out.put(encode::shift(op, size, dst, arg(0), amount));
        }
        Op::Compare(op) => {
            out.put(encode::compare(mirrored(op, ty), size, P(destination(inst)), IN_USE, arg(1), arg(0)))
        }
        Op::Fma => {
            let (a, b, c) = (arg(0), arg(1), arg(2));
            if dst != c && (dst == a || dst == b) {
                out.put(encode::multiply_add(MultiplyAdd::Fmad, size, dst, IN_USE, if dst == a { b } else { a }, c));
            } else {
                out.starting_from(dst, c, encode::multiply_add(MultiplyAdd::Fmla, size, dst, IN_USE, a, b));
            }
        }
        Op::Select => out.put(encode::sel(size, dst, mask(inst, 0), arg(1), arg(2))),
        op => unreachable!("{op:?} is not arithmetic"),
    }
}

fn unary(op: Unary, ty: Type) -> Merging {
    match (op, ty.is_float()) {
        (Unary::Neg, true) => Merging::Fneg,
        (Unary::Neg, false) => Merging::Neg,
        (Unary::Abs, true) => Merging::Fabs,
        (Unary::Abs, false) => Merging::Abs,
        (Unary::Not, _) => Merging::Not,
        (Unary::Sqrt, _) => Merging::Fsqrt,
    }
}

fn logic(op: Binary) -> Logic {
    match op {
        Binary::And => Logic::And,
        Binary::Or => Logic::Orr,
        Binary::Xor => Logic::Eor,
        _ => unreachable!("masks have no {op:?}"),
    }
}

/// The one for floats, for signed integers or for unsigned ones.
fn by_type<T>(ty: Type, [float, signed, unsigned]: [T; 3]) -> T {
    match (ty.is_float(), ty.is_signed()) {
        (true, _) => float,
        (_, true) => signed,
        _ => unsigned,
    }
}

/// The comparison with its operands exchanged, as SVE has only "greater".
fn mirrored(op: Compare, ty: Type) -> Comparison {
    use Comparison::*;
    let choices = match op {
        Compare::Eq => [Fcmeq, Cmpeq, Cmpeq],
        Compare::Ne => [Fcmne, Cmpne, Cmpne],
        Compare::Lt => [Fcmgt, Cmpgt, Cmphi],
        Compare::Le => [Fcmge, Cmpge, Cmphs],
    };
    by_type(ty, choices)
}

fn binary(out: &mut Emitter, op: Binary, ty: Type, dst: Z, a: Z, b: Z) {
    use Destructive::*;
    let size = Size::of(ty);
    let plain = |op| encode::plain(op, size, dst, a, b);
    let bitwise = |op| encode::bitwise(op, dst, a, b);
    // Each with the instruction that takes its operands the other way round.
    let [forward, reversed] = match op {
        Binary::Add => return out.put(plain(if ty.is_float() { Plain::Fadd } else { Plain::Add })),
        Binary::Sub => return out.put(plain(if ty.is_float() { Plain::Fsub } else { Plain::Sub })),
        Binary::Mul if ty.is_float() => return out.put(plain(Plain::Fmul)),
        Binary::And => return out.put(bitwise(Bitwise::And)),
        Binary::Or => return out.put(bitwise(Bitwise::Orr)),
        Binary::Xor => return out.put(bitwise(Bitwise::Eor)),
        Binary::Mul => [Mul; 2],
        Binary::Div => [Fdiv, Fdivr],
        Binary::Min => [by_type(ty, [Fmin, Smin, Umin]); 2],
        Binary::Max => [by_type(ty, [Fmax, Smax, Umax]); 2],
        Binary::Smaller | Binary::Larger => unreachable!("{op:?} is expanded"),
    };
    if dst == b {
        out.put(encode::destructive(reversed, size, dst, IN_USE, a));
    } else {
        out.starting_from(dst, a, encode::destructive(forward, size, dst, IN_USE, b));
    }
}

//! Lane-wise instructions on one type.

use foldsmith_jit::scalar::{Binary, Compare, Shift, Type, Unary};
use foldsmith_jit::vector::{Inst, Op};

use super::{SPARE, arranged, copy};
use crate::aarch64::assembler::{Assembler, a64};
use crate::aarch64::{destination, register};

pub(super) fn emit(asm: &mut Assembler, inst: &Inst) {
    let (ty, size, dst) = (inst.ty, inst.ty.size(), destination(inst));
    let arg = |position| register(inst, position);
    match inst.op {
        Op::Unary(op) => unary(asm, op, ty, dst, arg(0)),
        Op::Binary(op) => binary(asm, op, ty, dst, arg(0), arg(1)),
        Op::Compare(op) => compare(asm, op, ty, dst, arg(0), arg(1)),
        Op::Shift(Shift::Left, amount) => arranged!(asm, size, integers, shl(dst, arg(0)) u32::from(amount)),
        Op::Shift(_, amount) if ty.is_signed() => arranged!(asm, size, integers, sshr(dst, arg(0)) u32::from(amount)),
        Op::Shift(_, amount) => arranged!(asm, size, integers, ushr(dst, arg(0)) u32::from(amount)),
        Op::Fma => {
            let sum = if dst != arg(2) && (dst == arg(0) || dst == arg(1)) { SPARE[0] } else { dst };
            copy(asm, sum, arg(2));
            arranged!(asm, size, floats, fmla(sum, arg(0), arg(1)));
            copy(asm, dst, sum);
        }
        Op::Select if dst == arg(2) => a64!(asm; bit V(dst).B16, V(arg(1)).B16, V(arg(0)).B16),
        Op::Select if dst == arg(1) => a64!(asm; bif V(dst).B16, V(arg(2)).B16, V(arg(0)).B16),
        Op::Select => {
            copy(asm, dst, arg(0));
            a64!(asm; bsl V(dst).B16, V(arg(1)).B16, V(arg(2)).B16);
        }
        op => unreachable!("{op:?} is not native to NEON"),
    }
}

fn unary(asm: &mut Assembler, op: Unary, ty: Type, dst: u8, a: u8) {
    match (op, ty.is_float()) {
        (Unary::Neg, true) => arranged!(asm, ty.size(), floats, fneg(dst, a)),
        (Unary::Neg, false) => arranged!(asm, ty.size(), integers, neg(dst, a)),
        (Unary::Abs, true) => arranged!(asm, ty.size(), floats, fabs(dst, a)),
        (Unary::Abs, false) => arranged!(asm, ty.size(), integers, abs(dst, a)),
        (Unary::Sqrt, _) => arranged!(asm, ty.size(), floats, fsqrt(dst, a)),
        (Unary::Not, _) => a64!(asm; not V(dst).B16, V(a).B16),
    }
}

fn binary(asm: &mut Assembler, op: Binary, ty: Type, dst: u8, a: u8, b: u8) {
    let size = ty.size();
    match (op, ty.is_float()) {
        (Binary::And, _) => a64!(asm; and V(dst).B16, V(a).B16, V(b).B16),
        (Binary::Or, _) => a64!(asm; orr V(dst).B16, V(a).B16, V(b).B16),
        (Binary::Xor, _) => a64!(asm; eor V(dst).B16, V(a).B16, V(b).B16),
        (Binary::Add, true) => arranged!(asm, size, floats, fadd(dst, a, b)),
        (Binary::Sub, true) => arranged!(asm, size, floats, fsub(dst, a, b)),
        (Binary::Mul, true) => arranged!(asm, size, floats, fmul(dst, a, b)),
        (Binary::Div, _) => arranged!(asm, size, floats, fdiv(dst, a, b)),
        (Binary::Min, true) => arranged!(asm, size, floats, fmin(dst, a, b)),
        (Binary::Max, true) => arranged!(asm, size, floats, fmax(dst, a, b)),
        (Binary::Add, false) => arranged!(asm, size, integers, add(dst, a, b)),
        (Binary::Sub, false) => arranged!(asm, size, integers, sub(dst, a, b)),
        (Binary::Mul, false) if size == 8 => long_multiply(asm, dst, a, b),
        (Binary::Mul, false) => arranged!(asm, size, short_integers, mul(dst, a, b)),
        (Binary::Min, false) if ty.is_signed() => arranged!(asm, size, short_integers, smin(dst, a, b)),
        (Binary::Min, false) => arranged!(asm, size, short_integers, umin(dst, a, b)),
        (Binary::Max, false) if ty.is_signed() => arranged!(asm, size, short_integers, smax(dst, a, b)),
        (Binary::Max, false) => arranged!(asm, size, short_integers, umax(dst, a, b)),
        (Binary::Smaller | Binary::Larger, _) => unreachable!("{op:?} is not native to NEON"),
    }
}

/// ((low(a) * high(b) + high(a) * low(b)) << 32) + low(a) * low(b)
fn long_multiply(asm: &mut Assembler, dst: u8, a: u8, b: u8) {
    let [product, low_a] = SPARE;
    a64!(asm
        ; rev64 V(product).S4, V(b).S4
        ; mul V(product).S4, V(product).S4, V(a).S4
        ; uaddlp V(product).D2, V(product).S4
        ; shl V(product).D2, V(product).D2, 32
        ; xtn V(low_a).S2, V(a).D2
        ; xtn V(dst).S2, V(b).D2
        ; umlal V(product).D2, V(low_a).S2, V(dst).S2
    );
    copy(asm, dst, product);
}

fn compare(asm: &mut Assembler, op: Compare, ty: Type, dst: u8, a: u8, b: u8) {
    let size = ty.size();
    match (op, ty.is_float()) {
        (Compare::Eq | Compare::Ne, true) => arranged!(asm, size, floats, fcmeq(dst, a, b)),
        (Compare::Lt, true) => arranged!(asm, size, floats, fcmgt(dst, b, a)),
        (Compare::Le, true) => arranged!(asm, size, floats, fcmge(dst, b, a)),
        (Compare::Eq | Compare::Ne, false) => arranged!(asm, size, integers, cmeq(dst, a, b)),
        (Compare::Lt, false) if ty.is_signed() => arranged!(asm, size, integers, cmgt(dst, b, a)),
        (Compare::Lt, false) => arranged!(asm, size, integers, cmhi(dst, b, a)),
        (Compare::Le, false) if ty.is_signed() => arranged!(asm, size, integers, cmge(dst, b, a)),
        (Compare::Le, false) => arranged!(asm, size, integers, cmhs(dst, b, a)),
    }
    if op == Compare::Ne {
        unary(asm, Unary::Not, ty, dst, dst);
    }
}

//! Instructions on integer registers, and branches.

use dynasmrt::DynamicLabel;
use foldsmith_jit::vector::{Cache, Condition, Inst, IntOp, Op};

use super::assembler::{ARGUMENTS, Assembler, TEMPORARY, x64};

pub(super) fn emit(asm: &mut Assembler, inst: &Inst, labels: &[DynamicLabel]) {
    let dst = inst.dst.map_or(TEMPORARY, |dst| dst.index as u8);
    let arg = |position: usize| inst.args[position].index as u8;
    match inst.op {
        Op::Argument(word) => x64!(asm; mov Rq(dst), [Rq(ARGUMENTS) + 8 * word as i32]),
        Op::Int(value) => match i32::try_from(value) {
            Ok(short) => x64!(asm; mov Rq(dst), DWORD short),
            Err(_) => x64!(asm; mov Rq(dst), QWORD value),
        },
        Op::IntOp(op) => with_register(asm, op, dst, arg(0), arg(1)),
        Op::IntOpImm(op, immediate) => with_immediate(asm, op, dst, arg(0), immediate),
        Op::Index(shift) => match shift {
            0 => x64!(asm; lea Rq(dst), [Rq(arg(0)) + Rq(arg(1)) * 1]),
            1 => x64!(asm; lea Rq(dst), [Rq(arg(0)) + Rq(arg(1)) * 2]),
            2 => x64!(asm; lea Rq(dst), [Rq(arg(0)) + Rq(arg(1)) * 4]),
            _ => x64!(asm; lea Rq(dst), [Rq(arg(0)) + Rq(arg(1)) * 8]),
        },
        Op::LowHalf => x64!(asm; mov Rd(dst), Rd(arg(0))),
        Op::LoadInt(offset) => match inst.ty.size() {
            2 => x64!(asm; movzx Rd(dst), WORD [Rq(arg(0)) + offset]),
            4 => x64!(asm; mov Rd(dst), [Rq(arg(0)) + offset]),
            _ => x64!(asm; mov Rq(dst), [Rq(arg(0)) + offset]),
        },
        Op::Move => copy(asm, dst, arg(0)),
        Op::Spill(offset) => x64!(asm; mov [rsp + offset as i32], Rq(arg(0))),
        Op::Reload(offset) => x64!(asm; mov Rq(dst), [rsp + offset as i32]),
        Op::Prefetch(offset, Cache::L1) => x64!(asm; prefetcht0 [Rq(arg(0)) + offset]),
        Op::Prefetch(offset, Cache::L2) => x64!(asm; prefetcht1 [Rq(arg(0)) + offset]),
        Op::Label(label) => x64!(asm; =>labels[label.0 as usize]),
        Op::Branch(condition, bound, label) => {
            let to = labels[label.0 as usize];
            x64!(asm; cmp Rq(arg(0)), DWORD bound);
            match condition {
                Condition::Eq => x64!(asm; je =>to),
                Condition::Ne => x64!(asm; jne =>to),
                Condition::Lt => x64!(asm; jl =>to),
                Condition::Le => x64!(asm; jle =>to),
                Condition::Gt => x64!(asm; jg =>to),
                Condition::Ge => x64!(asm; jge =>to),
            }
        }
        op => unreachable!("{op:?} is no integer instruction"),
    }
}

fn copy(asm: &mut Assembler, dst: u8, source: u8) {
    if dst != source {
        x64!(asm; mov Rq(dst), Rq(source));
    }
}

fn with_register(asm: &mut Assembler, op: IntOp, dst: u8, a: u8, b: u8) {
    let swapped = dst == b && dst != a;
    let (a, b) = if swapped { (b, a) } else { (a, b) };
    copy(asm, dst, a);
    match op {
        IntOp::Add => x64!(asm; add Rq(dst), Rq(b)),
        IntOp::Sub if swapped => x64!(asm; neg Rq(dst); add Rq(dst), Rq(b)),
        IntOp::Sub => x64!(asm; sub Rq(dst), Rq(b)),
        IntOp::Mul => x64!(asm; imul Rq(dst), Rq(b)),
        IntOp::And => x64!(asm; and Rq(dst), Rq(b)),
        IntOp::Min => x64!(asm; cmp Rq(dst), Rq(b); cmovg Rq(dst), Rq(b)),
        IntOp::ShiftLeft | IntOp::ShiftRight | IntOp::ShiftRightUnsigned => unreachable!("shifts are by an immediate"),
    }
}

fn with_immediate(asm: &mut Assembler, op: IntOp, dst: u8, a: u8, immediate: i32) {
    if op == IntOp::Mul {
        return x64!(asm; imul Rq(dst), Rq(a), DWORD immediate);
    }
    copy(asm, dst, a);
    match op {
        IntOp::Add => x64!(asm; add Rq(dst), DWORD immediate),
        IntOp::And => x64!(asm; and Rq(dst), DWORD immediate),
        IntOp::ShiftLeft => x64!(asm; shl Rq(dst), BYTE immediate as i8),
        IntOp::ShiftRight => x64!(asm; sar Rq(dst), BYTE immediate as i8),
        IntOp::ShiftRightUnsigned => x64!(asm; shr Rq(dst), BYTE immediate as i8),
        _ => {
            x64!(asm; mov Rq(TEMPORARY), DWORD immediate);
            with_register(asm, op, dst, dst, TEMPORARY);
        }
    }
}

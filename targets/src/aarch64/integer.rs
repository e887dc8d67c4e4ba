//! Instructions on integer registers, and branches.

use dynasmrt::DynamicLabel;
use foldsmith_jit::vector::{Cache, Condition, Inst, IntOp, Op};

use super::assembler::{ARGUMENTS, Assembler, STACK_POINTER, TEMPORARIES, a64};
use super::{destination, register};

pub(super) fn emit(asm: &mut Assembler, inst: &Inst, labels: &[DynamicLabel]) {
    let arg = |position| register(inst, position);
    let dst = || destination(inst);
    match inst.op {
        Op::Argument(word) => load(asm, dst(), ARGUMENTS, 8 * word),
        Op::Reload(offset) => load(asm, dst(), STACK_POINTER, offset),
        Op::Spill(offset) => {
            let (base, offset) = asm.scaled_address(STACK_POINTER, offset as i32, 8);
            a64!(asm; str X(arg(0)), [XSP(base), offset]);
        }
        Op::Int(value) => asm.mov_immediate(dst(), value),
        Op::IntOp(op) => with_register(asm, op, dst(), arg(0), arg(1)),
        Op::IntOpImm(IntOp::Add, amount) => asm.add_immediate(dst(), arg(0), amount.into()),
        Op::IntOpImm(IntOp::ShiftLeft, amount) => a64!(asm; lsl X(dst()), X(arg(0)), amount as u32),
        Op::IntOpImm(IntOp::ShiftRight, amount) => a64!(asm; asr X(dst()), X(arg(0)), amount as u32),
        Op::IntOpImm(IntOp::ShiftRightUnsigned, amount) => a64!(asm; lsr X(dst()), X(arg(0)), amount as u32),
        Op::IntOpImm(op, immediate) => {
            asm.mov_immediate(TEMPORARIES[0], immediate.into());
            with_register(asm, op, dst(), arg(0), TEMPORARIES[0]);
        }
        Op::Index(shift) => a64!(asm; add X(dst()), X(arg(0)), X(arg(1)), LSL u32::from(shift)),
        Op::LowHalf => a64!(asm; mov W(dst()), W(arg(0))),
        Op::LoadInt(offset) => {
            let (base, offset) = asm.scaled_address(arg(0), offset, inst.ty.size());
            match inst.ty.size() {
                2 => a64!(asm; ldrh W(dst()), [XSP(base), offset]),
                4 => a64!(asm; ldr W(dst()), [XSP(base), offset]),
                _ => a64!(asm; ldr X(dst()), [XSP(base), offset]),
            }
        }
        Op::Move if dst() == arg(0) => {}
        Op::Move => a64!(asm; mov X(dst()), X(arg(0))),
        Op::Prefetch(offset, cache) => {
            let (base, offset) = asm.scaled_address(arg(0), offset, 8);
            let level = u32::from(cache == Cache::L2);
            // prfm pldl1keep or pldl2keep, [base, offset]: dynasm has only the unscaled form, whose reach is 255 bytes.
            a64!(asm; .u32 0xf980_0000 | (offset / 8) << 10 | u32::from(base) << 5 | level << 1);
        }
        Op::Label(label) => a64!(asm; =>labels[label.0 as usize]),
        Op::Branch(condition, bound, label) => branch(asm, arg(0), condition, bound, labels[label.0 as usize]),
        op => unreachable!("{op:?} is no integer instruction"),
    }
}

fn load(asm: &mut Assembler, dst: u8, base: u8, offset: u32) {
    let (base, offset) = asm.scaled_address(base, offset as i32, 8);
    a64!(asm; ldr X(dst), [XSP(base), offset]);
}

fn with_register(asm: &mut Assembler, op: IntOp, dst: u8, a: u8, b: u8) {
    match op {
        IntOp::Add => a64!(asm; add X(dst), X(a), X(b)),
        IntOp::Sub => a64!(asm; sub X(dst), X(a), X(b)),
        IntOp::Mul => a64!(asm; mul X(dst), X(a), X(b)),
        IntOp::And => a64!(asm; and X(dst), X(a), X(b)),
        IntOp::Min => a64!(asm; cmp X(a), X(b); csel X(dst), X(a), X(b), lt),
        IntOp::ShiftLeft | IntOp::ShiftRight | IntOp::ShiftRightUnsigned => unreachable!("shifts are by an immediate"),
    }
}

fn branch(asm: &mut Assembler, value: u8, condition: Condition, bound: i32, to: DynamicLabel) {
    if (0..4096).contains(&bound) {
        a64!(asm; cmp XSP(value), bound as u32);
    } else {
        asm.mov_immediate(TEMPORARIES[0], bound.into());
        a64!(asm; cmp X(value), X(TEMPORARIES[0]));
    }
    if asm.reaches_far {
        let after = asm.ops.new_dynamic_label();
        branch_near(asm, condition.opposite(), after);
        a64!(asm; b =>to; =>after);
    } else {
        branch_near(asm, condition, to);
    }
}

fn branch_near(asm: &mut Assembler, condition: Condition, to: DynamicLabel) {
    match condition {
        Condition::Eq => a64!(asm; b.eq =>to),
        Condition::Ne => a64!(asm; b.ne =>to),
        Condition::Lt => a64!(asm; b.lt =>to),
        Condition::Le => a64!(asm; b.le =>to),
        Condition::Gt => a64!(asm; b.gt =>to),
        Condition::Ge => a64!(asm; b.ge =>to),
    }
}

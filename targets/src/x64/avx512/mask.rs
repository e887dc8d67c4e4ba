//! Instructions that involve masks, but no vectors. A mask's bits beyond its lanes are only clear after `FirstLanes`.

use foldsmith_jit::scalar::Binary;
use foldsmith_jit::vector::Op;

use super::encode::OnMasks;
use crate::x64::assembler::{Assembler, STACK_POINTER, Source, TEMPORARY, x64};
use crate::x64::operands::Operands;

pub(super) fn emit(asm: &mut Assembler, operands: Operands) {
    let (dst, arg) = (|| operands.dst(), |position| operands.register(position));
    let slot = |offset: u32| Source::Memory { base: STACK_POINTER, offset: offset as i32 };
    let instruction = match operands.inst.op {
        Op::FirstLanes => {
            x64!(asm; mov Rq(TEMPORARY), DWORD -1; bzhi Rq(TEMPORARY), Rq(TEMPORARY), Rq(arg(0)));
            OnMasks::FromInteger(dst(), TEMPORARY)
        }
        Op::AnyLane => OnMasks::ToInteger(dst(), arg(0)),
        Op::Binary(Binary::And) => OnMasks::And(dst(), arg(0), arg(1)),
        Op::Binary(Binary::Or) => OnMasks::Or(dst(), arg(0), arg(1)),
        Op::Binary(Binary::Xor) => OnMasks::Xor(dst(), arg(0), arg(1)),
        Op::Move if dst() == arg(0) => return,
        Op::Move => OnMasks::Load(dst(), Source::Register(arg(0))),
        Op::Reload(offset) => OnMasks::Load(dst(), slot(offset)),
        Op::Spill(offset) => OnMasks::Store(slot(offset), arg(0)),
        op => unreachable!("{op:?} is no instruction on masks"),
    };
    instruction.emit(asm);
}

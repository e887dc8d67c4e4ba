//! Instructions that move vectors: between registers, from integers and constants, and to and from memory.

use foldsmith_jit::vector::Op;

use super::{VECTOR_BYTES, Width, copy, encode};
use crate::x64::assembler::{Assembler, STACK_POINTER, Source, TEMPORARY, x64};
use crate::x64::mnemonic::{self, One, Two};
use crate::x64::operands::{Operands, in_memory};

/// Returns whether the instruction was of this kind.
pub(super) fn emit(asm: &mut Assembler, operands: Operands) -> bool {
    let inst = operands.inst;
    let (size, width) = (inst.ty.size(), Width::holding(inst.bytes()));
    let arg = |position| operands.register(position);
    let dst = || operands.dst();
    match inst.op {
        Op::Move => copy(asm, dst(), Source::Register(arg(0))),
        Op::Constant(0) => encode::two(asm, Two::Vpxor, Width::Xmm, dst(), dst(), Source::Register(dst())),
        Op::Constant(_) | Op::LaneNumbers | Op::Reload(_) => {
            let (source, _) = in_memory(asm, inst, VECTOR_BYTES).expect("these lie in memory");
            copy(asm, dst(), source);
        }
        Op::Splat => {
            x64!(asm; vmovq Rx(dst()), Rq(arg(0)));
            encode::one(asm, mnemonic::broadcast(inst.ty), width, dst(), Source::Register(dst()));
        }
        Op::Load(offset) => load(asm, inst.bytes(), dst(), arg(0), offset),
        Op::LoadSplat(offset) => {
            encode::one(asm, mnemonic::broadcast(inst.ty), width, dst(), Source::Memory { base: arg(0), offset })
        }
        Op::LoadMasked(offset) => match width {
            Width::Xmm => x64!(asm; vmaskmovps Rx(dst()), Rx(arg(1)), [Rq(arg(0)) + offset]),
            Width::Ymm => x64!(asm; vmaskmovps Ry(dst()), Ry(arg(1)), [Rq(arg(0)) + offset]),
        },
        Op::LoadLane(offset, lane) => {
            let (dst, base, vector, lane) = (dst(), arg(0), arg(1), lane as i8);
            match size {
                1 => x64!(asm; vpinsrb Rx(dst), Rx(vector), BYTE [Rq(base) + offset], lane),
                2 => x64!(asm; vpinsrw Rx(dst), Rx(vector), WORD [Rq(base) + offset], lane),
                4 => x64!(asm; vinsertps Rx(dst), Rx(vector), DWORD [Rq(base) + offset], lane << 4),
                _ => x64!(asm; vpinsrq Rx(dst), Rx(vector), QWORD [Rq(base) + offset], lane),
            }
        }
        Op::Store(offset) => store(asm, inst.bytes(), 0, arg(1), arg(0), offset),
        Op::StoreLane(offset, lane) => store(asm, size, lane as i8, arg(1), arg(0), offset),
        Op::Spill(offset) => store(asm, VECTOR_BYTES, 0, arg(0), STACK_POINTER, offset as i32),
        _ => return false,
    }
    true
}

fn load(asm: &mut Assembler, bytes: usize, dst: u8, base: u8, offset: i32) {
    match bytes {
        1 => x64!(asm; movzx Rd(TEMPORARY), BYTE [Rq(base) + offset]; vmovd Rx(dst), Rd(TEMPORARY)),
        2 => x64!(asm; movzx Rd(TEMPORARY), WORD [Rq(base) + offset]; vmovd Rx(dst), Rd(TEMPORARY)),
        4 => x64!(asm; vmovss Rx(dst), DWORD [Rq(base) + offset]),
        8 => x64!(asm; vmovsd Rx(dst), QWORD [Rq(base) + offset]),
        _ => encode::one(asm, One::Vmovups, Width::holding(bytes), dst, Source::Memory { base, offset }),
    }
}

/// Stores piece number `piece` of `bytes` each.
fn store(asm: &mut Assembler, bytes: usize, piece: i8, vector: u8, base: u8, offset: i32) {
    match (bytes, piece) {
        (1, _) => x64!(asm; vpextrb BYTE [Rq(base) + offset], Rx(vector), piece),
        (2, _) => x64!(asm; vpextrw WORD [Rq(base) + offset], Rx(vector), piece),
        (4, 0) => x64!(asm; vmovss DWORD [Rq(base) + offset], Rx(vector)),
        (4, _) => x64!(asm; vextractps DWORD [Rq(base) + offset], Rx(vector), piece),
        (8, 0) => x64!(asm; vmovsd QWORD [Rq(base) + offset], Rx(vector)),
        (8, _) => x64!(asm; vmovhps QWORD [Rq(base) + offset], Rx(vector)),
        (16, _) => x64!(asm; vmovups [Rq(base) + offset], Rx(vector)),
        _ => x64!(asm; vmovups [Rq(base) + offset], Ry(vector)),
    }
}

//! Instructions that move vectors: between registers, from integers and constants, and to and from memory.

use foldsmith_jit::vector::{Inst, Op};

use super::{VECTOR_BYTES, copy};
use crate::aarch64::assembler::{Assembler, STACK_POINTER, a64};
use crate::aarch64::{destination, register};
use crate::constants::lane_bytes;

/// A load or a store of the low `$bytes` of a register.
macro_rules! access {
    ($asm:ident, $name:ident, $bytes:expr, $vector:expr, $base:expr, $offset:expr) => {{
        let (vector, (base, offset)) = ($vector, $asm.scaled_address($base, $offset, $bytes));
        match $bytes {
            1 => a64!($asm; $name B(vector), [XSP(base), offset]),
            2 => a64!($asm; $name H(vector), [XSP(base), offset]),
            4 => a64!($asm; $name S(vector), [XSP(base), offset]),
            8 => a64!($asm; $name D(vector), [XSP(base), offset]),
            _ => a64!($asm; $name Q(vector), [XSP(base), offset]),
        }
    }};
}

/// A load or a store of one lane.
macro_rules! access_lane {
    ($asm:ident, $name:ident, $size:expr, $vector:expr, $lane:expr, $base:expr, $offset:expr) => {{
        let (vector, lane, base) = ($vector, u32::from($lane), $asm.address($base, $offset));
        match $size {
            1 => a64!($asm; $name {V(vector).B * 1}[lane], [XSP(base)]),
            2 => a64!($asm; $name {V(vector).H * 1}[lane], [XSP(base)]),
            4 => a64!($asm; $name {V(vector).S * 1}[lane], [XSP(base)]),
            _ => a64!($asm; $name {V(vector).D * 1}[lane], [XSP(base)]),
        }
    }};
}

/// Returns whether `inst` was of this kind.
pub(crate) fn emit(asm: &mut Assembler, inst: &Inst) -> bool {
    let size = inst.ty.size();
    let arg = |position| register(inst, position);
    let dst = || destination(inst);
    match inst.op {
        Op::Move => copy(asm, dst(), arg(0)),
        Op::Constant(0) => a64!(asm; movi V(dst()).B16, 0),
        Op::Constant(bits) => load_constant(asm, dst(), lane_bytes(VECTOR_BYTES, size, |_| bits)),
        Op::LaneNumbers => load_constant(asm, dst(), lane_bytes(VECTOR_BYTES, size, |lane| lane as u64)),
        Op::Splat => match size {
            1 => a64!(asm; dup V(dst()).B16, W(arg(0))),
            2 => a64!(asm; dup V(dst()).H8, W(arg(0))),
            4 => a64!(asm; dup V(dst()).S4, W(arg(0))),
            _ => a64!(asm; dup V(dst()).D2, X(arg(0))),
        },
        Op::LoadSplat(offset) => {
            let base = asm.address(arg(0), offset);
            match size {
                1 => a64!(asm; ld1r {V(dst()).B16 * 1}, [XSP(base)]),
                2 => a64!(asm; ld1r {V(dst()).H8 * 1}, [XSP(base)]),
                4 => a64!(asm; ld1r {V(dst()).S4 * 1}, [XSP(base)]),
                _ => a64!(asm; ld1r {V(dst()).D2 * 1}, [XSP(base)]),
            }
        }
        Op::Load(offset) => access!(asm, ldr, inst.bytes(), dst(), arg(0), offset),
        Op::Reload(offset) => access!(asm, ldr, VECTOR_BYTES, dst(), STACK_POINTER, offset as i32),
        Op::Store(offset) => access!(asm, str, inst.bytes(), arg(1), arg(0), offset),
        Op::Spill(offset) => access!(asm, str, VECTOR_BYTES, arg(0), STACK_POINTER, offset as i32),
        Op::LoadLane(offset, lane) => {
            copy(asm, dst(), arg(1));
            access_lane!(asm, ld1, size, dst(), lane, arg(0), offset);
        }
        Op::StoreLane(offset, lane) => access_lane!(asm, st1, size, arg(1), lane, arg(0), offset),
        _ => return false,
    }
    true
}

pub(super) fn load_constant(asm: &mut Assembler, dst: u8, bytes: impl IntoIterator<Item = u8>) {
    let label = asm.constant(bytes);
    a64!(asm; ldr Q(dst), =>label);
}

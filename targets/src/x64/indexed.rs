//! Loads of one element whose address has an index, which spares the instruction that would compute it.

use foldsmith_jit::vector::{Inst, Op};

use super::assembler::{Assembler, x64};

/// The vector registers that VEX can name.
const VEX_REGISTERS: u32 = 16;

/// Emits both instructions as one, if there is such a form. `load` must be all that reads the result of `index`.
pub(super) fn emit(asm: &mut Assembler, index: &Inst, load: &Inst) -> bool {
    let (Op::Index(shift), Some(dst)) = (index.op, load.dst) else { return false };
    let is_plain = load.dst.iter().chain(load.args.iter().skip(1)).all(|vector| vector.index < VEX_REGISTERS);
    if !is_plain || load.ty.size() != 1 << shift {
        return false;
    }
    let (dst, base, at) = (dst.index as u8, index.args[0].index as u8, index.args[1].index as u8);
    let vector = || load.args[1].index as u8;
    match (load.op, load.ty.size()) {
        (Op::Load(0), 4) if load.lanes == 1 => x64!(asm; vmovss Rx(dst), DWORD [Rq(base) + Rq(at) * 4]),
        (Op::Load(0), 8) if load.lanes == 1 => x64!(asm; vmovsd Rx(dst), QWORD [Rq(base) + Rq(at) * 8]),
        (Op::LoadLane(0, lane), 4) => {
            x64!(asm; vinsertps Rx(dst), Rx(vector()), DWORD [Rq(base) + Rq(at) * 4], (lane << 4) as i8)
        }
        (Op::LoadLane(0, 1), 8) => x64!(asm; vmovhps Rx(dst), Rx(vector()), QWORD [Rq(base) + Rq(at) * 8]),
        _ => return false,
    }
    true
}

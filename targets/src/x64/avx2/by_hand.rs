//! The forms that dynasm 5.1 lacks or gets wrong: it has no ymm form for `vmovmskps` or for widening loads from bytes or
//! to quadwords, it swaps the sources of `vcmpps`, `vcmppd` and `vpblendd`, encodes `vfmadd...pd` as `...ps`, and `vpsrlq` as
//! xmm only.

use super::{SPARE, Width, copy};
use crate::x64::assembler::{Assembler, Source, x64};

#[derive(Clone, Copy)]
pub(super) struct Opcode {
    /// 1 for 0F, 2 for 0F38, 3 for 0F3A.
    pub map: u8,
    pub has_prefix_66: bool,
    pub has_w: bool,
    pub byte: u8,
}

pub(super) const VCMPPS: Opcode = Opcode { map: 1, has_prefix_66: false, has_w: false, byte: 0xc2 };
pub(super) const VCMPPD: Opcode = Opcode { has_prefix_66: true, ..VCMPPS };
pub(super) const VMOVMSKPS: Opcode = Opcode { byte: 0x50, ..VCMPPS };
pub(super) const VPBLENDD: Opcode = Opcode { map: 3, has_prefix_66: true, has_w: false, byte: 0x02 };
/// Takes 2 for `dst`, which extends the opcode, and its destination for `a`.
pub(super) const VPSRLQ: Opcode = Opcode { byte: 0x73, ..VCMPPD };

/// Emits an instruction with a three-byte VEX prefix. One without a first source takes 0 for `a`.
pub(super) fn vex(
    asm: &mut Assembler,
    opcode: Opcode,
    width: Width,
    [dst, a]: [u8; 2],
    b: Source,
    immediate: Option<u8>,
) {
    let (rm, offset) = match b {
        Source::Register(register) => (register, None),
        Source::Memory { base, offset } => (base, Some(offset)),
        Source::Constant(_) => {
            copy(asm, SPARE, b);
            (SPARE, None)
        }
    };
    let high_bits = (!dst & 8) << 4 | 0x40 | (!rm & 8) << 2;
    let first_source = (!a & 15) << 3 | u8::from(width == Width::Ymm) << 2 | u8::from(opcode.has_prefix_66);
    x64!(asm; .bytes [0xc4, high_bits | opcode.map, u8::from(opcode.has_w) << 7 | first_source, opcode.byte]);
    match offset {
        Some(offset) => x64!(asm; .bytes [0x84 | (dst & 7) << 3, 0x20 | rm & 7]; .i32 offset),
        None => x64!(asm; .u8 0xc0 | (dst & 7) << 3 | rm & 7),
    }
    x64!(asm; .bytes immediate);
}

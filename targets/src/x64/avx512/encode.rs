//! The EVEX encoding, and the VEX encoding of the instructions on masks. dynasm has neither.

#[cfg(test)]
mod tests;

use std::marker::PhantomData;

use crate::x64::assembler::{Assembler, STACK_POINTER, Source, x64};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(super) enum Width {
    Xmm,
    Ymm,
    Zmm,
}

impl Width {
    pub fn holding(bytes: usize) -> Self {
        match bytes {
            ..=16 => Self::Xmm,
            17..=32 => Self::Ymm,
            _ => Self::Zmm,
        }
    }

    pub fn bytes(self) -> usize {
        16 << self as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Prefix {
    NP,
    P66,
    PF3,
    PF2,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Map {
    M0F = 1,
    M0F38,
    M0F3A,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum W {
    W0,
    W1,
}

/// The size of the memory operand, which is also the unit of a one-byte displacement.
#[derive(Clone, Copy, Debug)]
pub(super) enum Access {
    /// The instruction's width, divided by this.
    Part(u8),
    Bytes(u8),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Opcode(pub Prefix, pub Map, pub W, pub u8);

/// `dst = op a`, where `a` may be in memory.
#[derive(Clone, Copy)]
pub(super) enum Unary {}
/// `dst = a op b`, where `b` may be in memory.
#[derive(Clone, Copy)]
pub(super) enum Binary {}
/// `dst = op a`, where `dst` may be in memory.
#[derive(Clone, Copy)]
pub(super) enum Outward {}

/// An instruction without its width and operands. `S` says which operands it takes.
#[derive(Clone, Copy)]
pub(super) struct Form<S> {
    opcode: Opcode,
    access: Access,
    shape: PhantomData<S>,
}

impl<S> Form<S> {
    pub const fn new(opcode: Opcode, access: Access) -> Self {
        Self { opcode, access, shape: PhantomData }
    }

    /// The width is that of the widest operand.
    pub fn at(self, width: Width) -> Evex<S> {
        Evex { form: self, width, mask: 0, zeroes: false, immediate: None }
    }
}

/// An instruction that only lacks its operands.
#[must_use]
pub(super) struct Evex<S> {
    form: Form<S>,
    width: Width,
    mask: u8,
    zeroes: bool,
    immediate: Option<u8>,
}

impl<S> Evex<S> {
    /// Writes only the lanes of `mask`.
    pub fn masked(self, mask: u8) -> Self {
        debug_assert!((1..8).contains(&mask));
        Self { mask, ..self }
    }

    /// Clears the lanes outside `mask`, and so does not wait for the old contents of the result's register.
    pub fn zeroing(self, mask: u8) -> Self {
        Self { zeroes: true, ..self.masked(mask) }
    }

    pub fn immediate(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }

    /// The operands are named for their fields. An unused `vvvv` is 0.
    fn encode(self, asm: &mut Assembler, reg: u8, vvvv: u8, rm: Source) {
        let Opcode(prefix, map, w, byte) = self.form.opcode;
        let rm_number = register_or_base(rm);
        // The register bits that do not fit ModRM are stored inverted.
        let high_bits = (!reg & 8) << 4 | (!rm_number & 24) << 2 | (!reg & 16) | map as u8;
        let first_source = (w as u8) << 7 | (!vvvv & 15) << 3 | 4 | prefix as u8;
        let control = u8::from(self.zeroes) << 7 | (self.width as u8) << 5 | (!vvvv & 16) >> 1 | self.mask;
        x64!(asm; .bytes [0x62, high_bits, first_source, control, byte]);
        let unit = match self.form.access {
            Access::Part(divisor) => Some(self.width.bytes() as i32 / i32::from(divisor)),
            // Bochs 2.7, which runs the tests, takes the wrong unit for `vpextrw` and `vpinsrb`. Four bytes are right everywhere.
            Access::Bytes(1 | 2) => None,
            Access::Bytes(bytes) => Some(bytes.into()),
        };
        operand_bytes(asm, reg, rm, unit, self.immediate);
    }
}

impl Evex<Unary> {
    pub fn emit(self, asm: &mut Assembler, dst: u8, a: Source) {
        self.encode(asm, dst, 0, a);
    }
}

impl Evex<Binary> {
    pub fn emit(self, asm: &mut Assembler, dst: u8, a: u8, b: Source) {
        self.encode(asm, dst, a, b);
    }
}

impl Evex<Outward> {
    pub fn emit(self, asm: &mut Assembler, dst: Source, a: u8) {
        self.encode(asm, a, 0, dst);
    }
}

/// A shift by an immediate. The number extends its opcode, in the place of a register.
#[derive(Clone, Copy)]
pub(super) struct ShiftForm(pub Form<Binary>, pub u8);

impl ShiftForm {
    pub fn emit(self, asm: &mut Assembler, width: Width, dst: u8, a: Source, amount: u8) {
        self.0.at(width).immediate(amount).encode(asm, self.1, dst, a);
    }
}

/// An instruction on all 64 bits of masks.
#[derive(Clone, Copy, Debug)]
pub(super) enum OnMasks {
    And(u8, u8, u8),
    Or(u8, u8, u8),
    Xor(u8, u8, u8),
    /// From a mask or from memory.
    Load(u8, Source),
    Store(Source, u8),
    FromInteger(u8, u8),
    ToInteger(u8, u8),
}

impl OnMasks {
    pub fn emit(self, asm: &mut Assembler) {
        let (prefix, byte, reg, vvvv, rm) = match self {
            Self::And(dst, a, b) => (Prefix::NP, 0x41, dst, Some(a), Source::Register(b)),
            Self::Or(dst, a, b) => (Prefix::NP, 0x45, dst, Some(a), Source::Register(b)),
            Self::Xor(dst, a, b) => (Prefix::NP, 0x47, dst, Some(a), Source::Register(b)),
            Self::Load(dst, source) => (Prefix::NP, 0x90, dst, None, source),
            Self::Store(dst, source) => (Prefix::NP, 0x91, source, None, dst),
            Self::FromInteger(dst, source) => (Prefix::PF2, 0x92, dst, None, Source::Register(source)),
            Self::ToInteger(dst, source) => (Prefix::PF2, 0x93, dst, None, Source::Register(source)),
        };
        let high_bits = (!reg & 8) << 4 | 0x40 | (!register_or_base(rm) & 8) << 2 | Map::M0F as u8;
        // The length bit is set in the forms with two sources.
        let first_source = 0x80 | (!vvvv.unwrap_or(0) & 15) << 3 | u8::from(vvvv.is_some()) << 2 | prefix as u8;
        x64!(asm; .bytes [0xc4, high_bits, first_source, byte]);
        operand_bytes(asm, reg, rm, Some(1), None);
    }
}

fn register_or_base(source: Source) -> u8 {
    match source {
        Source::Register(number) | Source::Memory { base: number, .. } => number,
        Source::Constant(_) => 0,
    }
}

/// ModRM, and all that follows it. A one-byte displacement counts in `unit`s, and is not used without one.
fn operand_bytes(asm: &mut Assembler, reg: u8, rm: Source, unit: Option<i32>, immediate: Option<u8>) {
    /// As a base without a displacement, this number means the instruction pointer.
    const RELATIVE: u8 = 5;
    let mod_rm = |mode: u8, rm: u8| mode << 6 | (reg & 7) << 3 | rm & 7;
    match rm {
        Source::Register(register) => x64!(asm; .u8 mod_rm(3, register)),
        Source::Memory { base, offset } => {
            // rsp and r12 can only be named in a SIB byte.
            let sib = (base & 7 == STACK_POINTER).then_some(0x24u8);
            match unit.filter(|unit| offset % unit == 0).and_then(|unit| i8::try_from(offset / unit).ok()) {
                _ if offset == 0 && base & 7 != RELATIVE => x64!(asm; .u8 mod_rm(0, base); .bytes sib),
                Some(units) => x64!(asm; .u8 mod_rm(1, base); .bytes sib; .i8 units),
                None => x64!(asm; .u8 mod_rm(2, base); .bytes sib; .i32 offset),
            }
        }
        Source::Constant(label) => {
            // dynasm measures from the start of the field, and the CPU from the end of the instruction.
            let rest = 4 + isize::from(immediate.is_some());
            x64!(asm; .u8 mod_rm(0, RELATIVE); .rel32 =>(label) - rest);
        }
    }
    x64!(asm; .bytes immediate);
}

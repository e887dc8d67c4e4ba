//! The code under construction, its constants, and numbers too large for an instruction.

use dynasmrt::aarch64::Aarch64Relocation;
use dynasmrt::{DynamicLabel, DynasmApi, VecAssembler};
use foldsmith_jit::vector::MAX_VECTOR_BYTES;

use crate::constants::Constants;

/// `dynasm!` for 64-bit Arm, on any host.
macro_rules! a64 {
    ($assembler:expr; $($code:tt)*) => {{
        #[allow(unused_imports)]
        use dynasmrt::{DynasmApi, DynasmLabelApi};
        dynasmrt::dynasm!($assembler.ops; .arch aarch64; $($code)*)
    }};
}
pub(super) use a64;

/// Points at the argument block throughout a kernel.
pub(super) const ARGUMENTS: u8 = 0;
/// Free for use within one IR instruction. [`Assembler::address`] uses the first.
pub(super) const TEMPORARIES: [u8; 2] = [16, 17];
/// As the base of an address.
pub(super) const STACK_POINTER: u8 = 31;
/// The bytes that a conditional branch, or a reference to a constant, can span.
pub(super) const NEAR_REACH: usize = 1 << 20;

pub(crate) struct Assembler {
    pub(super) ops: VecAssembler<Aarch64Relocation>,
    constants: Constants,
    /// Whether the code may be longer than [`NEAR_REACH`], as that of a large expression is.
    pub(super) reaches_far: bool,
}

impl Assembler {
    pub(super) fn new() -> Self {
        let ops = VecAssembler::new_with_capacity(0, 4096, 0, 0, 128, 0, 256);
        Self { ops, constants: Constants::default(), reaches_far: false }
    }

    pub(super) fn reaching_far() -> Self {
        Self { reaches_far: true, ..Self::new() }
    }

    /// A bound on the length of what `finish` returns.
    pub(super) fn most_bytes(&self) -> usize {
        self.ops.offset().0 + (1 + self.constants.count()) * MAX_VECTOR_BYTES
    }

    /// A whole vector register's worth of bytes, placed after the code or, if that may be out of reach, right here.
    pub(super) fn constant(&mut self, bytes: impl IntoIterator<Item = u8>) -> DynamicLabel {
        if !self.reaches_far {
            return self.constants.label(&mut self.ops, bytes);
        }
        let [label, after] = [(); 2].map(|()| self.ops.new_dynamic_label());
        a64!(self; b =>after; =>label; .bytes bytes; .align 4; =>after);
        label
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        a64!(self; .align MAX_VECTOR_BYTES);
        self.constants.append_to(self.ops)
    }

    pub(super) fn mov_immediate(&mut self, dst: u8, value: i64) {
        let quarter = |position: u32| (value >> (16 * position)) as u32 & 0xffff;
        let background = if value < 0 { 0xffff } else { 0 };
        if value < 0 {
            a64!(self; movn X(dst), !quarter(0) & 0xffff);
        } else {
            a64!(self; movz X(dst), quarter(0));
        }
        for position in (1..4).filter(|&position| quarter(position) != background) {
            a64!(self; movk X(dst), quarter(position), LSL 16 * position);
        }
    }

    /// `dst = source + amount`, where either register may be the stack pointer. It may use the first temporary.
    pub(super) fn add_immediate(&mut self, dst: u8, source: u8, amount: i64) {
        let magnitude = amount.unsigned_abs();
        let (short, shift) = if magnitude.is_multiple_of(4096) { (magnitude >> 12, 12) } else { (magnitude, 0) };
        if short >= 4096 {
            self.mov_immediate(TEMPORARIES[0], amount);
            a64!(self; add XSP(dst), XSP(source), X(TEMPORARIES[0]));
        } else if amount < 0 {
            a64!(self; sub XSP(dst), XSP(source), short as u32, LSL shift);
        } else {
            a64!(self; add XSP(dst), XSP(source), short as u32, LSL shift);
        }
    }

    /// A register that holds `base + offset`: the first temporary, unless the offset is 0.
    pub(super) fn address(&mut self, base: u8, offset: i32) -> u8 {
        if offset == 0 {
            return base;
        }
        self.add_immediate(TEMPORARIES[0], base, offset.into());
        TEMPORARIES[0]
    }

    /// A base and an offset that a load or store of `bytes` can encode.
    pub(super) fn scaled_address(&mut self, base: u8, offset: i32, bytes: usize) -> (u8, u32) {
        match u32::try_from(offset) {
            Ok(offset) if offset.is_multiple_of(bytes as u32) && offset < 4096 * bytes as u32 => (base, offset),
            _ => (self.address(base, offset), 0),
        }
    }
}

//! Encodes the SVE instructions that kernels use, which dynasm lacks. All are in the first version of SVE.
//!
//! Operands come in the order of the assembly language. A number that does not fit its field is a bug, and panics.

mod operand;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use dynasmrt::aarch64::encode_logical_immediate_64bit;

pub(super) use operand::{Governing, Layout, P, Size, X, Z};

/// The offsets of `ld1` and `st1`, in units of what they would transfer with every lane active.
pub(super) const PREDICATED_OFFSETS: RangeInclusive<i64> = -8..=7;
/// The offsets of `ldr` and `str`, in whole registers.
pub(super) const WHOLE_OFFSETS: RangeInclusive<i64> = -256..=255;
/// The offsets of `ld1r`, in elements.
pub(super) const SPLAT_OFFSETS: RangeInclusive<i64> = 0..=63;

/// An instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(super) struct Word(pub u32);

impl Word {
    fn field(self, position: u32, width: u32, value: impl Into<i64>) -> Self {
        let value = value.into();
        assert!((0..1 << width).contains(&value), "{value} does not fit in {width} bits");
        Self(self.0 | (value as u32) << position)
    }

    fn z(self, position: u32, register: Z) -> Self {
        self.field(position, 5, register.0)
    }

    fn p(self, position: u32, register: P) -> Self {
        self.field(position, 4, register.0)
    }

    fn x(self, position: u32, register: X) -> Self {
        self.field(position, 5, register.0)
    }

    fn size(self, size: Size) -> Self {
        self.field(22, 2, size as u8)
    }

    fn governed(self, by: Governing) -> Self {
        self.field(10, 3, by.predicate().0)
    }

    fn predicated_offset(self, offset: i64) -> Self {
        assert!(PREDICATED_OFFSETS.contains(&offset));
        self.field(16, 4, offset & 15)
    }

    fn whole_offset(self, offset: i64) -> Self {
        assert!(WHOLE_OFFSETS.contains(&offset));
        self.field(16, 6, offset >> 3 & 63).field(10, 3, offset & 7)
    }
}

/// Instructions that differ only in their fixed bits. Each is named after its mnemonic.
macro_rules! family {
    ($(#[$doc:meta])* $name:ident { $($member:ident = $bits:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub(super) enum $name { $($member = $bits),* }

        #[cfg(test)]
        impl $name {
            const ALL: &[Self] = &[$(Self::$member),*];
        }
    };
}

family! {
    /// `dst = a op b`, without a predicate.
    Plain {
        Add = 0x0420_0000, Sub = 0x0420_0400, Fadd = 0x6500_0000, Fsub = 0x6500_0400, Fmul = 0x6500_0800,
        Zip1 = 0x0520_6000, Zip2 = 0x0520_6400, Uzp1 = 0x0520_6800, Uzp2 = 0x0520_6c00,
        Trn1 = 0x0520_7000, Trn2 = 0x0520_7400, Tbl = 0x0520_3000,
    }
}
family! {
    /// `dst = a op b`, bit by bit.
    Bitwise { And = 0x0420_3000, Orr = 0x0460_3000, Eor = 0x04a0_3000 }
}
family! {
    /// `dst = dst op b`, under a predicate.
    Destructive {
        Mul = 0x0410_0000, Smax = 0x0408_0000, Umax = 0x0409_0000, Smin = 0x040a_0000, Umin = 0x040b_0000,
        Fmax = 0x6506_8000, Fmin = 0x6507_8000, Fdivr = 0x650c_8000, Fdiv = 0x650d_8000, Splice = 0x052c_8000,
    }
}
family! {
    /// `dst = op a` in the active lanes. The others keep their values.
    Merging {
        Abs = 0x0416_a000, Neg = 0x0417_a000, Not = 0x041e_a000,
        Fabs = 0x041c_a000, Fneg = 0x041d_a000, Fsqrt = 0x650d_a000,
    }
}
family! {
    /// Merging conversions. A narrow element lies in the low part of a wide lane.
    Conversion {
        F16ToF32 = 0x6589_a000, F32ToF16 = 0x6588_a000, F32ToF64 = 0x65cb_a000, F64ToF32 = 0x65ca_a000,
        I32ToF32 = 0x6594_a000, I32ToF64 = 0x65d0_a000, I64ToF64 = 0x65d6_a000, U64ToF64 = 0x65d7_a000,
    }
}
family! {
    /// `Fmla` is `dst += a * b`, and `Fmad` is `dst = dst * a + b`.
    MultiplyAdd { Fmla = 0x6520_0000, Fmad = 0x6520_8000 }
}
family! {
    /// By an immediate.
    ShiftBy { Asr = 0x0420_9000, Lsr = 0x0420_9400, Lsl = 0x0420_9c00 }
}
family! {
    /// The integer ones change the flags.
    Comparison {
        Cmpeq = 0x2400_a000, Cmpne = 0x2400_a010, Cmpge = 0x2400_8000, Cmpgt = 0x2400_8010,
        Cmphs = 0x2400_0000, Cmphi = 0x2400_0010,
        Fcmeq = 0x6500_6000, Fcmne = 0x6500_6010, Fcmge = 0x6500_4000, Fcmgt = 0x6500_4010,
    }
}
family! {
    /// Rearrangements of one register. The size is that of the result's elements.
    Rearrange { Sunpklo = 0x0530_3800, Uunpklo = 0x0532_3800, Rev = 0x0538_3800 }
}
family! {
    /// On predicates. Inactive bits become zero.
    Logic { And = 0x2500_4000, Orr = 0x2580_4000, Eor = 0x2500_4200 }
}
family! {
    /// Transfers of a whole register, however long.
    Whole { Ldr = 0x8580_0000, Str = 0xe580_0000 }
}

pub(super) fn plain(op: Plain, size: Size, dst: Z, a: Z, b: Z) -> Word {
    Word(op as u32).size(size).z(0, dst).z(5, a).z(16, b)
}

pub(super) fn bitwise(op: Bitwise, dst: Z, a: Z, b: Z) -> Word {
    Word(op as u32).z(0, dst).z(5, a).z(16, b)
}

pub(super) fn destructive(op: Destructive, size: Size, dst: Z, active: Governing, b: Z) -> Word {
    Word(op as u32).size(size).z(0, dst).governed(active).z(5, b)
}

pub(super) fn merging(op: Merging, size: Size, dst: Z, active: Governing, a: Z) -> Word {
    Word(op as u32).size(size).z(0, dst).governed(active).z(5, a)
}

pub(super) fn convert(op: Conversion, dst: Z, active: Governing, a: Z) -> Word {
    Word(op as u32).z(0, dst).governed(active).z(5, a)
}

pub(super) fn multiply_add(op: MultiplyAdd, size: Size, dst: Z, active: Governing, a: Z, b: Z) -> Word {
    Word(op as u32).size(size).z(0, dst).governed(active).z(5, a).z(16, b)
}

/// By at least 1 bit, and by less than the width of an element.
pub(super) fn shift(op: ShiftBy, size: Size, dst: Z, a: Z, amount: u8) -> Word {
    let bits = 8 << size as u8;
    assert!((1..bits).contains(&amount));
    let code = if op == ShiftBy::Lsl { bits + amount } else { 2 * bits - amount };
    Word(op as u32).field(22, 2, code >> 5).field(16, 5, code & 31).z(0, dst).z(5, a)
}

pub(super) fn compare(op: Comparison, size: Size, dst: P, active: Governing, a: Z, b: Z) -> Word {
    Word(op as u32).size(size).p(0, dst).governed(active).z(5, a).z(16, b)
}

pub(super) fn rearrange(op: Rearrange, size: Size, dst: Z, a: Z) -> Word {
    Word(op as u32).size(size).z(0, dst).z(5, a)
}

/// A copy that the next instruction absorbs. That one must overwrite `dst`, and not read it as another operand.
pub(super) fn movprfx(dst: Z, source: Z) -> Word {
    Word(0x0420_bc00).z(0, dst).z(5, source)
}

pub(super) fn sel(size: Size, dst: Z, mask: P, then: Z, otherwise: Z) -> Word {
    Word(0x0520_c000).size(size).z(0, dst).p(10, mask).z(5, then).z(16, otherwise)
}

/// `dst` without its first `bytes`, and then the start of `b`.
pub(super) fn ext(dst: Z, b: Z, bytes: u8) -> Word {
    Word(0x0520_0000).z(0, dst).z(5, b).field(16, 5, bytes >> 3).field(10, 3, bytes & 7)
}

pub(super) fn dup_integer(size: Size, dst: Z, source: X) -> Word {
    Word(0x0520_3800).size(size).z(0, dst).x(5, source)
}

/// The lane must lie in the first 64 bytes.
pub(super) fn dup_lane(size: Size, dst: Z, source: Z, lane: u8) -> Word {
    let code = (2 * i64::from(lane) + 1) << size as u8;
    Word(0x0520_2000).field(22, 2, code >> 5).field(16, 5, code & 31).z(0, dst).z(5, source)
}

/// A `dup` or a `dupm` that puts the low bits of `bits` in every lane, if there is one.
///
/// A `dup` is only negative for bytes: capstone drops that sign, and listings would show the wrong number.
pub(super) fn dup_constant(size: Size, dst: Z, bits: u64) -> Option<Word> {
    let ones = u64::MAX >> (64 - 8 * size.bytes());
    let (bits, repeated) = (bits & ones, (bits & ones) * (u64::MAX / ones));
    let dup = |size: Size, shifted: bool, byte: u64| {
        Word(0x2538_c000).size(size).field(13, 1, shifted).field(5, 8, byte as u8)
    };
    let word = if repeated.rotate_left(8) == repeated {
        dup(Size::B, false, bits)
    } else if bits & !0x7f == 0 {
        dup(size, false, bits)
    } else if bits & !0x7f00 == 0 {
        dup(size, true, bits >> 8)
    } else {
        Word(0x05c0_0000).field(5, 13, encode_logical_immediate_64bit(repeated)?)
    };
    Some(word.z(0, dst))
}

/// `index dst, #0, #1`
pub(super) fn lane_numbers(size: Size, dst: Z) -> Word {
    Word(0x0421_4000).size(size).z(0, dst)
}

/// The first `lanes`, if a pattern names that many. The register must be long enough for them.
pub(super) fn ptrue(size: Size, dst: P, lanes: usize) -> Option<Word> {
    let pattern = match lanes {
        1..=8 => lanes as u32,
        16 | 32 | 64 => lanes.ilog2() + 5,
        _ => return None,
    };
    Some(Word(0x2518_e000).size(size).p(0, dst).field(5, 5, pattern))
}

/// `whilelt dst, xzr, count`. It changes the flags.
pub(super) fn first_lanes(size: Size, dst: P, count: X) -> Word {
    Word(0x2520_17e0).size(size).p(0, dst).x(16, count)
}

pub(super) fn logic(op: Logic, dst: P, active: P, a: P, b: P) -> Word {
    Word(op as u32).p(0, dst).p(10, active).p(5, a).p(16, b)
}

/// The same lanes, for elements of twice the size.
pub(super) fn punpklo(dst: P, source: P) -> Word {
    Word(0x0530_4000).p(0, dst).p(5, source)
}

/// Inactive lanes become zero. `copies_sign` matters only where the elements widen.
pub(super) fn ld1(layout: Layout, copies_sign: bool, dst: Z, active: Governing, base: X, offset: i64) -> Word {
    assert!(layout.memory <= layout.register);
    let unsigned = (layout.memory as u8) << 2 | layout.register as u8;
    let kind = if copies_sign && layout.memory < layout.register { unsigned ^ 15 } else { unsigned };
    Word(0xa400_a000).field(21, 4, kind).z(0, dst).governed(active).x(5, base).predicated_offset(offset)
}

pub(super) fn st1(layout: Layout, source: Z, active: Governing, base: X, offset: i64) -> Word {
    assert!(layout.memory <= layout.register);
    let sized = Word(0xe400_e000).field(23, 2, layout.memory as u8).field(21, 2, layout.register as u8);
    sized.z(0, source).governed(active).x(5, base).predicated_offset(offset)
}

/// One element in every active lane.
pub(super) fn ld1r(size: Size, dst: Z, active: Governing, base: X, offset: i64) -> Word {
    let sized = Word(0x8440_8000).field(23, 2, size as u8).field(13, 2, size as u8);
    sized.z(0, dst).governed(active).x(5, base).field(16, 6, offset)
}

pub(super) fn whole_vector(op: Whole, register: Z, base: X, offset: i64) -> Word {
    Word(op as u32 | 0x4000).z(0, register).x(5, base).whole_offset(offset)
}

pub(super) fn whole_predicate(op: Whole, register: P, base: X, offset: i64) -> Word {
    Word(op as u32).p(0, register).x(5, base).whole_offset(offset)
}

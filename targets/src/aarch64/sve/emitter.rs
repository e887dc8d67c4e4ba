//! Writes instructions, and makes the addresses and predicates that they need, reusing those that are still there.

use std::ops::RangeInclusive;

use dynasmrt::DynasmApi;

use super::encode::{self, Bitwise, Governing, Logic, P, PREDICATED_OFFSETS, Size, Word, X, Z};
use super::{IN_USE, SPARE_PREDICATE, VectorLength};
use crate::aarch64::assembler::{Assembler, TEMPORARIES, a64};

/// Free for use within one IR instruction.
pub(super) const SPARE_INTEGER: X = X(TEMPORARIES[0]);
/// Points into the midst of accesses whose offsets are too large for their instructions.
const ANCHOR: X = X(TEMPORARIES[1]);

/// A place in memory.
#[derive(Clone, Copy)]
pub(super) struct MemoryOperand {
    pub base: X,
    pub offset: i64,
}

impl MemoryOperand {
    pub fn new(base: u8, offset: impl Into<i64>) -> Self {
        Self { base: X(base), offset: offset.into() }
    }
}

/// What earlier instructions have left in temporary registers.
#[derive(Default)]
pub(super) struct Leftovers {
    anchor: Option<MemoryOperand>,
    /// The spare predicate has this many first bytes.
    first_bytes: Option<usize>,
}

pub(super) struct Emitter<'a> {
    pub asm: &'a mut Assembler,
    pub length: VectorLength,
    leftovers: &'a mut Leftovers,
}

impl<'a> Emitter<'a> {
    pub fn new(asm: &'a mut Assembler, length: VectorLength, leftovers: &'a mut Leftovers) -> Self {
        Self { asm, length, leftovers }
    }

    pub fn put(&mut self, word: Word) {
        self.asm.ops.push_u32(word.0);
    }

    pub fn copy(&mut self, dst: Z, source: Z) {
        if dst != source {
            self.put(encode::bitwise(Bitwise::Orr, dst, source, source));
        }
    }

    pub fn copy_mask(&mut self, dst: P, source: P) {
        if dst != source {
            self.put(encode::logic(Logic::Orr, dst, source, source, source));
        }
    }

    /// Emits `word`, which overwrites `dst`, as if `dst` held `source`. Unless it does, `word` must not read `dst` as
    /// another operand.
    pub fn starting_from(&mut self, dst: Z, source: Z, word: Word) {
        if dst != source {
            self.put(encode::movprfx(dst, source));
        }
        self.put(word);
    }

    /// A base and a number of `unit`s within `reach` that together address `place`.
    pub fn address(&mut self, place: MemoryOperand, unit: usize, reach: RangeInclusive<i64>) -> (X, i64) {
        let unit = unit as i64;
        let in_units = |bytes: i64| (bytes % unit == 0 && reach.contains(&(bytes / unit))).then_some(bytes / unit);
        if let Some(units) = in_units(place.offset) {
            return (place.base, units);
        }
        let anchor = self.leftovers.anchor.filter(|anchor| anchor.base == place.base);
        if let Some(units) = anchor.and_then(|anchor| in_units(place.offset - anchor.offset)) {
            return (ANCHOR, units);
        }
        // Accesses mostly ascend, so this one takes a low offset and leaves the rest to those that follow.
        let units = *reach.start().max(PREDICATED_OFFSETS.start());
        let anchor = MemoryOperand { offset: place.offset - units * unit, ..place };
        self.asm.add_immediate(ANCHOR.0, anchor.base.0, anchor.offset);
        self.leftovers.anchor = Some(anchor);
        (ANCHOR, units)
    }

    /// Places `bytes` as a constant, and points the spare integer at them.
    pub fn constant(&mut self, bytes: impl IntoIterator<Item = u8>) -> MemoryOperand {
        let label = self.asm.constant(bytes);
        a64!(self.asm; adr X(SPARE_INTEGER.0), =>label);
        MemoryOperand { base: SPARE_INTEGER, offset: 0 }
    }

    /// The spare predicate, for the caller to write.
    pub fn spare_predicate(&mut self) -> Governing {
        self.leftovers.first_bytes = None;
        SPARE_PREDICATE
    }

    pub fn set_first_bytes(&mut self, dst: Governing, bytes: usize) {
        match encode::ptrue(Size::B, dst.predicate(), bytes) {
            Some(word) => self.put(word),
            None => {
                self.asm.mov_immediate(SPARE_INTEGER.0, bytes as i64);
                self.put(encode::first_lanes(Size::B, dst.predicate(), SPARE_INTEGER));
            }
        }
    }

    /// A predicate of the first `bytes`, for elements of any size.
    pub fn first_bytes(&mut self, bytes: usize) -> Governing {
        if bytes == self.length.bytes_in_use() {
            return IN_USE;
        }
        if self.leftovers.first_bytes.replace(bytes) != Some(bytes) {
            self.set_first_bytes(SPARE_PREDICATE, bytes);
        }
        SPARE_PREDICATE
    }

    /// The lanes of `mask`, which was made for elements of `size`, as a predicate for elements of `wide`.
    pub fn governing(&mut self, mut mask: P, size: Size, wide: Size) -> Governing {
        for _ in size.doublings(wide) {
            let widened = self.spare_predicate().predicate();
            self.put(encode::punpklo(widened, mask));
            mask = widened;
        }
        Governing::new(mask).unwrap_or_else(|| {
            let low = self.spare_predicate();
            self.copy_mask(low.predicate(), mask);
            low
        })
    }
}

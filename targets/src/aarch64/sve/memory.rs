//! Instructions that move vectors and masks: between registers, from integers and constants, and to and from memory.

use foldsmith_jit::vector::{Class, Inst, Op};

use super::emitter::{Emitter, MemoryOperand, SPARE_INTEGER};
use super::encode::{self, Governing, Layout, P, PREDICATED_OFFSETS, SPLAT_OFFSETS, Size, WHOLE_OFFSETS, Whole, X, Z};
use super::{IN_USE, mask, result, vector};
use crate::aarch64::assembler::STACK_POINTER;
use crate::aarch64::{destination, neon, register};

/// The start of each SVE register is a NEON register, whose loads and stores reach further and need no predicate.
const NEON_BYTES: usize = 16;

/// Returns whether `inst` was of this kind.
pub(super) fn emit(out: &mut Emitter, inst: &Inst) -> bool {
    let size = Size::of(inst.ty);
    let is_mask = inst.dst.iter().chain(&inst.args).all(|reg| reg.class == Class::Mask);
    let is_short = inst.bytes() <= NEON_BYTES && inst.bytes() < out.length.bytes();
    let slot = |offset: u32| MemoryOperand::new(STACK_POINTER, offset);
    match inst.op {
        Op::Move if is_mask => out.copy_mask(P(destination(inst)), mask(inst, 0)),
        Op::Move => out.copy(result(inst), vector(inst, 0)),
        Op::Constant(bits) => match encode::dup_constant(size, result(inst), bits) {
            Some(word) => out.put(word),
            None => {
                out.asm.mov_immediate(SPARE_INTEGER.0, bits as i64);
                out.put(encode::dup_integer(size, result(inst), SPARE_INTEGER));
            }
        },
        Op::LaneNumbers => out.put(encode::lane_numbers(size, result(inst))),
        Op::Splat => out.put(encode::dup_integer(size, result(inst), X(register(inst, 0)))),
        Op::FirstLanes => out.put(encode::first_lanes(size, P(destination(inst)), X(register(inst, 0)))),

        Op::LoadSplat(offset) => {
            let (base, offset) =
                out.address(MemoryOperand::new(register(inst, 0), offset), size.bytes(), SPLAT_OFFSETS);
            out.put(encode::ld1r(size, result(inst), IN_USE, base, offset));
        }
        Op::LoadLane(..) | Op::StoreLane(..) => return neon::memory::emit(out.asm, inst),
        Op::Load(_) | Op::Store(_) if is_short => return neon::memory::emit(out.asm, inst),
        Op::Load(_) | Op::LoadMasked(_) => Access::of(inst, size).load(out, result(inst), false),
        Op::Store(_) | Op::StoreMasked(_) => Access::of(inst, size).store(out, vector(inst, 1)),

        Op::Reload(offset) if is_mask => transfer_mask(out, Whole::Ldr, P(destination(inst)), slot(offset)),
        Op::Spill(offset) if is_mask => transfer_mask(out, Whole::Str, mask(inst, 0), slot(offset)),
        Op::Reload(offset) => Access::of_bytes_in_use(out, slot(offset)).load(out, result(inst), false),
        Op::Spill(offset) => Access::of_bytes_in_use(out, slot(offset)).store(out, vector(inst, 0)),
        _ => return false,
    }
    true
}

pub(super) fn transfer_mask(out: &mut Emitter, op: Whole, mask: P, place: MemoryOperand) {
    let (base, offset) = out.address(place, out.length.predicate_bytes(), WHOLE_OFFSETS);
    out.put(encode::whole_predicate(op, mask, base, offset));
}

/// A load or a store of elements that lie side by side.
pub(super) struct Access {
    place: MemoryOperand,
    layout: Layout,
    lanes: usize,
    /// Made for the elements as they are in memory.
    mask: Option<P>,
}

impl Access {
    /// That of a load or a store, masked or not, whose elements take `in_register` each.
    pub fn of(inst: &Inst, in_register: Size) -> Self {
        let (offset, mask) = match inst.op {
            Op::Load(offset) | Op::Store(offset) => (offset, None),
            Op::LoadMasked(offset) => (offset, Some(mask(inst, 1))),
            Op::StoreMasked(offset) => (offset, Some(mask(inst, 2))),
            op => unreachable!("{op:?} is no contiguous access"),
        };
        let layout = Layout { memory: Size::of(inst.ty), register: in_register };
        Self { place: MemoryOperand::new(register(inst, 0), offset), layout, lanes: inst.lanes, mask }
    }

    pub fn of_bytes_in_use(out: &Emitter, place: MemoryOperand) -> Self {
        Self { place, layout: Layout::plain(Size::B), lanes: out.length.bytes_in_use(), mask: None }
    }

    /// Never `ldr`, for which the A64FX has one pipe, not two.
    pub fn load(&self, out: &mut Emitter, dst: Z, copies_sign: bool) {
        let (active, base, offset) = self.operands(out);
        out.put(encode::ld1(self.layout, copies_sign, dst, active, base, offset));
    }

    /// Uses `str`, which reaches 32 times as far, if the access fills the machine's register.
    pub fn store(&self, out: &mut Emitter, source: Z) {
        if self.mask.is_none() && self.lanes * self.layout.memory.bytes() == out.length.bytes() {
            let (base, offset) = out.address(self.place, out.length.bytes(), WHOLE_OFFSETS);
            return out.put(encode::whole_vector(Whole::Str, source, base, offset));
        }
        let (active, base, offset) = self.operands(out);
        out.put(encode::st1(self.layout, source, active, base, offset));
    }

    fn operands(&self, out: &mut Emitter) -> (Governing, X, i64) {
        let Layout { memory, register } = self.layout;
        let active = match self.mask {
            Some(mask) => out.governing(mask, memory, register),
            None => out.first_bytes(self.lanes * register.bytes()),
        };
        // An offset counts all the lanes of the machine's register, in use or not.
        let unit = out.length.bytes() / register.bytes() * memory.bytes();
        let (base, offset) = out.address(self.place, unit, PREDICATED_OFFSETS);
        (active, base, offset)
    }
}

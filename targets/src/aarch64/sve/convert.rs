//! Conversions. SVE converts within wide lanes, so elements are spread out before or packed after: by the load or the
//! store, if there is one.

use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Inst, Op};

use super::emitter::Emitter;
use super::encode::{self, Conversion, Plain, Rearrange, Size, Z};
use super::memory::Access;
use super::{IN_USE, SPARE, result, vector};

pub(super) fn emit(out: &mut Emitter, from: Type, to: Type, dst: Z, mut source: Z) {
    let unpack = if from.is_signed() { Rearrange::Sunpklo } else { Rearrange::Uunpklo };
    for (_, wide) in Size::of(from).doublings(Size::of(to)) {
        out.put(encode::rearrange(unpack, wide, dst, source));
        source = dst;
    }
    source = within_lanes(out, from, to, dst, source);
    for (narrow, _) in Size::of(to).doublings(Size::of(from)).rev() {
        out.put(encode::plain(Plain::Uzp1, narrow, dst, source, source));
        source = dst;
    }
    out.copy(dst, source);
}

/// Emits a load and a widening, or a narrowing and a store, with one access. Returns whether the two were such.
pub(super) fn emit_fused(out: &mut Emitter, producer: &Inst, inst: &Inst) -> bool {
    // Registers have no type, so the second might read the first's result as other elements.
    let reads_it_as = |ty: Type, position: usize| {
        (producer.dst, producer.ty.size(), producer.lanes) == (Some(inst.args[position]), ty.size(), inst.lanes)
    };
    match (producer.op, inst.op) {
        (Op::Load(_) | Op::LoadMasked(_), Op::Convert(from))
            if reads_it_as(from, 0) && from.size() < inst.ty.size() =>
        {
            let dst = result(inst);
            Access::of(producer, Size::of(inst.ty)).load(out, dst, from.is_signed());
            within_lanes(out, from, inst.ty, dst, dst);
        }
        (Op::Convert(from), Op::Store(_) | Op::StoreMasked(_))
            if reads_it_as(inst.ty, 1) && from.size() > inst.ty.size() =>
        {
            let converted = within_lanes(out, from, producer.ty, SPARE, vector(producer, 0));
            Access::of(inst, Size::of(from)).store(out, converted);
        }
        _ => return false,
    }
    true
}

/// Returns where the result is: in `dst`, or still in `source` if both types are integers.
fn within_lanes(out: &mut Emitter, from: Type, to: Type, dst: Z, source: Z) -> Z {
    let op = match (from, to) {
        _ if !to.is_float() => return source,
        (Type::F16, Type::F32) => Conversion::F16ToF32,
        (Type::F32, Type::F16) => Conversion::F32ToF16,
        (Type::F32, Type::F64) => Conversion::F32ToF64,
        (Type::F64, Type::F32) => Conversion::F64ToF32,
        (Type::I32, Type::F32) => Conversion::I32ToF32,
        (Type::I32, Type::F64) => Conversion::I32ToF64,
        (Type::I64, Type::F64) => Conversion::I64ToF64,
        (Type::U64, Type::F64) => Conversion::U64ToF64,
        _ => unreachable!("the IR has no conversion from {from} to {to}"),
    };
    // A merging instruction would otherwise wait for whatever last wrote `dst`.
    out.starting_from(dst, source, encode::convert(op, dst, IN_USE, source));
    dst
}

//! Which instruction does an operation on a type. The extensions agree on this, and differ in how they encode it.

use foldsmith_jit::scalar::{Binary, Shift, Type, Unary};
use foldsmith_jit::vector::{Pick, Shuffle};

/// Most shuffles work within each section of this many bytes.
pub(super) const SECTION: usize = 16;
/// Makes `vpshufb` write a zero.
pub(super) const ZERO_BYTE: u8 = 0x80;

/// The predicate of a float comparison that holds unless an operand is NaN.
pub(super) const ORDERED: u8 = 0x07;

/// `dst = a op b`, where `b` may be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(super) enum Two {
    Vaddps, Vaddpd, Vsubps, Vsubpd, Vmulps, Vmulpd, Vdivps, Vdivpd, Vminps, Vminpd, Vmaxps, Vmaxpd,
    Vandps, Vorps, Vxorps, Vpand, Vpor, Vpxor,
    Vpaddb, Vpaddw, Vpaddd, Vpaddq, Vpsubb, Vpsubw, Vpsubd, Vpsubq, Vpmullw, Vpmulld, Vpmuludq, Vphaddd,
    Vpminsb, Vpminsw, Vpminsd, Vpminub, Vpminuw, Vpminud, Vpmaxsb, Vpmaxsw, Vpmaxsd, Vpmaxub, Vpmaxuw, Vpmaxud,
    Vpcmpeqb, Vpcmpeqw, Vpcmpeqd, Vpcmpeqq, Vpcmpgtb, Vpcmpgtw, Vpcmpgtd, Vpcmpgtq,
    Vfmadd132ps, Vfmadd132pd, Vfmadd213ps, Vfmadd213pd, Vfmadd231ps, Vfmadd231pd,
    Vpshufb, Vpunpcklbw, Vpunpcklwd, Vunpcklps, Vunpcklpd, Vpunpckhbw, Vpunpckhwd, Vunpckhps, Vunpckhpd,
    Vpmullq, Vpminsq, Vpminuq, Vpmaxsq, Vpmaxuq,
}

/// `dst = op a`, where `a` may be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(super) enum One {
    Vmovups, Vsqrtps, Vsqrtpd, Vpabsb, Vpabsw, Vpabsd, Vcvtdq2ps, Vcvtdq2pd, Vcvtps2pd, Vcvtph2ps,
    Vpmovsxbw, Vpmovsxbd, Vpmovsxbq, Vpmovsxwd, Vpmovsxwq, Vpmovsxdq,
    Vpmovzxbw, Vpmovzxbd, Vpmovzxbq, Vpmovzxwd, Vpmovzxwq, Vpmovzxdq,
    Vpbroadcastb, Vpbroadcastw, Vpbroadcastd, Vpbroadcastq,
    Vpabsq, Vcvtqq2pd, Vcvtuqq2pd,
}

/// `dst = a op immediate`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(super) enum ByImmediate {
    Vpsllw, Vpslld, Vpsllq, Vpsrlw, Vpsrld, Vpsrlq, Vpsraw, Vpsrad, Vpsraq, Vpshufd,
}

/// The entry for the size of `ty`, from a list that starts at `smallest` bytes.
pub(super) fn by_size<T: Copy>(ty: Type, smallest: usize, choices: &[T]) -> T {
    choices[(ty.size() / smallest).ilog2() as usize]
}

pub(super) fn binary(op: Binary, ty: Type) -> Two {
    use Two::*;
    let float = |single, double| by_size(ty, 4, &[single, double]);
    match (op, ty.is_float()) {
        (Binary::Add, true) => float(Vaddps, Vaddpd),
        (Binary::Sub, true) => float(Vsubps, Vsubpd),
        (Binary::Mul, true) => float(Vmulps, Vmulpd),
        (Binary::Div, _) => float(Vdivps, Vdivpd),
        (Binary::Smaller, _) => float(Vminps, Vminpd),
        (Binary::Larger, _) => float(Vmaxps, Vmaxpd),
        (Binary::And, true) => Vandps,
        (Binary::Or, true) => Vorps,
        (Binary::Xor, true) => Vxorps,
        (Binary::And, false) => Vpand,
        (Binary::Or, false) => Vpor,
        (Binary::Xor, false) => Vpxor,
        (Binary::Add, false) => by_size(ty, 1, &[Vpaddb, Vpaddw, Vpaddd, Vpaddq]),
        (Binary::Sub, false) => by_size(ty, 1, &[Vpsubb, Vpsubw, Vpsubd, Vpsubq]),
        (Binary::Mul, false) => by_size(ty, 2, &[Vpmullw, Vpmulld, Vpmullq]),
        (Binary::Min, _) if ty.is_signed() => by_size(ty, 1, &[Vpminsb, Vpminsw, Vpminsd, Vpminsq]),
        (Binary::Min, _) => by_size(ty, 1, &[Vpminub, Vpminuw, Vpminud, Vpminuq]),
        (Binary::Max, _) if ty.is_signed() => by_size(ty, 1, &[Vpmaxsb, Vpmaxsw, Vpmaxsd, Vpmaxsq]),
        (Binary::Max, _) => by_size(ty, 1, &[Vpmaxub, Vpmaxuw, Vpmaxud, Vpmaxuq]),
    }
}

pub(super) fn unary(op: Unary, ty: Type) -> One {
    match op {
        Unary::Sqrt => by_size(ty, 4, &[One::Vsqrtps, One::Vsqrtpd]),
        Unary::Abs => by_size(ty, 1, &[One::Vpabsb, One::Vpabsw, One::Vpabsd, One::Vpabsq]),
        Unary::Neg | Unary::Not => unreachable!("{op:?} is expanded"),
    }
}

pub(super) fn shift(direction: Shift, ty: Type) -> ByImmediate {
    use ByImmediate::*;
    match direction {
        Shift::Left => by_size(ty, 2, &[Vpsllw, Vpslld, Vpsllq]),
        Shift::Right if ty.is_signed() => by_size(ty, 2, &[Vpsraw, Vpsrad, Vpsraq]),
        Shift::Right => by_size(ty, 2, &[Vpsrlw, Vpsrld, Vpsrlq]),
    }
}

/// A conversion that does not narrow.
pub(super) fn widen(from: Type, to: Type) -> One {
    use One::*;
    match (from, to) {
        (Type::F16, _) => Vcvtph2ps,
        (Type::F32, _) => Vcvtps2pd,
        (Type::I32, Type::F32) => Vcvtdq2ps,
        (Type::I32, Type::F64) => Vcvtdq2pd,
        (Type::I64, _) => Vcvtqq2pd,
        (Type::U64, _) => Vcvtuqq2pd,
        (Type::I8, _) => by_size(to, 2, &[Vpmovsxbw, Vpmovsxbd, Vpmovsxbq]),
        (Type::U8, _) => by_size(to, 2, &[Vpmovzxbw, Vpmovzxbd, Vpmovzxbq]),
        (Type::I16, _) => by_size(to, 4, &[Vpmovsxwd, Vpmovsxwq]),
        (Type::U16, _) => by_size(to, 4, &[Vpmovzxwd, Vpmovzxwq]),
        (Type::I32, _) => Vpmovsxdq,
        (Type::U32, _) => Vpmovzxdq,
        _ => unreachable!("no conversion from {from} to {to}"),
    }
}

pub(super) fn broadcast(ty: Type) -> One {
    by_size(ty, 1, &[One::Vpbroadcastb, One::Vpbroadcastw, One::Vpbroadcastd, One::Vpbroadcastq])
}

/// The unpack that does `shuffle`, if one does, and the number of the argument that it takes first.
pub(super) fn unpack(shuffle: &Shuffle) -> Option<(Two, usize)> {
    let forms = [
        (8, [Two::Vunpcklpd, Two::Vunpckhpd]),
        (4, [Two::Vunpcklps, Two::Vunpckhps]),
        (2, [Two::Vpunpcklwd, Two::Vpunpckhwd]),
        (1, [Two::Vpunpcklbw, Two::Vpunpckhbw]),
    ];
    forms.into_iter().find_map(|(size, ops)| {
        let (pieces, per_section) = (shuffle.pieces(size)?, SECTION / size);
        let matches = |upper: usize, left: usize| {
            pieces.iter().enumerate().all(|(position, pick)| {
                let index =
                    (position & !(per_section - 1)) + upper * per_section / 2 + (position & (per_section - 1)) / 2;
                pick.is_none_or(|pick| pick == Pick { source: ((position & 1) ^ left) as u8, index: index as u8 })
            })
        };
        [(0, 0), (1, 0), (0, 1), (1, 1)]
            .into_iter()
            .find(|&(upper, left)| matches(upper, left))
            .map(|(upper, left)| (ops[upper], left))
    })
}

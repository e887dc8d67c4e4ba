//! Types, and the values of each at which operations tend to go wrong.

use fastrand::Rng;
use foldsmith_jit::scalar::{Scalar, Type};

pub const FLOATS: [Type; 2] = [Type::F32, Type::F64];
pub const SIGNED: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];
pub const UNSIGNED: [Type; 4] = [Type::U8, Type::U16, Type::U32, Type::U64];

pub fn integer_types() -> impl Iterator<Item = Type> + Clone {
    SIGNED.into_iter().chain(UNSIGNED)
}

/// The types that have arithmetic.
pub fn number_types() -> impl Iterator<Item = Type> + Clone {
    integer_types().chain(FLOATS)
}

/// The bits of a few values, all pairs of which are worth trying.
pub fn edges(ty: Type) -> Vec<u64> {
    let sign = ty.sign_bit();
    if !ty.is_float() {
        let half = 1 << (ty.bits() / 2);
        let low = [0, 1, 2, half / 2, half - 1, half, sign / 2, sign - 1, 0x5555_5555_5555_5555];
        return low.into_iter().flat_map(|bits| [bits, !bits]).map(|bits| bits & ty.all_ones()).collect();
    }
    let (infinity, least_normal, one) = (ty.infinity(), 1 << ty.fraction_bits(), Scalar::number(ty, 1.0).bits);
    let finite = [0, 1, least_normal - 1, least_normal, one, one + 1, one - 1, infinity - 1];
    finite
        .into_iter()
        .chain([infinity, infinity + 1, ty.canonical_nan()])
        .flat_map(|bits| [bits, bits | sign])
        .collect()
}

/// Values on and beside the ties, overflows and underflows of conversions to narrower floats.
pub fn rounding_edges(ty: Type) -> Vec<u64> {
    let ties: Vec<u64> = if ty.is_float() {
        let near_one = [11, 24].into_iter().flat_map(|digits| [1.0, 3.0].map(|odd| 1.0 + odd * 0.5f64.powi(digits)));
        let tiny = [14, 24, 25, 126, 149, 150].into_iter().flat_map(|power| [1.0, 1.5].map(|x| x * 0.5f64.powi(power)));
        let huge = [65504.0, 65520.0, f32::MAX.into(), f64::from(f32::MAX) + 2f64.powi(103)];
        near_one.chain(tiny).chain(huge).map(|value| Scalar::number(ty, value).bits).collect()
    } else {
        let at = |(top, digits): (u32, u32)| [1, 3].map(|odd: u64| 1 << top | odd << (top - digits));
        [(24, 24), (30, 24), (53, 53), (62, 53), (63, 53)].into_iter().flat_map(at).collect()
    };
    let around = ties.into_iter().flat_map(|bits| [bits.wrapping_sub(1), bits, bits + 1]);
    let negated = |bits: u64| if ty.is_float() { bits ^ ty.sign_bit() } else { bits.wrapping_neg() };
    around.flat_map(|bits| [bits, negated(bits)]).map(|bits| bits & ty.all_ones()).collect()
}

/// Any bits; for floats, often of a size at which sums and products round in interesting ways.
pub fn random(ty: Type, rng: &mut Rng) -> u64 {
    if ty.is_float() && rng.bool() {
        Scalar::number(ty, rng.f64() * 8.0 - 4.0).bits
    } else {
        rng.u64(..) & ty.all_ones()
    }
}

pub fn write(ty: Type, lanes: impl IntoIterator<Item = u64>, into: &mut [u8]) {
    for (bytes, bits) in into.chunks_mut(ty.size()).zip(lanes) {
        bytes.copy_from_slice(&bits.to_le_bytes()[..ty.size()]);
    }
}

pub fn read(ty: Type, bytes: &[u8]) -> Vec<u64> {
    bytes.chunks(ty.size()).map(|lane| lane.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))).collect()
}

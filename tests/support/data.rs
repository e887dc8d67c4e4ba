//! Random elements. One NaN hides every other element of a result, so most kinds have few or none.

use fastrand::Rng;
use foldsmith::{DType, Op};

use super::reference::{Value, is_float, range, skips_nan};

/// The reducers whose results on floats depend on the order.
pub const ORDERED: [Op; 15] = {
    use Op::*;
    [Sum, Mean, Prod, L1, L2, SumSq, LogSumExp, Var, MeanVar, Std, MeanStd, NanSum, NanMean, NanVar, NanStd]
};

/// Each of `ops` with each element type. One integer type stands for all where a reducer skips NaN, since it then runs
/// as its plain twin.
pub fn with_each_type(ops: &[Op]) -> impl Iterator<Item = (Op, DType)> {
    let pairs = ops.iter().flat_map(|&op| DType::ALL.iter().map(move |&dtype| (op, dtype)));
    pairs.filter(|&(op, dtype)| !skips_nan(op) || is_float(dtype) || dtype == DType::I16)
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data {
    /// Floats of both signs and a few magnitudes; integers over their whole range.
    Ordinary,
    /// Sums of these do not cancel.
    Positive,
    /// Factors whose product neither overflows nor reaches zero: floats near 1 and -1, odd integers.
    Factors,
    /// A small spread around a large mean.
    Offset,
    /// A few small values, so that extremes repeat.
    Ties,
    /// Finite values of every magnitude.
    Wide,
    /// Subnormals, and values whose squares are subnormal.
    Tiny,
    /// Values near the limits of the type.
    Huge,
    /// Nothing but NaNs, infinities, zeros and limits.
    Special,
    /// Ordinary, with a special value or two in a result.
    RareSpecial,
    /// Zeros of both signs, with another value or two in a result.
    RareNonzero,
    /// All bits set (-1 in floats), with a zero or other value or two in a result.
    RareClear,
    /// The lowest value of the type, with a special value or two in a result.
    Lowest,
    /// The highest value of the type, likewise.
    Highest,
    /// Ordinary, in long stretches that have NaN in a third of their places, in none, and in all.
    Missing,
}

impl Data {
    pub const ALL: &[Self] = &[
        Self::Ordinary,
        Self::Positive,
        Self::Factors,
        Self::Offset,
        Self::Ties,
        Self::Wide,
        Self::Tiny,
        Self::Huge,
        Self::Special,
        Self::RareSpecial,
        Self::RareNonzero,
        Self::RareClear,
        Self::Lowest,
        Self::Highest,
        Self::Missing,
    ];

    /// The bytes of `count` elements, of which `per_result` go into each result.
    pub fn generate(self, rng: &mut Rng, dtype: DType, count: usize, per_result: usize) -> Vec<u8> {
        let size = dtype.size();
        let mut bytes = Vec::with_capacity(count * size + 8);
        for index in 0..count {
            let rare = rng.usize(..=per_result) == 0;
            let is_missing = self == Self::Missing && rng.usize(..3) < [1, 0, 3][index / 1100 % 3];
            let bits = match dtype {
                _ if is_missing && is_float(dtype) => u64::MAX >> (64 - 8 * size + rng.usize(..2)),
                DType::Bool => self.truth(rng, rare),
                _ if is_float(dtype) => self.float(rng, dtype, rare),
                _ => self.integer(rng, dtype, rare) as u64,
            };
            bytes.extend_from_slice(&bits.to_le_bytes());
            bytes.truncate((index + 1) * size);
        }
        bytes
    }

    fn truth(self, rng: &mut Rng, rare: bool) -> u64 {
        let truth = match self {
            Self::Positive | Self::Factors | Self::Offset => true,
            Self::RareNonzero | Self::Lowest | Self::Tiny => rare,
            Self::RareClear | Self::Highest | Self::Huge => !rare,
            _ => rng.bool(),
        };
        if truth { [1, 2, 0x80, 0xff, rng.u64(1..256)][rng.usize(..5)] } else { 0 }
    }

    fn integer(self, rng: &mut Rng, dtype: DType, rare: bool) -> i128 {
        let (lowest, highest) = range(dtype);
        let any = i128::from(rng.i64(..));
        let small = any & 3;
        let special =
            [lowest, lowest + 1, -1, 0, 1, highest / 2, highest / 2 + 1, highest - 1, highest][rng.usize(..9)];
        match self {
            Self::Special => special,
            Self::RareSpecial | Self::Lowest | Self::Highest if rare => special,
            Self::Ordinary | Self::Missing => any,
            Self::RareSpecial => (any & highest) / 2 + 1,
            Self::Positive => any.rem_euclid(100) + 1,
            Self::Factors => any | 1,
            Self::Offset => highest / 2 + small,
            Self::Ties | Self::Tiny => small - 1,
            Self::Wide => any >> rng.u32(..64),
            Self::Huge => [lowest + small, highest - small][rng.usize(..2)],
            Self::RareNonzero => i128::from(rare) << rng.usize(..8 * dtype.size()),
            Self::RareClear if rare && rng.bool() => 0,
            Self::RareClear => !(i128::from(rare) << rng.usize(..8 * dtype.size())),
            Self::Lowest => lowest,
            Self::Highest => highest,
        }
    }

    fn float(self, rng: &mut Rng, dtype: DType, rare: bool) -> u64 {
        let bits = |x: f64| Value::Float(x).to_bits(dtype);
        // In a type without infinities, `infinity` is the largest number.
        let (minus, infinity) = (1 << (8 * dtype.size() - 1), bits(f64::INFINITY));
        let smallest_normal = bits(2.0) - bits(1.0);
        let sign = if rng.bool() { minus } else { 0 };
        let special = |rng: &mut Rng| {
            let nan = infinity + rng.u64(1..minus - infinity);
            let limits = [1, smallest_normal - 1, smallest_normal, infinity - 1];
            [0, infinity, [nan, infinity + 1][rng.usize(..2)], limits[rng.usize(..4)]][rng.usize(..4)]
        };
        match self {
            Self::Special => sign | special(rng),
            Self::RareSpecial | Self::Lowest | Self::Highest if rare => sign | special(rng),
            Self::Ordinary | Self::RareSpecial | Self::Missing => {
                sign | bits(rng.f64() * [0.01, 1.0, 1.0, 9.0][rng.usize(..4)])
            }
            Self::Positive => bits(0.25 + rng.f64()),
            Self::Factors => sign | bits(1.0 + (rng.f64() - 0.5) / 32.0),
            Self::Offset => bits([8.0, 100.0, 1e6, 1e6][dtype.size().ilog2() as usize] + 4.0 * rng.f64()),
            Self::Ties => sign | bits(f64::from(rng.u8(..3))),
            Self::Wide => sign | rng.u64(..infinity),
            Self::Tiny if rare => sign | bits(Value::from_bits(dtype, rng.u64(..smallest_normal)).to_f64().sqrt()),
            Self::Tiny => sign | (rng.u64(..2 * smallest_normal) >> rng.u32(..8)),
            Self::Huge => sign | (infinity - 1 - rng.u64(..12 * smallest_normal)),
            Self::RareNonzero if rare => sign | [1, bits(1.5), special(rng)][rng.usize(..3)],
            Self::RareNonzero => sign,
            Self::RareClear if rare => sign,
            Self::RareClear => bits(-1.0),
            Self::Lowest => minus | infinity,
            Self::Highest => infinity,
        }
    }
}

//! Elements from integer arithmetic alone, so that no maths library and no crate's update can change them.

use foldsmith::DType::{self, BF16, Bool, F8E4M3FN, F8E5M2, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};

use crate::digest::digest;

/// Not `DType::ALL`, which may grow.
pub const TYPES: [DType; 13] = [F32, F64, F16, BF16, I8, U8, I16, U16, I32, U32, I64, U64, Bool];
/// These came later, and have digests of their own.
pub const FLOAT8_TYPES: [DType; 2] = [F8E4M3FN, F8E5M2];

/// A linear congruential generator, of which only the high bits are used.
pub struct Random(u64);

impl Random {
    pub fn named(name: &str) -> Self {
        Self(digest(name.bytes()))
    }

    fn half(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.0 >> 32
    }

    fn word(&mut self) -> u64 {
        self.half() << 32 | self.half()
    }

    pub fn below(&mut self, limit: usize) -> usize {
        ((self.half() * limit as u64) >> 32) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Elements {
    /// Floats of both signs from 1/8 to 8; integers over their whole range.
    Ordinary,
    /// Floats near 1 and -1, and odd integers, whose products neither overflow nor reach zero.
    Factors,
    /// Finite values of every magnitude.
    Wide,
    /// Subnormals and the smallest normals; small integers.
    Tiny,
    /// A few values and both zeros, so that extremes repeat.
    Ties,
    /// Ordinary, with a NaN, an infinity or a limit in about half of the results.
    Special,
    /// Ordinary, with a NaN, an infinity or a zero in about half of the results. No finite value is extreme.
    NotFinite,
    /// Ordinary, but a third of the floats are NaN.
    Missing,
    /// Zeros, with one bit set in about half of the results.
    Sparse,
    /// All bits set (-1 in floats), with a zero or a clear bit in about half of the results.
    Dense,
}

impl Elements {
    /// For reducers that any elements suit.
    pub const MIXED: [Self; 8] = [
        Self::Ordinary,
        Self::Ordinary,
        Self::Ordinary,
        Self::Ordinary,
        Self::Wide,
        Self::Tiny,
        Self::Ties,
        Self::Special,
    ];

    /// The bytes of `count` elements, of which `per_result` go into each result.
    pub fn generate(self, random: &mut Random, dtype: DType, count: usize, per_result: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(count * dtype.size());
        for _ in 0..count {
            let rare = random.below(per_result * 3 / 2 + 1) == 0;
            let bits = match dtype {
                F8E4M3FN => self.float(random, 4, 3, rare),
                F8E5M2 => self.float(random, 5, 2, rare),
                F16 => self.float(random, 5, 10, rare),
                BF16 => self.float(random, 8, 7, rare),
                F32 => self.float(random, 8, 23, rare),
                F64 => self.float(random, 11, 52, rare),
                Bool if matches!(self, Self::Ordinary) => random.pick(&[0, 0, 0, 1, 2, 0xff]),
                _ => self.integer(random, 8 * dtype.size(), rare),
            };
            bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        }
        bytes
    }

    fn integer(self, random: &mut Random, width: usize, rare: bool) -> u64 {
        let (any, top) = (random.word(), 1 << (width - 1));
        match self {
            Self::Ordinary | Self::NotFinite | Self::Missing => any,
            Self::Factors => any | 1,
            Self::Wide => (any.cast_signed() >> (63 - random.below(width))).cast_unsigned(),
            Self::Tiny | Self::Ties => (any % 4).wrapping_sub(1),
            Self::Special if rare => random.pick(&[0, top - 1, top, u64::MAX]),
            Self::Special => any % (top - 2) + 1,
            Self::Sparse => u64::from(rare) << random.below(width),
            Self::Dense if rare && any % 2 == 0 => 0,
            Self::Dense => !(u64::from(rare) << random.below(width)),
        }
    }

    fn float(self, random: &mut Random, exponent_bits: u32, fraction_bits: u32, rare: bool) -> u64 {
        // The bits of a magnitude grow by `binade` when it doubles.
        let binade: u64 = 1 << fraction_bits;
        let (one, infinity) = (((1 << (exponent_bits - 1)) - 1) * binade, ((1 << exponent_bits) - 1) * binade);
        let (any, minus) = (random.word(), binade << exponent_bits);
        let sign = random.pick(&[0, minus]);
        match self {
            Self::Special if rare => sign | random.pick(&[infinity, infinity + 1, minus - 1, infinity - 1, 0]),
            Self::NotFinite if rare => sign | random.pick(&[infinity, infinity, minus - 1, 0]),
            Self::Missing if random.below(3) == 0 => sign | random.pick(&[infinity + 1, minus - 1]),
            Self::Ordinary | Self::Special | Self::NotFinite | Self::Missing => {
                sign | (one - 3 * binade + any % (6 * binade))
            }
            Self::Factors => sign | (one - binade / 24 + any % (binade / 14).max(2)),
            Self::Wide => sign | (any % infinity),
            Self::Tiny => sign | (any % (2 * binade)),
            Self::Ties => sign | random.pick(&[0, one, one + binade]),
            Self::Sparse => sign | u64::from(rare),
            Self::Dense if rare => sign,
            Self::Dense => minus | one,
        }
    }
}

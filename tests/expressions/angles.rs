//! Angles modulo a quarter turn, in integers as long as they need to be.

use std::sync::LazyLock;

use num_bigint::BigInt;

use crate::wide::{Wide, wide};

/// The bits after the binary point: enough for the largest f64, its closest approach, and 100 more.
const POINT: i32 = 1280;

/// π/2, by Machin's formula.
static QUARTER_TURN: LazyLock<BigInt> = LazyLock::new(|| {
    let arctan_of_reciprocal = |n: i32| -> BigInt {
        let powers = std::iter::successors(Some((BigInt::from(1) << POINT) / n), |power| Some(power / -(n * n)));
        powers.zip((1..POINT).step_by(2)).map(|(power, odd)| power / odd).sum()
    };
    8 * arctan_of_reciprocal(5) - 2 * arctan_of_reciprocal(239)
});

/// The nearest number of quarter turns to `angle`, modulo 4, and the rest. The angle must be at least 1/2.
pub fn reduced(angle: f64) -> (u8, Wide) {
    let (fraction, exponent) = libm::frexp(angle);
    let fixed = BigInt::from(libm::scalbn(fraction, 53) as u64) << (POINT + exponent - 53);
    let quarters: BigInt = (&fixed + &*QUARTER_TURN / 2) / &*QUARTER_TURN;
    let rest = fixed - &quarters * &*QUARTER_TURN;
    let digit = |(at, digit): (usize, u32)| wide(libm::scalbn(digit.into(), 32 * at as i32 - POINT));
    let magnitude = rest.iter_u32_digits().enumerate().map(digit).fold(wide(0.0), |sum, digit| sum + digit);
    (u8::try_from(quarters % 4).unwrap(), if rest < BigInt::ZERO { wide(0.0) - magnitude } else { magnitude })
}

/// Of the angles `m * 2^exponent` with `m` below `2^digits`, the one that is closest to a multiple of a quarter turn.
/// Its `m` is the denominator of a convergent of a continued fraction.
pub fn closest_to_a_quarter_turn(digits: i32, exponent: i32) -> f64 {
    let (mut dividend, mut divisor) = (QUARTER_TURN.clone(), (BigInt::from(1) << (POINT + exponent)) % &*QUARTER_TURN);
    let (mut previous, mut m) = (BigInt::ZERO, BigInt::from(1));
    loop {
        let next = &dividend / &divisor * &m + previous;
        if next.bits() > digits as u64 {
            return libm::scalbn(u64::try_from(m).unwrap() as f64, exponent);
        }
        (previous, m, divisor, dividend) = (m, next, dividend % &divisor, divisor);
    }
}

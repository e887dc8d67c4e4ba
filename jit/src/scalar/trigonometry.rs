//! Sine and cosine over the whole range of f32 and f64, without branches or a wider type.
//!
//! The angle is reduced by the method of Payne and Hanek: it is multiplied by the digits of 2/π, modulo 4. Digits so
//! early that their product is a multiple of 4 do not matter, and neither do very late ones. So five *pieces* of 2/π
//! suffice for any angle, and selects choose them by its exponent. `docs/fusion.md` has the formula.

use std::f64::consts::FRAC_PI_2;

use super::elementary::by_type;
use super::math::polynomial;
use super::{Binary, Expr, Scalar, Type};

/// The first bits of 2/π after the binary point.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_6bab,
];

/// π/2 beyond the precision of an f64.
const FRAC_PI_2_REST: f64 = 6.123_233_995_736_766e-17;

/// How many consecutive pieces an angle is multiplied by. The error is then below 2^-66 quarter turns for f32 and
/// 2^-153 for f64, and no angle comes closer to a multiple of a quarter turn than 2^-30 and 2^-62.
const WINDOW: usize = 5;

/// Smaller angles need no reduction.
const LEAST_REDUCED: f64 = 0.5;

/// The sine.
pub fn sin(x: Expr<'_>) -> Expr<'_> {
    let (quarters, [sine, cosine]) = quarter_turns_and_rest(x.abs());
    turned(quarters, sine, cosine) ^ (x & x.pattern(x.ty().sign_bit()))
}

/// The cosine.
pub fn cos(x: Expr<'_>) -> Expr<'_> {
    let (quarters, [sine, cosine]) = quarter_turns_and_rest(x.abs());
    turned(quarters + quarters.pattern(1), sine, cosine)
}

/// The sine of an angle that is `quarters` quarter turns past the one with this `sine` and `cosine`.
fn turned<'g>(quarters: Expr<'g>, sine: Expr<'g>, cosine: Expr<'g>) -> Expr<'g> {
    let is_even = (quarters & quarters.pattern(1)).eq(quarters.pattern(0));
    let sign = (quarters >> 1) << (sine.ty().bits() - 1);
    is_even.select(sine, cosine) ^ sign.bitcast(sine.ty())
}

/// Splits an angle that is not negative. Returns an integer whose low two bits count its nearest whole quarter turns,
/// and the sine and the cosine of the rest.
fn quarter_turns_and_rest(angle: Expr<'_>) -> (Expr<'_>, [Expr<'_>; 2]) {
    let least = angle.number(LEAST_REDUCED);
    let (quarters, [fraction, fraction_low]) = in_quarter_turns(least.binary(Binary::Larger, angle));

    let right_angle = angle.number(FRAC_PI_2);
    let right_angle_low = angle.number(FRAC_PI_2 - Scalar::number(angle.ty(), FRAC_PI_2).float() + FRAC_PI_2_REST);
    let r = fraction * right_angle;
    let r_low = fraction_low.fma(right_angle, fraction.fma(right_angle_low, fraction.fma(right_angle, -r)));
    let is_small = angle.lt(least);
    let (r, r_low) = (is_small.select(angle, r), is_small.select(angle.number(0.0), r_low));

    let z = r * r;
    let cosine = angle.number(1.0) + z.fma(polynomial(z, &taylor_series(2, by_type(angle, 5, 8))), -(r * r_low));
    let sine = r + (r * z).fma(polynomial(z, &taylor_series(3, by_type(angle, 4, 8))), r_low * cosine);
    (quarters, [sine, cosine])
}

/// `-1 / first!`, `1 / (first + 2)!` and so on.
fn taylor_series(first: u64, terms: usize) -> Vec<f64> {
    let powers_and_signs = (first..).step_by(2).zip([-1.0, 1.0].into_iter().cycle());
    powers_and_signs.map(|(power, sign)| sign / (1..=power).product::<u64>() as f64).take(terms).collect()
}

/// `angle * 2/π` modulo 4, for an angle of at least [`LEAST_REDUCED`]. Returns an integer whose low two bits are the
/// nearest whole number, and the fraction that is left, as two words.
fn in_quarter_turns(angle: Expr<'_>) -> (Expr<'_>, [Expr<'_>; 2]) {
    let (ty, [first, second, third, fourth, last]) = (angle.ty(), window(angle));
    let x = angle * angle.number(2f64.powi(-piece_scale(ty)));
    // Adding this rounds to an integer, which it leaves in the low bits. Four times as much rounds to whole turns.
    let rounder = x.number(1.5 * 2f64.powi(ty.fraction_bits().into()));
    let turn_rounder = rounder * x.number(4.0);

    // The product becomes four words, each far smaller than the one before. Only the last is rounded.
    let mut carry = x.fma(first, turn_rounder - x.fma(first, turn_rounder));
    let [high, middle, low] = [second, third, fourth].map(|piece| {
        let word = carry + x * piece;
        carry = x.fma(piece, carry - word);
        word
    });
    let lowest = x.fma(last, carry);

    let high = high - ((high + turn_rounder) - turn_rounder);
    let rounded = (high + middle) + rounder;
    let (sum, first_error) = exact_sum(high - (rounded - rounder), middle);
    let (fraction, second_error) = exact_sum(sum, low);
    (rounded.bitcast(ty.unsigned()), [fraction, (first_error + second_error) + lowest])
}

/// The rounded sum and its error. `a` must be a multiple of the last place of `b`.
fn exact_sum<'g>(a: Expr<'g>, b: Expr<'g>) -> (Expr<'g>, Expr<'g>) {
    let sum = a + b;
    (sum, (a - sum) + b)
}

/// The pieces of 2/π that matter for `angle`.
///
/// A piece has as many bits as the type's fraction. Whenever the angle's exponent grows by that many, the window moves
/// on by one piece. It gets there by a binary search, in steps that halve.
fn window(angle: Expr<'_>) -> [Expr<'_>; WINDOW] {
    let (ty, width) = (angle.ty(), i32::from(angle.ty().fraction_bits()));
    let last_start = (ty.max_exponent() / width) as usize;
    let mut pieces: Vec<Expr> = (0..last_start + WINDOW).map(|number| angle.number(piece(ty, number))).collect();
    let mut remaining = angle;
    for step in (0..=last_start.ilog2()).rev().map(|level| 1usize << level) {
        let factor = 2f64.powi(width * step as i32);
        let moves = angle.number(LEAST_REDUCED * factor).le(remaining);
        remaining = moves.select(remaining * angle.number(1.0 / factor), remaining);
        for at in 0..pieces.len() - step {
            pieces[at] = moves.select(pieces[at + step], pieces[at]);
        }
    }
    std::array::from_fn(|at| pieces[at])
}

/// Pieces are multiplied by 2 to this power, and the angle is divided by it, so that the late pieces do not underflow.
fn piece_scale(ty: Type) -> i32 {
    ty.max_exponent() / 4 * 3
}

/// The piece of 2/π with this number, scaled.
///
/// Piece 0 lies before the binary point, and so is zero. It is placed so that any piece before a window, times the last
/// place of an angle that has this window, is a multiple of 4.
fn piece(ty: Type, number: usize) -> f64 {
    let width = i32::from(ty.fraction_bits());
    let end = width * number as i32 - 3;
    let bit = |place: usize| TWO_OVER_PI[place / 64] >> (63 - place % 64) & 1;
    let digits = ((end - width).max(0)..end).fold(0, |digits, place| digits << 1 | bit(place as usize));
    digits as f64 * 2f64.powi(piece_scale(ty) - end)
}

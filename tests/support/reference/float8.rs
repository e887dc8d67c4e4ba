//! The 8-bit floats, by a search among their values.

use foldsmith::DType;

use super::real::power_of_two;

/// The fraction bits, the bias, the code of the highest value, and the code of a NaN result.
fn format(dtype: DType) -> (i32, i32, u8, u8) {
    match dtype {
        DType::F8E4M3FN => (3, 7, 0x7e, 0x7f),
        DType::F8E5M2 => (2, 15, 0x7c, 0x7e),
        _ => panic!("{dtype} is no 8-bit float"),
    }
}

/// The value of a positive code if no code were special. For infinity, that is where rounding to it starts from.
pub fn plain_value(dtype: DType, code: u8) -> f64 {
    let (fraction_bits, bias, ..) = format(dtype);
    let (exponent, fraction) =
        (i32::from(code >> fraction_bits), f64::from(code & ((1 << fraction_bits) - 1)) / power_of_two(fraction_bits));
    if exponent == 0 { fraction * power_of_two(1 - bias) } else { (1.0 + fraction) * power_of_two(exponent - bias) }
}

pub fn value(dtype: DType, code: u8) -> f64 {
    let (_, _, highest, _) = format(dtype);
    let magnitude = match code & 0x7f {
        positive if positive > highest => f64::NAN,
        0x7c if dtype == DType::F8E5M2 => f64::INFINITY,
        positive => plain_value(dtype, positive),
    };
    if code < 0x80 { magnitude } else { -magnitude }
}

/// The code nearest to `x`, and the even one of two that are equally near.
pub fn nearest(dtype: DType, x: f64) -> u8 {
    let (_, _, highest, nan) = format(dtype);
    if x.is_nan() {
        return nan;
    }
    let rounds_up = |code: u8| {
        let tie = (plain_value(dtype, code) + plain_value(dtype, code + 1)) / 2.0;
        x.abs() > tie || (x.abs() == tie && code % 2 == 1)
    };
    let codes: [u8; 128] = std::array::from_fn(|code| code as u8);
    let code = codes[..highest.into()].partition_point(|&code| rounds_up(code)) as u8;
    if x.is_sign_negative() { code | 0x80 } else { code }
}

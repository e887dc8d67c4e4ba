//! Numbers of two f64 words, about 100 bits, and functions of them from plain series: the reference for f64.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2};
use std::ops::{Add, Div, Mul, Sub};

use crate::angles::reduced;

#[derive(Clone, Copy, Debug)]
pub struct Wide(pub f64, pub f64);

/// A number times a power of two, which keeps its digits beyond the range of an f64.
pub type Scaled = (Wide, i32);

const ONE: Wide = Wide(1.0, 0.0);
const WIDE_LN_2: Wide = Wide(LN_2, 2.3190468138462996e-17);
const WIDE_2_OVER_SQRT_PI: Wide = Wide(FRAC_2_SQRT_PI, 1.533545961316588e-17);

pub fn wide(x: f64) -> Wide {
    Wide(x, 0.0)
}

fn exact_sum(a: f64, b: f64) -> Wide {
    let sum = a + b;
    Wide(sum, (a - (sum - (sum - a))) + (b - (sum - a)))
}

impl Add for Wide {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let (high, low) = (exact_sum(self.0, other.0), exact_sum(self.1, other.1));
        let most = exact_sum(high.0, high.1 + low.0);
        exact_sum(most.0, most.1 + low.1)
    }
}

impl Sub for Wide {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.add(Self(-other.0, -other.1))
    }
}

impl Mul for Wide {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let product = self.0 * other.0;
        exact_sum(product, self.0.mul_add(other.0, -product) + (self.0 * other.1 + self.1 * other.0))
    }
}

impl Div for Wide {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let quotient = self.0 / other.0;
        exact_sum(quotient, (self - other * wide(quotient)).0 / other.0)
    }
}

fn unscaled((x, exponent): Scaled) -> Wide {
    Wide(libm::scalbn(x.0, exponent), libm::scalbn(x.1, exponent))
}

/// `(exp(x) - 1) / x`, for `x` up to 1 in magnitude.
fn exp_slope(x: Wide) -> Wide {
    (2..30).rev().fold(ONE, |sum, n| ONE + sum * x / wide(n.into()))
}

pub fn exp(x: Wide) -> Scaled {
    let k = (x.0 / LN_2).round();
    let rest = x - wide(k) * WIDE_LN_2;
    (ONE + rest * exp_slope(rest), k as i32)
}

pub fn log(x: f64) -> Wide {
    let k = libm::log2(x).round();
    let fraction = wide(libm::scalbn(x, -k as i32));
    let s = (fraction - ONE) / (fraction + ONE);
    wide(k) * WIDE_LN_2 + s * atanh_slope(s)
}

/// `2 * atanh(s) / s`, for `s` up to 0.2 in magnitude.
fn atanh_slope(s: Wide) -> Wide {
    (0..24).rev().fold(wide(0.0), |sum, n| sum * s * s + wide(2.0) / wide(f64::from(2 * n + 1)))
}

/// `x * factor`, also for a subnormal `x`.
fn times(x: f64, factor: Wide) -> Scaled {
    let (fraction, exponent) = libm::frexp(x);
    (wide(fraction) * factor, exponent)
}

pub fn expm1(x: f64) -> Scaled {
    if x.abs() < 1.0 {
        return times(x, exp_slope(wide(x)));
    }
    let (power, k) = exp(wide(x.max(-100.0)));
    (power - wide(libm::scalbn(1.0, -k)), k)
}

pub fn log1p(x: f64) -> Scaled {
    if x.abs() < 0.25 {
        let divisor = wide(2.0) + wide(x);
        return times(x, atanh_slope(wide(x) / divisor) / divisor);
    }
    let Wide(sum, lost) = ONE + wide(x);
    (log(sum) + wide(lost / sum), 0)
}

/// `cos(r)` if `first` is 1, and `sin(r) / r` if it is 2.
fn alternating_series(r: Wide, first: i32) -> Wide {
    (0..15).map(|term| first + 2 * term).rev().fold(ONE, |sum, n| ONE - sum * r * r / wide((n * (n + 1)).into()))
}

/// The sine of `angle` plus some quarter turns, for an angle of at least 1/2.
fn turned_sine(angle: f64, further: u8) -> Wide {
    let (quarters, r) = reduced(angle);
    let quarters = (quarters + further) % 4;
    let magnitude = if quarters.is_multiple_of(2) { r * alternating_series(r, 2) } else { alternating_series(r, 1) };
    if quarters < 2 { magnitude } else { wide(0.0) - magnitude }
}

pub fn sin(x: f64) -> Scaled {
    if x.abs() < 0.5 {
        times(x, alternating_series(wide(x), 2))
    } else {
        (wide(x.signum()) * turned_sine(x.abs(), 0), 0)
    }
}

pub fn cos(x: f64) -> Scaled {
    (if x.abs() < 0.5 { alternating_series(wide(x), 1) } else { turned_sine(x.abs(), 1) }, 0)
}

pub fn tanh(x: f64) -> Scaled {
    let doubled = wide(2.0 * x.clamp(-50.0, 50.0));
    let power = unscaled(exp(doubled));
    if x.abs() < 0.5 {
        times(x, wide(2.0) * exp_slope(doubled) / (power + ONE))
    } else {
        ((power - ONE) / (power + ONE), 0)
    }
}

pub fn erf(x: f64) -> Scaled {
    let x = x.clamp(-7.0, 7.0);
    let (square, terms) = (wide(x) * wide(x), 30 + (22.0 * x.abs()) as i32);
    let series = (1..terms).rev().fold(ONE, |sum, n| ONE + sum * square / wide(f64::from(n) + 0.5));
    times(x, WIDE_2_OVER_SQRT_PI * series / unscaled(exp(square)))
}

pub fn pow(x: f64, y: f64) -> Scaled {
    let (magnitude, exponent) = exp(wide(y) * log(x.abs()));
    (if x < 0.0 && y % 2.0 != 0.0 { wide(-1.0) * magnitude } else { magnitude }, exponent)
}

pub fn sqrt(x: f64) -> Scaled {
    pow(x, 0.5)
}

#[test]
fn the_reference_agrees_with_values_from_mpmath() {
    let known = [
        (exp(wide(-600.25)), Wide(2.0641309109295095e-261, -2.1403995749322006e-280)),
        ((log(7.0), 0), Wide(1.9459101490553132, 7.323586207904907e-17)),
        (tanh(0.25), Wide(0.24491866240370913, -1.6036228849882693e-18)),
        (tanh(-3.0), Wide(-0.9950547536867305, 1.2991892863562624e-17)),
        (erf(0.125), Wide(0.1403162048013338, 1.2596103827036942e-17)),
        (erf(5.5), Wide(0.9999999999999927, -3.03759554483649e-17)),
        (expm1(-0.125), Wide(-0.1175030974154046, 3.2658820639011965e-18)),
        (expm1(3.5), Wide(32.11545195869231, 2.2435601403927554e-15)),
        (log1p(0.2), Wide(0.18232155679395465, -1.2293584505723786e-17)),
        (log1p(7.1), Wide(2.0918640616783932, -1.8963692976307701e-16)),
        (sin(0.375), Wide(0.36627252908604757, -9.938814562106524e-18)),
        (sin(1e+22), Wide(-0.8522008497671888, -6.7806825896773284e-18)),
        (cos(-1e+300), Wide(-0.5753861119575491, 2.6770761918787068e-17)),
        (cos(5.319372648326541e+255), Wide(-4.687165924254628e-19, 4.3720557429382733e-36)),
        (pow(1.25, 3000.5), Wide(6.004737554094676e+290, 2.809566030529e+274)),
    ];
    for (found, expected) in known {
        assert!(((unscaled(found) - expected) / expected).0.abs() < 1e-27, "{found:?} is not {expected:?}");
    }
}

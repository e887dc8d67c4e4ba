//! The two accumulator types.

use std::ops::{Add, Div, Mul, Neg, Sub};

pub trait Real:
    Copy
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const IS_F32: bool;
    /// An f64 value rounded to this type.
    fn of(x: f64) -> Self;
    fn to_f64(self) -> f64;
    fn bits(self) -> u64;
    /// `self * b + c`, rounded once.
    fn fma(self, b: Self, c: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
}

macro_rules! impl_real {
    ($float:ty) => {
        impl Real for $float {
            const IS_F32: bool = size_of::<Self>() == 4;
            fn of(x: f64) -> Self {
                x as Self
            }
            fn to_f64(self) -> f64 {
                self.into()
            }
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            fn fma(self, b: Self, c: Self) -> Self {
                libm::Libm::<Self>::fma(self, b, c)
            }
            fn abs(self) -> Self {
                self.abs()
            }
            fn sqrt(self) -> Self {
                self.sqrt()
            }
        }
    };
}

impl_real!(f32);
impl_real!(f64);

/// `2 ** k`, where that is a normal f64.
pub fn power_of_two(k: i32) -> f64 {
    assert!((-1022..=1023).contains(&k));
    f64::from_bits(((k + 1023) as u64) << 52)
}

/// `floor(log2(abs(x)))` of a normal f64.
pub fn exponent(x: f64) -> i32 {
    (x.abs().to_bits() >> 52) as i32 - 1023
}

/// A NaN wins, and +0 is above -0.
pub fn maximum<A: Real>(a: A, b: A) -> A {
    let (x, y) = (a.to_f64(), b.to_f64());
    if x.is_nan() || x > y || (x == y && x.is_sign_positive()) { a } else { b }
}

//! Sums and products.

use super::Reducer;
use super::order::fold;
use super::real::Real;

/// The usual fold: from -0, joined with `a + b`.
pub fn fold_sum<A: Real>(block: &[A], step: impl Fn(A, A) -> A) -> A {
    fold(block, A::of(-0.0), step, |a, b| a + b)
}

/// A sum with the given `step(s, x)`.
pub struct Sum<Step>(pub Step);

impl<A: Real, Step: Fn(A, A) -> A> Reducer<A> for Sum<Step> {
    type State = A;

    fn reduce_block(&self, block: &[A]) -> A {
        fold_sum(block, &self.0)
    }

    fn merge(&self, a: A, b: A) -> A {
        a + b
    }
}

pub struct Product;

/// `significand * 2 ** exponent`: a float with the digits of `A`, whose exponent has no bounds.
#[derive(Clone, Copy)]
pub struct Unbounded<A> {
    significand: A,
    exponent: i64,
}

impl<A: Real> Unbounded<A> {
    fn new(x: A, exponent: i64) -> Self {
        let (significand, own) = libm::frexp(x.to_f64());
        Self { significand: A::of(significand), exponent: exponent + i64::from(own) }
    }

    fn times(self, other: Self) -> Self {
        Self::new(self.significand * other.significand, self.exponent + other.exponent)
    }

    pub fn finish(self) -> A {
        A::of(libm::ldexp(self.significand.to_f64(), self.exponent.clamp(-5000, 5000) as i32))
    }
}

impl<A: Real> Reducer<A> for Product {
    type State = Unbounded<A>;

    fn reduce_block(&self, block: &[A]) -> Unbounded<A> {
        fold(block, Unbounded::new(A::of(1.0), 0), |s, x| s.times(Unbounded::new(x, 0)), Unbounded::times)
    }

    fn merge(&self, a: Unbounded<A>, b: Unbounded<A>) -> Unbounded<A> {
        a.times(b)
    }
}

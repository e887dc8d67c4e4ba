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

impl<A: Real> Reducer<A> for Product {
    type State = A;

    fn reduce_block(&self, block: &[A]) -> A {
        fold(block, A::of(1.0), |s, x| s * x, |a, b| a * b)
    }

    fn merge(&self, a: A, b: A) -> A {
        a * b
    }
}

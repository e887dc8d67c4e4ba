//! Scaled sums of squares.

use super::Reducer;
use super::real::{Real, power_of_two};
use super::sums::fold_sum;

#[derive(Clone, Copy, PartialEq)]
pub enum Guard {
    Overflow,
    Both,
}

/// `scale(q, n, centre)` of the manual.
pub fn scale<A: Real>(guard: Guard, q: A, n: A, centre: A) -> A {
    let (range, tiny) = if A::IS_F32 { (128, f32::MIN_POSITIVE.into()) } else { (1024, f64::MIN_POSITIVE) };
    if !q.to_f64().is_finite() {
        A::of(power_of_two(-range * 3 / 4))
    } else if guard == Guard::Both && q < n * A::of(tiny) && centre.abs() < A::of(power_of_two(-range / 4)) {
        A::of(power_of_two(range * 3 / 4))
    } else {
        A::of(1.0)
    }
}

/// `rescaled(state, c)` of the manual, for a state with these `q` and `own` scale.
pub fn rescaled<A: Real>(q: A, own: A, c: A) -> A {
    q * (c / own) * (c / own)
}

/// That of the RMS norm.
pub struct SumOfSquares;

#[derive(Clone, Copy)]
pub struct Squares<A> {
    n: A,
    pub q: A,
    pub c: A,
}

impl<A: Real> Squares<A> {
    fn in_range(n: A, squares: impl Fn(A) -> A) -> Self {
        let c = scale(Guard::Both, squares(A::of(1.0)), n, A::of(0.0));
        Self { n, q: squares(c), c }
    }
}

impl<A: Real> Reducer<A> for SumOfSquares {
    type State = Squares<A>;

    fn reduce_block(&self, block: &[A]) -> Squares<A> {
        Squares::in_range(A::of(block.len() as f64), |c| fold_sum(block, |q, x| (x * c).fma(x * c, q)))
    }

    fn merge(&self, a: Squares<A>, b: Squares<A>) -> Squares<A> {
        Squares::in_range(a.n + b.n, |c| rescaled(a.q, a.c, c) + rescaled(b.q, b.c, c))
    }
}

//! The scale of a sum of squares.

use super::real::{Real, power_of_two};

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

//! l2 of f64 elements, where each block counts in a unit of its own.

use super::Reducer;
use super::real::{Real, exponent, maximum, power_of_two};
use super::sums::fold_sum;

pub struct ScaledNorm;

#[derive(Clone, Copy)]
pub struct State<A> {
    unit: A,
    s: A,
}

impl<A: Real> Reducer<A> for ScaledNorm {
    type State = State<A>;

    fn reduce_block(&self, block: &[A]) -> State<A> {
        let largest = block.iter().map(|x| x.to_f64().abs()).filter(|x| !x.is_nan()).fold(0.0, maximum);
        let unit = A::of(power_of_two(exponent(largest.clamp(power_of_two(-1022), power_of_two(1022)))));
        let inverse = A::of(1.0) / unit;
        State { unit, s: fold_sum(block, |s, x| (x * inverse).fma(x * inverse, s)) }
    }

    fn merge(&self, a: State<A>, b: State<A>) -> State<A> {
        let unit = maximum(a.unit, b.unit);
        let rescaled = |part: State<A>| part.s * ((part.unit / unit) * (part.unit / unit));
        State { unit, s: rescaled(a) + rescaled(b) }
    }
}

impl<A: Real> State<A> {
    pub fn finish(self) -> A {
        self.s.sqrt() * self.unit
    }
}

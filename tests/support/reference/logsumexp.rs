//! logsumexp, with its own `exp` and `log`.

use std::f64::consts::{LN_2, LOG2_E};

use super::Reducer;
use super::real::{Real, maximum, power_of_two};
use super::sums::fold_sum;

struct Constants {
    floor: f64,
    bias: f64,
    rounder: f64,
    exp: &'static [f64],
    terms: u32,
}

const F32: Constants = Constants {
    floor: -88.0,
    bias: 127.0,
    rounder: 1.5 * (1u64 << 23) as f64 + 127.0,
    exp: &[1.0, 0.999999702, 0.499991506, 0.166676357, 0.0418979302, 0.00829031412],
    terms: 5,
};

const F64: Constants = Constants {
    floor: -709.0,
    bias: 1023.0,
    rounder: 1.5 * (1u64 << 52) as f64 + 1023.0,
    exp: &inverse_factorials(),
    terms: 11,
};

const fn inverse_factorials() -> [f64; 14] {
    let (mut inverses, mut factorial, mut i) = ([1.0; 14], 1.0, 1);
    while i < inverses.len() {
        factorial *= i as f64;
        inverses[i] = 1.0 / factorial;
        i += 1;
    }
    inverses
}

fn constants<A: Real>() -> &'static Constants {
    if A::IS_F32 { &F32 } else { &F64 }
}

pub struct LogSumExp;

#[derive(Clone, Copy)]
pub struct State<A> {
    pub m: A,
    pub s: A,
}

impl<A: Real> Reducer<A> for LogSumExp {
    type State = State<A>;

    fn reduce_block(&self, block: &[A]) -> State<A> {
        let m = block.iter().copied().reduce(maximum).unwrap();
        let step = |s, x| {
            let (p, scale): (A, A) = exp_factors(x - m);
            p.fma(scale, s)
        };
        State { m, s: fold_sum(block, step) }
    }

    fn merge(&self, a: State<A>, b: State<A>) -> State<A> {
        let (p, scale) = exp_factors(-(a.m - b.m).abs());
        let (high, low) = if b.m > a.m { (b.s, a.s) } else { (a.s, b.s) };
        State { m: maximum(a.m, b.m), s: low.fma(p * scale, high) }
    }
}

impl<A: Real> State<A> {
    pub fn finish(self) -> A {
        let one = A::of(1.0);
        self.m + log(if self.s > one { self.s } else { one })
    }
}

pub fn exp_factors<A: Real>(d: A) -> (A, A) {
    let constants = constants::<A>();
    let (floor, rounder) = (A::of(constants.floor), A::of(constants.rounder));
    let d = if d > floor { d } else { floor };
    let k = d.fma(A::of(LOG2_E), rounder) - rounder;
    let scale = if k > A::of(-constants.bias) { power_of_two(k.to_f64() as i32) } else { 0.0 };
    (horner(k.fma(A::of(-LN_2), d), constants.exp.iter().copied()), A::of(scale))
}

/// `k` and `f` of `s = f * 2 ** k`, for a finite `s` of at least 1.
pub fn split<A: Real>(s: A) -> (A, A) {
    let (one, two) = (A::of(1.0), A::of(2.0));
    let (mut k, mut f) = (A::of(0.0), s);
    while f >= two * A::of(0.5f64.sqrt()) {
        (k, f) = (k + one, f / two);
    }
    (k, f)
}

/// For `s` of at least 1.
fn log<A: Real>(s: A) -> A {
    let (one, (k, f)) = (A::of(1.0), split(s));
    let z = (f - one) / (f + one);
    let coefficients = (0..constants::<A>().terms).map(|i| 2.0 / f64::from(2 * i + 1));
    k.fma(A::of(LN_2), z * horner(z * z, coefficients))
}

pub fn horner<A: Real>(x: A, coefficients: impl DoubleEndedIterator<Item = f64>) -> A {
    coefficients.rev().map(A::of).reduce(|p, term| p.fma(x, term)).unwrap()
}

//! var and mean_var.

use super::Reducer;
use super::real::{Real, power_of_two};
use super::sums::fold_sum;

pub struct Variance;

#[derive(Clone, Copy)]
pub struct Moments<A> {
    n: A,
    mean: A,
    r: A,
    q: A,
}

impl<A: Real> Reducer<A> for Variance {
    type State = Moments<A>;

    fn reduce_block(&self, block: &[A]) -> Moments<A> {
        let (one, n) = (A::of(1.0), A::of(block.len() as f64));
        let huge = A::of(power_of_two(if A::IS_F32 { 60 } else { 500 }));
        let smallest_subnormal = A::of(if A::IS_F32 { f32::from_bits(1).into() } else { f64::from_bits(1) });

        let mean = fold_sum(block, |s, x| x.fma(A::of(1.0 / 512.0), s)) / n * A::of(512.0);
        let scale = if mean.abs() > huge { one / huge } else { one };
        let d: Vec<A> = block.iter().map(|x| x.fma(scale, -mean * scale)).collect();
        let s = fold_sum(&d, |s, d| s + d);
        let q = fold_sum(&d, |q, d| d.fma(d, q));
        let r = s / n;
        let q = (-r).fma((-r).fma(n, s), (-r).fma(s, q));
        let q = if q <= A::of(512.0) * smallest_subnormal { A::of(0.0) } else { q };
        Moments { n, mean, r: r * (one / scale), q: q * (one / scale) * (one / scale) }
    }

    fn merge(&self, a: Moments<A>, b: Moments<A>) -> Moments<A> {
        let n = a.n + b.n;
        let w = b.n / n;
        let d = (b.mean - a.mean) + (b.r - a.r);
        let mean = b.mean.fma(w, a.mean * (A::of(1.0) - w));
        Moments { n, mean, r: a.r + (d * w - (mean - a.mean)), q: d.fma(d * w * a.n, a.q + b.q) }
    }
}

impl<A: Real> Moments<A> {
    pub fn mean(self) -> A {
        (if self.mean.to_f64().is_finite() { self.mean + self.r } else { self.mean }) + A::of(0.0)
    }

    pub fn var(self, n: usize, correction: f64) -> A {
        if n as f64 > correction { self.q / A::of(n as f64 - correction) } else { A::of(f64::NAN) }
    }
}

//! var and mean_var.

use super::Reducer;
use super::real::Real;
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
        let n = A::of(block.len() as f64);
        let m = match block.len() {
            64.. => 64,
            8.. => 8,
            _ => 1,
        };
        let k = fold_sum(&block[..m], |s, x| x.fma(A::of(1.0 / 64.0), s));
        let k = if k.to_f64().is_finite() { k * A::of(64.0 / m as f64) } else { A::of(0.0) };
        let s = fold_sum(block, |s, x| s + (x - k));
        let q = fold_sum(block, |q, x| (x - k).fma(x - k, q));
        let e = s / n;
        let q = (-e).fma(s, q);
        Moments { n, mean: k + e, r: e - ((k + e) - k), q: if q <= A::of(0.0) { A::of(0.0) } else { q } }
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

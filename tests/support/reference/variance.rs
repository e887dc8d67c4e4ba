//! var, std, mean_var and mean_std.

use super::Reducer;
use super::real::Real;
use super::scale::{Guard, rescaled, scale};
use super::sums::fold_sum;

pub struct Variance(pub Guard);

#[derive(Clone, Copy)]
pub struct Moments<A> {
    n: A,
    mean: A,
    r: A,
    q: A,
    pub c: A,
}

pub fn is_finite<A: Real>(x: A) -> bool {
    x.to_f64().is_finite()
}

/// The manual's `clamp(x, -LARGEST, LARGEST)`.
pub fn clamped<A: Real>(x: A) -> A {
    let largest = if A::IS_F32 { f32::MAX.into() } else { f64::MAX };
    A::of(x.to_f64().clamp(-largest, largest))
}

impl Variance {
    /// The state of a block of `n` elements with the estimate `k`. `fold` folds the block with the step it is given.
    pub fn around<A: Real>(&self, k: A, n: A, fold: impl Fn(&dyn Fn(A, A) -> A) -> A) -> Moments<A> {
        let deviation = |x: A, c: A| x.fma(c, -(k * c));
        let squares = |c| fold(&|q, x| deviation(x, c).fma(deviation(x, c), q));
        let c = scale(self.0, squares(A::of(1.0)), n, k);
        let s = fold(&|s, x| s + deviation(x, c));
        let e = s / n;
        let (mean, q) = ((k * c + e) / c, (-e).fma(s, squares(c)));
        Moments { n, mean, r: e - deviation(mean, c), q: if q <= A::of(0.0) { A::of(0.0) } else { q }, c }
    }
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
        let k = if is_finite(k) { k * A::of(64.0 / m as f64) } else { A::of(0.0) };
        self.around(k, n, |step| fold_sum(block, step))
    }

    fn merge(&self, a: Moments<A>, b: Moments<A>) -> Moments<A> {
        let n = a.n + b.n;
        let w = b.n / n;
        let d = |c: A| b.mean.fma(c, -(a.mean * c)) + (b.r * (c / b.c) - a.r * (c / a.c));
        let one = A::of(1.0);
        let mut mean = b.mean.fma(w, a.mean * (one - w));
        if is_finite(d(one)) {
            mean = clamped(mean);
        }
        let squares = |c| d(c).fma(d(c) * w * a.n, rescaled(a.q, a.c, c) + rescaled(b.q, b.c, c));
        let c = scale(self.0, squares(one), n, mean);
        Moments { n, mean, r: a.r * (c / a.c) + (d(c) * w - mean.fma(c, -(a.mean * c))), q: squares(c), c }
    }
}

impl<A: Real> Moments<A> {
    pub fn mean(self) -> A {
        let corrected = self.r.fma(A::of(1.0) / self.c, self.mean);
        (if is_finite(corrected) { corrected } else { self.mean }) + A::of(0.0)
    }

    /// The mean of the elements times `c`.
    pub fn scaled_mean(self) -> A {
        self.mean.fma(self.c, self.r)
    }

    /// The variance of the elements times `c`.
    pub fn scaled_var(self, n: usize, correction: f64) -> A {
        if n as f64 > correction { self.q / A::of(n as f64 - correction) } else { A::of(f64::NAN) }
    }

    pub fn var(self, n: usize, correction: f64) -> A {
        self.scaled_var(n, correction) / self.c / self.c
    }

    pub fn std(self, n: usize, correction: f64) -> A {
        self.scaled_var(n, correction).sqrt() / self.c
    }
}

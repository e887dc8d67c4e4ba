//! nansum, nanmean, nanvar and nanstd.

use foldsmith::Op;

use super::order::{Reducer, reduce_runs};
use super::real::Real;
use super::scale::Guard;
use super::sums::{Sum, fold_sum};
use super::variance::{Moments, Variance, clamped, is_finite};

pub fn skips_nan(op: Op) -> bool {
    op.name().starts_with("nan")
}

/// The reducer of the same name without `nan`.
pub fn plain_twin(op: Op) -> Op {
    op.name().trim_start_matches("nan").parse().unwrap()
}

fn is_nan<A: Real>(x: A) -> bool {
    x.to_f64().is_nan()
}

pub fn count<A: Real>(x: &[A]) -> usize {
    x.iter().filter(|&&x| !is_nan(x)).count()
}

pub fn sum<A: Real>(runs: &[usize], x: &[A]) -> A {
    reduce_runs(&Sum(|s, x| if is_nan(x) { s } else { s + x }), runs, x) + A::of(0.0)
}

/// The last state and the count, unless all elements are NaN.
pub fn moments<A: Real>(guard: Guard, runs: &[usize], x: &[A]) -> Option<(Moments<A>, usize)> {
    Some((reduce_runs(&NanVariance(Variance(guard)), runs, x)?, count(x)))
}

struct NanVariance(Variance);

impl<A: Real> Reducer<A> for NanVariance {
    type State = Option<Moments<A>>;

    fn reduce_block(&self, block: &[A]) -> Self::State {
        let n = count(block);
        if n == block.len() {
            return Some(self.0.reduce_block(block));
        }
        let fold = |step: &dyn Fn(A, A) -> A| fold_sum(block, |s, x| if is_nan(x) { s } else { step(s, x) });
        (n > 0).then(|| {
            let (k, n) = (fold(&|s, x| x.fma(A::of(1.0 / 512.0), s)), A::of(n as f64));
            let k = if is_finite(k) { clamped(k * (A::of(512.0) / n)) } else { A::of(0.0) };
            self.0.around(k, n, fold)
        })
    }

    fn merge(&self, a: Self::State, b: Self::State) -> Self::State {
        a.zip(b).map(|(a, b)| self.0.merge(a, b)).or(a).or(b)
    }
}

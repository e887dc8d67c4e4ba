//! The `dot` reducer and attention of `docs/products.md`.

use super::layers::Softmax;
use super::order::{BLOCK, Reducer, fold, reduce_runs};
use super::real::Real;

struct Dot;

impl<A: Real> Reducer<(A, A)> for Dot {
    type State = A;

    fn reduce_block(&self, block: &[(A, A)]) -> A {
        fold(block, A::of(-0.0), |sum, (a, b)| a.fma(b, sum), |a, b| a + b)
    }

    fn merge(&self, a: A, b: A) -> A {
        a + b
    }
}

pub fn dot<A: Real>(pairs: impl Iterator<Item = (A, A)>) -> A {
    let pairs: Vec<(A, A)> = pairs.collect();
    if pairs.is_empty() { A::of(0.0) } else { reduce_runs(&Dot, &[pairs.len()], &pairs) + A::of(0.0) }
}

/// One query's mask.
#[derive(Clone)]
pub enum Mask<A> {
    None,
    Keeps(Vec<bool>),
    /// With the lowest finite number of the mask's type.
    Bias(Vec<A>, A),
}

/// One query, with the keys and values of its key head.
pub struct Query<'a, A> {
    pub query: &'a [A],
    pub keys: &'a [Vec<A>],
    pub values: &'a [Vec<A>],
    pub mask: Mask<A>,
    /// The number of keys that a causal mask leaves it.
    pub limit: usize,
    pub scale: A,
}

impl<A: Real> Query<'_, A> {
    pub fn window(&self) -> std::ops::Range<usize> {
        let is_kept = |&key: &usize| match &self.mask {
            Mask::None => true,
            Mask::Keeps(keeps) => keeps[key],
            Mask::Bias(bias, lowest) => bias[key] > *lowest || bias[key].to_f64().is_nan(),
        };
        match ((0..self.limit).find(is_kept), (0..self.limit).rfind(is_kept), &self.mask) {
            (Some(first), Some(last), _) => first..last + 1,
            (_, _, Mask::Bias(..)) => 0..self.limit,
            _ => 0..0,
        }
    }

    /// For every key.
    pub fn probabilities(&self) -> Vec<A> {
        let (window, score) = (self.window(), |key: &Vec<A>| dot(self.query.iter().copied().zip(key.iter().copied())));
        let softmax = Softmax {
            scale: Some(self.scale),
            bias: if let Mask::Bias(bias, _) = &self.mask { Some(bias.clone()) } else { None },
            mask: if let Mask::Keeps(keeps) = &self.mask { Some(keeps.clone()) } else { None },
            start: window.start as i64,
            length: Some(window.len() as i64),
            zeros_if_masked: true,
        };
        let scores: Vec<A> = self.keys.iter().map(score).collect();
        if scores.is_empty() { scores } else { softmax.apply(&[scores.len()], &scores)[0].clone() }
    }

    /// The sum over the window of each key's weight times its row, which has `width` elements.
    pub fn weighted(&self, weights: &[A], rows: &[Vec<A>], width: usize) -> Vec<A> {
        (0..width).map(|column| dot(self.window().map(|key| (weights[key], rows[key][column])))).collect()
    }

    /// The gradient with respect to each key's score.
    pub fn score_gradients(&self, probabilities: &[A], output: &[A], upstream: &[A]) -> Vec<A> {
        let with_upstream = |row: &[A]| dot(upstream.iter().copied().zip(row.iter().copied()));
        let gradient = |(&p, value): (&A, &Vec<A>)| match p == A::of(0.0) {
            true => A::of(0.0),
            false => p * (with_upstream(value) - with_upstream(output)) * self.scale,
        };
        probabilities.iter().zip(self.values).map(gradient).collect()
    }
}

/// Adds one head's terms to the gradient of the keys or the values. Each query has a weight for each key, a row, and the
/// end of its window.
pub fn add_to_gradient<A: Real>(gradient: &mut [Vec<A>], queries: &[(Vec<A>, Vec<A>, usize)]) {
    for chunk in queries.chunks(BLOCK) {
        let last_end = chunk.iter().map(|&(_, _, end)| end).max().unwrap();
        for (key, sums) in gradient.iter_mut().enumerate().take(last_end) {
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = *sum + dot(chunk.iter().map(|(weights, row, _)| (row[column], weights[key])));
            }
        }
    }
}

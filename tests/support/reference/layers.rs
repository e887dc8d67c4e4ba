//! Softmax and the norms of `docs/layers.md`, for one row. Its elements are a row-major array whose axes are the `runs`.

use std::f64::consts::LN_2;

use super::logsumexp::{LogSumExp, State, exp_factors, horner, split};
use super::real::{Real, maximum, power_of_two};
use super::scale::{Guard, Squares, SumOfSquares};
use super::variance::Variance;
use super::{Op, reduce_floats, reduce_runs};

/// What the f64 nearest to ln 2 lacks.
const LN_2_ROUNDING_ERROR: f64 = 2.319_046_813_846_299_6e-17;

pub struct Softmax<A> {
    pub scale: Option<A>,
    pub bias: Option<Vec<A>>,
    pub mask: Option<Vec<bool>>,
    pub start: i64,
    pub length: Option<i64>,
    pub zeros_if_masked: bool,
}

impl<A: Real> Softmax<A> {
    /// The probabilities, and their logarithms.
    pub fn apply(&self, runs: &[usize], x: &[A]) -> [Vec<A>; 2] {
        let start = self.start.clamp(0, x.len() as i64) as usize;
        let logit = |(index, &x): (usize, &A)| {
            let z = self.scale.map_or(x, |scale| x * scale);
            let z = self.bias.as_ref().map_or(z, |bias| z + bias[index]);
            let is_kept = self.mask.as_ref().is_none_or(|mask| mask[index])
                && index >= start
                && self.length.is_none_or(|length| ((index - start) as i64) < length);
            if is_kept { z } else { A::of(f64::NEG_INFINITY) }
        };
        let mut z: Vec<A> = x.iter().enumerate().map(logit).collect();
        // The row begins at its start. Masked elements at its end change nothing.
        z.rotate_left(start);
        let State { m, s } = reduce_runs(&LogSumExp, runs, &z);
        let (shift, s) = match m.to_f64() {
            f64::NEG_INFINITY if self.zeros_if_masked => (A::of(0.0), A::of(1.0)),
            maximum if maximum.is_finite() => (m, s),
            _ => (m, A::of(f64::NAN)),
        };
        let exp = |d: A| {
            let (p, power_of_two) = exp_factors(d);
            p * power_of_two
        };
        let mut probabilities = Vec::new();
        for block in z.chunks(if runs.len() == 1 { 512 } else { z.len().max(1) }) {
            let own = block.iter().copied().reduce(maximum).unwrap();
            probabilities.extend(block.iter().map(|&z| exp(z - own) * (exp(own - m) * (A::of(1.0) / s))));
        }
        let mut outputs = [probabilities, z.iter().map(|&z| (z - shift) - log(s)).collect()];
        outputs.iter_mut().for_each(|output| output.rotate_right(start));
        outputs
    }
}

/// The function `log` of expressions, for NaN or a finite `x` of at least 1.
fn log<A: Real>(x: A) -> A {
    let (terms, high_bits) = if A::IS_F32 { (4, 15) } else { (11, 32) };
    let high = (LN_2 * power_of_two(high_bits)).floor() / power_of_two(high_bits);
    let low = (LN_2 - high) + LN_2_ROUNDING_ERROR;
    let (k, f) = split(x);
    let f = f - A::of(1.0);
    let s = f / (f + A::of(2.0));
    let tail = (s * s) * horner(s * s, (0..terms).map(|i| 2.0 / f64::from(2 * i + 3)));
    k.fma(A::of(high), f + s.fma(tail - f, k * A::of(low)))
}

pub struct Norm<A> {
    /// True for a layer norm, and false for an RMS norm.
    pub centres: bool,
    pub epsilon: A,
    pub weight: Option<Vec<A>>,
    pub bias: Option<Vec<A>>,
}

pub struct Normalised<A> {
    pub output: Vec<A>,
    pub mean: A,
    pub rstd: A,
}

impl<A: Real> Norm<A> {
    pub fn apply(&self, runs: &[usize], x: &[A]) -> Normalised<A> {
        let (zero, one, quarter) = (A::of(0.0), A::of(1.0), A::of(0.25));
        let (mean, scaled_mean, v, c) = if self.centres {
            let moments = reduce_runs(&Variance(Guard::Both), runs, x);
            (moments.mean(), moments.scaled_mean(), moments.scaled_var(x.len(), 0.0), moments.c)
        } else {
            let Squares { q, c, .. } = reduce_runs(&SumOfSquares, runs, x);
            (reduce_floats(Op::Mean, runs, x)[0], zero, q / A::of(x.len() as f64), c)
        };
        let first = if c > quarter { c } else { quarter };
        let centre = match self.centres {
            false => zero,
            true if c > one => scaled_mean,
            true => mean * first,
        };
        let total = v + self.epsilon * c * c;
        let (total, unit) = if c > one && total == A::of(f64::INFINITY) { (self.epsilon, one) } else { (total, c) };
        let rstd = one / total.sqrt() * unit;
        let output = |(index, &x): (usize, &A)| {
            let y = x.fma(first, -centre) * (one / total.sqrt() * (unit / first));
            match (&self.weight, &self.bias) {
                (Some(weight), Some(bias)) => y.fma(weight[index], bias[index]),
                (Some(weight), None) => y * weight[index],
                (None, Some(bias)) => y + bias[index],
                (None, None) => y,
            }
        };
        Normalised { output: x.iter().enumerate().map(output).collect(), mean, rstd }
    }
}

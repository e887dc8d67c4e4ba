//! Variance: deviations from a sample's mean within each block, and Chan's formula between blocks.
//!
//! The state is (count, mean, residual, squares). The true mean is `mean + residual`: with one word, an offset of 1e6
//! would cost the difference between two blocks' means most of its digits. `squares` sums the squared deviations.

use super::{Fact, Monoid, Pass, Reducer, SAMPLES, Signature, Total, pairwise};
use crate::scalar::{Binary, Expr, Function, Scalar, Type};

/// The variance, after the mean if `with_mean`.
pub fn variance(types: Signature, with_mean: bool) -> Reducer {
    let ty = types.accumulator();
    let finish = Function::new(&[ty; 5], |_, v| {
        let &[count, mean, residual, squares, freedom] = v else { unreachable!() };
        let mean = is_finite(mean).select(mean + residual, mean) + mean.number(0.0);
        let mean = count.eq(count.number(0.0)).select(mean.number(f64::NAN), mean);
        let results = [mean, squares / freedom];
        results[usize::from(!with_mean)..].iter().map(|result| result.result(types.output)).collect()
    });
    Reducer {
        passes: vec![estimate_mean(types.input, ty), sum_deviations(types.input, ty)],
        facts: vec![Fact::Count(ty)],
        identity: vec![Scalar::number(ty, 0.0); 4],
        merge: pairwise(&[ty; 4], merge),
        totals: vec![Total::DegreesOfFreedom(ty)],
        finish,
        exact: false,
        idempotent: false,
        ranks_blocks: false,
        decided: None,
        in_one_pass: None,
    }
}

fn is_finite(x: Expr<'_>) -> Expr<'_> {
    x.abs().lt(x.number(f64::INFINITY))
}

/// Yields the value that deviations are taken from: the mean of a sample.
///
/// The sample is at least an eighth of the block, so the squared deviations from it are at most 8 times those from the
/// true mean, whatever the data, and subtracting the excess loses at most 3 bits. Its length is a power of two, so
/// equal values have exactly their value as its mean. Scaled as it is added, the sum cannot overflow.
fn estimate_mean(input: Type, ty: Type) -> Pass {
    let longest = SAMPLES[0] as f64;
    let close = Function::new(&[ty; 2], |_, v| {
        let &[sum, count] = v else { unreachable!() };
        let factor = SAMPLES.iter().rev().fold(sum.number(longest), |factor, &sample| {
            count.number(sample as f64).le(count).select(sum.number(longest / sample as f64), factor)
        });
        // From a finite value, infinities and NaNs reach the sum of deviations as they would a plain sum.
        vec![is_finite(sum).select(sum * factor, sum.number(0.0))]
    });
    let add = Monoid { op: Binary::Add, ty }.stepping(input, |sum, x| x.cast(ty).fma(sum.number(1.0 / longest), sum));
    Pass { is_sampled: true, close, ..add }
}

fn sum_deviations(input: Type, ty: Type) -> Pass {
    Pass {
        identity: vec![Scalar::number(ty, -0.0); 2],
        context: vec![ty],
        position: None,
        is_sampled: false,
        step: Function::new(&[ty, ty, ty, input], |_, v| {
            let &[sum, squares, estimate, x] = v else { unreachable!() };
            let deviation = x.cast(ty) - estimate;
            vec![sum + deviation, deviation.fma(deviation, squares)]
        }),
        join: pairwise(&[ty; 2], |a, b| vec![a[0] + b[0], a[1] + b[1]]),
        close: Function::new(&[ty; 4], |_, v| {
            let &[sum, squares, estimate, count] = v else { unreachable!() };
            let error = sum / count;
            let mean = estimate + error;
            let squares = (-error).fma(sum, squares);
            let zero = squares.number(0.0);
            vec![count, mean, error - (mean - estimate), squares.le(zero).select(zero, squares)]
        }),
    }
}

fn merge<'g>(a: &[Expr<'g>], b: &[Expr<'g>]) -> Vec<Expr<'g>> {
    let (&[count_a, mean_a, residual_a, squares_a], &[count_b, mean_b, residual_b, squares_b]) = (a, b) else {
        unreachable!()
    };
    let count = count_a + count_b;
    let weight = count_b / count;
    let difference = (mean_b - mean_a) + (residual_b - residual_a);
    let movement = difference * weight;
    // Unlike `mean_a + movement`, this keeps an infinite mean.
    let mean = mean_b.fma(weight, mean_a * (weight.number(1.0) - weight));
    let residual = residual_a + (movement - (mean - mean_a));
    let squares = difference.fma(movement * count_a, squares_a + squares_b);
    // The identity must change no bit from either side: it pads on the right, and starts an outer run's lanes.
    let [a_is_empty, b_is_empty] = [count_a, count_b].map(|count| count.eq(count.number(0.0)));
    let keep = |word: usize, new| b_is_empty.select(a[word], a_is_empty.select(b[word], new));
    vec![count, keep(1, mean), keep(2, residual), keep(3, squares)]
}

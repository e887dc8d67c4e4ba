//! Variance: deviations from a sample's mean within each block, and Chan's formula between blocks.
//!
//! The state is (count, mean, residual, squares, scale). The true mean is `mean + residual / scale`: with one word, an
//! offset of 1e6 would cost the difference between two blocks' means most of its digits. `squares` sums the squared
//! deviations, each multiplied by [`scale`](super::range) before it is squared.

use super::range::{Guard, rescaled, retry};
use super::{BlockInfo, FinishParameter, Monoid, Pass, Reducer, ReducerTypes, SAMPLES, pairwise};
use crate::scalar::{Binary, Expr, Function, Scalar, Type};

const WORDS: usize = 5;

/// How the spread of the elements is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// The variance.
    Variance,
    /// Its square root.
    StandardDeviation,
    /// Four results: the mean and the variance of the elements times a scale, which keeps both in range; that scale;
    /// and its reciprocal.
    Scaled,
}

/// The reducer that gives `spread`. With `with_mean`, the mean comes first as a further result.
pub fn variance(types: ReducerTypes, spread: Spread, with_mean: bool) -> Reducer {
    let ty = types.accumulator();
    let guard = if spread == Spread::Variance { Guard::Overflow } else { Guard::OverflowAndUnderflow };
    let guard = guard.if_needed(types);
    let finish = Function::new(&[ty; WORDS + 1], |_, v| {
        let &[count, mean, residual, squares, scale, freedom] = v else { unreachable!() };
        let (variance, unit) = (squares / freedom, scale.reciprocal_of_power_of_two());
        let spread = match spread {
            Spread::Variance => vec![variance * unit * unit],
            Spread::StandardDeviation => vec![variance.sqrt() * unit],
            Spread::Scaled => vec![mean.fma(scale, residual), variance, scale, unit],
        };
        let corrected = residual.fma(unit, mean);
        let mean = corrected.is_finite().select(corrected, mean) + mean.number(0.0);
        let mean = count.eq(count.number(0.0)).select(mean.number(f64::NAN), mean);
        with_mean.then_some(mean).into_iter().chain(spread).map(|result| result.result(types.output)).collect()
    });
    let mut passes = vec![estimate_mean(types.input, ty), sum_deviations(types.input, ty, guard)];
    passes.extend(guard.map(|_| sum_scaled_deviations(&passes[1])));
    Reducer {
        passes,
        block_info: vec![BlockInfo::Count(ty)],
        identity: [0.0, 0.0, 0.0, 0.0, 1.0].map(|word| Scalar::number(ty, word)).into(),
        merge: pairwise(&[ty; WORDS], |a, b| merge(a, b, guard)),
        finish_parameters: vec![FinishParameter::DegreesOfFreedom(ty)],
        finish,
        exact: false,
        idempotent: false,
        joins_commute: true,
        ranks_blocks: false,
        decided: None,
        in_one_pass: None,
    }
}

/// The first pass, which estimates the block's mean from a sample. Deviations are taken from that estimate.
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
        vec![sum.is_finite().select(sum * factor, sum.number(0.0))]
    });
    let add = Monoid { op: Binary::Add, ty }.stepping(input, |sum, x| x.cast(ty).fma(sum.number(1.0 / longest), sum));
    Pass { is_sampled: true, close, ..add }
}

/// Adds a deviation to a fold of (sum, squares).
fn step<'g>(fold: &[Expr<'g>], deviation: Expr<'g>) -> Vec<Expr<'g>> {
    vec![fold[0] + deviation, deviation.fma(deviation, fold[1])]
}

/// The (mean, residual, squares) of a block, from the fold of its deviations from `estimate`, each times `scale`.
fn moments<'g>(fold: &[Expr<'g>], estimate: Expr<'g>, count: Expr<'g>, scale: Expr<'g>) -> [Expr<'g>; 3] {
    let &[sum, squares] = fold else { unreachable!() };
    let error = sum / count;
    let mean = (estimate * scale + error) * scale.reciprocal_of_power_of_two();
    let squares = (-error).fma(sum, squares);
    let zero = squares.number(0.0);
    [mean, error - scaled_difference(mean, estimate, scale), squares.le(zero).select(zero, squares)]
}

/// `(a - b) * scale`, even where `a - b` overflows.
fn scaled_difference<'g>(a: Expr<'g>, b: Expr<'g>, scale: Expr<'g>) -> Expr<'g> {
    if scale.as_constant().is_some() { (a - b) * scale } else { a.fma(scale, -(b * scale)) }
}

/// With a `guard`, a block that is out of range yields the scale for its retry, and the estimate in place of its mean.
fn sum_deviations(input: Type, ty: Type, guard: Option<Guard>) -> Pass {
    Pass {
        identity: vec![Scalar::number(ty, -0.0); 2],
        context: vec![ty],
        position: None,
        is_sampled: false,
        scale_words: Vec::new(),
        step: Function::new(&[ty, ty, ty, input], |_, v| {
            let &[ref fold @ .., estimate, x] = v else { unreachable!() };
            step(fold, x.cast(ty) - estimate)
        }),
        join: pairwise(&[ty; 2], |a, b| vec![a[0] + b[0], a[1] + b[1]]),
        close: Function::new(&[ty; 4], |_, v| {
            let &[ref fold @ .., estimate, count] = v else { unreachable!() };
            let one = count.number(1.0);
            let [mean, residual, squares] = moments(fold, estimate, count, one);
            let scale = guard.map_or(one, |guard| guard.scale_for(fold[1], count, Some(estimate)));
            vec![count, scale.eq(one).select(mean, estimate), residual, squares, scale]
        }),
    }
}

fn sum_scaled_deviations(plain: &Pass) -> Pass {
    retry(
        plain,
        |fold, state, x| {
            let &[_, estimate, _, _, scale] = state else { unreachable!() };
            step(fold, scaled_difference(x.cast(scale.ty()), estimate, scale))
        },
        |fold, state, count| {
            let &[_, estimate, _, _, scale] = state else { unreachable!() };
            let [mean, residual, squares] = moments(fold, estimate, count, scale);
            vec![count, mean, residual, squares, scale]
        },
    )
}

/// Takes back a mean of finite values that has rounded to infinity.
pub(super) fn within_finite(mean: Expr<'_>) -> Expr<'_> {
    let largest = mean.pattern(mean.ty().largest_finite());
    mean.binary(Binary::Smaller, largest).binary(Binary::Larger, -largest)
}

fn merge<'g>(a: &[Expr<'g>], b: &[Expr<'g>], guard: Option<Guard>) -> Vec<Expr<'g>> {
    let (&[count_a, mean_a, residual_a, squares_a, scale_a], &[count_b, mean_b, residual_b, squares_b, scale_b]) =
        (a, b)
    else {
        unreachable!()
    };
    let (count, one) = (count_a + count_b, count_a.number(1.0));
    let weight = count_b / count;
    // Without a guard every scale is 1, and saying so here removes the scaling from the kernels.
    let [unit_a, unit_b] = [scale_a, scale_b].map(|scale| guard.map_or(one, |_| scale.reciprocal_of_power_of_two()));
    let difference_at = |scale: Expr<'g>| {
        scaled_difference(mean_b, mean_a, scale) + (residual_b * (scale * unit_b) - residual_a * (scale * unit_a))
    };
    let squares_at = |scale: Expr<'g>| {
        let within = rescaled(squares_a, scale * unit_a) + rescaled(squares_b, scale * unit_b);
        difference_at(scale).fma(difference_at(scale) * weight * count_a, within)
    };

    // Unlike `mean_a + difference * weight`, this keeps an infinite mean. It can round to infinity from finite ones.
    let mean = mean_b.fma(weight, mean_a * (one - weight));
    let mean = guard.map_or(mean, |_| difference_at(one).is_finite().select(within_finite(mean), mean));
    let scale = guard.map_or(one, |guard| guard.scale_for(squares_at(one), count, Some(mean)));
    let residual =
        residual_a * (scale * unit_a) + (difference_at(scale) * weight - scaled_difference(mean, mean_a, scale));
    let squares = squares_at(scale);

    // The identity must change no bit from either side: it pads on the right, and starts an outer run's lanes.
    let [a_is_empty, b_is_empty] = [count_a, count_b].map(|count| count.eq(count.number(0.0)));
    let keep = |word: usize, new| b_is_empty.select(a[word], a_is_empty.select(b[word], new));
    vec![count, keep(1, mean), keep(2, residual), keep(3, squares), keep(4, scale)]
}

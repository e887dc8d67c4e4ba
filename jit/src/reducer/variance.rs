//! Variance, by two passes over each block and Chan's formula between blocks.
//!
//! The state is (count, mean, residual, squares). The true mean is `mean + residual`: with one word, an offset of 1e6
//! would cost the difference between two blocks' means most of its digits. `squares` sums the squared deviations.

use super::{Fact, Monoid, Pass, Reducer, Signature, Total, pairwise};
use crate::scalar::{Binary, Expr, Function, Scalar, Type};
use foldsmith_balancer::BLOCK;

/// The variance, after the mean if `with_mean`.
pub fn variance(types: Signature, with_mean: bool) -> Reducer {
    let ty = types.accumulator();
    let finish = Function::new(&[ty; 5], |_, v| {
        let &[count, mean, residual, squares, freedom] = v else { unreachable!() };
        let is_finite = mean.abs().lt(mean.number(f64::INFINITY));
        let mean = is_finite.select(mean + residual, mean) + mean.number(0.0);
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
        ranks_blocks: false,
    }
}

/// Yields (mean, scale, -mean * scale). Both passes scale by powers of two, inside a multiply-add, so that a block of
/// huge equal values overflows neither in its sum nor in the square of the estimate's error.
fn estimate_mean(input: Type, ty: Type) -> Pass {
    let huge = 2f64.powi(if ty == Type::F32 { 60 } else { 500 });
    let add = Monoid { op: Binary::Add, ty };
    let close = Function::new(&[ty; 2], |_, v| {
        let mean = v[0] / v[1] * v[0].number(BLOCK as f64);
        let scale = mean.abs().gt(mean.number(huge)).select(mean.number(1.0 / huge), mean.number(1.0));
        vec![mean, scale, -mean * scale]
    });
    Pass { close, ..add.stepping(input, |sum, x| x.cast(ty).fma(sum.number(1.0 / BLOCK as f64), sum)) }
}

fn sum_deviations(input: Type, ty: Type) -> Pass {
    Pass {
        identity: vec![Scalar::number(ty, -0.0); 2],
        context: vec![ty; 3],
        position: None,
        step: Function::new(&[ty, ty, ty, ty, ty, input], |_, v| {
            let &[sum, squares, _, scale, shift, x] = v else { unreachable!() };
            let deviation = x.cast(ty).fma(scale, shift);
            vec![sum + deviation, deviation.fma(deviation, squares)]
        }),
        join: pairwise(&[ty; 2], |a, b| vec![a[0] + b[0], a[1] + b[1]]),
        close: Function::new(&[ty; 6], |_, v| {
            let &[sum, squares, mean, scale, _, count] = v else { unreachable!() };
            // squares - sum^2 / count, with the remainder of the division taken into account.
            let residual = sum / count;
            let remainder = (-residual).fma(count, sum);
            let squares = (-residual).fma(remainder, (-residual).fma(sum, squares));
            // Up to one underflow in each step is rounding error, and equal values must give exactly 0.
            let squares = squares.le(squares.pattern(BLOCK as u64)).select(squares.number(0.0), squares);
            let unscale = scale.number(1.0) / scale;
            vec![count, mean, residual * unscale, squares * unscale * unscale]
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

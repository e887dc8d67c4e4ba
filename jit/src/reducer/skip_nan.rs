//! Sums, means and variances of floats that skip NaN. Each is built on its plain twin, and has that twin's bits where
//! the data has no NaN.

use super::sum::{Summand, float_sum};
use super::variance::{self, Spread};
use super::{Factor, FinishParameter, Monoid, Pass, Reducer, ReducerTypes, pairwise};
use crate::scalar::{Binary, Expr, Function, Scalar, Type};

/// The sum of the elements that are not NaN.
pub fn sum(types: ReducerTypes) -> Reducer {
    let ty = types.accumulator();
    let without_nan = Function::new(&[types.input], |_, v| vec![zero_if_nan(v[0].cast(ty))]);
    float_sum(ty, ty, Summand::Value, |sum| sum.result(types.output)).after_map(&without_nan)
}

/// The mean of the elements that are not NaN.
pub fn mean(types: ReducerTypes) -> Reducer {
    let ty = types.accumulator();
    let counted = with_count(sum(ReducerTypes { output: ty, ..types }), types);
    let finish = Function::new(&[ty; 3], |_, v| {
        let &[sum, low, high] = v else { unreachable!() };
        vec![((sum + sum.number(0.0)) / (high + low)).result(types.output)]
    });
    Reducer { finish, ..counted }
}

/// The variance or the standard deviation of the elements that are not NaN.
pub fn variance(types: ReducerTypes, spread: Spread) -> Reducer {
    let (ty, plain) = (types.accumulator(), variance::variance(types, spread, false));
    let [sample, deviations, retries @ ..] = &plain.passes[..] else { unreachable!() };
    let mut passes = vec![sample.clone(), estimate_mean(types), sum_deviations(deviations, &plain.identity)];
    passes.extend(retries.iter().map(sum_scaled_deviations));
    let counted = with_count(Reducer { passes, ..plain.clone() }, types);

    let finish = Function::new(&[&counted.state_types()[..], &[Type::F64]].concat(), |graph, v| {
        let &[ref moments @ .., low, high, correction] = v else { unreachable!() };
        let freedom = degrees_of_freedom(high.cast(Type::F64) + low.cast(Type::F64), correction);
        plain.finish.call(graph, &[moments, &[freedom.cast(ty)]].concat())
    });
    Reducer { finish_parameters: vec![FinishParameter::Correction], finish, ..counted }
}

/// What [`FinishParameter::DegreesOfFreedom`] is, for a count that only the kernel knows.
fn degrees_of_freedom<'g>(count: Expr<'g>, correction: Expr<'g>) -> Expr<'g> {
    let has_freedom = count.gt(count.number(0.0)) & count.gt(correction);
    has_freedom.select(count - correction, count.number(f64::NAN))
}

fn zero_if_nan(x: Expr<'_>) -> Expr<'_> {
    x.ne(x).select(x.number(0.0), x)
}

fn one_unless_nan(x: Expr<'_>) -> Expr<'_> {
    x.ne(x).select(x.number(0.0), x.number(1.0))
}

/// Appends two words to the state of `reducer`, `low` and `high`, whose sum counts the elements that are not NaN.
///
/// One f32 would stop counting at 2^24. An i64 would halve the lanes of a vector, and a shard's words must have one
/// size. So `low` carries into `high` in steps of 2^23, which keeps both exact up to 2^47 elements.
fn with_count(reducer: Reducer, types: ReducerTypes) -> Reducer {
    let ty = types.accumulator();
    let add = Monoid { op: Binary::Add, ty };
    let pass = Pass {
        close: Function::new(&[ty], |_, v| vec![v[0], v[0].number(0.0)]),
        ..add.over(types.input, |x| one_unless_nan(x.cast(ty)))
    };
    let merge = pairwise(&[ty; 2], |a, b| {
        let (low, limit) = (a[0] + b[0], a[0].number(2f64.powi(ty.fraction_bits().into())));
        let carry = low.lt(limit).select(low.number(0.0), limit);
        vec![low - carry, a[1] + b[1] + carry]
    });
    let count = Reducer {
        identity: vec![Scalar::number(ty, 0.0); 2],
        merge,
        finish: Function::identity(&[ty; 2]),
        ..add.reducer(pass, |count| count)
    };
    Reducer::product(&[reducer, count].map(|reducer| Factor { reducer, words: vec![0] }), &[types.input])
}

/// Yields the estimate of a block's mean, and how many of its elements are not NaN.
///
/// A block without NaN keeps the estimate from its sample. In any other block the sample may be nothing but NaNs, so
/// the estimate is the mean of all numbers in the block. Scaled as it is added, their sum cannot overflow.
fn estimate_mean(types: ReducerTypes) -> Pass {
    let (ty, longest) = (types.accumulator(), foldsmith_balancer::BLOCK as f64);
    Pass {
        identity: vec![Scalar::number(ty, -0.0); 2],
        context: vec![ty],
        position: None,
        is_sampled: false,
        scale_words: Vec::new(),
        step: Function::new(&[ty, ty, ty, types.input], |_, v| {
            let &[sum, count, _, x] = v else { unreachable!() };
            let x = x.cast(ty);
            vec![zero_if_nan(x).fma(x.number(1.0 / longest), sum), count + one_unless_nan(x)]
        }),
        join: pairwise(&[ty; 2], |a, b| vec![a[0] + b[0], a[1] + b[1]]),
        close: Function::new(&[ty; 4], |_, v| {
            let &[sum, count, of_sample, len] = v else { unreachable!() };
            let mean = variance::within_finite(sum * (sum.number(longest) / count));
            let of_numbers = sum.is_finite().select(mean, sum.number(0.0));
            vec![count.eq(len).select(of_sample, of_numbers), count]
        }),
    }
}

/// The plain pass, with the count of [`estimate_mean`] in place of the block's length. A block of nothing but NaNs
/// yields the state `empty`.
fn sum_deviations(plain: &Pass, empty: &[Scalar]) -> Pass {
    let (ty, input) = (plain.context[0], plain.element_types()[0]);
    let step = Function::new(&[ty, ty, ty, ty, input], |graph, v| {
        let &[sum, squares, estimate, _, x] = v else { unreachable!() };
        unless_nan(x.cast(ty), &v[..2], plain.step.call(graph, &[sum, squares, estimate, x]))
    });
    let close = Function::new(&[ty; 5], |graph, v| {
        let (state, count) = (plain.close.call(graph, &v[..4]), v[3]);
        let is_empty = count.eq(count.number(0.0));
        empty.iter().zip(state).map(|(&none, word)| is_empty.select(graph.constant(none), word)).collect()
    });
    Pass { context: vec![ty; 2], step, close, ..plain.clone() }
}

/// The plain retry, with the count that the block's state holds in place of the block's length.
fn sum_scaled_deviations(plain: &Pass) -> Pass {
    let (ty, fold_words) = (plain.context[0], plain.identity.len());
    let step = Function::new(plain.step.parameters(), |graph, v| {
        unless_nan(v[v.len() - 1].cast(ty), &v[..fold_words], plain.step.call(graph, v))
    });
    let close = Function::new(plain.close.parameters(), |graph, v| {
        let count = v[fold_words];
        plain.close.call(graph, &[&v[..v.len() - 1], &[count]].concat())
    });
    Pass { step, close, ..plain.clone() }
}

/// The fold that has `stepped` over `x`, or the old `fold` if `x` is NaN.
fn unless_nan<'g>(x: Expr<'g>, fold: &[Expr<'g>], stepped: Vec<Expr<'g>>) -> Vec<Expr<'g>> {
    fold.iter().zip(stepped).map(|(&old, new)| x.ne(x).select(old, new)).collect()
}

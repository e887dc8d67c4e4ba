//! The Euclidean norm, and the sum of squares under an RMS norm. Each is right whenever its root is representable.

use super::range::{Guard, rescaled, retry};
use super::sum::{Summand, float_sum};
use super::{BlockInfo, Monoid, Pass, Reducer, ReducerTypes, pairwise};
use crate::scalar::Type::{self, F64, U64};
use crate::scalar::{Binary, Expr, Function, Scalar};

/// The bounds of a block's unit. Between them, its reciprocal is a normal number too.
const SMALLEST_UNIT: f64 = f64::MIN_POSITIVE;
const LARGEST_UNIT: f64 = 1.0 / f64::MIN_POSITIVE;

/// The square root of the sum of squares.
pub fn l2(types: ReducerTypes) -> Reducer {
    if types.input == F64 {
        return scaled_l2(types.output);
    }
    // The range of f64 holds any sum of squares of a narrower type.
    let accumulator = if types.squares_can_leave_range() { F64 } else { types.accumulator() };
    float_sum(types.input, accumulator, Summand::Square, |sum| sum.sqrt().result(types.output))
}

/// Three results, of the accumulator's type: the sum of squares of the elements times a [scale](super::range), that
/// scale, and its reciprocal. The state is (count, squares, scale).
pub fn scaled_squares(types: ReducerTypes) -> Reducer {
    let ty = types.accumulator();
    let plain = float_sum(types.input, ty, Summand::Square, |sum| sum);
    let Some(guard) = Guard::OverflowAndUnderflow.if_needed(types) else {
        let finish =
            Function::new(&[ty], |graph, v| vec![plain.finish.call(graph, v)[0], v[0].number(1.0), v[0].number(1.0)]);
        return Reducer { finish, ..plain };
    };
    let close = Function::new(&[ty; 2], |_, v| {
        let &[squares, count] = v else { unreachable!() };
        vec![count, squares, guard.scale_for(squares, count, None)]
    });
    let add_squares = Pass { close, ..plain.passes[0].clone() };
    let add_scaled_squares = retry(
        &add_squares,
        |fold, state, x| {
            let scaled = x.cast(ty) * state[2];
            vec![scaled.fma(scaled, fold[0])]
        },
        |fold, state, count| vec![count, fold[0], state[2]],
    );
    Reducer {
        passes: vec![add_squares, add_scaled_squares],
        block_info: vec![BlockInfo::Count(ty)],
        identity: [0.0, 0.0, 1.0].map(|word| Scalar::number(ty, word)).into(),
        merge: pairwise(&[ty; 3], |a, b| {
            let count = a[0] + b[0];
            let [unit_a, unit_b] = [a[2], b[2]].map(Expr::reciprocal_of_power_of_two);
            let squares_at = |scale| rescaled(a[1], unit_a * scale) + rescaled(b[1], unit_b * scale);
            let scale = guard.scale_for(squares_at(count.number(1.0)), count, None);
            vec![count, squares_at(scale), scale]
        }),
        finish: Function::new(&[ty; 3], |_, v| vec![v[1], v[2], v[2].reciprocal_of_power_of_two()]),
        ..plain
    }
}

/// Each block counts in its own unit, a power of two near its largest magnitude. The state is (unit, sum of squares).
fn scaled_l2(output: Type) -> Reducer {
    let find_unit = Pass {
        identity: vec![Scalar::number(F64, SMALLEST_UNIT)],
        context: Vec::new(),
        position: None,
        is_sampled: false,
        scale_words: Vec::new(),
        step: Function::new(&[F64; 2], |_, v| vec![v[1].abs().binary(Binary::Larger, v[0])]),
        join: pairwise(&[F64], |a, b| vec![a[0].binary(Binary::Larger, b[0])]),
        close: Function::new(&[F64], |_, v| {
            let bits = v[0].binary(Binary::Smaller, v[0].number(LARGEST_UNIT)).bitcast(U64);
            let unit = (bits & bits.pattern(F64.infinity())).bitcast(F64);
            vec![unit, unit.number(1.0) / unit]
        }),
    };
    let add = Monoid { op: Binary::Add, ty: F64 };
    let add_squares = Pass {
        identity: vec![add.identity()],
        context: vec![F64; 2],
        position: None,
        is_sampled: false,
        scale_words: Vec::new(),
        step: Function::new(&[F64; 4], |_, v| {
            let &[sum, _, reciprocal, x] = v else { unreachable!() };
            vec![(x * reciprocal).fma(x * reciprocal, sum)]
        }),
        join: add.join(),
        close: Function::new(&[F64; 3], |_, v| vec![v[1], v[0]]),
    };
    Reducer {
        passes: vec![find_unit, add_squares],
        block_info: Vec::new(),
        identity: vec![Scalar::number(F64, SMALLEST_UNIT), Scalar::number(F64, 0.0)],
        merge: pairwise(&[F64; 2], |a, b| {
            let unit = a[0].binary(Binary::Larger, b[0]);
            let [left, right] = [a, b].map(|side| {
                // The ratio cannot change a sum of 0, and the identity's is subnormal, which is slow.
                let ratio = side[1].eq(unit.number(0.0)).select(unit, side[0]) / unit;
                side[1] * (ratio * ratio)
            });
            vec![unit, left + right]
        }),
        finish_parameters: Vec::new(),
        finish: Function::new(&[F64; 2], |_, v| vec![(v[1].sqrt() * v[0]).result(output)]),
        exact: false,
        idempotent: false,
        joins_commute: true,
        ranks_blocks: false,
        decided: None,
        in_one_pass: None,
    }
}

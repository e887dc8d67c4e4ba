//! Keeps a sum of squares inside the range of its accumulator.
//!
//! Squares span twice the exponents of the elements, so their sum can overflow or underflow although its root is an
//! ordinary number. A block is first summed as it is. Only if that sum is out of range is the block *retried*, with
//! every term multiplied by a *scale*: one of two fixed powers of two, which between them cover all other cases. A
//! state holds its scale, and merges follow the same rule. So data in range costs no operation for each element, and
//! has the bits of the plain formula.

use super::{Pass, ReducerTypes};
use crate::scalar::{Expr, Function, Scalar, Type};

/// What a sum of squares is protected against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guard {
    /// Enough for a result that is itself a square, as a variance is: underflow costs it at most a subnormal ulp.
    Overflow,
    /// For a result that takes a root. Blocks of zeros are then retried too, since their sum looks like an underflow.
    OverflowAndUnderflow,
}

impl Guard {
    /// `None` where no square can leave the accumulator's range, as for f16 and for integers.
    pub(super) fn if_needed(self, types: ReducerTypes) -> Option<Self> {
        types.squares_can_leave_range().then_some(self)
    }

    /// The scale that brings into range a plain sum of `count` squares.
    ///
    /// If the squares are of deviations, `centre` is the value that they deviate from. Deviations from a large centre
    /// are either 0 or far from underflow, and scaling up could overflow that centre.
    pub(super) fn scale_for<'g>(self, squares: Expr<'g>, count: Expr<'g>, centre: Option<Expr<'g>>) -> Expr<'g> {
        let ty = squares.ty();
        let power = |quarters: i32| squares.number(2f64.powi(quarters * ty.max_exponent() / 4));
        let unless_small = squares.is_finite().select(power(0), power(-3));
        if self == Self::Overflow {
            return unless_small;
        }
        let is_small = squares.lt(count * squares.constant(Scalar::least_normal(ty)));
        let is_small = centre.iter().fold(is_small, |is_small, centre| is_small & centre.abs().lt(power(-1)));
        is_small.select(power(3), unless_small)
    }
}

/// A sum of squares whose terms are each multiplied by `ratio`. It multiplies twice, since `ratio * ratio` may be out
/// of range.
pub(super) fn rescaled<'g>(squares: Expr<'g>, ratio: Expr<'g>) -> Expr<'g> {
    squares * ratio * ratio
}

/// Builds the retry of `plain`, whose `close` yields a state that ends with its scale.
///
/// `step(fold, state, element)` takes in a scaled element, and `close(fold, state, count)` yields the scaled state.
pub(super) fn retry(
    plain: &Pass,
    step: impl for<'g> FnOnce(&[Expr<'g>], &[Expr<'g>], Expr<'g>) -> Vec<Expr<'g>>,
    close: impl for<'g> FnOnce(&[Expr<'g>], &[Expr<'g>], Expr<'g>) -> Vec<Expr<'g>>,
) -> Pass {
    let (fold, state) = (plain.fold_types(), plain.close.result_types());
    let (scale_word, count) = (state.len() - 1, fold[0]);
    let parameters = |last: Type| [&fold[..], &state, &[last]].concat();
    let step = Function::new(&parameters(plain.element_types()[0]), |_, v| {
        let (&element, v) = v.split_last().expect("the element comes last");
        step(&v[..fold.len()], &v[fold.len()..], element)
    });
    let close = Function::new(&parameters(count), |_, v| {
        let (&count, v) = v.split_last().expect("the count comes last");
        let (fold, state) = v.split_at(fold.len());
        let is_in_range = state[scale_word].eq(count.number(1.0));
        // A fold that was skipped may hold subnormals, which are slow on some cores.
        let fold: Vec<Expr> = fold.iter().map(|&word| is_in_range.select(word.number(0.0), word)).collect();
        let scaled = close(&fold, state, count);
        state.iter().zip(scaled).map(|(&plain, scaled)| is_in_range.select(plain, scaled)).collect()
    });
    Pass { context: state, scale_words: vec![scale_word], step, close, ..plain.clone() }
}

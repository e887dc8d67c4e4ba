//! Sums and means.

use super::{FinishParameter, Monoid, Reducer, ReducerTypes};
use crate::scalar::{Binary, Expr, Function, Type};

/// What each element adds to a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summand {
    /// `x`
    Value,
    /// `|x|`
    Magnitude,
    /// `x * x`
    Square,
}

/// The sum of a term of each element.
pub fn sum(types: ReducerTypes, term: Summand) -> Reducer {
    if types.output.is_float() {
        float_sum(types.input, types.accumulator(), term, |sum| sum.result(types.output))
    } else {
        integer_sum(types.input, term, |sum| sum.cast(types.output))
    }
}

/// The sum of the products of an element's two words. Both have the type `ty`: `F32`, `F64`, or an integer of 64 bits.
pub fn dot(ty: Type) -> Reducer {
    let mut reducer = sum(ReducerTypes { input: ty, output: ty }, Summand::Value);
    reducer.passes[0].step =
        Function::new(&[ty; 3], |_, v| vec![if ty.is_float() { v[1].fma(v[2], v[0]) } else { v[0] + v[1] * v[2] }]);
    reducer
}

/// The sum, divided by the number of elements.
pub fn mean(types: ReducerTypes) -> Reducer {
    let accumulator = types.accumulator();
    // Narrow integers add up exactly either way, and much faster as integers.
    let sum = if !types.input.is_float() && types.input.size() <= 2 {
        integer_sum(types.input, Summand::Value, |sum| sum.cast(accumulator))
    } else {
        float_sum(types.input, accumulator, Summand::Value, |sum| sum)
    };
    let finish = Function::new(&[sum.identity[0].ty, accumulator], |graph, v| {
        vec![(sum.finish.call(graph, &v[..1])[0] / v[1]).result(types.output)]
    });
    Reducer { finish_parameters: vec![FinishParameter::Count(accumulator)], finish, ..sum }
}

pub(super) fn float_sum(
    input: Type,
    ty: Type,
    term: Summand,
    finish: impl for<'g> FnOnce(Expr<'g>) -> Expr<'g>,
) -> Reducer {
    let add = Monoid { op: Binary::Add, ty };
    let pass = add.stepping(input, |sum, x| match (term, x.cast(ty)) {
        (Summand::Value, x) => sum + x,
        (Summand::Magnitude, x) => sum + x.abs(),
        (Summand::Square, x) => x.fma(x, sum),
    });
    // Adding +0 turns a sum of -0 into +0.
    add.reducer(pass, |sum| finish(sum + sum.number(0.0)))
}

fn integer_sum(input: Type, term: Summand, finish: impl for<'g> FnOnce(Expr<'g>) -> Expr<'g>) -> Reducer {
    let term_size = if term == Summand::Square { 2 * input.size() } else { input.size() };
    // A block of 16-bit terms cannot overflow 32 bits, of which a vector holds twice as many.
    let block_type = Type::integer(if term_size <= 2 { 4 } else { 8 }, input.is_signed());
    let mut pass = Monoid { op: Binary::Add, ty: block_type }.over(input, |x| match term {
        Summand::Magnitude if input.is_signed() => x.abs().bitcast(input.unsigned()).cast(block_type),
        Summand::Value | Summand::Magnitude => x.cast(block_type),
        Summand::Square => {
            let x = x.cast(Type::integer(term_size.clamp(4, 8), input.is_signed()));
            (x * x).cast(block_type)
        }
    });
    let ty = Type::integer(8, input.is_signed());
    pass.close = Function::new(&[block_type], |_, v| vec![v[0].cast(ty)]);
    Monoid { op: Binary::Add, ty }.reducer(pass, finish)
}

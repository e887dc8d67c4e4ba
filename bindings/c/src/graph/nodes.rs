//! Inputs, numbers, functions and built-in reductions.

use foldsmith::Expr;

use super::function::{Function, apply};
use super::{ExprId, FOLDSMITH_NONE, Graph, build};
use crate::arguments::{MAX_TENSORS, fitting};
use crate::dtype::{DataType, real};
use crate::layout::Layout;
use crate::op::{OpCode, op_of};
use crate::status::{Result, ensure};
use crate::tensor::{Tensor, View};

fn declare(graph: &Graph, layout: Layout) -> Result<Expr> {
    real(layout.view.dtype)?;
    let inputs = &mut graph.contents().inputs;
    ensure!(inputs.len() < MAX_TENSORS, FOLDSMITH_ERROR_ARGUMENT, "the graph has more inputs than any kernel takes");
    let position = inputs.iter().filter(|earlier| earlier.is_scalar == layout.is_scalar).count();
    let expr = if layout.is_scalar { Expr::scalar(position) } else { Expr::input(position) };
    inputs.push(layout);
    Ok(expr)
}

/// Adds a call's next input, and returns its element. Inputs broadcast as in NumPy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_expr_input(graph: Option<&Graph>, layout: Option<&Tensor>) -> ExprId {
    // SAFETY: the rule for pointers.
    build(graph, |graph| declare(graph, unsafe { View::of(layout, "layout") }?.into()))
}

/// Adds a call's next input as a number: a tensor of rank 0 on the host, which is read during the call.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_scalar(graph: Option<&Graph>, dtype: DataType) -> ExprId {
    build(graph, |graph| declare(graph, Layout::scalar(dtype)))
}

/// A constant, which takes the type of a float that it meets.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_float(graph: Option<&Graph>, value: f64) -> ExprId {
    build(graph, |_| Ok(value.into()))
}

/// A constant, which takes the type of an integer or a float that it meets.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_integer(graph: Option<&Graph>, value: i64) -> ExprId {
    build(graph, |_| Ok(value.into()))
}

/// The element's row-major index among the reduced axes.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_index(graph: Option<&Graph>) -> ExprId {
    build(graph, |_| Ok(Expr::index()))
}

/// The element's index along one axis. A negative one counts from the end.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_index_along(graph: Option<&Graph>, axis: i64) -> ExprId {
    build(graph, |_| fitting(axis, "an axis").map(Expr::index_along))
}

/// The number of elements of each result.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_count(graph: Option<&Graph>) -> ExprId {
    build(graph, |_| Ok(Expr::count()))
}

/// A function's value. The operands that it does not have are `FOLDSMITH_NONE`.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_apply(
    graph: Option<&Graph>,
    function: Function,
    a: ExprId,
    b: ExprId,
    c: ExprId,
) -> ExprId {
    let operands = [a, b, c];
    let count = operands.iter().rposition(|&id| id != FOLDSMITH_NONE).map_or(0, |last| last + 1);
    build(graph, |graph| apply(function, &graph.all(&operands[..count])?))
}

/// Floats round once, integers wrap, and a float becomes an integer towards zero, saturating, with 0 for NaN.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_cast(graph: Option<&Graph>, x: ExprId, dtype: DataType) -> ExprId {
    build(graph, |graph| Ok(graph.get(x)?.cast(real(dtype)?)))
}

/// The reduction of `x`, as a `dtype`. For 0 that is the reducer's default, but f32 in place of a narrower float.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_reduce(graph: Option<&Graph>, op: OpCode, x: ExprId, dtype: DataType) -> ExprId {
    build(graph, |graph| {
        let (x, op) = (graph.get(x)?, op_of(op)?);
        let spread = op.name().trim_start_matches("mean_");
        ensure!(
            op.results() == 1,
            FOLDSMITH_ERROR_ARGUMENT,
            "{op} has two results, which foldsmith_expr_{spread} gives"
        );
        Ok(if dtype == 0 { x.reduce(op) } else { x.reduce_as(op, real(dtype)?) })
    })
}

/// Each row's sum of `a * b`, with the step `fma(a, b, sum)`. Floats give an f32, or an f64 if either is one.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_dot(graph: Option<&Graph>, a: ExprId, b: ExprId) -> ExprId {
    build(graph, |graph| Ok(graph.get(a)?.dot(graph.get(b)?)))
}

/// The value of `x` at `position`, an integer for each row. If one is out of range, a call on host memory fails with
/// `FOLDSMITH_ERROR_ARGUMENT` and writes nothing. A call on CUDA memory gives that row NaN, cast to the type of `x`.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_at(graph: Option<&Graph>, x: ExprId, position: ExprId) -> ExprId {
    build(graph, |graph| Ok(graph.get(x)?.at(graph.get(position)?)))
}

/// The variance of `x`, with `correction` taken off the count. Unless `mean` is NULL, it gets the mean.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_var(
    graph: Option<&Graph>,
    x: ExprId,
    correction: f64,
    mean: Option<&mut ExprId>,
) -> ExprId {
    build(graph, |graph| {
        let [average, variance] = graph.get(x)?.mean_var(correction);
        graph.hand_out(mean, average).map(|()| variance)
    })
}

/// As `foldsmith_expr_var`, for the standard deviation.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_std(
    graph: Option<&Graph>,
    x: ExprId,
    correction: f64,
    mean: Option<&mut ExprId>,
) -> ExprId {
    build(graph, |graph| {
        let [average, deviation] = graph.get(x)?.mean_std(correction);
        graph.hand_out(mean, average).map(|()| deviation)
    })
}

/// The sum of `exp(x - m)`, where `m` is the row's maximum, from one pass. It is meaningless unless `m` is finite. Unless
/// `maximum` is NULL, it gets `m`.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_sum_exp(graph: Option<&Graph>, x: ExprId, maximum: Option<&mut ExprId>) -> ExprId {
    build(graph, |graph| {
        let [largest, sum] = graph.get(x)?.max_and_sum_exp();
        graph.hand_out(maximum, largest).map(|()| sum)
    })
}

/// The variance of those `x` that are not NaN, with `correction` taken off their count.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_nanvar(graph: Option<&Graph>, x: ExprId, correction: f64) -> ExprId {
    build(graph, |graph| Ok(graph.get(x)?.nanvar(correction)))
}

/// As `foldsmith_expr_nanvar`, for the standard deviation.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_nanstd(graph: Option<&Graph>, x: ExprId, correction: f64) -> ExprId {
    build(graph, |graph| Ok(graph.get(x)?.nanstd(correction)))
}

//! The gradients of the reductions, softmax and the norms. In each, `upstream` is the gradient with respect to the
//! forward pass's output.

use foldsmith::{NormGradient, ReductionGradient, Softmax};

use super::{ExprId, FOLDSMITH_SOFTMAX_LOG, Graph, build};
use crate::op::{OpCode, op_of};
use crate::status::ensure;

/// The norm's `mean` and `rstd` did not depend on `x`, as in `foldsmith_expr_norm_with_statistics`.
pub const FOLDSMITH_NORM_GIVEN_STATISTICS: u32 = 1;

/// The gradient with respect to `x` of its reduction, to be written. `upstream` is that with respect to each row's
/// result. `result` is what the forward pass stored, or `FOLDSMITH_NONE` to compute it again. `correction` is that of a
/// variance or a standard deviation. For argmin and argmax, it is the gradient of the value that they find.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_reduce_gradient(
    graph: Option<&Graph>,
    op: OpCode,
    x: ExprId,
    upstream: ExprId,
    result: ExprId,
    correction: f64,
) -> ExprId {
    build(graph, |graph| {
        let gradient = ReductionGradient::new(op_of(op)?, graph.get(x)?, graph.get(upstream)?).correction(correction);
        Ok(graph.optional(result)?.into_iter().fold(gradient, ReductionGradient::result).input())
    })
}

/// The gradient with respect to the logits of a softmax, to be written, given its `output` and `upstream`, the gradient
/// with respect to that. `flags` is `FOLDSMITH_SOFTMAX_LOG` if the output holds logarithms, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_softmax_gradient(
    graph: Option<&Graph>,
    output: ExprId,
    upstream: ExprId,
    flags: u32,
) -> ExprId {
    build(graph, |graph| {
        let unknown = flags & !FOLDSMITH_SOFTMAX_LOG;
        ensure!(unknown == 0, FOLDSMITH_ERROR_ARGUMENT, "the gradient of softmax has no flags {unknown:#x}");
        let gradient = if flags == 0 { Softmax::gradient } else { Softmax::gradient_of_logarithms };
        Ok(gradient(graph.get(output)?, graph.get(upstream)?))
    })
}

/// The gradient with respect to `x` of a norm, to be written. `upstream` is that with respect to the norm's output.
/// `mean` is `FOLDSMITH_NONE` for an RMS norm, and `weight` may be. `flags` is 0 or `FOLDSMITH_NORM_GIVEN_STATISTICS`.
///
/// Unless `weight_terms` is NULL, it gets what each element adds to the weight's gradient. Sum those over the axes
/// along which the weight repeats, and likewise `upstream` for the bias's gradient.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_norm_gradient(
    graph: Option<&Graph>,
    x: ExprId,
    upstream: ExprId,
    mean: ExprId,
    rstd: ExprId,
    weight: ExprId,
    flags: u32,
    weight_terms: Option<&mut ExprId>,
) -> ExprId {
    build(graph, |graph| {
        let unknown = flags & !FOLDSMITH_NORM_GIVEN_STATISTICS;
        ensure!(unknown == 0, FOLDSMITH_ERROR_ARGUMENT, "the gradient of a norm has no flags {unknown:#x}");
        let (x, upstream, rstd) = (graph.get(x)?, graph.get(upstream)?, graph.get(rstd)?);
        let gradient = match graph.optional(mean)? {
            _ if flags != 0 => NormGradient::with_statistics(x, upstream, graph.get(mean)?, rstd),
            Some(mean) => NormGradient::layer(x, upstream, mean, rstd),
            None => NormGradient::rms(x, upstream, rstd),
        };
        let gradient = graph.optional(weight)?.into_iter().fold(gradient, NormGradient::weight);
        graph.hand_out(weight_terms, gradient.weight_terms())?;
        Ok(gradient.input())
    })
}

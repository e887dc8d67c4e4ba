//! Softmax and the norms.

use foldsmith::{Expr, Norm, Softmax};

use super::{ExprId, FOLDSMITH_NONE, Graph, build};
use crate::arguments::numbered;
use crate::status::{Result, ensure};

/// The logarithms of the probabilities.
pub const FOLDSMITH_SOFTMAX_LOG: u32 = 1;
/// A row with nothing above -inf has probabilities of 0, not NaN.
pub const FOLDSMITH_SOFTMAX_ZEROS_IF_MASKED: u32 = 2;

/// A `FOLDSMITH_NORM_*`.
pub type NormKind = i32;

/// `x / sqrt(mean(x * x) + epsilon)`
pub const FOLDSMITH_NORM_RMS: NormKind = 1;
/// `(x - mean(x)) / sqrt(var(x) + epsilon)`. The reduced axes decide whether it is a layer, group or batch norm.
pub const FOLDSMITH_NORM_LAYER: NormKind = 2;

type Normalise = fn(Expr, Expr) -> Norm;

/// Softmax over the reduced axes, to be written. It leaves out the elements where the bool `keeps` is false, unless
/// that is `FOLDSMITH_NONE`. `flags` is 0, or some `FOLDSMITH_SOFTMAX_*` joined with `|`.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_softmax(graph: Option<&Graph>, logits: ExprId, keeps: ExprId, flags: u32) -> ExprId {
    foldsmith_expr_softmax_window(graph, logits, keeps, FOLDSMITH_NONE, FOLDSMITH_NONE, flags)
}

/// The same over the `lengths` elements of each row from `starts` on, which get the bits that they would have without
/// the others. Those are not read. Both are an integer for each row, or `FOLDSMITH_NONE`.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_softmax_window(
    graph: Option<&Graph>,
    logits: ExprId,
    keeps: ExprId,
    starts: ExprId,
    lengths: ExprId,
    flags: u32,
) -> ExprId {
    build(graph, |graph| {
        let unknown = flags & !(FOLDSMITH_SOFTMAX_LOG | FOLDSMITH_SOFTMAX_ZEROS_IF_MASKED);
        ensure!(unknown == 0, FOLDSMITH_ERROR_ARGUMENT, "softmax has no flags {unknown:#x}");
        let softmax = Softmax::new(graph.get(logits)?).zeros_if_masked(flags & FOLDSMITH_SOFTMAX_ZEROS_IF_MASKED != 0);
        let softmax = graph.optional(keeps)?.into_iter().fold(softmax, Softmax::mask);
        let softmax = graph.optional(starts)?.into_iter().fold(softmax, Softmax::starts);
        let softmax = graph.optional(lengths)?.into_iter().fold(softmax, Softmax::lengths);
        Ok(if flags & FOLDSMITH_SOFTMAX_LOG != 0 { softmax.logarithms() } else { softmax.probabilities() })
    })
}

/// `x` normalised over the reduced axes, times `weight`, plus `bias`, to be written. Those two may be `FOLDSMITH_NONE`.
/// Unless they are NULL, `mean` and `rstd` get each row's mean and the factor that normalises it.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_norm(
    graph: Option<&Graph>,
    kind: NormKind,
    x: ExprId,
    epsilon: ExprId,
    weight: ExprId,
    bias: ExprId,
    mean: Option<&mut ExprId>,
    rstd: Option<&mut ExprId>,
) -> ExprId {
    build(graph, |graph| {
        let kinds: [(NormKind, Normalise); 2] = [(FOLDSMITH_NORM_RMS, Norm::rms), (FOLDSMITH_NORM_LAYER, Norm::layer)];
        let norm = numbered(&kinds, kind.into(), "norm")?(graph.get(x)?, graph.get(epsilon)?);
        graph.hand_out(mean, norm.mean())?;
        graph.hand_out(rstd, norm.rstd())?;
        affine_output(graph, norm, weight, bias)
    })
}

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, to be written: a batch norm in evaluation. `weight` and
/// `bias` may be `FOLDSMITH_NONE`. Unless `rstd` is NULL, it gets the factor that normalises each row.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_norm_with_statistics(
    graph: Option<&Graph>,
    x: ExprId,
    mean: ExprId,
    variance: ExprId,
    epsilon: ExprId,
    weight: ExprId,
    bias: ExprId,
    rstd: Option<&mut ExprId>,
) -> ExprId {
    build(graph, |graph| {
        let norm = Norm::with_statistics(graph.get(x)?, graph.get(mean)?, graph.get(variance)?, graph.get(epsilon)?);
        graph.hand_out(rstd, norm.rstd())?;
        affine_output(graph, norm, weight, bias)
    })
}

/// A batch norm's next running variance, from the earlier `mean` and `variance` and the batch `x`. Unless `next_mean`
/// is NULL, it gets the next running mean. Beside a `FOLDSMITH_NORM_LAYER` of the same `x`, they add no reduction.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_running_variance(
    graph: Option<&Graph>,
    x: ExprId,
    mean: ExprId,
    variance: ExprId,
    momentum: ExprId,
    next_mean: Option<&mut ExprId>,
) -> ExprId {
    build(graph, |graph| {
        let earlier = [graph.get(mean)?, graph.get(variance)?];
        let [mean, variance] = Norm::layer(graph.get(x)?, 0.0).running_statistics(earlier, graph.get(momentum)?);
        graph.hand_out(next_mean, mean).map(|()| variance)
    })
}

fn affine_output(graph: &Graph, norm: Norm, weight: ExprId, bias: ExprId) -> Result<Expr> {
    let norm = graph.optional(weight)?.into_iter().fold(norm, Norm::weight);
    Ok(graph.optional(bias)?.into_iter().fold(norm, Norm::bias).output())
}

//! Softmax and the norms.

use foldsmith::{Expr, Norm, Softmax};

use super::{ExprId, Graph, build};
use crate::arguments::numbered;
use crate::status::ensure;

/// The logarithms of the probabilities.
pub const FOLDSMITH_SOFTMAX_LOG: u32 = 1;
/// A row with nothing above -inf has probabilities of 0, not NaN.
pub const FOLDSMITH_SOFTMAX_ZEROS_IF_MASKED: u32 = 2;

/// A `FOLDSMITH_NORM_*`.
pub type NormKind = i32;

/// `x / sqrt(mean(x * x) + epsilon)`
pub const FOLDSMITH_NORM_RMS: NormKind = 1;
/// `(x - mean(x)) / sqrt(var(x) + epsilon)`
pub const FOLDSMITH_NORM_LAYER: NormKind = 2;

type Normalise = fn(Expr, Expr) -> Norm;

/// Softmax over the reduced axes, to be written. It leaves out the elements where the bool `keeps` is false, unless
/// that is `FOLDSMITH_NONE`. `flags` is 0, or some `FOLDSMITH_SOFTMAX_*` joined with `|`.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_softmax(graph: Option<&Graph>, logits: ExprId, keeps: ExprId, flags: u32) -> ExprId {
    build(graph, |graph| {
        let unknown = flags & !(FOLDSMITH_SOFTMAX_LOG | FOLDSMITH_SOFTMAX_ZEROS_IF_MASKED);
        ensure!(unknown == 0, FOLDSMITH_ERROR_ARGUMENT, "softmax has no flags {unknown:#x}");
        let softmax = Softmax::new(graph.get(logits)?).zeros_if_masked(flags & FOLDSMITH_SOFTMAX_ZEROS_IF_MASKED != 0);
        let softmax = graph.optional(keeps)?.into_iter().fold(softmax, Softmax::mask);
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
        let norm = graph.optional(weight)?.into_iter().fold(norm, Norm::weight);
        let norm = graph.optional(bias)?.into_iter().fold(norm, Norm::bias);
        graph.hand_out(mean, norm.mean())?;
        graph.hand_out(rstd, norm.rstd())?;
        Ok(norm.output())
    })
}

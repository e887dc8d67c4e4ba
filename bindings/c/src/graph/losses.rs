//! The cross-entropy loss and its gradient.

use foldsmith::{CrossEntropy, Expr};

use super::{ExprId, Graph, build};
use crate::arguments::required;
use crate::status::Result;

/// The operands of a cross-entropy whose classes lie along the reduced axes. All but the first two may be
/// `FOLDSMITH_NONE`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Loss {
    /// The scores of the classes, before any softmax.
    pub logits: ExprId,
    /// An integer for each row. One that is neither a class nor ignored is an error, as for `foldsmith_expr_at`.
    pub target: ExprId,
    /// Rows with this target have a loss, a weight and a gradient of 0.
    pub ignore_index: ExprId,
    /// A factor for each class's term of the loss.
    pub class_weights: ExprId,
    /// The weight of each row's target, if it is at hand. Only label smoothing then reads `class_weights`.
    pub target_weight: ExprId,
    /// The share, from 0 to 1, that is taken from the target and spread over all classes.
    pub label_smoothing: ExprId,
}

/// What a cross-entropy gives for each row besides its loss.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct LossParts {
    /// The logarithm of the target's probability, with the bits that `FOLDSMITH_SOFTMAX_LOG` gives there.
    pub log_probability: ExprId,
    /// The row's weight. The mean loss is the sum of the losses over the sum of these.
    pub weight: ExprId,
    /// Whether the target is a class or is ignored. As a result, it lets a CUDA kernel report bad targets.
    pub is_target_valid: ExprId,
    /// The first of the two values that the gradient needs.
    pub maximum: ExprId,
    /// The second of those.
    pub factor: ExprId,
}

fn cross_entropy(graph: &Graph, loss: Option<&Loss>) -> Result<CrossEntropy> {
    type Setter = fn(CrossEntropy, Expr) -> CrossEntropy;
    let loss = required(loss, "loss")?;
    let options: [(ExprId, Setter); 4] = [
        (loss.ignore_index, CrossEntropy::ignore_index),
        (loss.class_weights, CrossEntropy::class_weights),
        (loss.target_weight, CrossEntropy::target_weight),
        (loss.label_smoothing, CrossEntropy::label_smoothing),
    ];
    let plain = CrossEntropy::new(graph.get(loss.logits)?, graph.get(loss.target)?);
    options.into_iter().try_fold(plain, |entropy, (id, set)| Ok(graph.optional(id)?.into_iter().fold(entropy, set)))
}

/// Each row's cross-entropy loss, from one read of the logits. Unless `parts` is NULL, it is filled in.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_cross_entropy(
    graph: Option<&Graph>,
    loss: Option<&Loss>,
    parts: Option<&mut LossParts>,
) -> ExprId {
    build(graph, |graph| {
        let entropy = cross_entropy(graph, loss)?;
        if let Some(parts) = parts {
            let [maximum, factor] = entropy.statistics();
            *parts = LossParts {
                log_probability: graph.add(entropy.log_probability())?,
                weight: graph.add(entropy.weight())?,
                is_target_valid: graph.add(entropy.is_target_valid())?,
                maximum: graph.add(maximum)?,
                factor: graph.add(factor)?,
            };
        }
        Ok(entropy.loss())
    })
}

/// The gradient with respect to the logits, to be written. `upstream` is that with respect to each row's loss.
/// `maximum` and `factor` are the parts of that name, or inputs that hold what the forward pass stored for them.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_expr_cross_entropy_gradient(
    graph: Option<&Graph>,
    loss: Option<&Loss>,
    upstream: ExprId,
    maximum: ExprId,
    factor: ExprId,
) -> ExprId {
    build(graph, |graph| {
        Ok(cross_entropy(graph, loss)?.gradient(graph.get(upstream)?, [graph.get(maximum)?, graph.get(factor)?]))
    })
}

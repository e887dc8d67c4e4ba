//! The passes that fold a block position by position, without a second look at any element.

use foldsmith_jit::reducer::{Pass, Reducer};
use foldsmith_jit::scalar::{Function, Scalar};

/// What a set of lanes folds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Folded {
    /// The elements at the start of a block that a variance takes its estimate of the mean from.
    Sample,
    /// A block of elements.
    Elements,
    /// A block of the states of inner runs.
    States,
}

impl Folded {
    /// `reducer` must be one that [keeps lanes](super::words::TypedOp::lane_words).
    pub(super) fn pass(self, reducer: &Reducer) -> Pass {
        let after_sample = &reducer.passes[usize::from(reducer.passes[0].is_sampled)..];
        match (self, after_sample) {
            (Self::Sample, _) => reducer.passes[0].clone(),
            (Self::States, _) => reducer.over_states().passes.remove(0),
            (Self::Elements, [only]) => only.clone(),
            (Self::Elements, [plain, retry]) if retry.is_retry() => with_retries(plain, retry),
            (Self::Elements, _) => unreachable!("this reducer needs all elements of a block at once"),
        }
    }
}

/// One pass that gives the state of `plain` followed by `retry`.
///
/// The scale of a retry is known only when the block ends, but it is one of at most two. So the fold is that of `plain`,
/// followed by that of `retry` at each of those scales, and closing picks the one that the block turned out to need.
fn with_retries(plain: &Pass, retry: &Pass) -> Pass {
    let (words, scale_word) = (plain.identity.len(), retry.scale_words[0]);
    let ty = plain.identity[0].ty;
    let number = |value| Scalar::number(ty, value);

    // Closing a fold that has overflowed, or one that has underflowed, yields the context of the retry for that case.
    let is_retried = |&sum: &f64| {
        let arguments = [vec![number(sum); words], vec![number(0.0); plain.context.len()], vec![number(1.0)]];
        plain.close.evaluate(&arguments.concat())[scale_word] != number(1.0)
    };
    let out_of_range: Vec<f64> = [f64::INFINITY, 0.0].into_iter().filter(is_retried).collect();
    let context_of_retry = |sum: f64| {
        Function::new(&plain.context, |graph, context| {
            let fold = vec![graph.constant(number(sum)); words];
            plain.close.call(graph, &[&fold, context, &[graph.constant(number(1.0))]].concat())
        })
    };
    let retry_contexts: Vec<Function> = out_of_range.into_iter().map(context_of_retry).collect();

    let identity = plain.identity.repeat(1 + retry_contexts.len());
    let fold_types = vec![ty; identity.len()];
    let step = Function::new(&[&fold_types, &plain.context, plain.element_types()].concat(), |graph, values| {
        let (folds, rest) = values.split_at(identity.len());
        let (context, element) = rest.split_at(plain.context.len());
        let mut stepped = plain.step.call(graph, &[&folds[..words], context, element].concat());
        for (fold, retry_context) in folds[words..].chunks(words).zip(&retry_contexts) {
            stepped.extend(retry.step.call(graph, &[fold, &retry_context.call(graph, context), element].concat()));
        }
        stepped
    });
    let join = Function::new(&fold_types.repeat(2), |graph, both| {
        let (lower, upper) = both.split_at(identity.len());
        let pairs = lower.chunks(words).zip(upper.chunks(words));
        pairs.flat_map(|(lower, upper)| plain.join.call(graph, &[lower, upper].concat())).collect()
    });
    let close = Function::new(&[&fold_types[..], &plain.context, &[ty]].concat(), |graph, values| {
        let (folds, rest) = values.split_at(identity.len());
        let (context, count) = rest.split_at(plain.context.len());
        let state = plain.close.call(graph, &[&folds[..words], context, count].concat());
        let mut needed = folds[..words].to_vec();
        for (fold, retry_context) in folds[words..].chunks(words).zip(&retry_contexts) {
            let has_this_scale = state[scale_word].eq(retry_context.call(graph, context)[scale_word]);
            needed = fold.iter().zip(needed).map(|(&this, other)| has_this_scale.select(this, other)).collect();
        }
        retry.close.call(graph, &[&needed, &state, count].concat())
    });
    Pass { identity, step, join, close, ..plain.clone() }
}

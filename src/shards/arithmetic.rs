//! The functions that are applied to stored states and lanes, result by result.

use foldsmith_jit::reducer::{BlockInfo, FinishParameter, product};
use foldsmith_jit::scalar::{Function, Scalar};

use super::map::MapDefinition;
use super::passes::Folded;
use super::words::{Codec, TypedOp, canonical};
use crate::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arithmetic {
    /// `(earlier state, later state) -> state`
    Merge,
    /// `(state, finish_parameters) -> results`
    Finish,
    /// `(state in version 1 of the format) -> state`
    Migrate,
    /// `() -> lane`
    Start(Folded),
    /// `(lane, context, element) -> lane`
    Step(Folded),
    /// `(lower lane, upper lane) -> lane`
    Join(Folded),
    /// `(lane, context, count) ->` the block's state or, for a sample, the context that it yields.
    Close(Folded),
}

impl Arithmetic {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::Finish => "finish",
            Self::Migrate => "migrate",
            Self::Start(_) => "start",
            Self::Step(_) => "step",
            Self::Join(_) => "join",
            Self::Close(_) => "close",
        }
    }

    pub(super) fn definition(self, typed: TypedOp) -> MapDefinition {
        let (Codec { reducer, store, load }, words) = (typed.codec(), typed.state().count);
        let stored = |function: &Function| {
            Function::new(function.parameters(), |graph, values| canonical(typed.op, &function.call(graph, values)))
        };
        let (function, input_words, finish_parameters) = match self {
            Self::Merge => {
                let merge = Function::new(&load.parameters().repeat(2), |graph, both| {
                    let loaded: Vec<_> = both.chunks(words).flat_map(|side| load.call(graph, side)).collect();
                    store.call(graph, &reducer.merge.call(graph, &loaded))
                });
                (merge, vec![words; 2], Vec::new())
            }
            Self::Finish => (reducer.finishing(&load), vec![words], reducer.finish_parameters),
            Self::Migrate => {
                let (types, old_words) = (reducer.state_types(), typed.state_words_in_version_1());
                // The words that were added start as the identity's: an exponent of 0, or a scale of 1.
                let migrate = Function::new(&types[..old_words], |graph, old| {
                    let added = reducer.identity[old_words..].iter().map(|&word| graph.constant(word));
                    let state: Vec<_> = old.iter().copied().chain(added).collect();
                    if typed.op == Op::Prod { product::normalising(&types).call(graph, &state) } else { state }
                });
                (stored(&migrate), vec![old_words], Vec::new())
            }
            Self::Start(folded) => (constant(&folded.pass(&reducer).identity), Vec::new(), Vec::new()),
            Self::Step(folded) => {
                let pass = folded.pass(&reducer);
                (
                    stored(&pass.step),
                    vec![pass.identity.len(), pass.context.len(), pass.element_types().len()],
                    Vec::new(),
                )
            }
            Self::Join(folded) => {
                let pass = folded.pass(&reducer);
                (pass.join, vec![pass.identity.len(); 2], Vec::new())
            }
            Self::Close(folded) => {
                let pass = folded.pass(&reducer);
                let block_info = if folded == Folded::States { &[] } else { &reducer.block_info[..] };
                let count = |fact: &BlockInfo| match *fact {
                    BlockInfo::Count(ty) => FinishParameter::Count(ty),
                    _ => unreachable!("only exact reducers ask for indices"),
                };
                (
                    stored(&pass.close),
                    vec![pass.identity.len(), pass.context.len()],
                    block_info.iter().map(count).collect(),
                )
            }
        };
        MapDefinition { function, input_words, finish_parameters }
    }
}

fn constant(values: &[Scalar]) -> Function {
    Function::new(&[], |graph, _| values.iter().map(|&value| graph.constant(value)).collect())
}

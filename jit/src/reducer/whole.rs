//! Composes a reducer's parts into single functions, for loops that do several steps at once.

use foldsmith_balancer::LANES;

use super::{BlockInfo, Reducer, constants, looked_at};
use crate::scalar::{Expr, Function, Graph, Scalar, Type};

impl Reducer {
    /// `elements -> state` for a block of exactly `count` elements, with the documented bits. For a reducer that yields
    /// indices, the first element's index and the step to the next are two further parameters.
    pub fn block(&self, count: usize) -> Function {
        let element_types = self.passes[0].element_types();
        let indices = if self.block_info.contains(&BlockInfo::FirstIndex) { &[Type::I64; 2][..] } else { &[] };
        Function::new(&[&element_types.repeat(count), indices].concat(), |graph, arguments| {
            let (elements, indices) = arguments.split_at(count * element_types.len());
            let value_of = |fact: &BlockInfo| match *fact {
                BlockInfo::Count(ty) => graph.constant(Scalar::number(ty, count as f64)),
                BlockInfo::FirstIndex => indices[0],
                BlockInfo::IndexStep => indices[1],
            };
            let block_info: Vec<_> = self.block_info.iter().map(value_of).collect();
            self.passes.iter().fold(Vec::new(), |context, pass| {
                let count = looked_at(count, pass.is_sampled);
                // Where the order is free, a single lane spares costly joins.
                let lanes = if self.exact && pass.join.cost() > pass.step.cost() { 1 } else { LANES };
                let lane = |first: usize| {
                    (first..count).step_by(lanes).fold(constants(graph, &pass.identity), |fold, at| {
                        let position = pass.position.map(|ty| graph.constant(Scalar::number(ty, at as f64)));
                        let element = &elements[at * element_types.len()..][..element_types.len()];
                        pass.step.call(graph, &[&fold, &context, position.as_slice(), element].concat())
                    })
                };
                let fold = fold_by_halves(graph, &pass.join, &lane, count.min(lanes), 0, 1);
                pass.close.call(graph, &[fold, context, block_info.clone()].concat())
            })
        })
    }

    /// `(parameters of to_state, finish_parameters) -> results`
    pub fn finishing(&self, to_state: &Function) -> Function {
        let own = to_state.parameters();
        Function::new(&[own, &self.finish.parameters()[self.identity.len()..]].concat(), |graph, arguments| {
            let (own, finish_parameters) = arguments.split_at(own.len());
            self.finish.call(graph, &[&to_state.call(graph, own), finish_parameters].concat())
        })
    }

    /// The types of the block info.
    pub(crate) fn fact_types(&self) -> Vec<Type> {
        self.block_info.iter().map(|fact| fact.ty()).collect()
    }
}

/// Joins the lanes `first`, `first + step`, ... below `lanes`. The last join is of the even ones with the odd ones.
pub(super) fn fold_by_halves<'g>(
    graph: &'g Graph,
    join: &Function,
    lane: &dyn Fn(usize) -> Vec<Expr<'g>>,
    lanes: usize,
    first: usize,
    step: usize,
) -> Vec<Expr<'g>> {
    if first + step >= lanes {
        return lane(first);
    }
    let halves = [first, first + step].map(|first| fold_by_halves(graph, join, lane, lanes, first, 2 * step));
    join.call(graph, &halves.concat())
}

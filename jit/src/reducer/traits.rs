//! A reducer as the planner sees it.

use foldsmith_balancer::{Traits, Tuple};

use super::{BlockInfo, Pass, Reducer, constants};
use crate::scalar::{Function, Type};

impl Reducer {
    /// The properties of this reducer that the planner uses.
    pub fn traits(&self) -> Traits {
        let tuple = |types: &[Type]| Tuple {
            words: types.len(),
            word_bytes: types.iter().map(|ty| ty.size()).max().unwrap_or(1),
        };
        let state = tuple(&self.state_types());
        let others = self
            .passes
            .iter()
            .flat_map(|pass| [tuple(&pass.fold_types()), tuple(&pass.context)])
            .chain([tuple(&self.fact_types())]);
        Traits {
            element: tuple(self.passes[0].element_types()),
            state,
            working: others.fold(state, Tuple::covering),
            lane_bytes: self.passes.iter().map(Pass::widest).max().unwrap_or(1),
            passes: self.passes.iter().filter(|pass| !pass.is_retry()).count(),
            rereads: self.passes.iter().filter(|pass| pass.is_full()).count() > 1,
            retries: self.passes.iter().any(Pass::is_retry),
            element_cost: self.passes.iter().filter(|pass| pass.is_full()).map(|pass| pass.step.cost()).sum(),
            merge_cost: self.merge.cost(),
            exact: self.exact,
            idempotent: self.idempotent,
            joins_commute: self.joins_commute,
            positional: self.block_info.contains(&BlockInfo::FirstIndex),
            ranks_blocks: self.ranks_blocks,
            steps_by_merging: self.steps_by_merging(),
        }
    }

    /// Compares formulas. A sum of squares fails, since its step rounds once and not twice.
    fn steps_by_merging(&self) -> bool {
        let [pass] = &self.passes[..] else { return false };
        let folds_states = pass.identity == self.identity && pass.join == self.merge && !pass.needs_closing();
        let merging = || {
            Function::new(pass.step.parameters(), |graph, values| {
                let (fold, element) = values.split_at(pass.identity.len());
                let alone = pass.step.call(graph, &[&constants(graph, &pass.identity), element].concat());
                self.merge.call(graph, &[fold, &alone].concat())
            })
        };
        folds_states && pass.position.is_none() && pass.step == merging()
    }
}

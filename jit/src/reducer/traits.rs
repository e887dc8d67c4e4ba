//! A reducer as the planner sees it.

use foldsmith_balancer::{Traits, Tuple};

use super::{Fact, Reducer};
use crate::scalar::Type;

impl Reducer {
    /// All that planning needs to know.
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
            working: others
                .fold(state, |a, b| Tuple { words: a.words.max(b.words), word_bytes: a.word_bytes.max(b.word_bytes) }),
            lane_bytes: self.passes.iter().map(|pass| pass.step.widest()).max().unwrap_or(1),
            passes: self.passes.len(),
            element_cost: self.passes.iter().filter(|pass| !pass.is_sampled).map(|pass| pass.step.cost()).sum(),
            merge_cost: self.merge.cost(),
            exact: self.exact,
            idempotent: self.idempotent,
            positional: self.facts.contains(&Fact::FirstIndex),
            ranks_blocks: self.ranks_blocks,
        }
    }
}

//! Folds a short inner run within the launch of the run outside it, as for the windows of a pooling.
//!
//! A thread then makes each of its elements, which are the inner run's states, from the input. That spares a launch, and
//! scratch that could be larger than the input.

use super::tuning::*;
use crate::{BLOCK, Dim, LANES, Problem, SymbolicSize, Traits, Tuple, Work};

/// An inner run that one thread folds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nest {
    /// Its only dimension.
    pub dim: Dim<SymbolicSize>,
    /// Its length, which no call changes.
    pub len: usize,
}

impl Nest {
    /// Removes the innermost of `runs` and returns it as a nest, if there is an outer run and the inner one is short
    /// enough.
    pub(super) fn take(runs: &mut Vec<Vec<Dim<SymbolicSize>>>, problem: &Problem) -> Option<Self> {
        let bounds = &problem.bounds;
        let [.., outer, inner] = &runs[..] else { return None };
        let &[dim] = &inner[..] else { return None };
        let len = dim.len.known()? as usize;
        let nest = Self { dim: if len == 1 { Dim::in_place(dim.len) } else { dim }, len };
        let is_far = outer.iter().any(|outer| outer.at(bounds).distance() < dim.at(bounds).distance());
        let fits = len <= if is_far { FAR_NESTED_RUN } else { NESTED_RUN }
            && nest.traits(problem.traits).element_cost * (BLOCK / LANES) <= NESTED_OPERATIONS;
        (problem.work != Work::ReduceAndRevisit && (fits || len == 1)).then(|| {
            runs.pop();
            nest
        })
    }

    /// The traits of a reducer whose elements are whole inner runs.
    pub(super) fn traits(self, inner: Traits) -> Traits {
        Traits {
            element: Tuple { words: self.len, ..inner.element },
            element_cost: self.len * inner.element_cost + inner.merge_cost,
            ..inner.over_states()
        }
    }

    pub(super) fn is_contiguous(self) -> bool {
        self.dim.input == SymbolicSize::ONE
    }
}

//! How the tensors of a reduction follow the dynamic axes of their broadcast shape.

use crate::layout::Layout;
use crate::tensor::{PerAxis, View};

/// The inputs' broadcast shape, which the Rust API has accepted.
pub(crate) struct Space {
    pub bounds: PerAxis<usize>,
    reduced: Vec<usize>,
    dynamic: Vec<usize>,
}

impl Space {
    pub fn new<'a>(inputs: impl IntoIterator<Item = &'a View> + Clone, reduced: &[isize], dynamic: &[isize]) -> Self {
        let rank = inputs.clone().into_iter().map(|input| input.shape.len()).fold(0, usize::max);
        let mut bounds: PerAxis<usize> = (0..rank).map(|_| 1).collect();
        for input in inputs {
            let paired = bounds.iter_mut().rev().zip(input.shape.iter().rev());
            paired.filter(|&(_, &len)| len != 1).for_each(|(bound, &len)| *bound = len);
        }
        let [reduced, dynamic] =
            [reduced, dynamic].map(|axes| axes.iter().map(|axis| axis.rem_euclid(rank as isize) as usize).collect());
        Self { bounds, reduced, dynamic }
    }

    /// An input, or an output with a value for each element.
    pub fn array(&self, view: View) -> Layout {
        let axes = (self.bounds.len() - view.shape.len()..self.bounds.len()).enumerate();
        let follows =
            |&(own, axis): &(usize, usize)| self.dynamic.contains(&axis) && view.shape[own] == self.bounds[axis];
        Layout { dynamic: axes.filter(follows).collect(), ..view.into() }
    }

    pub fn result(&self, view: View, keepdims: bool) -> Layout {
        let is_kept = |axis: &usize| !self.reduced.contains(axis);
        let shown = (0..self.bounds.len()).filter(|axis| keepdims || is_kept(axis)).enumerate();
        let dynamic = shown.filter(|(_, axis)| is_kept(axis) && self.dynamic.contains(axis)).collect();
        Layout { dynamic, ..view.into() }
    }
}

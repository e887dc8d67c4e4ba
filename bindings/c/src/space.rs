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
    pub fn new(bounds: &[usize], reduced: &[isize], dynamic: &[isize]) -> Self {
        let (rank, bounds) = (bounds.len(), bounds.iter().copied().collect());
        let [reduced, dynamic] =
            [reduced, dynamic].map(|axes| axes.iter().map(|axis| axis.rem_euclid(rank as isize) as usize).collect());
        Self { bounds, reduced, dynamic }
    }

    /// A tensor of the whole shape.
    pub fn array(&self, view: View) -> Layout {
        self.along(view, 0..self.bounds.len())
    }

    /// A tensor whose axes are these `axes` of the shape.
    pub fn along(&self, view: View, axes: impl IntoIterator<Item = usize>) -> Layout {
        let axes = axes.into_iter().enumerate();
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

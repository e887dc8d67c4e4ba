//! Lets the workgroups of a *cluster* share a row that is too long for one, so that it is still read only once.
//!
//! A device runs the workgroups of a cluster at the same time, and they can read each other's workgroup memory. Each
//! takes a chunk of the row, as it would without a cluster, so the order is the same.

use super::layout::Choice;
use super::tuning::{CLUSTER_WORKGROUP, FULL_WORKGROUP, HELD_ELEMENTS};
use super::{Arrangement, Layout, Leaf};
use crate::Work;

impl Layout {
    /// How many workgroups should fit on a multiprocessor, if a thread holds so much that a compiler might leave room for
    /// fewer. While one waits for its cluster, another then has work. Lighter threads are 1.2 times slower if this is said.
    pub fn least_resident(&self) -> Option<usize> {
        (self.cluster > 1 && self.thread_elements() >= HELD_ELEMENTS).then(|| FULL_WORKGROUP / self.threads())
    }
}

impl Choice<'_> {
    /// `None` if there is no need for a cluster, or none can hold a row. `alone` is the layout without one.
    pub fn in_cluster(&self, alone: Layout, most_workgroups: usize) -> Option<Layout> {
        let is_revisited = self.work == Work::ReduceAndRevisit && self.leaf == Leaf::Elements && self.nest.is_none();
        if !is_revisited || self.len <= alone.chunk() || most_workgroups == 1 {
            return None;
        }
        // Threads take more elements only if the row is too long otherwise.
        let budget = self.budget();
        [alone, self.with_budget(budget), self.with_budget(2 * budget)].into_iter().find_map(|layout| {
            let in_row = self.len.div_ceil(layout.block);
            let blocks = in_row.div_ceil(most_workgroups).next_power_of_two().max(CLUSTER_WORKGROUP / layout.team);
            let fits = layout.arrangement == Arrangement::Rows && blocks * layout.team <= FULL_WORKGROUP;
            let cluster = in_row.div_ceil(blocks);
            fits.then_some(Layout { blocks, cluster, stacked: 1, repeats: 1, may_be_empty: true, ..layout })
        })
    }
}

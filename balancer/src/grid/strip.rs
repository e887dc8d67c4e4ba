//! Orders the slots of a short run whose output is transposed against its input, so that stores fill whole memory
//! sectors.
//!
//! Threads then lie in two directions: first along a *strip* of neighbours in the output, and then along the input.

use super::tuning::*;
use super::{Layout, product};
use crate::{Dim, SymbolicSize};

/// A strip of slots that are neighbours in the output, and that get consecutive numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OutputStrip {
    /// The kept dimension that they lie along, which is not the last.
    pub dim: usize,
    /// The number of slots in a strip, which is a power of two. The dimension's last strip may reach past its end.
    pub len: usize,
}

impl Layout {
    /// Lays the slots in strips, if each result has few `elements` and many slots would otherwise lie between
    /// neighbours in the output.
    pub(super) fn lay_in_strips(
        &mut self,
        kept: &[Dim<SymbolicSize>],
        bounds: &[usize],
        elements: usize,
        word_bytes: usize,
    ) {
        let Some(dim) = kept.iter().position(|dim| dim.output.at(bounds).unsigned_abs() == 1) else { return };
        let between = product(&kept[dim + 1..]).at(bounds) as usize / self.columns;
        if elements <= STORE_BOUND_RUN && between >= STRIP_DISTANCE {
            let most = (STRIP >> elements.next_power_of_two().ilog2()).max(SHORTEST_STRIP);
            let len = most.min((kept[dim].len.at(bounds) as usize).next_power_of_two());
            self.strip = Some(OutputStrip { dim, len });
            self.reads_once &= self.across / len * self.columns * word_bytes >= SECTOR_BYTES;
        }
    }
}

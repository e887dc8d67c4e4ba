//! Lays threads across the rows of a transposed run: one whose neighbours in memory are far apart in its logical order.
//!
//! As on [a CPU](crate::Band), such a run is seen as a matrix that is contiguous down each column. Each of its rows
//! becomes a slot, whose team takes the block that starts in one *window* of [`BLOCK`] columns.

use super::layout::Choice;
use super::tuning::*;
use super::{Arrangement, Layout, Leaf, product};
use crate::{BLOCK, Dim, LANES, SymbolicSize, Work};

/// How a launch takes its run in bands. Its last kept dimension counts the rows, and its chunks are the windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Band {
    /// How many of the run's last dimensions count the columns.
    pub column_dims: usize,
    /// Whether a block may start anywhere in its window. All teams then read two windows in step, and each skips the
    /// elements outside its own block. That rotates the lanes among a team's members. Folding by halves still pairs the
    /// same lanes, but may swap the two sides, so the reducer's joins must be commutative to the bit.
    pub is_staggered: bool,
}

impl Band {
    /// The dimensions of `run` that count its rows, and those that count its columns.
    pub fn split<T>(self, run: &[T]) -> (&[T], &[T]) {
        run.split_at(run.len() - self.column_dims)
    }

    /// The kept dimension for the rows. Elements and states are found by their place in the run, so it has no steps.
    pub(super) fn rows(self, run: &[Dim<SymbolicSize>]) -> Dim<SymbolicSize> {
        Dim::in_place(product(self.split(run).0))
    }
}

impl Choice<'_> {
    /// Returns a layout in bands if, in any other layout, neighbouring threads would each load a memory sector of their
    /// own.
    pub fn in_bands(&self) -> Option<Layout> {
        let (nearest, rows) =
            self.run.iter().map(|dim| dim.at(self.bounds)).enumerate().min_by_key(|(_, dim)| dim.distance())?;
        let bytes_apart =
            |dim: &Dim<SymbolicSize>| dim.at(self.bounds).distance().saturating_mul(self.traits.element.word_bytes);
        let (step, columns) = (bytes_apart(&self.run[nearest]), &self.run[nearest + 1..]);
        let points = (product(self.kept).at(self.bounds) as usize).saturating_mul(self.len);
        let pays = step < SECTOR_BYTES
            && columns.iter().chain(self.kept).all(|dim| bytes_apart(dim) >= SECTOR_BYTES.max(2 * step))
            && product(columns).at(self.bounds) as usize >= BLOCK
            && points >= BANDED_ELEMENTS * self.processors;
        let is_staggered = product(columns).power_of_two_factor() < BLOCK;
        let is_possible = self.leaf == Leaf::Elements
            && self.nest.is_none()
            && self.work != Work::ReduceAndRevisit
            && !self.traits.positional
            && (self.traits.joins_commute || !is_staggered);
        if !(is_possible && pays) {
            return None;
        }
        let team = ((BLOCK << usize::from(is_staggered)) / BAND_LOADS).min(LANES);
        let most = (LINE_BYTES / step).min(BAND_WORKGROUP.min(self.most_threads) / team).min(LANES);
        let across = (1 << most.ilog2()).min((rows.len as usize).next_power_of_two());
        Some(Layout {
            band: Some(Band { column_dims: columns.len(), is_staggered }),
            across,
            team,
            stacked: (WORKGROUP / (across * team)).max(1),
            counts: [if is_staggered { 1 } else { BLOCK }, BLOCK],
            may_be_empty: true,
            ..self.plain(Arrangement::Bands)
        })
    }
}

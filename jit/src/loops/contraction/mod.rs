//! The kernels of a contraction. Each folds one block for a tile of results in registers, so that every value that it
//! loads serves several of them.
//!
//! Both read the side of `m` from `Input`, packed: a row's values are adjacent, and rows lie [`PANEL_PITCH`] apart. They
//! read the side of `n` from `Context`. They store the folds of `Columns` points of `n` for each row in the padded
//! `Output`, and use `Extra` for themselves.

mod along_k;
mod along_n;

pub use along_k::TileAlongK;
pub use along_n::TileAlongN;
use foldsmith_balancer::Access;
use foldsmith_balancer::contraction::PANEL_PITCH;

use super::cursor::Cursor;
use super::{Role, Tuple};
use crate::reducer::Pass;
use crate::scalar::Function;
use crate::vector::{Builder, Cache};

/// What both kinds of kernel are specialised on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RegisterTile {
    /// What to fold. Its element is the values of the side of `m`, and then those of the side of `n`.
    pub pass: Pass,
    /// Makes the values of the side of `n` from what is loaded.
    pub n_values: Function,
    /// The lanes of a vector.
    pub lanes: usize,
    /// The points of `m`.
    pub rows: usize,
    /// The vectors in registers for each row.
    pub columns: usize,
    /// Where the side of `n` is prefetched to.
    pub prefetches: Option<Cache>,
}

impl RegisterTile {
    /// The cursors of the two sides.
    fn open_sides(&self, b: &mut Builder) -> [Vec<Cursor>; 2] {
        let element = self.pass.element_types();
        let m_types = &element[..element.len() - self.n_values.results().len()];
        [(Role::Input, m_types), (Role::Context, self.n_values.parameters())]
            .map(|(role, types)| Cursor::open(b, role, types, Access::CONTIGUOUS))
    }

    /// Variables for `columns` folds in each row.
    fn start_folds(&self, b: &mut Builder, columns: usize) -> Vec<Vec<Tuple>> {
        let identity: Tuple = self.pass.identity.iter().map(|&value| b.constant(value, self.lanes)).collect();
        (0..self.rows).map(|_| (0..columns).map(|_| b.variables(&identity)).collect()).collect()
    }

    /// The values of the side of `n`, for the words that `load` gives.
    fn values_of_n(&self, b: &mut Builder, load: impl Fn(&mut Builder, usize) -> crate::vector::Value) -> Tuple {
        b.call_side_by_side(&self.n_values, self.lanes, 1, |b, _, word| load(b, word)).remove(0)
    }

    /// How many elements further a packed row starts than the first.
    fn row_offset(row: usize) -> usize {
        row * PANEL_PITCH
    }

    /// Steps the folds of one row.
    fn step_row(&self, b: &mut Builder, folds: &[Tuple], m_values: &Tuple, n_values: &[Tuple]) {
        for (fold, n_values) in folds.iter().zip(n_values) {
            let stepped = b.call(&self.pass.step, &[&fold[..], m_values, n_values].concat());
            b.assign(fold, &stepped);
        }
    }
}

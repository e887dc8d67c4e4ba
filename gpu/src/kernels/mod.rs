//! The kernels that plans ask for, each written once in the subgroup IR for all reducers and devices.
//!
//! [`Fold`] runs every program over a tensor but the contractions, which are for [`Contract`]. [`Select`] finishes a top-k.
//! `ragged` has the kernels for rows of unequal length, `many` those for lists of tensors, `ranges` copies ranges, and
//! `in_order` serves the 2D reducer and the accumulator.

mod block;
mod contraction;
mod fold;
mod in_order;
mod many;
mod operands;
mod passes;
mod ragged;
mod ranges;
mod row;
mod select;
mod states;
mod tile;
mod window;

pub use contraction::{Contract, ContractPart, TileNumbers};
pub use fold::{Fold, FoldStage};
pub use in_order::Combine;
pub use many::{ListEntry, ListFold, ListStage};
pub use operands::{Operand, Role, Store};
pub use ragged::{
    Analyse, BLOCK_BYTES, ENTRIES_PER_SLOT, Grouping, MERGED_RUNS, RaggedFold, RaggedSizes, RaggedVariant, Stage,
    Summary, block_table,
};
pub use ranges::{MoveRanges, RangeBatch};
pub use select::{Select, SelectPart, SelectSizes};
pub use states::bind_columns;
pub use window::Window;

use crate::ir::{Kernel, Subgroups};

/// Everything that a kernel is specialised on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum KernelSpec {
    Fold(Box<Fold>),
    Contract(Box<Contract>),
    Ragged(Box<RaggedFold>),
    List(Box<ListFold>),
    Analyse(Analyse),
    Grouping(Grouping),
    Select(Select),
    SetWords,
    Combine(Combine),
    Ranges(MoveRanges),
}

impl KernelSpec {
    /// Writes the kernel for a device.
    pub fn build(&self, subgroups: Subgroups) -> Kernel {
        match self {
            Self::Fold(fold) => fold.build(subgroups),
            Self::Contract(contract) => contract.build(subgroups),
            Self::Ragged(fold) => fold.build(subgroups),
            Self::List(fold) => fold.build(subgroups),
            Self::Analyse(analyse) => analyse.build(subgroups),
            Self::Grouping(grouping) => grouping.build(subgroups),
            Self::Select(select) => select.build(subgroups),
            Self::SetWords => ragged::set_words(subgroups),
            Self::Combine(combine) => combine.build(subgroups),
            Self::Ranges(ranges) => ranges.build(subgroups),
        }
    }
}

//! The kernels that plans ask for, written once for every reducer and device.

mod block;
mod fold;
mod fused;
mod in_order;
mod tile;

pub use fold::Fold;

pub use fused::{Fused, Operand, Role, Stored};
pub use in_order::Combine;
pub use tile::Track;

use crate::ir::{Kernel, Subgroups};

/// Everything that a kernel is specialised on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Recipe {
    Fold(Box<Fold>),
    Combine(Combine),
}

impl Recipe {
    /// Writes the kernel for a device.
    pub fn build(&self, subgroups: Subgroups) -> Kernel {
        match self {
            Self::Fold(fold) => fold.build(subgroups),
            Self::Combine(combine) => combine.build(subgroups),
        }
    }
}

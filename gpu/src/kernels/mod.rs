//! The kernels that plans ask for, written once for every reducer and device.

mod fold;
mod in_order;
mod tile;

pub use fold::Fold;

pub use in_order::Combine;

use crate::ir::{Array, Kernel, Subgroups, Value};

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

/// Stores adjacent values, at most `width` at once.
fn store_adjacent<'b>(array: Array<'b>, index: Value<'b>, values: &[Value<'b>], width: usize, guard: Value<'b>) {
    let width = width.min(16 / array.ty().size());
    values.chunks(width).enumerate().for_each(|(number, values)| array.store(index, number * width, values, guard));
}

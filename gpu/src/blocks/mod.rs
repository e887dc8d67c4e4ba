//! What kernels are made of, written once for every subgroup size.

mod shuffle;
mod tree;

pub use shuffle::Lanes;
pub(crate) use tree::exchanged_words;
pub use tree::{Form, Pairing, Team};

//! Building blocks for kernels, such as reduction trees and shuffles. All but [`Wavefront`] work on any device.

mod coalesce;
mod shuffle;
mod sort;
mod spread;
mod tree;
mod wavefront;

pub use coalesce::Request;
pub use shuffle::Lanes;
pub(crate) use sort::Sorter;
pub(crate) use spread::{Item, Spread};
pub(crate) use tree::exchanged_words;
pub use tree::{Form, Pairing, Team};
pub use wavefront::Wavefront;

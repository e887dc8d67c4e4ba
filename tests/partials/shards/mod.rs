//! States of shards: their bits, their costs, their errors and their stored form.

mod array;
mod bits;
mod costs;
mod errors;
mod format;
mod lanes;

//! States of shards: their bits, their errors and their stored form.

mod array;
mod bits;
mod errors;
mod format;

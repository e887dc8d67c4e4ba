//! foldsmith for C. Doc comments become those of `include/foldsmith.h`, and `docs/c.md` is the manual.
//!
//! # Safety
//! Every function has the same contract, which is called *the rule for pointers* here. A pointer is null, or points to
//! what its type says, as many times as its count says, until the function returns. A tensor's `data` is what its other
//! fields say, and other threads leave alone what a call writes, and do not write what it reads.
#![expect(clippy::missing_safety_doc, reason = "all functions share one contract, which the header states once")]

mod arguments;
mod attention;
mod balance;
mod cache;
mod crew;
mod description;
mod dtype;
mod explain;
mod export;
mod graph;
mod kernel;
mod layout;
mod many;
mod op;
mod options;
mod ranges;
mod reduce;
mod reduce2d;
mod resources;
mod run;
mod segments;
mod shards;
mod space;
mod status;
mod table;
mod target;
mod tensor;
mod topk;

pub use attention::*;
pub use balance::*;
pub use cache::*;
pub use crew::*;
pub use dtype::*;
pub use explain::*;
pub use export::*;
pub use graph::*;
pub use kernel::*;
pub use many::*;
pub use op::*;
pub use options::*;
pub use ranges::*;
pub use reduce::*;
pub use reduce2d::*;
pub use resources::*;
pub use run::*;
pub use segments::*;
pub use shards::*;
pub use status::*;
pub use target::*;
pub use tensor::*;
pub use topk::*;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

//! What the library shows of its work: events, dumps of code, and names for a profiler.

mod dump;
mod events;
pub(crate) mod perf_map;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(crate) use dump::dump;
pub(crate) use events::{RunTimer, Subject, compiled, declined, joined, warn};

/// True once for each flag. Unlike a `Once` it never waits, so a subscriber may call the library, and a fork is safe.
pub(crate) fn is_first(flag: &AtomicBool) -> bool {
    !flag.swap(true, Ordering::Relaxed)
}

/// A name for a new piece of code, which no other in this process has.
pub(crate) fn code_name(label: &str) -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("{label}_{}", MADE.fetch_add(1, Ordering::Relaxed))
}

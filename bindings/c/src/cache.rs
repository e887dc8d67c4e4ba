//! The caches that all threads share.

use crate::arguments::answer;
use crate::status::{Status, failure, guard};

/// A `FOLDSMITH_CACHE_*`.
pub type CacheKey = i32;

/// The entries that each cache keeps.
pub const FOLDSMITH_CACHE_CAPACITY: CacheKey = 1;
/// The compiled problems that are held.
pub const FOLDSMITH_CACHE_PROBLEMS: CacheKey = 2;
/// The pieces of code that are held. Many problems share one.
pub const FOLDSMITH_CACHE_CODE: CacheKey = 3;
/// How often a problem was found compiled.
pub const FOLDSMITH_CACHE_HITS: CacheKey = 4;
/// How often one was not.
pub const FOLDSMITH_CACHE_MISSES: CacheKey = 5;
/// The pieces of code that have been generated.
pub const FOLDSMITH_CACHE_COMPILES: CacheKey = 6;
/// The problems and pieces of code that have been dropped for lack of room.
pub const FOLDSMITH_CACHE_EVICTIONS: CacheKey = 7;

/// One figure of the caches.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_cache_get(key: CacheKey, value: Option<&mut u64>) -> Status {
    answer(value, "value", || {
        let stats = foldsmith::cache_stats();
        match key {
            FOLDSMITH_CACHE_CAPACITY => Ok(stats.capacity as u64),
            FOLDSMITH_CACHE_PROBLEMS => Ok(stats.problems as u64),
            FOLDSMITH_CACHE_CODE => Ok(stats.code as u64),
            FOLDSMITH_CACHE_HITS => Ok(stats.hits),
            FOLDSMITH_CACHE_MISSES => Ok(stats.misses),
            FOLDSMITH_CACHE_COMPILES => Ok(stats.compiles),
            FOLDSMITH_CACHE_EVICTIONS => Ok(stats.evictions),
            _ => Err(failure!(FOLDSMITH_ERROR_ARGUMENT, "no figure of the caches has the key {key}")),
        }
    })
}

/// Sets how many entries each cache keeps: by default 1024. Kernels that the host holds stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_cache_set_capacity(entries: usize) -> Status {
    guard(|| {
        foldsmith::set_cache_capacity(entries);
        Ok(())
    })
}

//! Bounded caches of compiled kernels and of their code. Entries are reference-counted, so one that is in use outlives
//! its eviction.

use std::hash::Hash;
use std::iter;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::error::Error;
use crate::process::PerProcess;

/// A forked child keeps this, though it starts with empty caches.
static CAPACITY: AtomicUsize = AtomicUsize::new(1024);

/// The contents and the hit counts of this process's caches, as [`cache_stats`] returns them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// The most entries in each cache. See [`set_cache_capacity`].
    pub capacity: usize,
    /// The number of compiled problems in the caches.
    pub problems: usize,
    /// The number of pieces of generated code in the caches. Many problems can share one.
    pub code: usize,
    /// How many times a problem was found in a cache.
    pub hits: u64,
    /// How many times a problem was not found, and had to be planned.
    pub misses: u64,
    /// How many pieces of code have been generated.
    pub compiles: u64,
    /// How many problems and pieces of code have been dropped because a cache was full.
    pub evictions: u64,
}

/// Returns statistics of the caches that all threads share.
pub fn cache_stats() -> CacheStats {
    let all: Vec<(Holds, Counts)> = caches_in_use().iter().map(|cache| cache.counts()).collect();
    let total = |wanted: Holds, count: fn(&Counts) -> u64| -> u64 {
        all.iter().filter(|(holds, _)| *holds == wanted).map(|(_, counts)| count(counts)).sum()
    };
    CacheStats {
        capacity: CAPACITY.load(Ordering::Relaxed),
        problems: total(Holds::Problems, |counts| counts.held) as usize,
        code: total(Holds::Code, |counts| counts.held) as usize,
        hits: total(Holds::Problems, |counts| counts.hits),
        misses: total(Holds::Problems, |counts| counts.misses),
        compiles: total(Holds::Code, |counts| counts.insertions),
        evictions: all.iter().map(|(_, counts)| counts.evictions).sum(),
    }
}

/// Sets how many entries each cache keeps, and drops the least recently used entries beyond that. The default is 1024,
/// and 0 turns caching off. Plain, fused, segmented and sharded problems have one cache each, as do CPU code and GPU
/// code.
///
/// Eviction never invalidates a kernel that you hold. Its code is freed when its last user is dropped.
pub fn set_cache_capacity(entries: usize) {
    CAPACITY.store(entries, Ordering::Relaxed);
    let caches = caches_in_use().clone();
    caches.into_iter().for_each(AnyCache::trim);
}

/// A hook that runs on a cache miss. It must call the function that it is given, which compiles the kernel and caches
/// it.
pub(crate) type OnMiss<'a, K> = &'a dyn Fn(&(dyn Fn() -> Result<K, Error> + Sync)) -> Result<K, Error>;

/// What a cache's entries count as in [`CacheStats`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holds {
    /// Kernels, keyed by their description, so that compiling a problem again costs one look-up.
    Problems,
    /// Generated code, keyed by what it is specialised on. Many problems share one entry.
    Code,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    held: u64,
    hits: u64,
    misses: u64,
    insertions: u64,
    evictions: u64,
}

/// What can be done to a cache without knowing its types.
trait AnyCache: Sync {
    fn counts(&'static self) -> (Holds, Counts);
    fn trim(&'static self);
}

fn caches_in_use() -> MutexGuard<'static, Vec<&'static dyn AnyCache>> {
    static IN_USE: PerProcess<Mutex<Vec<&'static dyn AnyCache>>> = PerProcess::new();
    IN_USE.get_or_make(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

type Entries<K, V> = (LruCache<K, V, FxBuildHasher>, Counts);

/// A least-recently-used cache, to be kept in a `static`. Nothing slow happens under its lock, so two threads may
/// compile the same kernel at once.
pub(crate) struct Cache<K: 'static, V: 'static> {
    holds: Holds,
    entries: PerProcess<Mutex<Entries<K, V>>>,
}

impl<K: Hash + Eq + Send, V: Clone + Send> Cache<K, V> {
    pub const fn new(holds: Holds) -> Self {
        Self { holds, entries: PerProcess::new() }
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'static, Entries<K, V>> {
        let empty = || Mutex::new((LruCache::unbounded_with_hasher(FxBuildHasher), Counts::default()));
        self.entries.get_or_make(empty).lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&'static self, key: &K) -> Option<V> {
        let (found, is_first_use) = {
            let (entries, counts) = &mut *self.lock();
            let found = entries.get(key).cloned();
            *if found.is_some() { &mut counts.hits } else { &mut counts.misses } += 1;
            (found, counts.hits + counts.misses == 1)
        };
        if is_first_use {
            caches_in_use().push(self);
        }
        found
    }

    /// Adds what `get` did not find.
    pub fn insert(&'static self, key: K, value: V) -> V {
        // The replaced value is dropped only after the lock is released, because dropping code unmaps its pages.
        let _replaced = {
            let (entries, counts) = &mut *self.lock();
            counts.insertions += 1;
            entries.put(key, value.clone())
        };
        self.trim();
        value
    }

    /// Returns the cached kernel for `key`. On a miss, it runs `compile` through `on_miss` and caches the result.
    #[inline]
    pub fn get_or_compile(
        &'static self,
        key: &K,
        on_miss: OnMiss<'_, V>,
        compile: fn(&K) -> Result<V, Error>,
    ) -> Result<V, Error>
    where
        K: Clone + Sync,
    {
        self.get(key).map_or_else(|| on_miss(&|| Ok(self.insert(key.clone(), compile(key)?))), Ok)
    }
}

impl<K: Hash + Eq + Send, V: Clone + Send> AnyCache for Cache<K, V> {
    fn counts(&'static self) -> (Holds, Counts) {
        let (entries, counts) = &*self.lock();
        (self.holds, Counts { held: entries.len() as u64, ..*counts })
    }

    fn trim(&'static self) {
        let _evicted: Vec<(K, V)> = {
            let (entries, counts) = &mut *self.lock();
            let excess = entries.len().saturating_sub(CAPACITY.load(Ordering::Relaxed));
            counts.evictions += excess as u64;
            iter::from_fn(|| entries.pop_lru()).take(excess).collect()
        };
    }
}

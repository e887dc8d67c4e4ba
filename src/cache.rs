//! Bounded caches of plans and of code. Whatever is in use is shared, and so outlives its eviction.

use std::fmt::Display;
use std::hash::Hash;
use std::iter;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldsmith_targets::Module;
use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::error::error;
use crate::tensor::KernelList;
use crate::{Error, Fuse, FusedKernel, Kernel, Reduce, SegmentKernel, Target, gpu, inspect, process, segments, shards};

/// Not part of the `Process`, so that a forked child keeps it.
static CAPACITY: AtomicUsize = AtomicUsize::new(1024);

/// What the caches of this process hold, and how they have served it. See [`cache_stats`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// See [`set_cache_capacity`].
    pub capacity: usize,
    /// The compiled problems that are held.
    pub problems: usize,
    /// The pieces of code that are held. Many problems share one.
    pub code: usize,
    /// How often a problem was found compiled.
    pub hits: u64,
    /// How often one was not.
    pub misses: u64,
    /// The pieces of code that have been generated.
    pub compiles: u64,
    /// The problems and pieces of code that have been dropped for lack of room.
    pub evictions: u64,
}

/// The state of the caches that all threads share.
pub fn cache_stats() -> CacheStats {
    let Caches { kernels, fused, segmented, shards, state_arithmetic, modules, shaders } = &process::current().caches;
    let (problems, code) = (
        [kernels.counts(), fused.counts(), segmented.counts(), shards.counts(), state_arithmetic.counts()],
        [modules.counts(), shaders.counts()],
    );
    CacheStats {
        capacity: CAPACITY.load(Ordering::Relaxed),
        problems: problems.iter().map(|counts| counts.held).sum(),
        code: code.iter().map(|counts| counts.held).sum(),
        hits: problems.iter().map(|counts| counts.hits).sum(),
        misses: problems.iter().map(|counts| counts.misses).sum(),
        compiles: code.iter().map(|counts| counts.insertions).sum(),
        evictions: problems.iter().chain(&code).map(|counts| counts.evictions).sum(),
    }
}

/// Sets how many entries each cache keeps, and drops the least recently used beyond that. The default is 1024, and 0
/// keeps nothing. There is a cache each for plain, fused, segmented and sharded problems, and for CPU and GPU code.
///
/// A kernel that its user holds stays valid, and its code is freed with it.
pub fn set_cache_capacity(entries: usize) {
    CAPACITY.store(entries, Ordering::Relaxed);
    let Caches { kernels, fused, segmented, shards, state_arithmetic, modules, shaders } = &process::current().caches;
    kernels.trim();
    fused.trim();
    segmented.trim();
    shards.trim();
    state_arithmetic.trim();
    modules.trim();
    shaders.trim();
}

/// Calls the function that it is given, which compiles a kernel and puts it into its cache.
pub(crate) type OnMiss<'a, K> = &'a dyn Fn(&(dyn Fn() -> Result<K, Error> + Sync)) -> Result<K, Error>;

#[derive(Default)]
pub(crate) struct Caches {
    /// By problem, so that a repeated call costs one look-up.
    pub kernels: Cache<Reduce, Kernel>,
    pub fused: Cache<Fuse, FusedKernel>,
    pub segmented: Cache<segments::Description, SegmentKernel>,
    pub shards: shards::KernelCache,
    pub state_arithmetic: shards::ArithmeticCache,
    /// By what the code is specialised on, which many problems share.
    modules: Cache<(Target, KernelList), Arc<Module>>,
    pub shaders: gpu::Shaders,
}

/// Compiles kernels together, or finds them compiled. `label` names new code in dumps and profiles.
pub(crate) fn module(target: Target, label: impl Display, list: KernelList) -> Result<Arc<Module>, Error> {
    let runnable = target.runnable()?;
    let key = (target, list);
    let modules = &process::current().caches.modules;
    if let Some(module) = modules.get(&key) {
        return Ok(module);
    }
    let programs = key.1.kernels.iter().map(|kernel| kernel.build(runnable.isa().capabilities())).collect();
    let module = Module::new(runnable, programs)
        .map(Arc::new)
        .map_err(|cause| error!(Target, "no executable memory for {target} code: {cause}"))?;
    inspect::publish(&label.to_string(), &key.1, &module);
    Ok(modules.insert(key, module))
}

#[derive(Clone, Copy, Default)]
struct Counts {
    held: usize,
    hits: u64,
    misses: u64,
    insertions: u64,
    evictions: u64,
}

/// Nothing slow happens under its lock: two threads may rather compile the same kernel.
pub(crate) struct Cache<K, V>(Mutex<(LruCache<K, V, FxBuildHasher>, Counts)>);

impl<K: Hash + Eq, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::new((LruCache::unbounded_with_hasher(FxBuildHasher), Counts::default())))
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    fn lock(&self) -> MutexGuard<'_, (LruCache<K, V, FxBuildHasher>, Counts)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let (entries, counts) = &mut *self.lock();
        let found = entries.get(key).cloned();
        *if found.is_some() { &mut counts.hits } else { &mut counts.misses } += 1;
        found
    }

    pub fn insert(&self, key: K, value: V) -> V {
        // Bound to a name, like the evicted, so that its pages are unmapped after the lock is released.
        let _replaced = {
            let (entries, counts) = &mut *self.lock();
            counts.insertions += 1;
            entries.put(key, value.clone())
        };
        self.trim();
        value
    }

    fn trim(&self) {
        let _evicted: Vec<(K, V)> = {
            let (entries, counts) = &mut *self.lock();
            let excess = entries.len().saturating_sub(CAPACITY.load(Ordering::Relaxed));
            counts.evictions += excess as u64;
            iter::from_fn(|| entries.pop_lru()).take(excess).collect()
        };
    }

    fn counts(&self) -> Counts {
        let (entries, counts) = &*self.lock();
        Counts { held: entries.len(), ..*counts }
    }
}

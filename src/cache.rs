//! Bounded caches of plans and of code. Whatever is in use is shared, and so outlives its eviction.

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldsmith_jit::loops;
use foldsmith_targets::Module;
use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::error::error;
use crate::{Error, Fuse, FusedKernel, Kernel, Reduce, SegmentKernel, Target, gpu, process, segments};

pub(crate) struct Caches {
    /// By problem, so that a repeated call costs one look-up.
    pub kernels: Cache<Reduce, Kernel>,
    pub fused: Cache<Fuse, FusedKernel>,
    pub segmented: Cache<segments::Description, SegmentKernel>,
    /// By what the code is specialised on, which many problems share.
    modules: Cache<(Target, Vec<loops::Kernel>), Arc<Module>>,
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    pub shaders: gpu::Shaders,
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            kernels: Cache::new(1024),
            fused: Cache::new(1024),
            segmented: Cache::new(1024),
            modules: Cache::new(512),
            shaders: Default::default(),
        }
    }
}

/// Compiles kernels together, or finds them compiled.
pub(crate) fn module(target: Target, kernels: Vec<loops::Kernel>) -> Result<Arc<Module>, Error> {
    let runnable = target.runnable()?;
    let key = (target, kernels);
    let modules = &process::current().caches.modules;
    if let Some(module) = modules.get(&key) {
        return Ok(module);
    }
    let programs = key.1.iter().map(|kernel| kernel.build(runnable.isa().capabilities())).collect();
    let module = Module::new(runnable, programs)
        .map_err(|cause| error!(Target, "no executable memory for {target} code: {cause}"))?;
    Ok(modules.insert(key, Arc::new(module)))
}

/// Nothing slow happens under its lock: two threads may rather compile the same kernel.
pub(crate) struct Cache<K, V>(Mutex<LruCache<K, V, FxBuildHasher>>);

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self(Mutex::new(LruCache::with_hasher(NonZeroUsize::new(capacity).expect("a cache has room"), FxBuildHasher)))
    }

    fn entries(&self) -> MutexGuard<'_, LruCache<K, V, FxBuildHasher>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.entries().get(key).cloned()
    }

    pub fn insert(&self, key: K, value: V) -> V {
        // Bound to a name so that its pages are unmapped after the lock is released.
        let _evicted = self.entries().push(key, value.clone());
        value
    }
}

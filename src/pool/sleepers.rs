//! Sleeping until some atomics change, at no cost to the thread that changes them while nobody sleeps.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::{AtomicUsize, Condvar, Mutex};

/// The atomics that a condition reads must be loaded and stored with `SeqCst`. Then either `wake_all` sees the sleeper,
/// or the sleeper sees the change.
#[derive(Debug, Default)]
pub(crate) struct Sleepers {
    count: AtomicUsize,
    lock: Mutex<()>,
    changed: Condvar,
}

impl Sleepers {
    pub fn sleep_until(&self, condition: impl Fn() -> bool) {
        self.count.fetch_add(1, SeqCst);
        let mut guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        while !condition() {
            guard = self.changed.wait(guard).unwrap_or_else(PoisonError::into_inner);
        }
        drop(guard);
        self.count.fetch_sub(1, SeqCst);
    }

    /// Call it after each change that a sleeper may be waiting for.
    #[inline]
    pub fn wake_all(&self) {
        if self.count.load(SeqCst) > 0 {
            // A sleeper holds the lock from its last look at the condition until it sleeps.
            drop(self.lock.lock());
            self.changed.notify_all();
        }
    }

    /// Only a hint: the answer may be out of date.
    pub fn is_empty(&self) -> bool {
        self.count.load(Relaxed) == 0
    }
}

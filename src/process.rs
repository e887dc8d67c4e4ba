//! State that the whole process shares, and that a forked child starts afresh.
//!
//! A child has none of its parent's threads, and a lock that one of them held would stay locked for ever.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};

/// Grows in each forked child.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// A value that each process makes at its first use, and never drops.
pub(crate) struct PerProcess<T: 'static> {
    /// The generation that made the value, and the value.
    made: AtomicPtr<(u64, T)>,
    shares: PhantomData<&'static T>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self { made: AtomicPtr::new(ptr::null_mut()), shares: PhantomData }
    }

    /// Threads that race each call `make`, and all but one of their values are leaked.
    #[inline]
    pub fn get_or_make(&self, make: impl FnOnce() -> T) -> &'static T {
        let made = self.made.load(Acquire);
        // SAFETY: the pointer is null or from a leaked box.
        match unsafe { made.as_ref() } {
            Some((generation, value)) if *generation == GENERATION.load(Relaxed) => value,
            _ => self.replace(made, make),
        }
    }

    #[cold]
    fn replace(&self, stale: *mut (u64, T), make: impl FnOnce() -> T) -> &'static T {
        count_forks();
        let fresh = Box::into_raw(Box::new((GENERATION.load(Relaxed), make())));
        let winner = self.made.compare_exchange(stale, fresh, AcqRel, Acquire).map_or_else(|other| other, |_| fresh);
        // SAFETY: both `fresh` and the pointer of a thread that won the race are from leaked boxes.
        unsafe { &(*winner).1 }
    }
}

#[cfg(unix)]
fn count_forks() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only changes an atomic, which is safe in a forked child, and however often it is registered.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

#[cfg(not(unix))]
fn count_forks() {}

//! State that the whole process shares, and that a forked child starts afresh.
//!
//! A child has none of its parent's threads, and a lock that one of them held would stay locked for ever.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::cache::Caches;
use crate::pool::Workers;

#[derive(Default)]
pub(crate) struct Process {
    pub caches: Caches,
    pub workers: Workers,
}

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

#[inline]
pub(crate) fn current() -> &'static Process {
    // SAFETY: the pointer is null or from a leaked box.
    unsafe { CURRENT.load(Ordering::Acquire).as_ref() }.unwrap_or_else(start)
}

#[cold]
fn start() -> &'static Process {
    forget_on_fork();
    // A thread that loses this race leaks one empty `Process`.
    let fresh = Box::leak(Box::<Process>::default());
    let _ = CURRENT.compare_exchange(ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
    current()
}

#[cfg(unix)]
fn forget_on_fork() {
    extern "C" fn forget() {
        CURRENT.store(ptr::null_mut(), Ordering::Release);
    }
    // SAFETY: the handler only stores to an atomic, which is safe in a forked child, and however often it is registered.
    unsafe { libc::pthread_atfork(None, None, Some(forget)) };
}

#[cfg(not(unix))]
fn forget_on_fork() {}

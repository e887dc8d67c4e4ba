//! State that the whole process shares, and that a forked child starts afresh.
//!
//! A child has none of its parent's threads, and a lock that one of them held would stay locked for ever.

#[cfg_attr(not(any(target_os = "linux", target_os = "android")), path = "no_affinity.rs")]
mod affinity;
mod pin;

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{ptr, thread};

use affinity::Cpus;

use crate::cache::Caches;
use crate::pool::Workers;

pub(crate) struct Process {
    pub caches: Caches,
    /// The CPUs that affinity and the cgroup's quota allow. A child may have been given fewer than its parent.
    pub threads: usize,
    pub workers: Workers,
    cpus: Cpus,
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
    let cpus = Cpus::of_this_process();
    let threads = cpus.usable();
    let workers = Workers::new(threads, spawn_worker);
    let fresh = Box::leak(Box::new(Process { caches: Caches::default(), threads, workers, cpus }));
    let _ = CURRENT.compare_exchange(ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire);
    current()
}

fn parallelism_of_this_thread() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

fn spawn_worker(work: Box<dyn FnOnce() + Send>) -> Option<thread::Thread> {
    pin::this_library();
    let worker = thread::Builder::new().name("foldsmith".to_owned()).spawn(|| {
        current().cpus.adopt();
        work();
    });
    worker.ok().map(|handle| handle.thread().clone())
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

//! Runs the parts of a call on several threads: those of the default pool, of a host's [`Pool`], or of a [`Crew`].

#[cfg_attr(not(any(target_os = "linux", target_os = "android")), path = "no_affinity.rs")]
mod affinity;
mod crew;
mod default;
mod host;
mod parts;
mod pin;
mod sleepers;
#[cfg(test)]
mod tests;
mod workers;

use std::num::NonZeroUsize;
use std::thread;

pub use crew::Crew;
use default::DefaultPool;
use foldsmith_targets::DefaultFloatMode;
pub(crate) use host::MAX_THREADS;
pub use host::Pool;
use parts::Parts;
pub(crate) use sleepers::Sleepers;
use workers::Workers;

use crate::error::{Error, catch_panic, ensure};

#[cfg(feature = "rayon")]
impl Pool for rayon::ThreadPool {
    fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
        self.in_place_scope(|scope| {
            (1..tasks).for_each(|_| scope.spawn(|_| task()));
            task();
        });
    }
}

/// The number of threads that a reduction may use by default. It is the number of CPUs that any thread of this process
/// may run on, limited by the CPU quota of its cgroup. Each process, including a forked child, determines it when it
/// first uses the library.
pub fn default_threads() -> usize {
    DefaultPool::get().threads
}

/// The threads that are asked for, or the default.
pub(crate) fn checked_threads(threads: Option<usize>) -> Result<usize, Error> {
    let threads = threads.unwrap_or_else(default_threads);
    ensure!((1..=MAX_THREADS).contains(&threads), Argument, "threads must be from 1 to {MAX_THREADS}, not {threads}");
    Ok(threads)
}

/// Calls `part(seat, number)` exactly once for each number below `parts`, however `pool` schedules its tasks. A *seat*
/// is a number below `threads` that no two concurrent calls share, so it can select a thread's scratch. A thread
/// mostly gets consecutive numbers.
///
/// Other threads are put in the default floating-point mode; the calling thread should already be in it. Unless
/// `worth_waking` is set, work goes only to threads that are known to be awake. A thread on which `is_suited` returns
/// false does no work, and the calling thread must not be such a thread.
///
/// If a part panics on any thread, the panic is returned as the error. Other parts may or may not have run.
#[inline]
pub(crate) fn run_parts(
    pool: Option<&dyn Pool>,
    [threads, parts]: [usize; 2],
    worth_waking: bool,
    is_suited: impl Fn() -> bool + Sync,
    part: impl Fn(usize, usize) + Sync,
) -> Result<(), Error> {
    if threads == 1 {
        return catch_panic(|| (0..parts).for_each(|number| part(0, number)));
    }
    let parts = Parts::new(threads, parts);
    let task = || {
        if is_suited() {
            let _mode = DefaultFloatMode::enter();
            parts.work(&part);
        }
    };
    match pool {
        Some(pool) => {
            if worth_waking || pool.is_awake() {
                pool.run(threads, &task);
            }
            task();
        }
        None => DefaultPool::get().workers.run(threads, worth_waking, &task),
    }
    parts.finish()
}

fn parallelism_of_this_thread() -> usize {
    thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

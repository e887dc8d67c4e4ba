//! Threads.

mod crew;
mod workers;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use crew::Crew;
use foldsmith_targets::DefaultFloatMode;
pub(crate) use workers::Workers;

use crate::error::ensure;
use crate::{Error, process};

/// The most threads that anything can be planned for.
pub(crate) const MAX_THREADS: usize = 1 << 16;

/// A host's own threads, for [`Call::pool`](crate::Call::pool).
///
/// ```
/// struct Scoped;
///
/// impl foldsmith::Pool for Scoped {
///     fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
///         std::thread::scope(|scope| {
///             (1..tasks).for_each(|_| drop(scope.spawn(task)));
///             task();
///         });
///     }
/// }
/// ```
pub trait Pool: Sync {
    /// Calls `task` `tasks` times, in parallel as far as it can, and returns when all calls have.
    ///
    /// Each call takes whatever work is left and never waits for another. So any schedule gives the same result: one
    /// call after another, fewer calls, or more.
    fn run(&self, tasks: usize, task: &(dyn Fn() + Sync));

    /// Whether its threads are spinning for work just now. If not, as by default, it gets no job of a few microseconds.
    fn is_awake(&self) -> bool {
        false
    }
}

#[cfg(feature = "rayon")]
impl Pool for rayon::ThreadPool {
    fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
        self.in_place_scope(|scope| {
            (1..tasks).for_each(|_| scope.spawn(|_| task()));
            task();
        });
    }
}

/// The threads that a reduction may use unless it is told otherwise: the CPUs that this process may run on, as far as
/// its cgroup's quota pays for them. Each process, a forked one too, finds that out when it first uses the library.
pub fn default_threads() -> usize {
    process::current().threads
}

/// The threads that are asked for, or the default.
pub(crate) fn checked_threads(threads: Option<usize>) -> Result<usize, Error> {
    let threads = threads.unwrap_or_else(default_threads);
    ensure!((1..=MAX_THREADS).contains(&threads), Argument, "threads must be from 1 to {MAX_THREADS}, not {threads}");
    Ok(threads)
}

/// Calls `part(seat, number)` exactly once for each number below `parts`, whatever `pool` does. Calls that run at the
/// same time have different seats, below `threads`. Other threads are put in the default floating-point mode, as this
/// one should already be. Unless the work is `worth_waking` threads for, it only goes to those that are known to be awake.
/// A thread that `is_suited` refuses takes no seat. This one must be suited.
#[inline]
pub(crate) fn run_parts(
    pool: Option<&dyn Pool>,
    [threads, parts]: [usize; 2],
    worth_waking: bool,
    is_suited: impl Fn() -> bool + Sync,
    part: impl Fn(usize, usize) + Sync,
) {
    if threads == 1 {
        return (0..parts).for_each(|number| part(0, number));
    }
    let (seats, next) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let task = || {
        if !is_suited() {
            return;
        }
        // Whoever has a seat stays until no part is left.
        let seat = seats.fetch_add(1, Ordering::Relaxed);
        if seat < threads {
            let _mode = DefaultFloatMode::enter();
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            numbers.take_while(|&number| number < parts).for_each(|number| part(seat, number));
        }
    };
    match pool {
        Some(pool) => {
            if worth_waking || pool.is_awake() {
                pool.run(threads, &task);
            }
            task();
        }
        None => process::current().workers.run(threads, worth_waking, &task),
    }
    assert!(next.into_inner() >= parts, "the pool changed the SVE vector length of the calling thread");
}

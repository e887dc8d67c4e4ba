//! Pools as a host might write them, well or badly.

use std::sync::atomic::{AtomicUsize, Ordering};

use foldsmith::Pool;

/// Calls the task on the calling thread, one call after another.
pub struct Serial {
    calls_for: fn(usize) -> usize,
    uses: AtomicUsize,
}

impl Serial {
    pub fn new() -> Self {
        Self::miscounting(|tasks| tasks)
    }

    /// `calls_for` turns the number of calls that were asked for into the number that are made.
    pub fn miscounting(calls_for: fn(usize) -> usize) -> Self {
        Self { calls_for, uses: AtomicUsize::new(0) }
    }

    pub fn uses(&self) -> usize {
        self.uses.load(Ordering::Relaxed)
    }
}

impl Pool for Serial {
    fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
        self.uses.fetch_add(1, Ordering::Relaxed);
        (0..(self.calls_for)(tasks)).for_each(|_| task());
    }
}

/// Starts a thread for each task, which runs it through the given function.
pub struct Spawning<F: Fn(&dyn Fn()) + Sync>(pub F);

impl<F: Fn(&dyn Fn()) + Sync> Pool for Spawning<F> {
    fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
        std::thread::scope(|scope| {
            for _ in 0..tasks {
                scope.spawn(|| (self.0)(task));
            }
        });
    }
}

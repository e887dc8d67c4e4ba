//! What the models share.

use loom::cell::UnsafeCell;

/// Loom tries every schedule that interrupts a running thread at most `preemptions` times, or `LOOM_MAX_PREEMPTIONS`.
pub fn check(preemptions: usize, model: impl Fn() + Copy + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    // The stack of loom's first thread is too small for a `Progress`, whose 256 atomics are each larger here.
    builder.check(move || drop(loom::thread::Builder::new().stack_size(1 << 16).spawn(model).unwrap()));
}

/// Ordinary memory, like a kernel's buffers. Loom fails the model if two accesses to it race.
#[derive(Default)]
pub struct Buffer(UnsafeCell<usize>);

// SAFETY: loom runs one thread at a time, and never switches within an access.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn read(&self) -> usize {
        // SAFETY: as for `Sync`.
        self.0.with(|value| unsafe { *value })
    }

    pub fn write(&self, new: usize) {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|value| unsafe { *value = new });
    }
}

/// Runs `work(0)` on this thread and the other numbers on new ones. Loom has no scoped threads, and the `Arc` here is
/// the standard one so that it orders nothing.
pub fn on_threads<T: 'static>(count: usize, shared: T, work: fn(&T, usize)) -> std::sync::Arc<T> {
    let shared = std::sync::Arc::new(shared);
    let start = |number| {
        let shared = shared.clone();
        loom::thread::spawn(move || work(&shared, number))
    };
    let others: Vec<_> = (1..count).map(start).collect();
    work(&shared, 0);
    others.into_iter().for_each(|thread| thread.join().unwrap());
    shared
}

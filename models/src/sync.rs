//! The library's `sync` module, made of loom's primitives.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{self, SeqCst};

pub use loom::sync::atomic::AtomicPtr;
pub use loom::sync::{Condvar, Mutex, RwLock};
pub use loom::thread::{Thread, yield_now as nap};

/// A spin may give up at any time, so one try covers what more would.
pub fn spin_until(condition: impl Fn() -> bool) -> bool {
    condition()
}

pub fn spin_at_most(_: usize, condition: impl Fn() -> bool) -> bool {
    condition()
}

/// Loom's atomic, with the one rule of `SeqCst` that the protocols need and loom lacks: a `SeqCst` load does not read a
/// value that a `SeqCst` write has already replaced. Fences would give that too, but they order all other memory as
/// well, and so would hide a missing `Acquire` or `Release`.
#[derive(Debug, Default)]
pub struct Atomic<T> {
    value: loom::sync::atomic::AtomicU64,
    was_written_seq_cst: Cell<bool>,
    kind: std::marker::PhantomData<T>,
}

// SAFETY: loom runs all of a model's threads on one real thread.
unsafe impl<T> Sync for Atomic<T> {}

pub type AtomicBool = Atomic<bool>;
pub type AtomicU8 = Atomic<u8>;
pub type AtomicU64 = Atomic<u64>;
pub type AtomicUsize = Atomic<usize>;

pub trait Word: Copy {
    fn to_bits(self) -> u64;
    fn from_bits(bits: u64) -> Self;
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {
            fn to_bits(self) -> u64 {
                self.try_into().unwrap()
            }

            fn from_bits(bits: u64) -> Self {
                bits.try_into().unwrap()
            }
        }
    )*};
}
words!(bool, u8, u64, usize);

impl<T: Word> Atomic<T> {
    pub fn new(value: T) -> Self {
        Self { value: value.to_bits().into(), was_written_seq_cst: false.into(), kind: Default::default() }
    }

    pub fn load(&self, order: Ordering) -> T {
        T::from_bits(if order == SeqCst && self.was_written_seq_cst.get() {
            // In loom an exchange reads the newest value, and this one never writes.
            self.value.compare_exchange(u64::MAX, u64::MAX, order, order).unwrap_err()
        } else {
            self.value.load(order)
        })
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.value.store(value.to_bits(), order);
        self.was_written_seq_cst.set(order == SeqCst);
    }

    pub fn swap(&self, value: T, order: Ordering) -> T {
        self.replaced(self.value.swap(value.to_bits(), order), order)
    }

    pub fn fetch_add(&self, value: T, order: Ordering) -> T {
        self.replaced(self.value.fetch_add(value.to_bits(), order), order)
    }

    pub fn fetch_sub(&self, value: T, order: Ordering) -> T {
        self.replaced(self.value.fetch_sub(value.to_bits(), order), order)
    }

    pub fn compare_exchange(&self, old: T, new: T, success: Ordering, failure: Ordering) -> Result<T, T> {
        let exchanged = self.value.compare_exchange(old.to_bits(), new.to_bits(), success, failure);
        exchanged.map(|old| self.replaced(old, success)).map_err(T::from_bits)
    }

    pub fn fetch_update(&self, write: Ordering, read: Ordering, update: impl Fn(T) -> Option<T>) -> Result<T, T> {
        let updated = self.value.fetch_update(write, read, |old| update(T::from_bits(old)).map(T::to_bits));
        updated.map(|old| self.replaced(old, write)).map_err(T::from_bits)
    }

    fn replaced(&self, old: u64, order: Ordering) -> T {
        self.was_written_seq_cst.set(order == SeqCst);
        T::from_bits(old)
    }
}

thread_local! {
    static WORKERS: Cell<Vec<Thread>> = const { Cell::new(Vec::new()) };
    static IS_STOPPING: Cell<bool> = const { Cell::new(false) };
}

/// What a worker unwinds with when its model ends.
struct Stopped;

/// Starts one of the pool's workers, which never return.
pub fn spawn_worker(work: Box<dyn FnOnce() + Send>) -> Option<Thread> {
    let stoppable = || match panic::catch_unwind(AssertUnwindSafe(work)) {
        Err(payload) if !payload.is::<Stopped>() => panic::resume_unwind(payload),
        _ => {}
    };
    let worker = loom::thread::spawn(stoppable).thread().clone();
    WORKERS.set([WORKERS.take(), vec![worker.clone()]].concat());
    Some(worker)
}

pub fn park() {
    loom::thread::park();
    if IS_STOPPING.get() {
        panic::resume_unwind(Box::new(Stopped));
    }
}

/// Runs `model`, and then ends the workers that it has started, which loom would take for a deadlock.
pub fn with_workers(model: impl FnOnce()) {
    IS_STOPPING.set(false);
    model();
    IS_STOPPING.set(true);
    WORKERS.take().iter().for_each(Thread::unpark);
}

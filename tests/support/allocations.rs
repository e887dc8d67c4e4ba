//! Counts each thread's allocations. This is the global allocator of any binary that includes it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static COUNT: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<usize> = const { Cell::new(0) };
    /// Allocated less freed. It is negative once a thread has freed what others allocated.
    static HELD: Cell<isize> = const { Cell::new(0) };
    static MOST_HELD: Cell<isize> = const { Cell::new(0) };
}

fn record(layout: Layout) {
    COUNT.set(COUNT.get() + 1);
    BYTES.set(BYTES.get() + layout.size());
    HELD.set(HELD.get() + layout.size() as isize);
    MOST_HELD.set(MOST_HELD.get().max(HELD.get()));
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged, and the counter itself never allocates.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(layout);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(layout);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How often this thread allocates during `work`.
pub fn count(work: impl FnOnce()) -> usize {
    let before = COUNT.get();
    work();
    COUNT.get() - before
}

/// What this thread allocates during some work.
#[derive(Debug)]
pub struct Bytes {
    pub total: usize,
    /// The most that it holds at once, beyond what it held before.
    pub peak: usize,
}

pub fn bytes(work: impl FnOnce()) -> Bytes {
    let (bytes_before, held_before) = (BYTES.get(), HELD.get());
    MOST_HELD.set(held_before);
    work();
    Bytes { total: BYTES.get() - bytes_before, peak: (MOST_HELD.get() - held_before) as usize }
}

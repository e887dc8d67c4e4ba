//! The host's threads, and what a call allocates.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, null};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use foldsmith::{DType, Op, Reduce};
use foldsmith_c::*;

use crate::support::*;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LARGEST_ALLOWED: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Rationed;

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        if layout.size() > LARGEST_ALLOWED.get() { ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { System.dealloc(start, layout) }
    }
}

const SHAPE: [usize; 2] = [2000, 500];

/// The input, the results of one thread, and a kernel for three.
fn problem() -> (Array, Array, Handle<Kernel>) {
    let (mut x, mut expected) = (Array::f32(&SHAPE), Array::f32(&SHAPE[1..]));
    let rust = Reduce::new(Op::LogSumExp, DType::F32, &SHAPE).axes(&[0]).threads(1).compile().unwrap();
    rust.call().input(x.input()).output(expected.output()).run().unwrap();
    let kernel =
        reduce(FOLDSMITH_OP_LOGSUMEXP, x.tensor(), &[expected.tensor()], &[0], &[(FOLDSMITH_OPTION_THREADS, 3)]);
    (x, expected, kernel.made())
}

unsafe extern "C" fn serial(uses: *mut c_void, count: usize, task: Task, state: *mut c_void) {
    unsafe { &*uses.cast::<AtomicUsize>() }.fetch_add(1, Ordering::Relaxed);
    (0..count).rev().for_each(|index| unsafe { task(state, index) });
}

fn crew(parts: usize) -> Result<Handle<Crew>, Status> {
    Handle::new(foldsmith_crew_free, |made| foldsmith_crew_new(parts, made))
}

#[test]
fn a_call_on_the_hosts_pool_and_scratch_allocates_nothing() {
    let ((mut x, expected, kernel), mut y, mut room, uses) =
        (problem(), Array::f32(&SHAPE[1..]), Vec::new(), AtomicUsize::new(0));
    let parallel_context = ptr::from_ref(&uses).cast_mut().cast();
    let resources = Resources { parallel_for: Some(serial), parallel_context, ..kernel.scratch(&mut room) };
    let before = ALLOCATIONS.get();
    ok(kernel.run_with(&[x.tensor()], &[y.tensor()], &resources));
    assert_eq!((ALLOCATIONS.get(), y), (before, expected));
    assert!(uses.into_inner() > 0);
}

#[test]
fn parts_share_their_results_and_their_errors() {
    struct Shared([Tensor; 2]);
    unsafe impl Sync for Shared {}

    let ((mut x, expected, kernel), mut y, crew) = (problem(), Array::f32(&SHAPE[1..]), crew(3).made());
    let shared = &Shared([x.tensor(), y.tensor()]);
    let run = |part, kernel: Option<&Kernel>| {
        let Shared([x, y]) = shared;
        unsafe { foldsmith_run_part(crew.get(), part, kernel, x, 1, y, 1, null()) }
    };
    let work = |part| {
        refused(run(part, None), FOLDSMITH_ERROR_ARGUMENT, "`kernel` is null");
        ok(run(part, kernel.get()));
        let Shared([_, y]) = shared;
        assert_eq!(unsafe { std::slice::from_raw_parts(y.data.cast::<u8>(), expected.bytes.len()) }, expected.bytes);
    };
    [2, 0, 1].into_iter().for_each(work);
    unsafe { shared.0[1].data.write_bytes(0, expected.bytes.len()) };
    thread::scope(|scope| (0..3).for_each(|part| drop(scope.spawn(move || work(part)))));
    refused(run(3, kernel.get()), FOLDSMITH_ERROR_ARGUMENT, "no part 3");
}

#[test]
fn a_crew_has_a_limit() {
    [0, 65_537, usize::MAX].into_iter().for_each(|parts| crew(parts).refused(FOLDSMITH_ERROR_ARGUMENT, "1 to 65536"));
}

#[test]
fn a_failed_allocation_is_an_error() {
    let ((mut x, _, kernel), mut y, mut offsets) = (problem(), Array::f32(&SHAPE[1..]), Array::i32(&[0; 100_000]));
    // A new thread has kept no scratch.
    let starved = || {
        LARGEST_ALLOWED.set(1024);
        refused(kernel.run(&[x.tensor()], &[y.tensor()]), FOLDSMITH_ERROR_MEMORY, "scratch");
        crew(65_536).refused(FOLDSMITH_ERROR_MEMORY, "crew");
        Handle::new(foldsmith_segments_free, |made| unsafe {
            foldsmith_segments_new(Some(&offsets.tensor()), None, 0, null(), made)
        })
        .refused(FOLDSMITH_ERROR_MEMORY, "analysis");
    };
    thread::scope(|scope| drop(scope.spawn(starved)));
}

//! A child that is forked in the middle of a call inherits no lock that is held, and no value that is half made.
//!
//! The allocator forks, which reaches the inside of whatever the call is building without a race. The child repeats the
//! call from there, while the frames that would release a lock stay frozen beneath it, as another thread's would.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use foldsmith::{DType, Expr, Op, Reduce, Target};

use crate::alone::alone;

/// What is built lazily is built early in a call. The rest is the generation of code.
const MOST_FORKS: usize = 60;

thread_local! {
    static CALL: Cell<Option<&'static dyn Fn()>> = const { Cell::new(None) };
    static FORKS: Cell<usize> = const { Cell::new(0) };
    static HAS_FAILED: Cell<bool> = const { Cell::new(false) };
}

struct Forking;

#[global_allocator]
static ALLOCATOR: Forking = Forking;

// SAFETY: every call goes to `System` unchanged, and nothing unwinds.
unsafe impl GlobalAlloc for Forking {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(call) = CALL.take() {
            HAS_FAILED.set(!succeeds_in_a_child(call));
            FORKS.set(FORKS.get() + 1);
            CALL.set((FORKS.get() < MOST_FORKS && !HAS_FAILED.get()).then_some(call));
        }
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn succeeds_in_a_child(call: &dyn Fn()) -> bool {
    // SAFETY: the child only makes the call, and leaves through `_exit` or by the alarm if it hangs.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(60);
            libc::_exit(panic::catch_unwind(AssertUnwindSafe(call)).is_err().into());
        }
        child > 0 && libc::waitpid(child, &raw mut status, 0) == child && status == 0
    }
}

fn fork_throughout(name: &str, call: impl Fn() + 'static) {
    let call: &dyn Fn() = Box::leak(Box::new(call));
    FORKS.set(0);
    CALL.set(Some(call));
    call();
    CALL.set(None);
    assert!(FORKS.get() > 0, "{name} did not allocate");
    assert!(!HAS_FAILED.get(), "a child that was forked at allocation {} of {name} failed or hung", FORKS.get());
}

#[test]
fn the_first_use_of_what_the_process_shares() {
    alone(&[("FOLDSMITH_TARGET", &"interpreter"), ("FOLDSMITH_LOG", &"compile")], || {
        fork_throughout("the list of targets", || assert!(Target::available().contains(&Target::Interpreter)));
        fork_throughout("an expression", || drop(Expr::input(0)));
        fork_throughout("a reduction", || {
            let mut sum = [0f32];
            Reduce::new(Op::Sum, DType::F32, &[2]).compile().unwrap().run(&[1f32, 2.], &mut sum).unwrap();
            assert_eq!(sum, [3.]);
        });
    });
}

#[cfg(feature = "gpu")]
#[test]
fn the_first_use_of_what_segments_and_kernels_keep() {
    use foldsmith::{SegmentReduce, Segments};

    alone(&[], || {
        let segments = Segments::new(&[0, 1, 3]).unwrap();
        let same = segments.clone();
        fork_throughout("the tables of segments", move || assert_eq!(same.tables().len(), 2));

        let kernel = SegmentReduce::new(Op::Max, DType::F32).target(Target::GpuInterpreter).compile().unwrap();
        fork_throughout("a segmented reduction", move || {
            let mut maxima = [0f32; 2];
            kernel.run(&segments, &[1f32, 3., 2.], &mut maxima).unwrap();
            assert_eq!(maxima, [1., 3.]);
        });
    });
}

#[cfg(feature = "cuda")]
#[test]
fn a_child_does_not_wait_for_its_parent_to_start_the_driver() {
    alone(&[], || {
        let parent = std::process::id();
        fork_throughout("starting the driver", move || {
            let is_refused = Target::Cuda.check().is_err_and(|error| error.to_string().contains("forked"));
            assert_eq!(is_refused, std::process::id() != parent);
        });
    });
}

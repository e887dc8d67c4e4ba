//! The barrier between computing partial results and merging them.

#[path = "../../../src/partials/progress.rs"]
mod progress;

use std::panic::{self, AssertUnwindSafe};

use progress::Progress;

use crate::rig::{Buffer, check, on_threads};

fn group_of<const THREADS: usize>() -> (Progress, [Buffer; THREADS]) {
    (Progress::new(THREADS), std::array::from_fn(|_| Buffer::default()))
}

#[test]
fn a_merge_sees_every_partial_result_of_its_group() {
    check(2, || {
        let shared = on_threads(3, group_of::<3>(), |(progress, partials), thread| {
            progress.compute(thread, || partials[thread].write(1 << thread)).unwrap();
            progress.wait(thread, 0..3).unwrap();
            progress.claim_merge(thread, 0..3).unwrap();
            assert_eq!(partials.iter().map(Buffer::read).sum::<usize>(), 0b111);
        });
        shared.0.check_merged().unwrap();
    });
}

#[test]
fn a_merge_that_does_not_wait_is_refused_or_sees_every_partial_result() {
    check(3, || {
        on_threads(2, group_of::<2>(), |(progress, partials), thread| {
            progress.compute(thread, || partials[thread].write(1 << thread)).unwrap();
            match progress.claim_merge(thread, 0..2) {
                Ok(()) => assert_eq!(partials.iter().map(Buffer::read).sum::<usize>(), 0b11),
                Err(error) => assert!(error.to_string().contains("has not computed"), "{error}"),
            }
        });
    });
}

#[test]
fn only_one_of_two_callers_gets_a_threads_buffer() {
    check(3, || {
        let shared = on_threads(2, group_of::<1>(), |(progress, [partial]), _| {
            let _ = progress.compute(0, || partial.write(partial.read() + 1));
        });
        assert_eq!(shared.1[0].read(), 1);
    });
}

#[test]
fn a_panic_wakes_the_group_with_an_error() {
    check(3, || {
        on_threads(2, Progress::new(2), |progress, thread| {
            let work = || {
                if thread == 1 {
                    panic::resume_unwind(Box::new(()));
                }
            };
            let computed = panic::catch_unwind(AssertUnwindSafe(|| progress.compute(thread, work).unwrap()));
            assert_eq!(computed.is_err(), thread == 1);
            assert!(progress.wait(thread, 0..2).unwrap_err().to_string().contains("thread 1 panicked"));
        });
    });
}

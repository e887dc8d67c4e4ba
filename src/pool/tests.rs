//! What cannot be brought about from outside: a task that panics or stalls, and a worker that wakes on the caller's CPU.

use std::cell::{Cell, RefCell};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::workers::System;
use super::{Crew, Parts, Pool, Workers, run_parts};
use crate::{Error, ErrorKind};

const OF_UNKNOWN_CPUS: System =
    System { spawn: |work| Some(thread::spawn(work).thread().clone()), current_cpu: || None, leave_cpu: drop };

/// Runs two parts on two threads at once, of which the caller's or the other one panics.
fn run_with_a_panic(pool: &dyn Pool, is_on_caller: bool) -> Result<(), Error> {
    let (caller, both) = (thread::current().id(), Barrier::new(2));
    let part = |_, _| {
        both.wait();
        assert!((thread::current().id() == caller) != is_on_caller, "on purpose");
    };
    run_parts(Some(pool), [2, 2], true, || true, part)
}

fn run_on_two_threads(pool: &dyn Pool) -> Result<(), Error> {
    let (both, done) = (Barrier::new(2), AtomicUsize::new(0));
    let part = |_, number: usize| {
        both.wait();
        done.fetch_or(1 << number, Ordering::Relaxed);
    };
    run_parts(Some(pool), [2, 2], true, || true, part)?;
    assert_eq!(done.into_inner(), 0b11);
    Ok(())
}

fn assert_is_the_panic(outcome: Result<(), Error>) {
    let error = outcome.unwrap_err();
    assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Internal, "a task panicked: on purpose"));
}

fn assert_survives_panics(pool: &dyn Pool) {
    for is_on_caller in [false, true] {
        assert_is_the_panic(run_with_a_panic(pool, is_on_caller));
        run_on_two_threads(pool).unwrap();
    }
}

#[test]
fn a_panic_on_our_own_workers_is_an_error() {
    struct Own(&'static Workers);
    impl Pool for Own {
        fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
            self.0.run(tasks, true, task);
        }
    }
    // The process's own pool may be busy with another test, and then gives no second thread.
    assert_survives_panics(&Own(Box::leak(Box::new(Workers::new(2, OF_UNKNOWN_CPUS)))));
}

#[test]
fn a_worker_leaves_the_callers_cpu_before_it_works() {
    thread_local!(static CPU: Cell<usize> = const { Cell::new(5) });
    let system = System { current_cpu: || Some(CPU.get()), leave_cpu: |cpu| CPU.set(cpu + 1), ..OF_UNKNOWN_CPUS };
    let (workers, both, cpus) = (Box::leak(Box::new(Workers::new(2, system))), Barrier::new(2), AtomicUsize::new(0));
    workers.run(2, true, &|| {
        cpus.fetch_or(1 << CPU.get(), Ordering::Relaxed);
        both.wait();
    });
    assert_eq!(cpus.into_inner(), 1 << 5 | 1 << 6);
}

#[test]
fn a_panic_on_the_only_thread_is_an_error() {
    assert_is_the_panic(run_parts(None, [1, 3], true, || true, |_, _| panic!("on purpose")));
}

#[cfg(feature = "rayon")]
#[test]
fn a_panic_on_rayon_is_an_error() {
    assert_survives_panics(&rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap());
}

#[test]
fn a_panic_never_unwinds_into_a_hosts_c_frames() {
    /// Unwinding out of it aborts.
    extern "C" fn call(task: &&(dyn Fn() + Sync)) {
        task();
    }
    struct Foreign;
    impl Pool for Foreign {
        fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
            thread::scope(|scope| {
                (1..tasks).for_each(|_| drop(scope.spawn(|| call(&task))));
                call(&task);
            });
        }
    }
    assert_survives_panics(&Foreign);
}

#[test]
fn a_panic_in_a_crew_is_an_error_for_every_part() {
    let crew = Crew::<Error>::new(2).unwrap();
    let take_part = |part| {
        for is_on_caller in [false, true] {
            assert_is_the_panic(crew.run_part(part, |pool| run_with_a_panic(pool, is_on_caller)));
            crew.run_part(part, run_on_two_threads).unwrap();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| take_part(1));
        take_part(0);
    });
}

/// The parts that a thread takes if `earlier` threads have each taken a seat and a part, and then stalled.
fn taken_after(parts: &Parts, earlier: usize) -> Vec<usize> {
    let taken = RefCell::new(Vec::new());
    parts.work(|_, number| {
        let is_first = taken.borrow().is_empty();
        taken.borrow_mut().push(number);
        if is_first && earlier > 0 {
            taken.borrow_mut().extend(taken_after(parts, earlier - 1));
        }
    });
    taken.into_inner()
}

#[test]
fn a_thread_takes_its_own_share_in_order_and_then_what_others_have_left() {
    assert_eq!(taken_after(&Parts::new(3, 10), 1), [0, 4, 5, 6, 7, 8, 9, 1, 2, 3]);
    for (seats, count, earlier) in [(2, 0, 0), (5, 3, 2), (100, 1000, 70)] {
        let parts = Parts::new(seats, count);
        let mut taken = taken_after(&parts, earlier);
        taken.sort_unstable();
        assert!(taken.into_iter().eq(0..count) && parts.finish().is_ok());
    }
}

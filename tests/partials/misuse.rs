//! Calls of a group run that come out of turn.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use foldsmith::{DType, ErrorKind, GroupReduce, GroupReducer, Op};

use crate::support::refusals::refused;

fn group_of_two() -> GroupReducer {
    GroupReduce::new(Op::Sum, DType::I32, 1, 40, 100).threads(2).compile().unwrap()
}

#[test]
fn calls_out_of_turn_change_nothing() {
    let (reducer, mut sums, mut scratch) = (group_of_two(), [0; 40], [0; 40]);
    let run = reducer.start(&mut sums, &mut scratch).unwrap();
    for result in [run.compute(2, |_, _| unreachable!()), run.wait(2), run.merge(usize::MAX)] {
        refused(result, ErrorKind::Argument, "there is no thread");
    }
    refused(run.wait(0), ErrorKind::Argument, "wait for itself");
    run.compute(0, |_, buffer| buffer.fill(1)).unwrap();
    refused(run.merge(0), ErrorKind::Argument, "thread 1 has not computed");
    run.compute(1, |_, buffer| {
        refused(run.compute(1, |_, _| unreachable!()), ErrorKind::Argument, "already had its buffer");
        refused(run.merge(0), ErrorKind::Argument, "thread 1 has not computed");
        refused(run.wait(1), ErrorKind::Argument, "wait for itself");
        buffer.fill(2);
    })
    .unwrap();
    run.merge(0).unwrap();
    refused(run.merge(0), ErrorKind::Argument, "already merged");
    refused(run.compute(0, |_, _| unreachable!()), ErrorKind::Argument, "already had its buffer");
    run.merge(1).unwrap();
    run.finish().unwrap();
    assert_eq!(sums, [3; 40]);
}

#[test]
fn finish_names_what_was_left_out() {
    let (reducer, mut sums, mut scratch) = (group_of_two(), [0; 40], [0; 40]);
    refused(reducer.start(&mut sums, &mut scratch).unwrap().finish(), ErrorKind::Argument, "thread 0 has not computed");
    let run = reducer.start(&mut sums, &mut scratch).unwrap();
    (0..2).for_each(|thread| run.compute(thread, |_, buffer| buffer.fill(1)).unwrap());
    run.merge(0).unwrap();
    refused(run.finish(), ErrorKind::Argument, "thread 1 has not merged");
}

#[test]
fn one_of_several_threads_with_the_same_number_wins() {
    let reducer = group_of_two();
    for _ in 0..100 {
        let (mut sums, mut scratch, wins) = ([0; 40], [0; 40], AtomicUsize::new(0));
        let run = reducer.start(&mut sums, &mut scratch).unwrap();
        let count = |won: bool| wins.fetch_add(won.into(), Ordering::Relaxed);
        thread::scope(|scope| {
            for thread in [0, 0, 0, 1, 1, 1] {
                let run = &run;
                scope.spawn(move || {
                    count(run.compute(thread, |_, buffer| buffer.iter_mut().for_each(|sum| *sum += 1)).is_ok());
                    count(run.wait(thread).and_then(|()| run.merge(thread)).is_ok());
                });
            }
        });
        run.finish().unwrap();
        assert_eq!((wins.into_inner(), sums), (4, [2; 40]));
    }
}

#[test]
fn a_panic_releases_the_barrier() {
    let (reducer, mut sums, mut scratch) = (group_of_two(), [0; 40], [0; 40]);
    let run = reducer.start(&mut sums, &mut scratch).unwrap();
    run.compute(0, |_, buffer| buffer.fill(1)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| refused(run.wait(0), ErrorKind::Argument, "thread 1 panicked"));
        assert!(catch_unwind(AssertUnwindSafe(|| run.compute(1, |_, _| panic!("on purpose")))).is_err());
    });
    refused(run.merge(0), ErrorKind::Argument, "thread 1 panicked");
    refused(run.finish(), ErrorKind::Argument, "thread 1 panicked");
}

#[test]
fn idle_threads_do_nothing() {
    let reducer = GroupReduce::new(Op::Sum, DType::I32, 1, 4, 100).threads(3).may_share(false).compile().unwrap();
    let mut sums = [0; 4];
    let run = reducer.start(&mut sums, &mut []).unwrap();
    assert_eq!([run.merge(2), run.wait(2), run.compute(2, |_, _| unreachable!())], [Ok(()), Ok(()), Ok(())]);
    run.compute(0, |_, buffer| buffer.fill(5)).unwrap();
    run.merge(0).unwrap();
    run.finish().unwrap();
    assert_eq!(sums, [5; 4]);
}

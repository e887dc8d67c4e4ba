//! The default pool.

use super::job::{Job, Twist};
use super::workers::{System, Workers};
use crate::rig::{check, on_threads};
use crate::sync::{spawn_worker, with_workers};
use crate::{Error, ErrorKind};

fn check_pool(preemptions: usize, threads: usize, model: fn(&'static Workers)) {
    let system = System { spawn: spawn_worker, current_cpu: || None, leave_cpu: drop };
    check(preemptions, move || with_workers(|| model(Box::leak(Box::new(Workers::new(threads, system))))));
}

fn run(workers: &'static Workers, job: &Job, input: usize, twist: Twist) -> Result<(), Error> {
    job.run(input, twist, |task| workers.run(usize::MAX, true, task))?;
    job.assert_outputs_are(input);
    Ok(())
}

#[test]
fn jobs_in_a_row_see_their_inputs_and_are_complete_on_return() {
    check_pool(3, 2, |workers| {
        let job = Job::default();
        (1..=2).for_each(|input| run(workers, &job, input, Twist::None).unwrap());
    });
}

#[test]
fn two_workers_share_a_job() {
    check_pool(2, 3, |workers| run(workers, &Job::default(), 1, Twist::None).unwrap());
}

#[test]
fn a_worker_that_is_falling_asleep_joins_the_next_job() {
    check_pool(3, 2, |workers| {
        let job = Job::default();
        run(workers, &job, 1, Twist::None).unwrap();
        run(workers, &job, 2, Twist::NeedsHelp).unwrap();
    });
}

#[test]
fn two_callers_share_the_pool() {
    check_pool(2, 2, |workers| {
        on_threads(2, workers, |workers, caller| run(workers, &Job::default(), caller + 1, Twist::None).unwrap());
    });
}

#[test]
fn a_panic_is_the_calls_error_and_the_worker_lives_on() {
    check_pool(3, 2, |workers| {
        let job = Job::default();
        assert_eq!(run(workers, &job, 1, Twist::Panics).unwrap_err().kind(), ErrorKind::Internal);
        run(workers, &job, 2, Twist::NeedsHelp).unwrap();
    });
}

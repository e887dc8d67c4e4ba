//! The crew.

use super::crew::Crew;
use super::job::{Job, Twist};
use crate::rig::{Buffer, check, on_threads};
use crate::{Error, ErrorKind};

struct Shared {
    crew: Crew,
    /// One for each call, since a part may still be reading a call's outputs while another leads the next.
    jobs: [Job; 2],
    calls_made: Buffer,
}

impl Shared {
    fn take_part(&self, part: usize, call: usize, twist: Twist) -> Result<(), Error> {
        self.crew.run_part(part, |pool| {
            assert_eq!(self.calls_made.read(), call, "each call is made once, and in order");
            self.calls_made.write(call + 1);
            self.jobs[call].run(call + 1, twist, |task| pool.run(2, task))
        })?;
        self.jobs[call].assert_outputs_are(call + 1);
        Ok(())
    }
}

fn check_crew(preemptions: usize, parts: usize, work: fn(&Shared, usize)) {
    check(preemptions, move || {
        let (jobs, calls_made) = Default::default();
        on_threads(parts, Shared { crew: Crew::new(parts).unwrap(), jobs, calls_made }, work);
    });
}

#[test]
fn outputs_are_complete_when_any_part_returns() {
    check_crew(3, 2, |shared, part| (0..2).for_each(|call| shared.take_part(part, call, Twist::None).unwrap()));
}

#[test]
fn three_parts_share_a_call() {
    check_crew(2, 3, |shared, part| shared.take_part(part, 0, Twist::None).unwrap());
}

#[test]
fn a_part_that_is_falling_asleep_helps_with_the_task() {
    check_crew(3, 2, |shared, part| shared.take_part(part, 0, Twist::NeedsHelp).unwrap());
}

#[test]
fn a_panic_is_that_calls_error_for_every_part() {
    check_crew(3, 2, |shared, part| {
        let error = shared.take_part(part, 0, Twist::Panics).unwrap_err();
        assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Internal, "a task panicked: on purpose"));
        shared.take_part(part, 1, Twist::None).unwrap();
    });
}

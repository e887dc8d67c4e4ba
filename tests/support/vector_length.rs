//! Threads that set an SVE vector length of their own.

use std::{panic, thread};

use foldsmith::{Error, ErrorKind, Target};

use super::settings::{say, targets};

const PR_SVE_SET_VL: libc::c_int = 50;
const PR_SVE_GET_VL: libc::c_int = 51;

/// The length in bytes that the thread has afterwards, or `None` without SVE.
fn control(request: libc::c_int, bytes: libc::c_ulong) -> Option<usize> {
    // SAFETY: these requests take no pointer, and no SVE register lives across a call.
    usize::try_from(unsafe { libc::prctl(request, bytes) }).ok().map(|answer| answer & 0xffff)
}

/// Runs `work` on a new thread with vectors of `bytes`.
pub fn with_length<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> T {
    let run = || {
        set_length(bytes);
        work()
    };
    thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|payload| panic::resume_unwind(payload))
}

pub fn set_length(bytes: usize) {
    assert_eq!(control(PR_SVE_SET_VL, bytes as libc::c_ulong), Some(bytes));
}

/// Each target with the shortest and the longest length that this CPU has, if those are not the process's.
pub fn targets_and_other_lengths() -> Vec<(Target, usize)> {
    let (targets, own) = (targets(), control(PR_SVE_GET_VL, 0));
    let granted = [16, 256].map(|bytes| thread::spawn(move || control(PR_SVE_SET_VL, bytes)).join().unwrap());
    let others: Vec<usize> = granted.into_iter().filter(|&length| length != own).flatten().collect();
    if others.is_empty() {
        say("dropped: threads with another SVE vector length, since this CPU has no other");
    }
    targets.into_iter().flat_map(|target| others.iter().map(move |&bytes| (target, bytes))).collect()
}

/// Checks that a call with vectors of `bytes` was refused for that reason if its target is SVE, and otherwise was not.
/// Returns whether it was.
pub fn is_refused(outcome: Result<(), Error>, target: Target, bytes: usize) -> bool {
    assert_eq!(outcome.is_err(), target == Target::Sve, "{target}: {outcome:?}");
    let Err(error) = outcome else { return false };
    assert_eq!(error.kind(), ErrorKind::Target);
    assert!(error.to_string().contains(&format!("vector length is {} bits", 8 * bytes)), "{error}");
    true
}

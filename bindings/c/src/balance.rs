//! The balancer.

use foldsmith::Balancer;

use crate::arguments::{answer, create, destroy, required};
use crate::options::{FOLDSMITH_OPTION_SCRATCH_LIMIT, FOLDSMITH_OPTION_THREADS, Options, Setting};
use crate::status::{Status, ensure, failure};

/// Threads in groups of one size. A group has its own jobs, and its threads split their reduction.
pub struct Balance {
    balance: foldsmith::Balance,
    threads: usize,
}

/// One thread's work. Each range is from its `begin` up to its `end`. An idle thread's fields are all 0.
///
/// The layout is final: it will never gain a field.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    /// Groups are runs of consecutive threads.
    pub group: usize,
    /// The thread's place in its group.
    pub rank: usize,
    /// The group's first job.
    pub job_begin: usize,
    /// The job after its last.
    pub job_end: usize,
    /// The first term that the thread reduces in each job.
    pub term_begin: usize,
    /// The term after its last.
    pub term_end: usize,
}

/// A `FOLDSMITH_BALANCE_*`.
pub type BalanceKey = i32;

/// The number of groups.
pub const FOLDSMITH_BALANCE_GROUPS: BalanceKey = 1;
/// The threads in each group.
pub const FOLDSMITH_BALANCE_THREADS_PER_GROUP: BalanceKey = 2;
/// The jobs of the busiest group.
pub const FOLDSMITH_BALANCE_JOBS_PER_GROUP: BalanceKey = 3;
/// The elements of partial results: a buffer for each job and each thread of its group but the first.
pub const FOLDSMITH_BALANCE_SCRATCH_LEN: BalanceKey = 4;

/// Shares `jobs` jobs among threads. Each yields `job_size` results from `terms` terms apiece.
///
/// Options: THREADS, SCRATCH_LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_balance_new(
    jobs: usize,
    job_size: usize,
    terms: usize,
    options: *const Setting,
    balance: Option<&mut *mut Balance>,
) -> Status {
    create(balance, "balance", || {
        // SAFETY: the rule for pointers.
        let options = unsafe { Options::read(options, &[FOLDSMITH_OPTION_THREADS, FOLDSMITH_OPTION_SCRATCH_LIMIT]) }?;
        let (threads, limit) = (options.threads()?, options.number(FOLDSMITH_OPTION_SCRATCH_LIMIT)?);
        let balancer = Balancer::new(jobs, job_size, terms).threads(threads).scratch_limit(limit.unwrap_or(usize::MAX));
        Ok(Balance { balance: balancer.balance()?, threads })
    })
}

/// One figure of a balance.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_balance_get(
    balance: Option<&Balance>,
    key: BalanceKey,
    value: Option<&mut usize>,
) -> Status {
    answer(value, "value", || {
        let Balance { balance, .. } = required(balance, "balance")?;
        match key {
            FOLDSMITH_BALANCE_GROUPS => Ok(balance.groups()),
            FOLDSMITH_BALANCE_THREADS_PER_GROUP => Ok(balance.threads_per_group()),
            FOLDSMITH_BALANCE_JOBS_PER_GROUP => Ok(balance.jobs_per_group()),
            FOLDSMITH_BALANCE_SCRATCH_LEN => Ok(balance.scratch_len()),
            _ => Err(failure!(FOLDSMITH_ERROR_ARGUMENT, "no figure of a balance has the key {key}")),
        }
    })
}

/// What a thread has to do.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_balance_assignment(
    balance: Option<&Balance>,
    thread: usize,
    assignment: Option<&mut Assignment>,
) -> Status {
    answer(assignment, "assignment", || {
        let Balance { balance, threads } = required(balance, "balance")?;
        ensure!(thread < *threads, FOLDSMITH_ERROR_ARGUMENT, "there is no thread {thread}: the balance has {threads}");
        Ok(balance.assignment(thread).map_or_else(Assignment::default, |work| Assignment {
            group: work.group(),
            rank: work.rank(),
            job_begin: work.jobs().start,
            job_end: work.jobs().end,
            term_begin: work.reduction().start,
            term_end: work.reduction().end,
        }))
    })
}

/// Frees a balance, or nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_balance_free(balance: *mut Balance) {
    // SAFETY: the rule for pointers.
    unsafe { destroy(balance) }
}

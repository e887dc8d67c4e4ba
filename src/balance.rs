//! Shares equal jobs among threads.

use std::ops::Range;

use foldsmith_balancer::{self as search, Workload};

use crate::error::ensure;
use crate::pool::checked_threads;
use crate::{Error, default_threads};

/// Divides independent jobs of equal size among threads, for code that runs its own reduction loops.
///
/// Threads form groups of one size. Each group has its own jobs, and its threads split the reduction of those jobs and
/// merge their partial results afterwards.
///
/// ```
/// // Two jobs are too few for eight threads, so four threads share each.
/// let balance = foldsmith::Balancer::new(2, 64, 1000).threads(8).balance()?;
/// assert_eq!((balance.groups(), balance.threads_per_group(), balance.scratch_len()), (2, 4, 384));
///
/// let work = balance.assignment(5).expect("no thread is idle");
/// assert_eq!((work.group(), work.rank(), work.jobs(), work.reduction()), (1, 1, 1..2, 250..500));
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Balancer(pub(crate) Workload);

impl Balancer {
    /// Describes `jobs` jobs. Each job has `job_size` results, and each result reduces `reduction` terms.
    pub fn new(jobs: usize, job_size: usize, reduction: usize) -> Self {
        let threads = default_threads();
        Self(Workload { threads, jobs, job_size, reduction, scratch_limit: usize::MAX, may_share: true })
    }

    /// Sets the number of threads available, from 1 to 65,536. The default is [`default_threads`].
    pub fn threads(self, threads: usize) -> Self {
        Self(Workload { threads, ..self.0 })
    }

    /// Limits [`Balance::scratch_len`], the space for partial results, to this many elements. By default there is no
    /// limit.
    pub fn scratch_limit(self, elements: usize) -> Self {
        Self(Workload { scratch_limit: elements, ..self.0 })
    }

    /// Sets whether several threads may split one job's reduction. By default they may. If not, every group has one
    /// thread.
    pub fn may_share(self, may_share: bool) -> Self {
        Self(Workload { may_share, ..self.0 })
    }

    /// Chooses the grouping that minimises [`Balance::busiest_work`] within the scratch limit. Ties go to the smallest
    /// groups, and then to the fewest groups. The search time does not depend on the number of jobs.
    ///
    /// # Errors
    /// If the number of threads is out of range, or the number of results overflows.
    pub fn balance(&self) -> Result<Balance, Error> {
        let Workload { threads, jobs, job_size, .. } = self.0;
        checked_threads(Some(threads))?;
        ensure!(jobs.checked_mul(job_size).is_some(), Shape, "the results of {jobs} jobs of size {job_size} overflow");
        Ok(Balance(self.0.balance()))
    }
}

/// How a [`Balancer`] has grouped the threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Balance(pub(crate) search::Balance);

impl Balance {
    /// The number of groups, which is 0 if there are no jobs.
    pub fn groups(&self) -> usize {
        self.0.groups
    }

    /// The number of threads in each group.
    pub fn threads_per_group(&self) -> usize {
        self.0.threads_per_group
    }

    /// The number of jobs in the busiest group. Each other group has the same number, or one fewer.
    pub fn jobs_per_group(&self) -> usize {
        self.0.jobs_per_group()
    }

    /// The number of threads that have work. Threads with this number or a higher one are idle.
    pub fn busy_threads(&self) -> usize {
        self.0.threads()
    }

    /// The work of the busiest thread: `job_size * jobs_per_group * terms`. Here `terms` is the longest share of the
    /// reduction, plus 1 if the group must merge partial results.
    pub fn busiest_work(&self) -> u128 {
        self.0.busiest_work()
    }

    /// The number of elements needed for partial results. For each job, every thread of its group except the first
    /// needs a buffer of `job_size` elements.
    pub fn scratch_len(&self) -> usize {
        self.0.scratch()
    }

    /// What `thread` has to do, or `None` if it is idle.
    pub fn assignment(&self, thread: usize) -> Option<Assignment> {
        self.0.assignment(thread).map(Assignment)
    }
}

/// One thread's work under a [`Balance`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment(search::Assignment);

impl Assignment {
    /// The thread's group. Groups are runs of consecutive threads.
    pub fn group(&self) -> usize {
        self.0.group
    }

    /// The thread's position in its group, counted from 0.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// The jobs of the thread's group. The range is never empty.
    pub fn jobs(&self) -> Range<usize> {
        self.0.jobs.clone()
    }

    /// The terms that the thread reduces in each of those jobs. This is empty only if the whole reduction is.
    pub fn reduction(&self) -> Range<usize> {
        self.0.reduction.clone()
    }

    pub(crate) fn with_reduction(&self, reduction: Range<usize>) -> Self {
        Self(search::Assignment { reduction, ..self.0.clone() })
    }
}

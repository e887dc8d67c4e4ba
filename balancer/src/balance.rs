//! Shares equal jobs among threads, so that the busiest thread has the least work.

use std::ops::Range;

/// Independent jobs, each `job_size` sums of `reduction` terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Workload {
    pub threads: usize,
    pub jobs: usize,
    pub job_size: usize,
    pub reduction: usize,
    /// The most elements of partial results that may be booked.
    pub scratch_limit: usize,
    /// Whether the threads of a group may split a job's reduction and merge afterwards.
    pub may_share: bool,
}

/// Groups of threads. Each group has its own jobs, and its threads split their reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Balance {
    pub workload: Workload,
    pub groups: usize,
    pub threads_per_group: usize,
}

/// One thread's work.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Assignment {
    pub group: usize,
    pub rank: usize,
    pub jobs: Range<usize>,
    pub reduction: Range<usize>,
}

impl Workload {
    /// Chooses the grouping that minimises [`busiest_work`](Balance::busiest_work) within the scratch limit. Ties go to
    /// the smallest groups, and then to the fewest groups.
    ///
    /// More groups never add work or scratch, and neither does a larger group add work once it has to merge. So only
    /// the largest group size for each number of groups is a candidate, and there are about `2 * sqrt(threads)`.
    pub fn balance(self) -> Balance {
        let buffers = self.scratch_limit.checked_div(self.jobs.saturating_mul(self.job_size)).unwrap_or(usize::MAX);
        let largest = if self.may_share { self.threads.min(self.reduction).min(buffers.saturating_add(1)) } else { 1 };
        let mut best = self.with_group_size(1);
        let mut size = 2;
        while size <= largest {
            let widest = (self.threads / (self.threads / size)).min(largest);
            let candidate = self.with_group_size(self.reduction.div_ceil(self.reduction.div_ceil(widest)));
            if candidate.busiest_work() < best.busiest_work() {
                best = candidate;
            }
            let Some(next) = widest.checked_add(1) else { break };
            size = next;
        }
        best
    }

    fn with_group_size(self, threads_per_group: usize) -> Balance {
        let jobs_per_group = self.jobs.div_ceil((self.threads / threads_per_group).max(1));
        Balance { workload: self, groups: self.jobs.div_ceil(jobs_per_group.max(1)), threads_per_group }
    }
}

impl Balance {
    /// The jobs of the busiest group.
    pub fn jobs_per_group(&self) -> usize {
        self.workload.jobs.div_ceil(self.groups.max(1))
    }

    /// The threads that are not idle.
    pub fn threads(&self) -> usize {
        self.groups * self.threads_per_group
    }

    /// Job size x jobs per group x (share of the reduction, plus 1 if the group must merge).
    pub fn busiest_work(&self) -> u128 {
        let terms = self.workload.reduction.div_ceil(self.threads_per_group) + usize::from(self.threads_per_group > 1);
        (self.workload.job_size as u128 * self.jobs_per_group() as u128).saturating_mul(terms as u128)
    }

    /// The elements of partial results: a buffer for each job and each thread of its group but the first.
    pub fn scratch(&self) -> usize {
        (self.threads_per_group - 1) * self.workload.jobs * self.workload.job_size
    }

    /// What `thread` has to do, or `None` if it is idle.
    pub fn assignment(&self, thread: usize) -> Option<Assignment> {
        let (group, rank) = (thread / self.threads_per_group, thread % self.threads_per_group);
        (group < self.groups).then(|| Assignment {
            group,
            rank,
            jobs: share(self.workload.jobs, self.groups, group),
            reduction: share(self.workload.reduction, self.threads_per_group, rank),
        })
    }
}

/// Part `index` of `0..total` cut into `parts` ranges whose lengths differ by at most one, the longer ones first.
pub fn share(total: usize, parts: usize, index: usize) -> Range<usize> {
    let (base, longer) = (total / parts, total % parts);
    let start = index * base + index.min(longer);
    start..start + base + usize::from(index < longer)
}

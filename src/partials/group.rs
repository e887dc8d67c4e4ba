//! Plans who computes which partial results, where they go, and the code that merges them.

use super::{GroupRun, Reduce2d, Reducer2d, Tiling};
use crate::error::{ensure, error};
use crate::{Balance, Balancer, DType, Element, Error, Op, Target};

/// Describes jobs whose reductions the caller's threads compute in parts, and then merge with `Sum`, `Min` or `Max`.
///
/// ```
/// use foldsmith::{DType, GroupReduce, Op};
///
/// // The two column sums of a 1000 x 2 matrix are one job, which four threads share.
/// let matrix: Vec<[i64; 2]> = (0..1000).map(|row| [1, row]).collect();
/// let reducer = GroupReduce::new(Op::Sum, DType::I64, 1, 2, matrix.len()).threads(4).compile()?;
/// let (mut sums, mut scratch) = ([0i64; 2], vec![0; reducer.scratch_len()]);
///
/// let run = reducer.start(&mut sums, &mut scratch)?;
/// let work = |thread| {
///     run.compute(thread, |work, partial| {
///         for (column, sum) in partial.iter_mut().enumerate() {
///             *sum = matrix[work.reduction()].iter().map(|row| row[column]).sum();
///         }
///     })?;
///     run.wait(thread)?;
///     run.merge(thread)
/// };
/// std::thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || work(thread).unwrap()))));
/// run.finish()?;
/// assert_eq!(sums, [1000, 499_500]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct GroupReduce {
    merge: Reduce2d,
    balancer: Balancer,
    tiling: Option<Tiling>,
}

impl GroupReduce {
    /// Jobs as for [`Balancer::new`], whose results lie end to end in the destination.
    ///
    /// A group's first thread computes straight into the destination, and the merge adds the others' results to that.
    pub fn new(op: Op, dtype: DType, jobs: usize, job_size: usize, reduction: usize) -> Self {
        Self { merge: Reduce2d::new(op, dtype), balancer: Balancer::new(jobs, job_size, reduction), tiling: None }
    }

    /// Jobs that are the tiles of a matrix, each element of which reduces `reduction` terms.
    ///
    /// Every thread computes into tile buffers of its own, and the merge overwrites the destination.
    ///
    /// ```
    /// use foldsmith::{DType, GroupReduce, Op, Tiling};
    ///
    /// let tiling = Tiling::new([2, 3], [2, 2])?;
    /// let reducer = GroupReduce::tiled(Op::Max, DType::U32, tiling, 100).threads(4).compile()?;
    /// let (mut matrix, mut scratch) = ([0u32; 6], vec![0; reducer.scratch_len()]);
    ///
    /// // Without a barrier: two loops, each of which may be a parallel one.
    /// let run = reducer.start(&mut matrix, &mut scratch)?;
    /// for thread in 0..4 {
    ///     run.compute(thread, |work, buffers| {
    ///         for (tile, buffer) in work.jobs().zip(buffers.chunks_mut(tiling.tile_len())) {
    ///             buffer.fill((tile + work.reduction().end) as u32);
    ///         }
    ///     })?;
    /// }
    /// for thread in 0..4 {
    ///     run.merge(thread)?;
    /// }
    /// run.finish()?;
    /// assert_eq!(matrix, [100, 100, 101, 100, 100, 101]);
    /// # Ok::<(), foldsmith::Error>(())
    /// ```
    pub fn tiled(op: Op, dtype: DType, tiling: Tiling, reduction: usize) -> Self {
        Self { tiling: Some(tiling), ..Self::new(op, dtype, tiling.tiles(), tiling.tile_len(), reduction) }
    }

    /// See [`Balancer::threads`].
    pub fn threads(self, threads: usize) -> Self {
        Self { balancer: self.balancer.threads(threads), ..self }
    }

    /// The most that [`GroupReducer::scratch_len`] may be. By default there is no limit.
    pub fn scratch_limit(self, elements: usize) -> Self {
        Self { balancer: self.balancer.scratch_limit(elements), ..self }
    }

    /// See [`Balancer::may_share`].
    pub fn may_share(self, may_share: bool) -> Self {
        Self { balancer: self.balancer.may_share(may_share), ..self }
    }

    /// A CPU target, as for [`Reduce::target`](crate::Reduce::target).
    pub fn target(self, target: Target) -> Self {
        Self { merge: self.merge.target(target), ..self }
    }

    /// Balances the jobs and generates the code of the merge.
    ///
    /// # Errors
    /// As [`Balancer::balance`] and [`Reduce2d::compile`] do, and if the scratch limit has no room for one buffer for
    /// each tile.
    pub fn compile(&self) -> Result<GroupReducer, Error> {
        if let Some(gpu) = Target::demanded(self.merge.target)?.filter(|target| target.is_gpu()) {
            return Err(error!(Target, "a group reducer merges on the caller's threads, and cannot use target {gpu}"));
        }
        let workload = self.balancer.0;
        let (results, limit) = (workload.jobs.saturating_mul(workload.job_size), workload.scratch_limit);
        // The balancer books nothing for the first thread of a group.
        let for_first = if self.tiling.is_some() { results } else { 0 };
        ensure!(
            for_first <= limit,
            Argument,
            "the tiles need {for_first} elements of scratch, but the limit is {limit}"
        );
        let balance = self.balancer.clone().scratch_limit(limit - for_first).balance()?;

        let (merge, threads) = (self.merge.clone(), balance.threads_per_group());
        let merge = match self.tiling {
            Some(tiling) => merge.sources(threads, results).row_steps(tiling.tile_columns, tiling.row_step),
            // Groups of one never merge, but their description is checked all the same.
            None => merge.sources((threads - 1).max(1), results).accumulate(true),
        };
        let scratch_len = balance.scratch_len() + for_first;
        Ok(GroupReducer { merge: merge.compile()?, balance, tiling: self.tiling, scratch_len })
    }
}

/// A compiled [`GroupReduce`]. It serves any number of runs, also at once.
#[derive(Clone, Debug)]
pub struct GroupReducer {
    pub(super) merge: Reducer2d,
    pub(super) balance: Balance,
    pub(super) tiling: Option<Tiling>,
    scratch_len: usize,
}

impl GroupReducer {
    /// Borrows the buffers of one run. Both may be longer than needed, and the scratch may hold anything.
    ///
    /// # Errors
    /// If the buffers have the wrong type or are too short.
    pub fn start<'a, T: Element>(
        &'a self,
        destination: &'a mut [T],
        scratch: &'a mut [T],
    ) -> Result<GroupRun<'a, T>, Error> {
        GroupRun::new(self, destination, scratch)
    }

    /// The elements of scratch that a run needs. With tiles this is more than [`Balance::scratch_len`], by the buffers
    /// of each group's first thread.
    pub fn scratch_len(&self) -> usize {
        self.scratch_len
    }

    /// The elements of the destination, from its first result to its last.
    pub fn output_len(&self) -> usize {
        self.tiling.map_or(self.results(), |tiling| tiling.span())
    }

    /// Who does what.
    pub fn balance(&self) -> &Balance {
        &self.balance
    }

    /// The target that the merge was generated for.
    pub fn target(&self) -> Target {
        self.merge.target()
    }

    pub(super) fn job_size(&self) -> usize {
        self.balance.0.workload.job_size
    }

    /// The elements of one buffer for every job. The scratch is such a layer for each rank that needs one.
    pub(super) fn results(&self) -> usize {
        self.balance.0.workload.jobs * self.job_size()
    }
}

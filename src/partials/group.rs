//! Plans who computes which partial results, where they go, and the code that merges them.

use super::{GroupRun, Reduce2d, Reducer2d, Tiling};
use crate::error::{ensure, error};
use crate::{Balance, Balancer, DType, Element, Error, Op, Target};

/// Describes a reduction that your own threads compute in parts, such as a split-K matrix product. foldsmith assigns
/// the parts, lays out the buffers for the partial results, and merges those with `Sum`, `Min` or `Max`.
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
    /// Describes `jobs` jobs, as [`Balancer::new`] does. Their results lie one after another in the destination.
    ///
    /// A group's first thread computes straight into the destination, and the merge adds the others' results to that.
    pub fn new(op: Op, dtype: DType, jobs: usize, job_size: usize, reduction: usize) -> Self {
        Self { merge: Reduce2d::new(op, dtype), balancer: Balancer::new(jobs, job_size, reduction), tiling: None }
    }

    /// Describes one job for each tile of a matrix. Each element of the matrix reduces `reduction` terms.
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

    /// Sets the number of threads available. See [`Balancer::threads`].
    pub fn threads(self, threads: usize) -> Self {
        Self { balancer: self.balancer.threads(threads), ..self }
    }

    /// Limits [`GroupReducer::scratch_len`] to this many elements. By default there is no limit.
    pub fn scratch_limit(self, elements: usize) -> Self {
        Self { balancer: self.balancer.scratch_limit(elements), ..self }
    }

    /// Sets whether several threads may split one job. See [`Balancer::may_share`].
    pub fn may_share(self, may_share: bool) -> Self {
        Self { balancer: self.balancer.may_share(may_share), ..self }
    }

    /// Sets the target of the merge, like [`Reduce::target`](crate::Reduce::target). It must be a CPU target.
    pub fn target(self, target: Target) -> Self {
        Self { merge: self.merge.target(target), ..self }
    }

    /// Balances the jobs and generates the code of the merge.
    ///
    /// # Errors
    /// If [`Balancer::balance`] or [`Reduce2d::compile`] would fail, or if the scratch limit is too small for one
    /// buffer for each tile.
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

/// A compiled [`GroupReduce`]. It can be used for any number of runs, including concurrent ones.
#[derive(Clone, Debug)]
pub struct GroupReducer {
    pub(super) merge: Reducer2d,
    pub(super) balance: Balance,
    pub(super) tiling: Option<Tiling>,
    scratch_len: usize,
}

impl GroupReducer {
    /// Starts a run on these buffers. Both may be longer than needed, and the scratch may hold anything.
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

    /// The number of elements of scratch that a run needs. With tiles this is more than [`Balance::scratch_len`],
    /// because each group's first thread needs buffers too.
    pub fn scratch_len(&self) -> usize {
        self.scratch_len
    }

    /// The number of elements that the destination must have, from its first result to its last.
    pub fn output_len(&self) -> usize {
        self.tiling.map_or(self.results(), |tiling| tiling.span())
    }

    /// The assignment of jobs and terms to threads.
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

    /// The number of results of all jobs together. The scratch has one layer of this size for each rank that needs a
    /// buffer.
    pub(super) fn results(&self) -> usize {
        self.balance.0.workload.jobs * self.job_size()
    }
}

//! Plans who computes which partial results, where they go, and the code that merges them.

use foldsmith_balancer::Workload;

use super::{GroupRun, Reduce2d, Reducer2d, Tiling};
use crate::error::{ensure, error};
use crate::pool::MAX_THREADS;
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
    splits: Option<usize>,
}

impl GroupReduce {
    /// Describes `jobs` jobs, as [`Balancer::new`] does. Their results lie one after another in the destination.
    ///
    /// A group's first thread computes straight into the destination, and the merge adds the others' results to that.
    pub fn new(op: Op, dtype: DType, jobs: usize, job_size: usize, reduction: usize) -> Self {
        Self {
            merge: Reduce2d::new(op, dtype),
            balancer: Balancer::new(jobs, job_size, reduction),
            tiling: None,
            splits: None,
        }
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

    /// Cuts the terms into this many even *splits*, from 1 to 65,536, whatever the number of threads. Each split has a
    /// partial result of its own, so the results have the same bits on any thread count. Threads then call
    /// [`GroupRun::compute_splits`]. There are never more splits than terms.
    ///
    /// ```
    /// use foldsmith::{DType, GroupReduce, Op};
    ///
    /// let terms: Vec<f32> = (1..=1000).map(|term| 1.0 / term as f32).collect();
    /// let [alone, shared] = [1, 3].map(|threads| {
    ///     let reducer = GroupReduce::new(Op::Sum, DType::F32, 1, 1, terms.len()).splits(8).threads(threads).compile()?;
    ///     let (mut sum, mut scratch) = ([0f32], vec![0f32; reducer.scratch_len()]);
    ///     let run = reducer.start(&mut sum, &mut scratch)?;
    ///     for thread in 0..threads {
    ///         run.compute_splits(thread, |work, partial| partial[0] = terms[work.reduction()].iter().sum())?;
    ///     }
    ///     (0..threads).try_for_each(|thread| run.merge(thread))?;
    ///     run.finish().map(|()| sum)
    /// });
    /// assert_eq!(alone?, shared?);
    /// # Ok::<(), foldsmith::Error>(())
    /// ```
    pub fn splits(self, splits: usize) -> Self {
        Self { splits: Some(splits), ..self }
    }

    /// Sets the destination's type, like [`Reduce2d::output_dtype`]: `F32` is allowed for narrower floats, whose partial
    /// results are then merged without a further rounding. Start such a run with [`GroupReducer::start_widening`].
    pub fn output_dtype(self, output_dtype: DType) -> Self {
        Self { merge: self.merge.output_dtype(output_dtype), ..self }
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
    /// If [`Balancer::balance`] or [`Reduce2d::compile`] would fail, or if the scratch limit is too small for the
    /// buffers that tiles, splits or a wider destination need.
    pub fn compile(&self) -> Result<GroupReducer, Error> {
        if let Some(gpu) = Target::demanded(self.merge.target)?.filter(|target| target.is_gpu()) {
            return Err(error!(Target, "a group reducer merges on the caller's threads, and cannot use target {gpu}"));
        }
        let workload = self.balancer.0;
        let (results, limit) = (workload.jobs.saturating_mul(workload.job_size), workload.scratch_limit);
        let splits = self.splits.map(|splits| {
            ensure!(
                (1..=MAX_THREADS).contains(&splits),
                Argument,
                "splits must be from 1 to {MAX_THREADS}, not {splits}"
            );
            Ok(splits.min(workload.reduction.max(1)))
        });
        let splits = splits.transpose()?;
        // The first partial result goes straight into the destination, if that has its layout and its type.
        let in_destination = usize::from(self.tiling.is_none() && self.merge.dtype == self.merge.output_dtype);
        let least = (splits.unwrap_or(1) - in_destination).saturating_mul(results);
        let what = if splits.is_some() {
            "splits"
        } else if self.tiling.is_some() {
            "tiles"
        } else {
            "first partial results"
        };
        ensure!(
            least <= limit && least < usize::MAX,
            Argument,
            "the {what} need {least} elements of scratch, but the limit is {limit}"
        );
        let balance = match splits {
            Some(splits) => {
                Balancer(Workload { reduction: splits, scratch_limit: usize::MAX, ..workload }).balance()?
            }
            None => self.balancer.clone().scratch_limit(limit - least).balance()?,
        };

        let layers = splits.unwrap_or(balance.threads_per_group()) - in_destination;
        // Without layers nothing merges, but the description is checked all the same.
        let merge = self.merge.clone().sources(layers.max(1), results).accumulate(in_destination == 1);
        let merge =
            self.tiling.into_iter().fold(merge, |merge, tiling| merge.row_steps(tiling.tile_columns, tiling.row_step));
        let splits = splits.map(|splits| [splits, workload.reduction]);
        Ok(GroupReducer { merge: merge.compile()?, balance, tiling: self.tiling, splits, layers })
    }
}

/// A compiled [`GroupReduce`]. It can be used for any number of runs, including concurrent ones.
#[derive(Clone, Debug)]
pub struct GroupReducer {
    pub(super) merge: Reducer2d,
    pub(super) balance: Balance,
    pub(super) tiling: Option<Tiling>,
    /// The number of splits, if it is fixed, and the number of terms.
    pub(super) splits: Option<[usize; 2]>,
    /// The partial results that each result has in the scratch.
    pub(super) layers: usize,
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
        GroupRun::new(self, destination.into(), scratch)
    }

    /// Like [`start`](Self::start), for a reducer whose [destination](GroupReduce::output_dtype) is wider than its
    /// partial results.
    ///
    /// # Errors
    /// As for `start`.
    pub fn start_widening<'a, T: Element>(
        &'a self,
        destination: &'a mut [f32],
        scratch: &'a mut [T],
    ) -> Result<GroupRun<'a, T>, Error> {
        GroupRun::new(self, destination.into(), scratch)
    }

    /// The number of elements of scratch that a run needs. With tiles, splits or a wider destination, this may be more
    /// than [`Balance::scratch_len`].
    pub fn scratch_len(&self) -> usize {
        self.layers * self.results()
    }

    /// The number of elements that the destination must have, from its first result to its last.
    pub fn output_len(&self) -> usize {
        self.tiling.map_or(self.results(), |tiling| tiling.span())
    }

    /// The assignment of jobs and terms to threads. If the splits are fixed, it counts those as its terms.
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

    /// The number of results of all jobs together. Each layer of the scratch has this size.
    pub(super) fn results(&self) -> usize {
        self.balance.0.workload.jobs * self.job_size()
    }
}

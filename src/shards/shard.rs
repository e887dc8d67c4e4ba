//! The public description of a shard, and its validation.

use std::fmt;

use foldsmith_targets::DefaultFloatMode;

use super::ShardState;
use super::code::{self, Reduction};
use super::entries::Entries;
use super::on_cpu::CpuShard;
#[cfg(feature = "gpu")]
use super::on_gpu;
use super::problem::Problem;
use super::rows::IndexRanges;
use super::view::View;
use crate::error::{ensure, error};
use crate::tensor::CheckedReduce;
use crate::{Error, Input, Order, Pool, Reduce, Target};

/// Some consecutive *rows* of a larger array: indices of its outermost reduced axis, with every other axis whole.
///
/// ```
/// use foldsmith::{DType, Op, Reduce, Shard};
///
/// let rows = |count| Reduce::new(Op::Sum, DType::F32, &[count, 2]).axes(&[0]);
/// let mut state = Shard::new(&rows(1), 2).total(3).reduce(&[100f32, 200.])?;
/// state.merge(&Shard::new(&rows(2), 0).reduce(&[1f32, 2., 10., 20.])?)?;
/// let mut sums = [0f32; 2];
/// state.finish([&mut sums])?;
/// assert_eq!(sums, [111., 222.]);
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing happens before `reduce`"]
pub struct Shard<'a> {
    reduce: &'a Reduce,
    offset: usize,
    total: Option<usize>,
    pool: Option<&'a dyn Pool>,
}

impl<'a> Shard<'a> {
    /// Creates a shard whose first row is row `offset` of the whole array. `reduce` has the shard's own shape and strides.
    pub fn new(reduce: &'a Reduce, offset: usize) -> Self {
        Self { reduce, offset, total: None, pool: None }
    }

    /// Sets the number of rows of the whole array. Unless some shard gives it, a missing last shard goes unnoticed.
    pub fn total(mut self, rows: usize) -> Self {
        self.total = Some(rows);
        self
    }

    /// Runs a CPU target on these threads, in place of the default pool.
    pub fn pool(mut self, pool: &'a dyn Pool) -> Self {
        self.pool = Some(pool);
        self
    }

    /// Reduces the shard as far as is possible without the other shards. A GPU target works on a copy of `input`.
    ///
    /// # Errors
    /// As for [`Reduce::compile`] and [`Call::run`](crate::Call::run), with the limits applied to the whole array. Also
    /// if no axis is reduced, if the rows reach past the total, and for [`Order::Memory`], dynamic axes or output strides.
    pub fn reduce<'i>(self, input: impl Into<Input<'i>>) -> Result<ShardState, Error> {
        let mut input = input.into();
        self.state_from(|checked, view, host| {
            code::check_target(self.reduce.target)?;
            input.0 = input.0.first(checked.input.span, checked.input.dtype, "input")?;
            match Target::demanded(self.reduce.target)? {
                #[cfg(feature = "gpu")]
                Some(target) if target.is_gpu() => on_gpu::entries_from_host(view, input, target, host),
                _ => CpuShard { view, input, threads: checked.threads, target: host.target, pool: self.pool }.entries(),
            }
        })
    }

    /// Reduces a shard that lies in `bytes` of CUDA memory from `address` on. `run` launches the kernels.
    #[cfg(feature = "cuda")]
    pub(crate) fn reduce_in_cuda_memory(
        self,
        address: usize,
        bytes: usize,
        run: on_gpu::Runner<'_>,
    ) -> Result<ShardState, Error> {
        self.state_from(|checked, view, host| {
            let (target, dtype) = (self.reduce.target.unwrap_or(Target::Cuda), checked.input.dtype);
            ensure!(target == Target::Cuda, Target, "the shard is for {target}, and cannot run on cuda");
            let input = crate::buffer::Region { dtype, address, bytes }.first(checked.input.span, dtype, "input")?;
            crate::gpu::check_aligned(&[(0, input)])?;
            on_gpu::entries(view, input, target, run, host)
        })
    }

    /// Validates the description, and makes a state of the entries that `reduce` computes.
    fn state_from(
        &self,
        reduce: impl FnOnce(&CheckedReduce, &View, Reduction) -> Result<Entries, Error>,
    ) -> Result<ShardState, Error> {
        let _mode = DefaultFloatMode::enter();
        let (checked, target) = (self.checked()?, code::host_target(self.reduce.target)?);
        let problem = Problem::of(&checked)?;
        let (offset, len) = (self.offset, checked.space.bounds[problem.run().start]);
        let end = offset.checked_add(len).ok_or_else(|| error!(Shape, "{len} rows from {offset} on overflow"))?;
        let rows = IndexRanges::of_shard(offset..end, self.total)?;
        problem.check_limits(rows.extent())?;

        let (shape, strides) = (checked.space.bounds.clone(), checked.input.strides.iter().copied().collect());
        let view = View { problem: &problem, shape, strides, rows: offset..end };
        let entries = reduce(&checked, &view, Reduction { problem: &problem, target })?;
        Ok(ShardState { problem, rows, entries, target })
    }

    fn checked(&self) -> Result<CheckedReduce, Error> {
        let checked = CheckedReduce::new(self.reduce)?;
        ensure!(
            self.reduce.order == Order::Logical,
            Argument,
            "shards need the logical order, which all layouts share"
        );
        ensure!(
            !checked.space.has_dynamic_axes(),
            Argument,
            "a shard has no dynamic axes: describe it with its own shape"
        );
        let is_dense = !checked.has_output_strides;
        ensure!(is_dense, Argument, "a shard takes no output strides: a state finishes into row-major outputs");
        Ok(checked)
    }
}

impl fmt::Debug for Shard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reduce, offset, total, .. } = self;
        f.debug_struct("Shard")
            .field("reduce", reduce)
            .field("offset", offset)
            .field("total", total)
            .finish_non_exhaustive()
    }
}

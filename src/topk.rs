//! The [`TopK`] builder. A top-k is a plain reduction to the extremes of groups, if its rows are long, and a selection.

use std::sync::Arc;

use foldsmith_balancer::selection::{MOST_SELECTED, Selection};
use foldsmith_jit::reducer::extreme::End;
use foldsmith_targets::DefaultFloatMode;
use smallvec::{SmallVec, smallvec};

use crate::cache::{Cache, Holds, OnMiss};
use crate::cpu::CpuSelector;
use crate::error::ensure;
use crate::executable::{Executable, Lowered, Memory, Sequence, Step, TEMPORARY_ALIGNMENT};
use crate::explanation::{Explanation, Listing};
use crate::gpu::GpuSelector;
use crate::pool::checked_threads;
use crate::program::{Array, Extent, Signature, Space, axis_set};
use crate::target::Purpose;
use crate::{DType, Error, FusedKernel, Op, Reduce, Target};

static KERNELS: Cache<TopK, FusedKernel> = Cache::new(Holds::Problems);

/// Describes the `k` largest elements along an axis, from the largest down.
///
/// The kernel's outputs are their values and their `I64` indices. Both are row-major, and have the input's shape with `k`
/// in place of the axis. Elements rank as for [`Op::ArgMax`]: NaNs come first, the two zeros are equal, and of equal
/// elements the one with the lower index comes first. So all targets give the same results.
///
/// ```
/// use foldsmith::{DType, TopK};
///
/// let (mut values, mut indices) = ([0f32; 3], [0i64; 3]);
/// let kernel = TopK::new(DType::F32, &[5], 3).compile()?;
/// kernel.call().input(&[1f32, 7., 3., 7., 3.]).output(&mut values).output(&mut indices).run()?;
/// assert_eq!((values, indices), ([7., 7., 3.], [1, 3, 2]));
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct TopK {
    dtype: DType,
    shape: SmallVec<[usize; 4]>,
    strides: Option<SmallVec<[isize; 4]>>,
    k: usize,
    axis: isize,
    end: End,
    threads: Option<usize>,
    pub(crate) target: Option<Target>,
}

struct TopKPlan {
    selection: Selection,
    /// Of the selection, whose inputs are the call's and the extremes of any groups.
    signature: Signature,
    threads: usize,
}

impl TopK {
    /// Creates a description for the last axis of a row-major input. `k` may be up to 1024.
    pub fn new(dtype: DType, shape: &[usize], k: usize) -> Self {
        let shape = SmallVec::from_slice(shape);
        Self { dtype, shape, strides: None, k, axis: -1, end: End::Max, threads: None, target: None }
    }

    /// Sets the axis. A negative one counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// With `false`, describes the smallest elements, from the smallest up. They rank as for [`Op::ArgMin`], so NaNs
    /// still come first.
    pub fn largest(self, largest: bool) -> Self {
        Self { end: if largest { End::Max } else { End::Min }, ..self }
    }

    /// Sets the input's strides, like [`Reduce::strides`].
    pub fn strides(self, strides: &[isize]) -> Self {
        Self { strides: Some(SmallVec::from_slice(strides)), ..self }
    }

    /// Sets the most threads that a call may use, like [`Reduce::threads`].
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets the target to compile for, like [`Reduce::target`].
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Checks the description and generates its code, or finds the kernel in the cache.
    ///
    /// # Errors
    /// If `k` is past the axis or past 1024, the axis does not exist or has 2^32 elements or more, or the target does not
    /// run on this machine.
    pub fn compile(&self) -> Result<FusedKernel, Error> {
        self.compile_via(&|compile| compile())
    }

    /// As [`Fuse::compile_via`](crate::Fuse::compile_via).
    #[doc(hidden)]
    pub fn compile_via(&self, on_miss: OnMiss<'_, FusedKernel>) -> Result<FusedKernel, Error> {
        KERNELS.get_or_compile(self, on_miss, |top| {
            top.executable(Purpose::Run).map(|code| FusedKernel::of(Arc::new(code)))
        })
    }

    /// Shows what [`compile`](Self::compile) would do, like [`Reduce::explain`].
    ///
    /// # Errors
    /// If the description is inconsistent or past a limit.
    pub fn explain(&self) -> Result<Explanation, Error> {
        let (_mode, (target, _, plan)) = (DefaultFloatMode::enter(), self.plan()?);
        let Some(TopKPlan { selection, signature, threads }) = plan else {
            let reasons = vec!["There are no results.".to_owned()];
            return Ok(Explanation { target, listing: Listing { reasons, ..Listing::without_loops() } });
        };
        let mut listing = match target.is_gpu() {
            true => GpuSelector::explain(&selection, self.end, &signature, target),
            false => CpuSelector::explain(&selection, self.end, self.dtype.scalar(), threads, target),
        }?;
        let (rows, candidates) = (selection.rows(), selection.candidates());
        listing.plan = format!("{} of {candidates} candidates in each of {rows} row(s), {}", self.k, listing.plan);
        let Some(group) = selection.group else {
            listing.reasons.push("Rows are too short for groups to pay, so all elements are candidates.".to_owned());
            return Ok(Explanation { target, listing });
        };
        listing
            .reasons
            .push(format!("Only the {} best groups of {group} elements, and a row's tail, can hold a result.", self.k));
        let extremes = self.extremes(&selection, group, threads).explain()?.listing;
        Ok(Explanation { target, listing: extremes.followed_by(["find each group's extreme", "select"], listing) })
    }

    /// The target, the signature of a call, and the plan if there are any results.
    fn plan(&self) -> Result<(Target, Signature, Option<TopKPlan>), Error> {
        let (&Self { dtype, k, .. }, threads) = (self, checked_threads(self.threads)?);
        let input = Space::new(&self.shape, Some(&[]), &[])?.input(0, dtype, &self.shape, self.strides.as_deref())?.0;
        let axis = axis_set(&[self.axis], self.shape.len(), "axis")?.ilog2() as usize;
        let len = self.shape[axis];
        ensure!(k <= len, Shape, "k is {k}, but axis {axis} has only {len} elements");
        ensure!(k <= MOST_SELECTED, Argument, "k is {k}, and the limit is {MOST_SELECTED}");
        ensure!(len <= u32::MAX as usize, Shape, "axis {axis} has {len} elements, and the limit is {}", u32::MAX);
        let shape = [&self.shape[..axis], &[k], &self.shape[axis + 1..]].concat();
        let outputs = [row_major(dtype, &shape)?, row_major(DType::I64, &shape)?];
        let signature = |inputs: &[Array]| Signature::of_arrays([inputs, &outputs].concat(), inputs.len(), &[]);

        let (target, whole) = (Target::demanded_or_best(self.target)?, signature(std::slice::from_ref(&input)));
        if shape.contains(&0) {
            return Ok((target, whole, None));
        }
        let selection = Selection::new(&self.shape, &input.strides, axis, k, target.is_gpu());
        let extremes =
            selection.group.map(|_| row_major(dtype, &[selection.rows(), selection.groups()])).transpose()?;
        let signature = signature(&[input].into_iter().chain(extremes).collect::<Vec<_>>());
        Ok((target, whole, Some(TopKPlan { selection, signature, threads })))
    }

    pub(crate) fn executable(&self, purpose: Purpose) -> Result<Executable, Error> {
        let (target, whole, plan) = self.plan()?;
        let Some(TopKPlan { selection, signature, threads }) = plan else {
            let nothing = Sequence::new(Vec::new(), Vec::new(), 1, [0; 2]);
            return purpose.check(target).map(|()| Executable::of_sequence(whole, target, nothing));
        };
        let select = Executable::of_selection(&selection, self.end, signature, threads, self.target, purpose)?;
        let Some(group) = selection.group else { return Ok(select) };

        // If the row runs backwards, its tail has the lowest addresses.
        let skipped = selection.along.len % group * selection.along.input.min(0).unsigned_abs() * self.dtype.size();
        let executable = Arc::new(Lowered::build(purpose, || self.extremes(&selection, group, threads).lower())?);
        let first = Step { executable, places: smallvec![(Memory::Buffer(0), skipped), (Memory::Shared, 0)] };
        let scratch_bytes = (select.signature.arrays[1].span * self.dtype.size()).next_multiple_of(TEMPORARY_ALIGNMENT);
        let places =
            [Memory::Buffer(0), Memory::Shared, Memory::Buffer(1), Memory::Buffer(2)].map(|memory| (memory, 0));
        let (target, last) = (select.target, Step { executable: Arc::new(select), places: places[..].into() });
        Ok(Executable::of_sequence(whole, target, Sequence::new(vec![first, last], Vec::new(), 1, [scratch_bytes, 0])))
    }

    /// The reduction that finds the extreme of each whole group.
    fn extremes(&self, selection: &Selection, group: usize, threads: usize) -> Reduce {
        let (along, rows) = (selection.along, selection.loops.iter().map(|own| (own.len, own.input)));
        let groups = [(selection.groups(), along.input * group as isize), (group, along.input)];
        let (shape, strides): (Vec<usize>, Vec<isize>) = rows.chain(groups).unzip();
        let op = if self.end == End::Max { Op::Max } else { Op::Min };
        let reduce = Reduce::new(op, self.dtype, &shape).strides(&strides).axes(&[-1]).threads(threads);
        self.target.into_iter().fold(reduce, Reduce::target)
    }
}

fn row_major(dtype: DType, shape: &[usize]) -> Result<Array, Error> {
    Ok(Space::new(shape, Some(&[]), &[])?.output(0, dtype, (Extent::PerPoint, None), None)?.0)
}

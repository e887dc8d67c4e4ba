//! Reduces a shard to its entries.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use foldsmith_balancer::{LANES, for_each_box};
use foldsmith_targets::DefaultFloatMode;

use super::ShardState;
use super::code::{self, Reduction, Source};
use super::entries::Entries;
use super::entry::{Content, Entry, zeroed};
use super::kernel::Destination;
use super::loose::{Loose, WAITING_BYTES};
use super::problem::{PerAxis, Problem};
use super::rows::IndexRanges;
use crate::error::{ensure, error};
use crate::tensor::CheckedReduce;
use crate::{DType, Error, Input, Op, Order, Pool, Reduce, Target};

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
    /// The shard that `reduce` describes, with its own shape and strides, and whose first row is row `offset` of the whole.
    pub fn new(reduce: &'a Reduce, offset: usize) -> Self {
        Self { reduce, offset, total: None, pool: None }
    }

    /// The rows of the whole array. Unless some shard names them, nothing can tell that the last shard is missing.
    pub fn total(mut self, rows: usize) -> Self {
        self.total = Some(rows);
        self
    }

    /// Threads to run on, in place of the default pool.
    pub fn pool(mut self, pool: &'a dyn Pool) -> Self {
        self.pool = Some(pool);
        self
    }

    /// Reduces the shard's elements as far as they can be without the others.
    ///
    /// # Errors
    /// As for [`Reduce::compile`] and [`Call::run`](crate::Call::run), with the limits applied to the whole array. Also
    /// if no axis is reduced, if the rows reach past the total, and for a GPU target, [`Order::Memory`], dynamic axes or
    /// output strides.
    pub fn reduce<'i>(self, input: impl Into<Input<'i>>) -> Result<ShardState, Error> {
        let _mode = DefaultFloatMode::enter();
        let (input, checked, target) = (input.into(), self.checked()?, self.reduce.target);
        let problem = Problem::of(&checked)?;
        let (offset, len) = (self.offset, checked.space.bounds[problem.run().start]);
        let end = offset.checked_add(len).ok_or_else(|| error!(Shape, "{len} rows from {offset} on overflow"))?;
        let rows = IndexRanges::of_shard(offset..end, self.total)?;
        problem.check_limits(rows.extent())?;
        input.0.first(checked.input.span, checked.input.dtype, "input")?;

        let (shape, strides, threads) =
            (checked.space.bounds, checked.input.strides.into_iter().collect(), checked.threads);
        let view = View { problem: &problem, input, shape, strides, offset, threads, target, pool: self.pool };
        let entries = view.entries(&(offset..end))?;
        Ok(ShardState { problem, rows, entries, target })
    }

    fn checked(&self) -> Result<CheckedReduce, Error> {
        let checked = CheckedReduce::new(self.reduce)?;
        code::check_target(self.reduce.target)?;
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

/// A shard that has been checked.
struct View<'a> {
    problem: &'a Problem,
    input: Input<'a>,
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    offset: usize,
    threads: usize,
    target: Option<Target>,
    pool: Option<&'a dyn Pool>,
}

impl View<'_> {
    fn entries(&self, rows: &Range<usize>) -> Result<Entries, Error> {
        let (problem, mut entries) = (self.problem, Entries::default());
        let reduction = Reduction { problem, target: self.target };
        let first = self.offset * problem.row_positions();
        let own = |positions: &Range<usize>| positions.start - first..positions.end - first;
        let (loose, closed): (Vec<_>, Vec<_>) =
            problem.entries(rows).partition(|positions| problem.is_loose(positions));

        let mut states: Vec<Vec<u8>> =
            closed.iter().map(|_| zeroed(problem.state_bytes())).collect::<Result<_, _>>()?;
        if problem.typed.is_exact() {
            states.iter_mut().try_for_each(|states| self.reduce_all(states))?;
        } else {
            self.reduce_subtrees(closed.iter().map(own).zip(states.iter_mut().map(Vec::as_mut_slice)).collect())?;
        }
        for (positions, states) in closed.into_iter().zip(states) {
            entries = entries.with(reduction, Entry { positions, content: Content::States(Arc::new(states)) })?;
        }

        for positions in loose.iter().flat_map(|positions| self.pieces(positions)) {
            let mut elements = zeroed(problem.element_bytes(positions.len()))?;
            self.gather(own(&positions), &mut elements)?;
            let content = Content::Loose(Loose::of_elements(Arc::new(elements)));
            entries = entries.with(reduction, Entry { positions, content })?;
        }
        Ok(entries)
    }

    /// Cuts the positions of a loose entry so that elements which end up in lanes are never all copied at once.
    fn pieces(&self, positions: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let (end, waiting) = (positions.end, WAITING_BYTES.div_ceil(self.problem.element_bytes(1)));
        let len = if self.problem.keeps_lanes(positions) { waiting.max(LANES) } else { positions.len() };
        positions.clone().step_by(len).map(move |start| start..end.min(start + len))
    }

    /// The shape of the box with these ranges of the outermost run's first axes, and its lowest element's place.
    fn cut(&self, ranges: &[Range<usize>]) -> (PerAxis<usize>, usize) {
        let (mut shape, mut skip) = (self.shape.clone(), 0);
        for (axis, range) in self.problem.run().zip(ranges) {
            let stride = self.strides[axis];
            skip += stride.unsigned_abs() * if stride < 0 { shape[axis] - range.end } else { range.start };
            shape[axis] = range.len();
        }
        (shape, skip)
    }

    fn run(&self, reduce: Reduce, skip: usize, destinations: &mut [Destination<'_>]) -> Result<(), Error> {
        let kernel = code::kernel(reduce.strides(&self.strides).threads(self.threads), Source::Elements, self.target)?;
        kernel.run((self.input, skip), destinations, self.pool)
    }

    fn reduce_all(&self, states: &mut [u8]) -> Result<(), Error> {
        let problem = self.problem;
        let reduce = problem.reduce(&self.shape, &problem.reduced_axes());
        self.run(reduce, 0, &mut [Destination { part: None, columns: states, skip: 0 }])?;
        if problem.typed.op.gives_an_index() {
            let (before, half) = ((self.offset * problem.row_elements()) as i64, states.len() / 2);
            for index in states[half..].as_chunks_mut().0 {
                *index = (i64::from_le_bytes(*index) + before).to_le_bytes();
            }
        }
        Ok(())
    }

    /// One plan serves them all, as it does the subtrees of threads that share a run.
    fn reduce_subtrees(&self, subtrees: Vec<(Range<usize>, &mut [u8])>) -> Result<(), Error> {
        let (Some((first, _)), Some((last, _))) = (subtrees.first(), subtrees.last()) else { return Ok(()) };
        let (problem, per_row) = (self.problem, self.problem.row_positions());
        let rows = first.start / per_row..last.end.div_ceil(per_row);
        let before = rows.start * per_row;
        let (shape, skip) = self.cut(&[rows]);
        // A dynamic axis of length 1 would keep its neighbours from fusing with it, and the run would be packed.
        let dynamic = problem.run().find(|&axis| shape[axis] > 1).expect("the run holds a block");
        let mut destinations: Vec<_> = (subtrees.into_iter())
            .map(|(own, columns)| Destination { part: Some(own.start - before..own.end - before), columns, skip: 0 })
            .collect();
        self.run(problem.reduce(&shape, &problem.reduced_axes()).dynamic(&[dynamic as isize]), skip, &mut destinations)
    }

    /// Stores the elements of the outermost run at `positions`, by reducing with that run's axes kept.
    fn gather(&self, positions: Range<usize>, elements: &mut [u8]) -> Result<(), Error> {
        let (problem, run, axes) = (self.problem, self.problem.run(), 0..self.shape.len());
        let inner_axes = &problem.reduced_axes()[run.len()..];
        let kept = axes.clone().filter(|&axis| !problem.is_reduced(axis));
        let strides = row_major(&self.shape, run.clone().chain(kept));
        let output_strides: PerAxis<isize> =
            axes.filter(|&axis| !inner_axes.contains(&(axis as isize))).map(|axis| strides[axis]).collect();

        let (mut boxes, mut written) = (Vec::new(), 0);
        for_each_box(&self.shape[run.clone()], positions, |ranges| boxes.push(self.cut(ranges)));
        for (shape, skip) in boxes {
            let reduce = if inner_axes.is_empty() {
                copy(problem.typed.dtype, &shape)
            } else {
                problem.reduce(&shape, inner_axes)
            };
            let destination = Destination { part: None, columns: elements, skip: written };
            self.run(reduce.output_strides(&output_strides), skip, &mut [destination])?;
            written += shape[run.clone()].iter().product::<usize>() * problem.results();
        }
        Ok(())
    }
}

/// The bitwise or of each element alone is its bits.
fn copy(dtype: DType, shape: &[usize]) -> Reduce {
    let bits = [DType::U8, DType::U16, DType::U32, DType::U64][dtype.size().ilog2() as usize];
    Reduce::new(Op::BitOr, bits, shape).axes(&[])
}

/// The strides of a dense array that has the axes in `order`, outermost first. Any other axis gets 0.
fn row_major(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> PerAxis<isize> {
    let (mut strides, mut step): (PerAxis<isize>, isize) = (shape.iter().map(|_| 0).collect(), 1);
    for axis in order.rev() {
        strides[axis] = step;
        step *= shape[axis] as isize;
    }
    strides
}

//! An unfinished state: merging and finishing.

use std::fmt;
use std::ops::Range;

use super::Shard;
use super::arithmetic::Arithmetic;
use super::code::{self, Reduction};
use super::entries::Entries;
use super::problem::Problem;
use super::rows::IndexRanges;
use crate::buffer::Region;
use crate::error::ensure;
use crate::{DType, Error, Input, Output, Reduce, Target};

/// The unfinished reduction of one or more [`Shard`]s of an array. Once it holds every row, it finishes with the bits that
/// [`Reduce`] gives for the whole array. Cloning one is cheap.
///
/// It lives in host memory, and merges and finishes on the calling thread. That uses its first shard's target, or the
/// default CPU target if that shard ran on a GPU or the state was rebuilt from bytes.
#[derive(Clone)]
pub struct ShardState {
    pub(super) problem: Problem,
    pub(super) rows: IndexRanges,
    pub(super) entries: Entries,
    pub(super) target: Option<Target>,
}

impl ShardState {
    /// Adds the rows of `other`, which need not be next to this state's. No order or grouping of merges changes a bit.
    /// Its time depends on the smaller of the two, so any order of many merges takes about as long.
    ///
    /// # Errors
    /// If the states are of different problems or totals, if they share a row, or if there is no memory. Neither has then
    /// changed.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        ensure!(
            self.problem == other.problem,
            Argument,
            "the states are of different problems: {} of {}, and {} of {}",
            self.rows,
            self.problem,
            other.rows,
            other.problem
        );
        let rows = self.rows.union(&other.rows)?;
        code::check_target(self.target)?;
        let entries = self.entries.union(self.reduction(), &other.entries)?;
        (self.rows, self.entries) = (rows, entries);
        Ok(())
    }

    /// Reduces the next chunk of a stream, which `chunk` describes, as the shard that starts at [`end`](Self::end).
    ///
    /// # Errors
    /// As for [`Shard::reduce`] and [`merge`](Self::merge). The state has then not changed.
    pub fn append<'i>(&mut self, chunk: &Reduce, input: impl Into<Input<'i>>) -> Result<(), Error> {
        self.merge(&Shard::new(chunk, self.end()).reduce(input)?)
    }

    /// Writes the results, row-major, to one output for each of [`Op::results`](crate::Op::results). The state stays usable.
    ///
    /// # Errors
    /// If a row before the total, or else before [`end`](Self::end), is missing; for argmin or argmax of no elements; if an
    /// output is missing, of the wrong type, too short or overlaps the other; or if there is no memory. No output has then
    /// been written to.
    pub fn finish<'o>(&self, outputs: impl IntoIterator<Item = impl Into<Output<'o>>>) -> Result<(), Error> {
        self.rows.check_complete()?;
        code::check_target(self.target)?;
        let outputs: Vec<Output<'o>> = outputs.into_iter().map(Into::into).collect();
        let (problem, reduction) = (&self.problem, self.reduction());
        let mut entries = self.entries.iter().rev();
        let regions = self.check_outputs(&outputs.iter().map(|output| output.0).collect::<Vec<_>>())?;
        let Some(last) = entries.next() else { return self.finish_without_elements(outputs) };

        // The subtrees shrink from left to right, so the fixed order merges each with the merged state of all after it.
        let mut states = last.states(reduction)?;
        for entry in entries {
            let earlier = entry.states(reduction)?;
            states = reduction
                .kernel(Arithmetic::Merge)?
                .apply(&[(&earlier).into(), (&states).into()], problem.results())?;
        }
        let (finish, count) = (reduction.kernel(Arithmetic::Finish)?, self.rows.end * problem.row_elements());
        // SAFETY: the outputs were checked, and are borrowed until this returns.
        unsafe { finish.write(&[(&states).into()], problem.results(), (count, problem.correction), &regions) }
    }

    /// The rows that the state holds, in order, with neighbours joined.
    pub fn rows(&self) -> &[Range<usize>] {
        self.rows.as_slice()
    }

    /// Where the furthest of its shards ends, counting empty ones.
    pub fn end(&self) -> usize {
        self.rows.end
    }

    /// The shape of each output. With `keepdims`, reduced axes stay in it with length 1.
    pub fn output_shape(&self, keepdims: bool) -> Vec<usize> {
        let len = |(axis, &len)| if self.problem.is_reduced(axis) { keepdims.then_some(1) } else { Some(len) };
        self.problem.shape.iter().enumerate().filter_map(len).collect()
    }

    /// The type of the results.
    pub fn output_dtype(&self) -> DType {
        self.problem.typed.output_dtype
    }

    /// The number of outputs: see [`Op::results`](crate::Op::results).
    pub fn output_count(&self) -> usize {
        self.problem.typed.op.results()
    }

    pub(super) fn reduction(&self) -> Reduction<'_> {
        Reduction { problem: &self.problem, target: self.target }
    }

    /// Checks the outputs' number, type and size, and cuts each to the bytes that the results take.
    pub(crate) fn check_outputs(&self, outputs: &[Region]) -> Result<Vec<Region>, Error> {
        let (op, wanted, given) = (self.problem.typed.op, self.output_count(), outputs.len());
        ensure!(given == wanted, Buffer, "{op} takes {wanted} output(s), and was given {given}");
        let fit = |output: &Region| output.first(self.problem.results(), self.output_dtype(), "output");
        let regions: Vec<Region> = outputs.iter().map(fit).collect::<Result<_, _>>()?;
        ensure!(!matches!(regions[..], [a, b] if a.overlaps(b)), Buffer, "the outputs overlap");
        Ok(regions)
    }

    fn finish_without_elements(&self, outputs: Vec<Output<'_>>) -> Result<(), Error> {
        let mut whole = self.problem.whole(self.rows.end);
        whole.target = self.target;
        let kernel = whole.compile()?;
        let call = kernel.call().input(Input::from_bytes(self.problem.typed.dtype, &[]));
        outputs.into_iter().fold(call, |call, output| call.output(output)).run()
    }
}

impl fmt::Debug for ShardState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.rows.total.map(|total| format!(" out of {total}")).unwrap_or_default();
        write!(f, "ShardState({}{total} of {})", self.rows, self.problem)
    }
}

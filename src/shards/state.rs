//! An unfinished state: merging and finishing.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use foldsmith_balancer::BLOCK;

use super::Shard;
use super::code::{self, Source};
use super::entry::{Entry, concatenate, data_bytes, grouped, positions_of, reserved, zeroed};
use super::problem::Problem;
use super::rows::Rows;
use crate::buffer::Region;
use crate::error::ensure;
use crate::tensor::Destination;
use crate::{DType, Error, Input, Output, Reduce, Target};

/// What one or more [`Shard`]s of an array leave. Once it holds every row, it finishes with the bits that [`Reduce`] gives
/// for the whole array. Cloning one is cheap.
///
/// It merges and finishes on the calling thread, with its first shard's target, or the default one if it was rebuilt.
#[derive(Clone)]
pub struct ShardState {
    pub(super) problem: Problem,
    pub(super) rows: Rows,
    /// In order, with nothing left that could be merged.
    pub(super) entries: Vec<Entry>,
    pub(super) target: Option<Target>,
}

impl ShardState {
    /// Takes in the rows of `other`, which need not be next to its own. No order or grouping of merges changes a bit.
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
        let mut sorted: Vec<&Entry> = self.entries.iter().chain(&other.entries).collect();
        sorted.sort_by_key(|entry| entry.positions.start);
        let mut entries = Vec::with_capacity(sorted.len());
        for entry in sorted {
            entries.push(entry.clone());
            self.merge_last(&mut entries)?;
        }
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

    /// Writes the results, row-major: to an output for each of [`Op::results`](crate::Op::results). The state can go on.
    ///
    /// # Errors
    /// If a row before the total, or else before [`end`](Self::end), is missing; for argmin or argmax of no elements; if an
    /// output is missing, of the wrong type, too short or overlaps the other; or if there is no memory. No output has then
    /// been written to.
    pub fn finish<'o>(&self, outputs: impl IntoIterator<Item = impl Into<Output<'o>>>) -> Result<(), Error> {
        self.rows.check_complete()?;
        code::check_target(self.target)?;
        let outputs: Vec<Output<'o>> = outputs.into_iter().map(Into::into).collect();
        let problem = &self.problem;
        let mut groups = grouped(problem, &self.entries).rev();
        let Some(last) = groups.next() else { return self.finish_without_elements(outputs) };
        let regions = self.check_outputs(&outputs)?;

        // The entries shrink from left to right, so each is the odd one out until all after it are one.
        let arithmetic = code::arithmetic(problem.typed, self.target)?;
        let is_loose = problem.is_loose(&positions_of(last));
        let mut states = if is_loose { self.fold(last)? } else { last[0].clone() }.data;
        for group in groups {
            states = Arc::new(arithmetic.merge(&group[0].data, &states)?);
        }
        let count = self.rows.end * problem.row_elements();
        // SAFETY: the outputs were checked, and are borrowed until this returns.
        unsafe { arithmetic.finish(&states, count, problem.correction, &regions) }
    }

    /// The rows that the state holds, in order, with neighbours joined.
    pub fn rows(&self) -> &[Range<usize>] {
        &self.rows.ranges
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

    /// Closes the block that the last entry completes, and then each subtree that this completes.
    fn merge_last(&self, entries: &mut Vec<Entry>) -> Result<(), Error> {
        let problem = &self.problem;
        if entries[entries.len() - 1].positions.end.is_multiple_of(BLOCK) {
            let group = grouped(problem, entries).next_back().expect("there is an entry");
            if group.len() > 1 && positions_of(group).len() == BLOCK {
                let (block, others) = (self.fold(group)?, entries.len() - group.len());
                entries.truncate(others);
                entries.push(block);
            }
        }
        while let [.., earlier, later] = &entries[..] {
            let (a, b) = (&earlier.positions, &later.positions);
            let are_halves = a.len() >= BLOCK && a.len() == b.len() && a.start.is_multiple_of(2 * a.len());
            if a.end != b.start || !(are_halves || problem.typed.is_exact()) {
                break;
            }
            let states = code::arithmetic(problem.typed, self.target)?.merge(&earlier.data, &later.data)?;
            let merged = Entry::new(a.start..b.end, states);
            entries.truncate(entries.len() - 2);
            entries.push(merged);
        }
        Ok(())
    }

    /// The states of a block, from its loose entries.
    fn fold(&self, group: &[Entry]) -> Result<Entry, Error> {
        let (problem, positions) = (&self.problem, positions_of(group));
        let mut joined;
        let elements = if let [only] = group {
            &*only.data
        } else {
            joined = reserved(data_bytes(group))?;
            concatenate(problem, group, &mut joined);
            &joined
        };
        let source = if problem.has_inner_runs() { Source::States } else { Source::Elements };
        let columns = problem.reduce(&[positions.len(), problem.results()], &[0]).threads(1);
        let mut states = zeroed(problem.typed.state().bytes() * problem.results())?;
        code::kernel(columns, source, self.target)?.run(
            (Input::from_bytes(problem.element().dtype, elements), 0),
            &mut [Destination { part: None, columns: &mut states, skip: 0 }],
            None,
        )?;
        Ok(Entry::new(positions, states))
    }

    fn check_outputs(&self, outputs: &[Output<'_>]) -> Result<Vec<Region>, Error> {
        let (op, wanted, given) = (self.problem.typed.op, self.output_count(), outputs.len());
        ensure!(given == wanted, Buffer, "{op} takes {wanted} output(s), and was given {given}");
        let fit = |output: &Output<'_>| output.0.first(self.problem.results(), self.output_dtype(), "output");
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

//! Hands each thread its buffer, and then its share of the merge.

use std::marker::PhantomData;
use std::ops::Range;
use std::{ptr, slice};

use foldsmith_balancer::share;

use super::progress::Progress;
use super::sweeps::Tile;
use super::{CACHE_LINE, GroupReducer, Reduce2d, Tiling};
use crate::error::ensure;
use crate::{Assignment, Element, Error, Output};

/// One run of a [`GroupReducer`], which the caller's threads share by reference.
///
/// For each thread number, call [`compute`](Self::compute) and later [`merge`](Self::merge). Between them put
/// [`wait`](Self::wait), a barrier of your own, or the end of one parallel loop and the start of another. Any OS thread
/// may act for any number. Calls for an idle thread do nothing. A call out of turn is refused and changes nothing, so
/// no order of calls can cause a data race.
///
/// See [`GroupReduce`](crate::GroupReduce) for examples.
#[derive(Debug)]
pub struct GroupRun<'a, T> {
    reducer: &'a GroupReducer,
    destination: usize,
    scratch: usize,
    progress: Progress,
    buffers: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> GroupRun<'a, T> {
    pub(super) fn new(reducer: &'a GroupReducer, destination: Output<'a>, scratch: &'a mut [T]) -> Result<Self, Error> {
        let Reduce2d { dtype, output_dtype, .. } = reducer.merge.problem;
        Ok(Self {
            reducer,
            destination: destination.0.first(reducer.output_len(), output_dtype, "destination")?.address,
            scratch: Output::from(scratch).0.first(reducer.scratch_len(), dtype, "scratch")?.address,
            progress: Progress::new(reducer.balance.busy_threads()),
            buffers: PhantomData,
        })
    }

    /// Calls `work` with the thread's assignment and its buffer, in which the results of its jobs lie end to end.
    ///
    /// The buffer holds whatever the destination or the scratch held, so `work` must set every result. A tile at an
    /// edge uses the top left of its buffer, and the rest is ignored.
    ///
    /// # Errors
    /// If there is no such thread, `compute` has already been called for it, or the reducer has fixed splits.
    pub fn compute(&self, thread: usize, work: impl FnOnce(&Assignment, &mut [T])) -> Result<(), Error> {
        let has_splits = self.reducer.splits.is_some();
        ensure!(!has_splits, Argument, "with fixed splits a thread may have several, so call compute_splits");
        let mut work = Some(work);
        self.compute_splits(thread, |assignment, buffer| {
            work.take().expect("a thread has one split")(assignment, buffer)
        })
    }

    /// Like [`compute`](Self::compute), but calls `work` for each of the thread's [splits](crate::GroupReduce::splits),
    /// with the terms and the buffer of that split.
    ///
    /// # Errors
    /// If there is no such thread, or it has already computed.
    pub fn compute_splits(&self, thread: usize, mut work: impl FnMut(&Assignment, &mut [T])) -> Result<(), Error> {
        let Some(assignment) = self.assignment(thread)? else { return Ok(()) };
        let (results, in_destination) = (self.results_of(&assignment), self.reducer.merge.problem.accumulate);
        let mut compute = |split: usize, assignment: &Assignment| {
            let layer = match split.checked_sub(in_destination.into()) {
                Some(layer) => Self::skip(self.scratch, layer * self.reducer.results()),
                None => self.destination,
            };
            let start = ptr::with_exposed_provenance_mut(Self::skip(layer, results.start));
            // SAFETY: this lies in a slice of `T` that the run has borrowed. Threads differ in their layers or their jobs,
            // each gets here in one call, and the group cannot merge before `work` has returned, which ends its borrow.
            work(assignment, unsafe { slice::from_raw_parts_mut(start, results.len()) });
        };
        self.progress.compute(thread, || match self.reducer.splits {
            None => compute(assignment.rank(), &assignment),
            Some([splits, terms]) => {
                assignment
                    .reduction()
                    .for_each(|split| compute(split, &assignment.with_reduction(share(terms, splits, split))));
            }
        })
    }

    /// The built-in barrier: blocks until every thread of this one's group has computed. Groups do not wait for each
    /// other. As with any barrier, the group's threads must all be able to run meanwhile.
    ///
    /// # Errors
    /// If there is no such thread, it has not computed yet, or the work of a thread of its group has panicked.
    pub fn wait(&self, thread: usize) -> Result<(), Error> {
        self.assignment(thread)?.map_or(Ok(()), |assignment| self.progress.wait(thread, self.group_of(&assignment)))
    }

    /// Merges the thread's share of its group's results into the destination, in the order of their terms. It never blocks.
    ///
    /// # Errors
    /// If there is no such thread, it has merged already, a thread of its group has not finished computing, or the
    /// caller has changed its SVE vector length. In the last two cases it can be called again later.
    pub fn merge(&self, thread: usize) -> Result<(), Error> {
        let Some(assignment) = self.assignment(thread)? else { return Ok(()) };
        self.reducer.merge.check_this_thread()?;
        self.progress.claim_merge(thread, self.group_of(&assignment))?;
        let merge = |in_scratch: usize, in_destination: usize, rows: usize, columns: usize| {
            let (source, destination) =
                (Self::skip(self.scratch, in_scratch), self.destination + in_destination * self.output_size());
            // SAFETY: the group has finished with its buffers, so from now on its scratch is only read. Shares lie in
            // the group's part of the destination and do not overlap, and this one has just been claimed.
            let merged = unsafe { self.reducer.merge.run_checked(Tile { source, destination, rows, columns }) };
            merged.expect("the target is a CPU that suits this thread");
        };
        if let Some(tiling) = &self.reducer.tiling {
            let mut share = self.share_of_tiles(tiling, &assignment);
            while !share.is_empty() {
                let spot = tiling.locate(share.start);
                let columns = share.len().min(spot.width - spot.column);
                let rows = if columns == spot.width { spot.rows_left.min(share.len() / columns) } else { 1 };
                merge(spot.in_buffers, spot.in_matrix, rows, columns);
                share.start += rows * columns;
            }
        } else if self.reducer.layers > 0 {
            let share = self.share_of_results(&assignment);
            merge(share.start, share.start, 1, share.len());
        }
        Ok(())
    }

    /// Ends the run and confirms that the destination is complete. Dropping the run also releases the buffers, but
    /// checks nothing.
    ///
    /// # Errors
    /// If a thread that has work has not computed or not merged.
    pub fn finish(self) -> Result<(), Error> {
        self.progress.check_merged()
    }

    fn assignment(&self, thread: usize) -> Result<Option<Assignment>, Error> {
        let threads = self.reducer.balance.0.workload.threads;
        ensure!(
            thread < threads,
            Argument,
            "there is no thread {thread}: the reducer is for threads 0 to {}",
            threads - 1
        );
        Ok(self.reducer.balance.assignment(thread))
    }

    fn group_size(&self) -> usize {
        self.reducer.balance.threads_per_group()
    }

    fn group_of(&self, assignment: &Assignment) -> Range<usize> {
        assignment.group() * self.group_size()..(assignment.group() + 1) * self.group_size()
    }

    fn results_of(&self, assignment: &Assignment) -> Range<usize> {
        let (jobs, job_size) = (assignment.jobs(), self.reducer.job_size());
        jobs.start * job_size..jobs.end * job_size
    }

    /// An even share of the cache lines that the group's results touch.
    fn share_of_results(&self, assignment: &Assignment) -> Range<usize> {
        let (results, line) = (self.results_of(assignment), CACHE_LINE / self.output_size());
        let lead = self.place_in_line(results.start);
        let lines = share((lead + results.len()).div_ceil(line), self.group_size(), assignment.rank());
        let cut = |lines: usize| results.start + (lines * line).saturating_sub(lead).min(results.len());
        cut(lines.start)..cut(lines.end)
    }

    /// An even share of the group's elements, as [`Tiling::locate`] counts them. A cut inside a tile's row moves back to
    /// the start of its cache line, or of that row.
    fn share_of_tiles(&self, tiling: &Tiling, assignment: &Assignment) -> Range<usize> {
        let [first, end] = [assignment.jobs().start, assignment.jobs().end].map(|tile| tiling.elements_before(tile));
        let cut = |element: usize| {
            if element == end {
                return end;
            }
            let spot = tiling.locate(element);
            element - self.place_in_line(spot.in_matrix).min(spot.column)
        };
        let even = share(end - first, self.group_size(), assignment.rank());
        cut(first + even.start)..cut(first + even.end)
    }

    /// The elements that come before this one of the destination in its cache line.
    fn place_in_line(&self, element: usize) -> usize {
        (self.destination + element * self.output_size()) % CACHE_LINE / self.output_size()
    }

    fn output_size(&self) -> usize {
        self.reducer.merge.problem.output_dtype.size()
    }

    fn skip(address: usize, elements: usize) -> usize {
        address + elements * size_of::<T>()
    }
}

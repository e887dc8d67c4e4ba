//! Checks a call's buffers against its ranges.

use std::fmt;

use smallvec::SmallVec;

use super::copier::CopierCode;
use super::{CopyRanges, RangeCopier, Ranges};
use crate::buffer::Region;
use crate::error::ensure;
use crate::inspect::RunTimer;
use crate::{Error, Input, Output, Pool};

/// A builder for one run of a [`RangeCopier`] on host memory. Add the buffers, and then call [`run`](Self::run).
#[must_use = "nothing happens before `run`"]
pub struct RangeCall<'a> {
    copier: &'a RangeCopier,
    ranges: &'a Ranges,
    inputs: SmallVec<[Region; 8]>,
    outputs: SmallVec<[Region; 1]>,
    pool: Option<&'a dyn Pool>,
}

impl<'a> RangeCall<'a> {
    pub(super) fn new(copier: &'a RangeCopier, ranges: &'a Ranges) -> Self {
        Self { copier, ranges, inputs: SmallVec::new(), outputs: SmallVec::new(), pool: None }
    }

    /// Adds the next source. Sources are numbered from 0, and [`RangeRequest::peer`](crate::RangeRequest::peer) selects
    /// one.
    pub fn input(mut self, source: impl Into<Input<'a>>) -> Self {
        self.inputs.push(source.into().0);
        self
    }

    /// Adds the destination. Elements that no request names are left alone; those that are added to must be initialised.
    pub fn output(mut self, destination: impl Into<Output<'a>>) -> Self {
        self.outputs.push(destination.into().0);
        self
    }

    /// Runs on `pool` instead of the default pool.
    pub fn pool(mut self, pool: &'a dyn Pool) -> Self {
        self.pool = Some(pool);
        self
    }

    /// Moves the ranges. For a GPU target, the buffers are copied there and back.
    ///
    /// # Errors
    /// If a buffer is missing, of the wrong type or shorter than the ranges were checked for, or if the destination
    /// overlaps a source. Nothing has then been written.
    pub fn run(mut self) -> Result<(), Error> {
        let (RangeCopier { problem, threads, code, .. }, ranges) = (self.copier, self.ranges);
        let (wanted, given) = (ranges.0.source_lens.len(), [self.inputs.len(), self.outputs.len()]);
        ensure!(
            given == [wanted, 1],
            Buffer,
            "the ranges take {wanted} source(s) and 1 destination, and were given {} and {}",
            given[0],
            given[1]
        );
        let destination = problem.destination(ranges, self.outputs[0])?;
        for (peer, source) in self.inputs.iter_mut().enumerate() {
            *source = problem.source(ranges, peer, *source, Some(destination))?;
        }
        let work = if problem.coalesce { &ranges.0.runs } else { &ranges.0.requests };
        let timer = RunTimer::start();
        // SAFETY: the buffers hold the ranges, are borrowed for the whole call, and none overlaps the destination.
        unsafe {
            match code {
                CopierCode::Cpu(reducer) => work.run(reducer.as_ref(), &self.inputs, destination, *threads, self.pool),
                CopierCode::Gpu(code) => code.run_on_host(ranges, &self.inputs, destination),
            }
        }?;
        timer.report("run", || self.copier.subject());
        Ok(())
    }
}

impl CopyRanges {
    /// The part of `buffer` that the ranges were checked for.
    pub(crate) fn destination(&self, ranges: &Ranges, buffer: Region) -> Result<Region, Error> {
        buffer.first(ranges.0.destination_len, self.each.output_dtype, "destination")
    }

    /// The part of a source that the ranges were checked for. It must not overlap `destination`, which is given if the
    /// two are in one address space.
    pub(crate) fn source(
        &self,
        ranges: &Ranges,
        peer: usize,
        buffer: Region,
        destination: Option<Region>,
    ) -> Result<Region, Error> {
        let cut = |what: &str| buffer.first(ranges.0.source_lens[peer], self.each.dtype, what);
        // The name is only spelled out for an error.
        let source = cut("source").or_else(|_| cut(&format!("source of peer {peer}")))?;
        let overlaps = destination.is_some_and(|destination| destination.overlaps(source));
        ensure!(!overlaps, Buffer, "the destination overlaps the source of peer {peer}");
        Ok(source)
    }
}

impl fmt::Debug for RangeCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RangeCall")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}

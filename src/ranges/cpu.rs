//! Shares requests among threads by their elements, and moves them.

use std::ops::Range;
use std::ptr;

use super::RangeRequest;
use crate::buffer::Region;
use crate::partials::Tile;
use crate::pool::run_parts;
use crate::{Error, Pool, Reducer2d};
use foldsmith_balancer::tuning::{RANGE_PART_BYTES, REQUEST_COST, WAKING_RANGE_PARTS};

/// Requests laid end to end on a line of cost, which can be cut anywhere.
pub(crate) struct WorkList {
    requests: Vec<RangeRequest>,
    /// Where each starts on that line, and then where the last ends.
    starts: Vec<usize>,
}

impl WorkList {
    pub fn new(requests: Vec<RangeRequest>) -> Self {
        let mut starts = vec![0];
        requests.iter().for_each(|request| starts.push(starts[starts.len() - 1] + request.size + REQUEST_COST));
        Self { requests, starts }
    }

    pub fn all(&self) -> &[RangeRequest] {
        &self.requests
    }

    fn cost(&self) -> usize {
        self.starts[self.requests.len()]
    }

    /// What lies on a stretch of the line. The first may be empty.
    fn within(&self, stretch: Range<usize>) -> impl Iterator<Item = RangeRequest> {
        let first = self.starts.partition_point(|&start| start <= stretch.start) - 1;
        let placed = self.requests[first..].iter().zip(&self.starts[first..]);
        placed.take_while(move |&(_, &start)| start < stretch.end).map(move |(request, &start)| {
            let [from, to] = [stretch.start, stretch.end].map(|end| end.saturating_sub(start).min(request.size));
            let (source, destination) = (request.source + from, request.destination + from);
            RangeRequest { peer: request.peer, source, destination, size: to - from }
        })
    }

    /// Moves each range through `reducer`, or without one copies its bytes.
    ///
    /// # Safety
    /// The buffers must hold the requests, with the reducer's types and exposed provenance. Nothing else may write what
    /// is read or touch what is written.
    pub(super) unsafe fn run(
        &self,
        reducer: Option<&Reducer2d>,
        sources: &[Region],
        destination: Region,
        threads: usize,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let check_this_thread = || reducer.map_or(Ok(()), Reducer2d::check_this_thread);
        check_this_thread()?;
        let step = RANGE_PART_BYTES / destination.dtype.size();
        let parts = self.cost().div_ceil(step);
        let address = |buffer: Region, element: usize| buffer.address + element * buffer.dtype.size();
        let run_part = |_, part: usize| {
            for request in self.within(part * step..(part + 1) * step) {
                let (from, to) =
                    (address(sources[request.peer], request.source), address(destination, request.destination));
                // SAFETY: the caller's promise, and no two parts write the same element.
                unsafe {
                    match reducer {
                        Some(reducer) => reducer
                            .run_checked(Tile { source: from, destination: to, rows: 1, columns: request.size })
                            .expect("the code suits this thread"),
                        None => ptr::with_exposed_provenance_mut::<u8>(to).copy_from_nonoverlapping(
                            ptr::with_exposed_provenance(from),
                            request.size * destination.dtype.size(),
                        ),
                    }
                }
            }
        };
        let is_suited = || check_this_thread().is_ok();
        run_parts(pool, [threads.min(parts).max(1), parts], parts >= WAKING_RANGE_PARTS, is_suited, run_part)
    }
}

//! Requests, checked once for many calls.

use std::fmt;
use std::sync::Arc;

use super::cpu::WorkList;
use crate::Error;
use crate::error::ensure;

/// These two limits let a request fit 16 bytes of a GPU's table.
const MAX_SOURCES: usize = 1 << 16;
const LEN_BITS: u32 = 48;

/// One range to move. Offsets and sizes count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RangeRequest {
    /// The number of the source to read from.
    pub peer: usize,
    /// The offset of the range in that source.
    pub source: usize,
    /// The offset of the range in the destination.
    pub destination: usize,
    /// The length of the range, which may be 0.
    pub size: usize,
}

/// A checked list of requests: each lies within its buffers, and no element is written twice. It can be used with any
/// [`RangeCopier`](super::RangeCopier). It is cheap to clone, and any number of threads may use it at once.
#[derive(Clone)]
pub struct Ranges(pub(crate) Arc<Checked>);

pub(crate) struct Checked {
    pub source_lens: Vec<usize>,
    pub destination_len: usize,
    /// The requests that are not empty, sorted by peer and then by destination.
    pub requests: WorkList,
    /// The same, with adjacent ones merged.
    pub runs: WorkList,
    #[cfg(feature = "gpu")]
    pub table: super::table::Table,
}

impl Ranges {
    /// Checks requests, in any order, for sources and a destination of these lengths.
    ///
    /// # Errors
    /// If a request names a source that does not exist, reaches outside a buffer, or overlaps another request in the
    /// destination. The message numbers the requests from 0. It is also an error to have more than 65,536 sources, or a
    /// buffer of 2^48 elements or more.
    pub fn new(
        source_lens: &[usize],
        destination_len: usize,
        requests: impl IntoIterator<Item = RangeRequest>,
    ) -> Result<Self, Error> {
        let count = source_lens.len();
        ensure!(count <= MAX_SOURCES, Argument, "there may be {MAX_SOURCES} sources, not {count}");
        for &len in source_lens.iter().chain([&destination_len]) {
            ensure!(
                len as u64 >> LEN_BITS == 0,
                Shape,
                "a buffer must have fewer than 2^{LEN_BITS} elements, not {len}"
            );
        }
        let mut numbered = Vec::new();
        for (number, request) in requests.into_iter().enumerate() {
            request.check(number, source_lens, destination_len)?;
            numbered.extend((request.size > 0).then_some((number, request)));
        }
        numbered.sort_unstable_by_key(|&(number, request)| (request.destination, number));
        for [(one, low), (other, high)] in numbered.array_windows() {
            ensure!(
                low.destination + low.size <= high.destination,
                Buffer,
                "requests {} and {} overlap: both write element {} of the destination",
                one.min(other),
                one.max(other),
                high.destination
            );
        }
        let mut requests: Vec<RangeRequest> = numbered.into_iter().map(|(_, request)| request).collect();
        requests.sort_by_key(|request| request.peer);
        let merge = |run: &[RangeRequest]| RangeRequest { size: run.iter().map(|part| part.size).sum(), ..run[0] };
        Ok(Self(Arc::new(Checked {
            source_lens: source_lens.to_vec(),
            destination_len,
            #[cfg(feature = "gpu")]
            table: super::table::Table::plan(&requests, count),
            runs: WorkList::new(requests.chunk_by(RangeRequest::is_continued_by).map(merge).collect()),
            requests: WorkList::new(requests),
        })))
    }
}

impl RangeRequest {
    fn check(self, number: usize, source_lens: &[usize], destination_len: usize) -> Result<(), Error> {
        let (Self { peer, source, destination, size }, count) = (self, source_lens.len());
        ensure!(peer < count, Argument, "request {number} names peer {peer}, but there are {count} source(s)");
        let fits = |start: usize, len: usize| size <= len && start <= len - size;
        ensure!(
            fits(source, source_lens[peer]),
            Buffer,
            "request {number} reads {size} elements at {source}, but source {peer} has {}",
            source_lens[peer]
        );
        ensure!(
            fits(destination, destination_len),
            Buffer,
            "request {number} writes {size} elements at {destination}, but the destination has {destination_len}"
        );
        Ok(())
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        (self.peer, self.source + self.size, self.destination + self.size) == (next.peer, next.source, next.destination)
    }
}

impl fmt::Debug for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ranges")
            .field("sources", &self.0.source_lens.len())
            .field("requests", &self.0.requests.all().len())
            .field("runs", &self.0.runs.all().len())
            .finish_non_exhaustive()
    }
}

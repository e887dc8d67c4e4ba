//! Deals the numbered parts of one job to whichever threads turn up.

use std::iter;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;
use foldsmith_balancer::share;

use crate::Error;
use crate::error::{catch_panic, ensure};
use crate::sync::AtomicUsize;

/// Each thread visits every share before it leaves, so further threads double up on them.
const MOST_SHARES: usize = 32;

/// Hands out seats and part numbers. It does not synchronise the parts' writes: the pool that runs the job makes those
/// visible to the caller.
///
/// Each seat starts on a share of consecutive parts, and then helps with the other shares. Kernels prefetch what follows
/// their part, so threads that took turns would fetch each other's data: a softmax would be 1.5 times slower on two.
pub(super) struct Parts {
    seats: usize,
    next_seat: AtomicUsize,
    shares: ArrayVec<Share, MOST_SHARES>,
    first_panic: OnceLock<Error>,
}

/// Consecutive parts, with a cache line of their own.
#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Share {
    fn is_dealt(&self) -> bool {
        self.next.load(Relaxed) >= self.end
    }

    /// Looking first spares the line of a share that has no part left a write from every thread.
    fn take(&self) -> Option<usize> {
        (!self.is_dealt()).then(|| self.next.fetch_add(1, Relaxed)).filter(|&number| number < self.end)
    }
}

impl Parts {
    #[inline]
    pub fn new(seats: usize, count: usize) -> Self {
        let shares = seats.min(MOST_SHARES);
        let ranges = (0..shares).map(|number| share(count, shares, number));
        let shares = ranges.map(|range| Share { next: AtomicUsize::new(range.start), end: range.end }).collect();
        Self { seats, next_seat: AtomicUsize::new(0), shares, first_panic: OnceLock::new() }
    }

    /// Takes a seat if one is free, and calls `part(seat, number)` until no part is left. It never unwinds, so it is safe
    /// on any pool's threads.
    #[inline]
    pub fn work(&self, part: impl Fn(usize, usize)) {
        let seat = self.next_seat.fetch_add(1, Relaxed);
        if seat >= self.seats {
            return;
        }
        let (earlier, from_own) = self.shares.split_at(seat % self.shares.len());
        let numbers = from_own.iter().chain(earlier).flat_map(|share| iter::from_fn(|| share.take()));
        if let Err(error) = catch_panic(|| numbers.for_each(|number| part(seat, number))) {
            self.first_panic.get_or_init(|| error);
        }
    }

    /// Succeeds if every part has run to its end.
    #[inline]
    pub fn finish(self) -> Result<(), Error> {
        self.first_panic.into_inner().map_or(Ok(()), Err)?;
        let is_complete = self.shares.iter().all(Share::is_dealt);
        ensure!(is_complete, Internal, "the pool changed the SVE vector length of the calling thread");
        Ok(())
    }
}

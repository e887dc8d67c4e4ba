//! Deals the numbered parts of one job to whichever threads turn up.

use std::iter;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use crate::Error;
use crate::error::{catch_panic, ensure};
use crate::sync::AtomicUsize;

/// Hands out seats and part numbers. It does not synchronise the parts' writes: the pool that runs the job makes those
/// visible to the caller.
pub(super) struct Parts {
    seats: usize,
    count: usize,
    next_seat: AtomicUsize,
    next_part: AtomicUsize,
    first_panic: OnceLock<Error>,
}

impl Parts {
    #[inline]
    pub fn new(seats: usize, count: usize) -> Self {
        let (next_seat, next_part, first_panic) = Default::default();
        Self { seats, count, next_seat, next_part, first_panic }
    }

    /// Takes a seat if one is free, and calls `part(seat, number)` until no part is left. It never unwinds, so it is safe
    /// on any pool's threads.
    #[inline]
    pub fn work(&self, part: impl Fn(usize, usize)) {
        let seat = self.next_seat.fetch_add(1, Relaxed);
        if seat >= self.seats {
            return;
        }
        let numbers = iter::repeat_with(|| self.next_part.fetch_add(1, Relaxed)).take_while(|&next| next < self.count);
        if let Err(error) = catch_panic(|| numbers.for_each(|number| part(seat, number))) {
            self.first_panic.get_or_init(|| error);
        }
    }

    /// Succeeds if every part has run to its end.
    #[inline]
    pub fn finish(self) -> Result<(), Error> {
        self.first_panic.into_inner().map_or(Ok(()), Err)?;
        let is_complete = self.next_part.load(Relaxed) >= self.count;
        ensure!(is_complete, Internal, "the pool changed the SVE vector length of the calling thread");
        Ok(())
    }
}

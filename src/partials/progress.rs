//! How far each thread of a run has come. This alone decides who may touch which buffer.

use std::iter;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;

use foldsmith_balancer::tuning::GROUP_SPINS;
use smallvec::SmallVec;

use crate::Error;
use crate::error::{ensure, error};
use crate::pool::Sleepers;
use crate::sync::{AtomicU8, spin_at_most};

/// A thread's state only ever rises, and never leaves `PANICKED`.
const FRESH: u8 = 0;
const COMPUTING: u8 = 1;
const PANICKED: u8 = 2;
const COMPUTED: u8 = 3;
const MERGED: u8 = 4;

#[derive(Debug)]
pub(super) struct Progress {
    states: SmallVec<[AtomicU8; 256]>,
    sleepers: Sleepers,
}

impl Progress {
    pub fn new(threads: usize) -> Self {
        let states = iter::repeat_with(|| AtomicU8::new(FRESH)).take(threads).collect();
        Self { states, sleepers: Sleepers::default() }
    }

    /// Calls `work` if this is the first call for `thread`.
    pub fn compute(&self, thread: usize, work: impl FnOnce()) -> Result<(), Error> {
        ensure!(self.advance(thread, FRESH, COMPUTING), Argument, "thread {thread} has already had its buffer");
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        self.announce(thread, if outcome.is_ok() { COMPUTED } else { PANICKED });
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
        Ok(())
    }

    /// Blocks until all of `group`, of which `thread` is one, have computed.
    pub fn wait(&self, thread: usize, group: Range<usize>) -> Result<(), Error> {
        ensure!(
            self.state(thread) > COMPUTING,
            Argument,
            "thread {thread} would wait for itself: it must compute first"
        );
        let is_over = || {
            let mut states = group.clone().map(|member| self.state(member));
            states.clone().all(|state| state >= COMPUTED) || states.any(|state| state == PANICKED)
        };
        if !spin_at_most(GROUP_SPINS, is_over) {
            self.sleepers.sleep_until(is_over);
        }
        self.check_computed(group)
    }

    /// Succeeds once for `thread`, and only after all of its `group` have computed.
    pub fn claim_merge(&self, thread: usize, group: Range<usize>) -> Result<(), Error> {
        self.check_computed(group)?;
        ensure!(self.advance(thread, COMPUTED, MERGED), Argument, "thread {thread} has already merged its share");
        Ok(())
    }

    pub fn check_merged(&self) -> Result<(), Error> {
        self.check_computed(0..self.states.len())?;
        let missing = (0..self.states.len()).find(|&thread| self.state(thread) != MERGED);
        missing.map_or(Ok(()), |thread| Err(error!(Argument, "thread {thread} has not merged its share")))
    }

    fn check_computed(&self, mut threads: Range<usize>) -> Result<(), Error> {
        if let Some(thread) = threads.clone().find(|&thread| self.state(thread) == PANICKED) {
            return Err(error!(Argument, "thread {thread} panicked while it computed its partial result"));
        }
        let late = threads.find(|&thread| self.state(thread) < COMPUTED);
        late.map_or(Ok(()), |thread| Err(error!(Argument, "thread {thread} has not computed its partial result yet")))
    }

    fn state(&self, thread: usize) -> u8 {
        self.states[thread].load(SeqCst)
    }

    fn advance(&self, thread: usize, from: u8, to: u8) -> bool {
        self.states[thread].compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }

    fn announce(&self, thread: usize, state: u8) {
        self.states[thread].store(state, SeqCst);
        self.sleepers.wake_all();
    }
}

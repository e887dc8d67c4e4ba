//! Starts a GPU driver once for the process.

use std::process;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::Failure;

/// Threads wait for the one that starts the driver, since some drivers crash if two do. A forked child does not have that
/// thread, and so gets an error where it would wait for ever.
pub(crate) struct StartedOnce<T> {
    outcome: OnceLock<Result<T, Failure>>,
    /// The process that began to start it, or 0.
    process: AtomicU32,
}

impl<T> StartedOnce<T> {
    pub const fn new() -> Self {
        Self { outcome: OnceLock::new(), process: AtomicU32::new(0) }
    }

    pub fn get(&self, start: fn() -> Result<T, Failure>) -> Result<&T, Failure> {
        if self.outcome.get().is_none() {
            self.claim_for_this_process()?;
        }
        self.outcome.get_or_init(start).as_ref().map_err(Failure::clone)
    }

    /// Fails in a child that was forked after its parent had begun to start the driver.
    pub fn claim_for_this_process(&self) -> Result<(), Failure> {
        let own = process::id();
        match self.process.compare_exchange(0, own, Ordering::AcqRel, Ordering::Acquire) {
            Err(parent) if parent != own => Err(Failure::Device(
                "this process was forked from one that had started the GPU's driver, which does not survive a fork: \
                 spawn the process instead, or fork before the first use of a GPU"
                    .to_owned(),
            )),
            _ => Ok(()),
        }
    }
}

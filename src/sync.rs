//! The primitives that the hand-written thread protocols are built from.
//!
//! `models/` compiles those protocols' own source files against loom's version of this module. So they must take every
//! atomic, lock and wait from here: loom cannot see one that comes straight from `std`.

use std::hint;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};
pub(crate) use std::sync::{Condvar, Mutex, RwLock};
pub(crate) use std::thread::{Thread, park};
use std::time::{Duration, Instant};

use foldsmith_balancer::tuning::POOL_SPIN;

const SPINS_PER_CLOCK_READING: usize = 64;

/// Sleeps as briefly as the system can.
pub(crate) fn nap() {
    std::thread::sleep(Duration::from_nanos(1));
}

/// Returns whether `condition` came to hold within `POOL_SPIN`.
pub(crate) fn spin_until(condition: impl Fn() -> bool) -> bool {
    let mut deadline = None;
    while !spin_at_most(SPINS_PER_CLOCK_READING, &condition) {
        let now = Instant::now();
        if now > *deadline.get_or_insert(now + POOL_SPIN) {
            return false;
        }
    }
    true
}

/// Returns whether `condition` came to hold within `spins` tries.
pub(crate) fn spin_at_most(spins: usize, condition: impl Fn() -> bool) -> bool {
    for _ in 0..spins {
        if condition() {
            return true;
        }
        hint::spin_loop();
    }
    false
}

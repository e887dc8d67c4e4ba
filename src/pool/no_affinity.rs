//! Stands in for `affinity.rs` on systems where a new thread does not inherit the binding of the one that starts it.

pub(super) struct Cpus;

impl Cpus {
    pub fn of_this_process() -> Self {
        Self
    }

    pub fn usable(&self) -> usize {
        super::parallelism_of_this_thread()
    }

    pub fn adopt(&self) {}
}

pub(super) fn current_cpu() -> Option<usize> {
    None
}

pub(super) fn leave_cpu(_: usize) {}

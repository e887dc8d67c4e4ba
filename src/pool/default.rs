//! The pool that a call uses unless it is given one.

use std::thread;

use super::affinity::{Cpus, current_cpu, leave_cpu};
use super::workers::System;
use super::{Workers, pin};
use crate::process::PerProcess;

pub(super) struct DefaultPool {
    /// The CPUs that affinity and the cgroup's quota allow. A child may have been given fewer than its parent.
    pub threads: usize,
    pub workers: Workers,
    cpus: Cpus,
}

impl DefaultPool {
    #[inline]
    pub fn get() -> &'static Self {
        static POOL: PerProcess<DefaultPool> = PerProcess::new();
        POOL.get_or_make(|| {
            let cpus = Cpus::of_this_process();
            let threads = cpus.usable();
            Self {
                threads,
                workers: Workers::new(threads, System { spawn: spawn_worker, current_cpu, leave_cpu }),
                cpus,
            }
        })
    }
}

fn spawn_worker(work: Box<dyn FnOnce() + Send>) -> Option<thread::Thread> {
    pin::this_library();
    let worker = thread::Builder::new().name("foldsmith".to_owned()).spawn(|| {
        DefaultPool::get().cpus.adopt();
        work();
    });
    worker.ok().map(|handle| handle.thread().clone())
}

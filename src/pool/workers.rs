//! The default pool: the caller works, and offers seats beside it to threads that spin briefly and then sleep.
//!
//! It runs one job at a time and takes no lock. A second caller, or a call from inside a task, works alone.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use foldsmith_balancer::tuning::POOL_SPIN;

use crate::sync::{self, AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Thread, spin_until};

type Task<'a> = &'a (dyn Fn() + Sync);

/// What the pool needs of the operating system.
#[derive(Clone, Copy)]
pub(crate) struct System {
    /// Starts a thread, unless the system has none to give.
    pub spawn: fn(Box<dyn FnOnce() + Send>) -> Option<Thread>,
    /// The CPU that the calling thread is on, if the system tells.
    pub current_cpu: fn() -> Option<usize>,
    /// Moves the calling thread off this CPU, without binding it to another.
    pub leave_cpu: fn(usize),
}

pub(crate) struct Workers {
    workers: Box<[Worker]>,
    system: System,
    started: Instant,
    caller: Line<CallerSide>,
    offer: Line<Offer>,
    finished: Line<AtomicUsize>,
}

/// Keeps what different threads write on different cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Line<T>(T);

#[derive(Default)]
struct CallerSide {
    is_busy: AtomicBool,
    /// When, in nanoseconds from `started`, a job too small to wake anyone last found a worker asleep.
    last_small_job: AtomicU64,
}

#[derive(Default)]
struct Offer {
    seats: AtomicUsize,
    /// Points at a `Task` on the caller's stack, which stays there until all who took a seat have finished.
    task: AtomicPtr<()>,
    /// Where the last caller ran, if the system tells.
    caller_cpu: AtomicUsize,
}

#[derive(Default)]
struct Worker {
    /// `None` if the system had no thread to give.
    thread: OnceLock<Option<Thread>>,
    is_awake: AtomicBool,
}

impl Workers {
    pub fn new(threads: usize, system: System) -> Self {
        let workers = (1..threads).map(|_| Worker::default()).collect();
        Self {
            workers,
            system,
            started: Instant::now(),
            caller: Line::default(),
            offer: Line::default(),
            finished: Line::default(),
        }
    }

    /// Calls `task` on this thread, and on up to `tasks - 1` others if they arrive before that call returns.
    ///
    /// `task` must not unwind: the caller would wait for ever for a worker that has died.
    pub fn run(&'static self, tasks: usize, worth_waking: bool, task: Task<'_>) {
        let helpers = &self.workers[..self.workers.len().min(tasks - 1)];
        if helpers.is_empty() || self.caller.0.is_busy.swap(true, Acquire) {
            return task();
        }
        self.offer.0.task.store(ptr::from_ref(&task).cast_mut().cast(), Relaxed);
        (self.system.current_cpu)().into_iter().for_each(|cpu| self.offer.0.caller_cpu.store(cpu, Relaxed));
        self.offer.0.seats.store(helpers.len(), SeqCst);
        let _job = Job { pool: self, seats: helpers.len() };

        let mut sleepers = helpers.iter().filter(|worker| !worker.is_awake.load(SeqCst)).peekable();
        if sleepers.peek().is_some() && (worth_waking || self.is_in_a_burst()) {
            sleepers.for_each(|worker| self.wake(worker));
        }
        task();
    }

    /// Whether small jobs come so quickly that threads woken now would still be awake for the next.
    fn is_in_a_burst(&self) -> bool {
        let now = self.started.elapsed().as_nanos() as u64;
        let before = self.caller.0.last_small_job.swap(now, Relaxed);
        before != 0 && Duration::from_nanos(now.saturating_sub(before)) < POOL_SPIN
    }

    fn wake(&'static self, worker: &'static Worker) {
        worker.is_awake.store(true, Relaxed);
        worker
            .thread
            .get_or_init(|| (self.system.spawn)(Box::new(|| self.work(worker))))
            .iter()
            .for_each(Thread::unpark);
    }

    /// While a host's threads spin on all other CPUs, the system wakes a worker on the caller's. There it would gain nothing, and
    /// then keep the caller waiting while it spins.
    fn has_left_callers_cpu(&self) -> bool {
        let Some(cpu) = self.callers_cpu_if_shared() else { return true };
        (self.system.leave_cpu)(cpu);
        self.callers_cpu_if_shared().is_none()
    }

    fn callers_cpu_if_shared(&self) -> Option<usize> {
        (self.system.current_cpu)().filter(|&cpu| cpu == self.offer.0.caller_cpu.load(Relaxed))
    }

    fn work(&self, worker: &Worker) {
        let offer = &self.offer.0;
        let take_seat = || offer.seats.fetch_update(Acquire, Relaxed, |seats| seats.checked_sub(1)).is_ok();
        loop {
            while self.has_left_callers_cpu() && spin_until(take_seat) {
                // SAFETY: see `Offer::task`. Taking the seat made the pointer visible, and `Job::drop` waits for us.
                let task = unsafe { *offer.task.load(Relaxed).cast::<Task<'_>>() };
                task();
                self.finished.0.fetch_add(1, Release);
            }
            worker.is_awake.store(false, SeqCst);
            if offer.seats.load(SeqCst) == 0 || self.callers_cpu_if_shared().is_some() {
                sync::park();
            }
            worker.is_awake.store(true, Relaxed);
        }
    }
}

/// Withdraws the seats that nobody took and waits for those who did.
struct Job<'a> {
    pool: &'a Workers,
    seats: usize,
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        let taken = self.seats - self.pool.offer.0.seats.swap(0, Relaxed);
        let all_finished = || self.pool.finished.0.load(Acquire) == taken;
        while !spin_until(all_finished) {
            // A worker that has lost its CPU in the middle of a part can have this one only once it is idle.
            sync::nap();
        }
        self.pool.finished.0.store(0, Relaxed);
        self.pool.caller.0.is_busy.store(false, Release);
    }
}

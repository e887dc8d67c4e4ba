//! One call, shared by workers that the host has already started.

use std::panic::{self, AssertUnwindSafe};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::{fmt, iter, mem};

use super::{MAX_THREADS, Pool, Sleepers};
use crate::Error;
use crate::error::{catch_panic, ensure, error};
use crate::sync::{AtomicBool, AtomicU64, Mutex, RwLock, spin_until};

type Task<'a> = &'a (dyn Fn() + Sync);

/// Shares calls among worker threads that the host has already started. It is for hosts in which each worker runs part
/// `i` of `n` of every operation, as in ggml or an OpenMP parallel region.
///
/// The first part to arrive makes the call, and those that arrive before it ends help. So the parts may run at once,
/// one after another or in any order, and the bits are the same. `E` is the error that calls return.
///
/// ```
/// use std::sync::Mutex;
/// use foldsmith::{Crew, DType, Op, Reduce};
///
/// let kernel = Reduce::new(Op::Sum, DType::F32, &[1 << 20]).threads(4).compile()?;
/// let (crew, ones, sum) = (Crew::new(4)?, vec![1f32; 1 << 20], Mutex::new([0f32]));
/// let worker = |part| {
///     crew.run_part(part, |pool| kernel.call().input(&ones).output(&mut *sum.lock().unwrap()).pool(pool).run())
///         .unwrap();
///     assert_eq!(*sum.lock().unwrap(), [1048576.]);
/// };
/// std::thread::scope(|scope| (0..4).for_each(|part| drop(scope.spawn(move || worker(part)))));
/// # Ok::<(), foldsmith::Error>(())
/// ```
pub struct Crew<E = Error> {
    /// How many calls each part has come to.
    arrivals: Box<[AtomicU64]>,
    /// Twice the calls that have ended, plus 1 while one is under way.
    progress: AtomicU64,
    board: Board,
    failures: Mutex<Vec<Failure<E>>>,
    has_failures: AtomicBool,
}

/// Kept until every part has been told of it.
struct Failure<E> {
    call: u64,
    error: E,
    untold: usize,
}

impl<E: Clone + From<Error>> Crew<E> {
    /// Creates a crew for parts 0 to `parts - 1`. It starts no thread.
    ///
    /// # Errors
    /// If `parts` is not from 1 to 65,536.
    pub fn new(parts: usize) -> Result<Self, Error> {
        ensure!((1..=MAX_THREADS).contains(&parts), Argument, "a crew has 1 to {MAX_THREADS} parts, not {parts}");
        let mut arrivals = Vec::new();
        arrivals.try_reserve_exact(parts).map_err(|_| error!(Memory, "no memory for a crew of {parts}"))?;
        arrivals.extend(iter::repeat_with(AtomicU64::default).take(parts));
        let (progress, board, failures, has_failures) = Default::default();
        Ok(Self { arrivals: arrivals.into(), progress, board, failures, has_failures })
    }

    /// Joins the crew's next call as `part`. Every part must join every call, in the same order, because calls are
    /// matched by counting them.
    ///
    /// Only the first part to arrive runs its `call`, which should pass the pool that it gets on to its kernel. So all
    /// inputs must be ready before the first part arrives, and **the outputs are complete as soon as any part
    /// returns**. No barrier is needed after a call, or between two calls. `call` must not use this crew, or wait for
    /// another part.
    ///
    /// # Errors
    /// If there is no such part. Otherwise every part gets what `call` returned, or an error if that panicked.
    pub fn run_part(&self, part: usize, call: impl FnOnce(&dyn Pool) -> Result<(), E>) -> Result<(), E> {
        let parts = self.arrivals.len();
        if part >= parts {
            return Err(error!(Argument, "there is no part {part}: the crew has parts 0 to {}", parts - 1).into());
        }
        let number = self.arrivals[part].fetch_add(1, Relaxed);
        let (due, ended) = (2 * number, 2 * number + 2);
        let mut offers_seen = 0;
        loop {
            let progress = self.progress.load(SeqCst);
            if progress >= ended {
                return self.outcome(number);
            }
            if progress == due && self.progress.compare_exchange(due, due + 1, SeqCst, SeqCst).is_ok() {
                return self.lead(number, call);
            }
            self.board.help(&mut offers_seen, || self.progress.load(SeqCst) != progress);
        }
    }

    fn lead(&self, number: u64, call: impl FnOnce(&dyn Pool) -> Result<(), E>) -> Result<(), E> {
        let outcome = catch_panic(|| call(&self.board)).unwrap_or_else(|error| Err(error.into()));
        if let (Err(error), untold @ 1..) = (outcome.clone(), self.arrivals.len() - 1) {
            let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
            failures.push(Failure { call: number, error, untold });
            self.has_failures.store(true, Relaxed);
        }
        self.progress.fetch_add(1, SeqCst);
        self.board.sleepers.wake_all();
        outcome
    }

    /// The outcome of call `number`, which another part led and which has ended.
    fn outcome(&self, number: u64) -> Result<(), E> {
        if !self.has_failures.load(Relaxed) {
            return Ok(());
        }
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        let Ok(at) = failures.binary_search_by_key(&number, |failure| failure.call) else { return Ok(()) };
        failures[at].untold -= 1;
        let error = if failures[at].untold == 0 { failures.remove(at).error } else { failures[at].error.clone() };
        self.has_failures.store(!failures.is_empty(), Relaxed);
        Err(error)
    }
}

impl<E> fmt::Debug for Crew<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crew").field("parts", &self.arrivals.len()).finish_non_exhaustive()
    }
}

/// Where the leading part offers its tasks to the others.
#[derive(Default)]
struct Board {
    /// Helpers hold the read lock while they work, so taking a task back waits for them.
    task: RwLock<Option<Task<'static>>>,
    offers: AtomicU64,
    is_taken: AtomicBool,
    helper_panicked: AtomicBool,
    sleepers: Sleepers,
}

impl Board {
    /// Waits until `has_moved_on`, or for a new offer, which it then works on.
    fn help(&self, offers_seen: &mut u64, has_moved_on: impl Fn() -> bool) {
        let has_news = || has_moved_on() || self.offers.load(SeqCst) != *offers_seen;
        if !spin_until(has_news) {
            self.sleepers.sleep_until(has_news);
        }
        if has_moved_on() {
            return;
        }
        *offers_seen = self.offers.load(SeqCst);
        let offered = self.task.read().unwrap_or_else(PoisonError::into_inner);
        if offered.is_some_and(|task| panic::catch_unwind(AssertUnwindSafe(task)).is_err()) {
            self.helper_panicked.store(true, Relaxed);
        }
    }

    fn post(&self, task: Option<Task<'static>>) {
        // Helpers usually finish with the leader, sooner than it could sleep and be woken.
        if !spin_until(|| self.task.try_write().map(|mut posted| *posted = task).is_ok()) {
            *self.task.write().unwrap_or_else(PoisonError::into_inner) = task;
        }
    }
}

impl Pool for Board {
    fn run(&self, _: usize, task: &(dyn Fn() + Sync)) {
        if self.is_taken.swap(true, Acquire) {
            return task();
        }
        // SAFETY: helpers use the task only under the read lock, and it is taken back below, even after a panic.
        self.post(Some(unsafe { mem::transmute::<Task<'_>, Task<'static>>(task) }));
        self.offers.fetch_add(1, SeqCst);
        self.sleepers.wake_all();
        let own = panic::catch_unwind(AssertUnwindSafe(task));
        self.post(None);
        let helper_panicked = self.helper_panicked.swap(false, Relaxed);
        self.is_taken.store(false, Release);
        own.unwrap_or_else(|payload| panic::resume_unwind(payload));
        assert!(!helper_panicked, "it ran in another part of the crew");
    }

    fn is_awake(&self) -> bool {
        self.sleepers.is_empty()
    }
}

//! Host pools, shared kernels, nesting and `fork`.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use foldsmith::{DType, Kernel, Op, Pool, Target};

use crate::case::{Case, Extras, Results};
use crate::random;
use crate::support::pools::{Serial, Spawning};
use crate::support::settings::{rng, sample, scaled, targets};

/// Only tells a deadlock from slowness, on the slowest emulator.
const PATIENCE: Duration = Duration::from_secs(600);

/// A kernel that uses its pool, with an input and its results.
struct Job {
    case: Case,
    kernel: Kernel,
    input: Vec<u8>,
    expected: Results,
}

impl Job {
    fn new(target: Target, op: Op, shape: &[usize], axes: &[isize]) -> Self {
        let case = Case { threads: 3, ..Case::new(op, DType::F64, shape, axes) }.grown_to_use_a_pool(target);
        let (kernel, input) = (case.compile(target), case.input());
        Self { expected: case.expected(&input), case, kernel, input }
    }

    fn total(target: Target) -> Self {
        Self::new(target, Op::LogSumExp, &[10_001], &[0])
    }

    fn check(&self, extras: Extras) {
        let actual = self.case.run_with(&self.kernel, &self.input, extras);
        self.case.assert_same(self.kernel.target(), &actual, &self.expected);
    }
}

fn finishes(work: impl FnOnce() + Send + 'static) {
    let (sender, receiver) = channel::<()>();
    let thread = std::thread::spawn(move || {
        let _hung_up_at_the_end = sender;
        work();
    });
    assert_eq!(receiver.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected), "deadlock");
    thread.join().unwrap();
}

#[test]
fn a_pool_may_call_the_task_any_number_of_times() {
    let problems: [(Op, &[usize], &[isize]); 4] = [
        (Op::Sum, &[50_001], &[0]),
        (Op::MeanVar, &[101, 503], &[1]),
        (Op::ArgMax, &[5003, 11], &[0]),
        (Op::Sum, &[9, 2, 3001], &[0, 2]),
    ];
    let miscounts: [fn(usize) -> usize; 5] = [|n| n, |_| 0, |_| 1, |n| n - 1, |n| 3 * n + 1];
    finishes(move || {
        for (op, shape, axes) in sample(&mut rng("miscounts"), problems) {
            for target in targets() {
                let job = Job::new(target, op, shape, axes);
                for pool in miscounts.map(Serial::miscounting) {
                    job.check(Extras::pool(&pool));
                    assert!(pool.uses() > 0, "the pool was ignored");
                }
                job.check(Extras::pool(&Spawning(|task: &dyn Fn()| (0..2).for_each(|_| task()))));
            }
        }
    });
}

#[test]
fn threads_share_a_kernel_and_the_default_pool() {
    finishes(|| {
        for target in targets() {
            let job = Job::total(target);
            let rounds = if target == Target::Interpreter { 1 } else { scaled(100) };
            Spawning(|task: &dyn Fn()| task()).run(8, &|| (0..rounds).for_each(|_| job.check(Extras::default())));
        }
    });
}

#[test]
fn threads_compile_the_same_kernels_at_once() {
    let mut rng = rng("cache");
    let cases: Vec<Case> = (0..scaled(100)).map(|_| random::case(&mut rng, 300)).collect();
    finishes(move || {
        Spawning(|task: &dyn Fn()| task()).run(6, &|| cases.iter().for_each(|case| case.check(&targets())))
    });
}

#[test]
fn a_call_from_inside_a_task_finishes() {
    finishes(|| {
        for target in targets() {
            let job = Job::total(target);
            let nesting = Spawning(|task: &dyn Fn()| {
                job.check(Extras::default());
                task();
            });
            job.check(Extras::pool(&nesting));
        }
    });
}

/// The caller's own thread re-enters the library, as it does when a work-stealing pool keeps it busy while it waits.
#[test]
fn a_call_on_the_thread_of_an_unfinished_call_finishes() {
    struct Reentering<'a>(&'a Job);
    impl Pool for Reentering<'_> {
        fn run(&self, tasks: usize, task: &(dyn Fn() + Sync)) {
            (0..tasks).for_each(|_| task());
            self.0.check(Extras::default());
        }
    }
    finishes(|| {
        for target in targets() {
            let inner = Job::new(target, Op::Var, &[10_001], &[0]);
            Job::total(target).check(Extras::pool(&Reentering(&inner)));
        }
    });
}

#[cfg(feature = "rayon")]
#[test]
fn a_rayon_pool_works_from_outside_and_from_its_own_threads() {
    finishes(|| {
        for (target, threads) in targets().into_iter().flat_map(|target| [(target, 1), (target, 3)]) {
            let (job, pool) =
                (Job::total(target), rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
            job.check(Extras::pool(&pool));
            pool.broadcast(|_| job.check(Extras::pool(&pool)));
        }
    });
}

/// The child has none of the parent's workers, and other threads may have been in the library at the fork.
#[cfg(unix)]
#[test]
fn calls_finish_in_a_forked_child() {
    for target in targets() {
        let job = Job::total(target);
        for round in 0..if target == Target::Interpreter { 1 } else { scaled(20) } {
            job.check(Extras::default());
            let fresh = Case::new(Op::L1, DType::I16, &[7, 1000 + round], &[0]);
            // SAFETY: the child only reduces, and leaves through `_exit`.
            let child = unsafe { libc::fork() };
            assert!(child >= 0, "{}", std::io::Error::last_os_error());
            if child == 0 {
                // SAFETY: no precondition. The alarm ends a child that hangs.
                unsafe { libc::alarm(PATIENCE.as_secs() as u32) };
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    job.check(Extras::default());
                    job.check(Extras::default());
                    fresh.check(&[target]);
                }));
                // SAFETY: no precondition.
                unsafe { libc::_exit(outcome.is_err().into()) };
            }
            let mut status = 0;
            // SAFETY: `status` is writable.
            assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
            assert_eq!(status, 0, "the child failed or hung on {target}");
        }
    }
}

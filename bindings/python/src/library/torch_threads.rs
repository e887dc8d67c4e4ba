//! Runs kernels on PyTorch's threads. Those spin after each of its operators, and would compete with a pool of our own.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::{mem, process, ptr};

use foldsmith::Pool;
use pyo3::prelude::*;

type Task<'a> = &'a (dyn Fn() + Sync);
// The types of `torch_parallel_for` and `torch_get_num_threads` in PyTorch's stable C interface.
type ParallelFor = unsafe extern "C" fn(i64, i64, i64, unsafe extern "C" fn(i64, i64, *mut c_void), *mut c_void) -> i32;
type CountThreads = unsafe extern "C" fn(*mut u32) -> i32;

struct TorchThreads {
    parallel_for: ParallelFor,
    count_threads: CountThreads,
    /// OpenMP hangs in a forked child, whose parent's threads it still counts on.
    process: u32,
}

static THREADS: OnceLock<TorchThreads> = OnceLock::new();

/// From now on, calls on PyTorch's tensors use its threads. The arguments are the addresses of `torch_parallel_for` and
/// `torch_get_num_threads`.
#[pyfunction]
pub fn borrow_torch_threads(parallel_for: usize, count_threads: usize) {
    let [parallel_for, count_threads] = [parallel_for, count_threads].map(ptr::with_exposed_provenance::<()>);
    // SAFETY: only `foldsmith.torch` calls this, with those functions of a library that Python never unloads.
    let (parallel_for, count_threads) = unsafe {
        (
            mem::transmute::<*const (), ParallelFor>(parallel_for),
            mem::transmute::<*const (), CountThreads>(count_threads),
        )
    };
    THREADS.get_or_init(|| TorchThreads { parallel_for, count_threads, process: process::id() });
}

/// `torch.get_num_threads()`, once they have been borrowed.
pub fn count() -> Option<isize> {
    let mut count = 0;
    // SAFETY: it only writes to `count`.
    unsafe { (THREADS.get()?.count_threads)(&raw mut count) };
    Some(count as isize)
}

/// `None` if PyTorch has no threads to lend.
pub(super) fn pool() -> Option<&'static dyn Pool> {
    (count()? > 1).then_some(THREADS.get()?)
}

impl Pool for TorchThreads {
    fn run(&self, tasks: usize, task: Task<'_>) {
        /// One call takes all the work that is left, so a range of tasks needs no more.
        unsafe extern "C" fn work(_begin: i64, _end: i64, task: *mut c_void) {
            // SAFETY: it points to the argument of `run`, which has not returned.
            unsafe { (*task.cast::<Task<'_>>())() }
        }
        if process::id() == self.process {
            // SAFETY: it returns when all calls of `work` have. If it fails, the calling thread does what is left.
            unsafe { (self.parallel_for)(0, tasks as i64, 1, work, ptr::from_ref(&task).cast_mut().cast()) };
        }
    }

    /// Within a model they nearly always are.
    fn is_awake(&self) -> bool {
        true
    }
}

//! What the CUDA target asks of the driver, seen from a stand-in that aborts on any call that would harm the host.

use std::process::Command;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::{ptr, thread};

use foldsmith::cuda::{Memory, Stream};
use foldsmith::{DType, Error, ErrorKind, Kernel, Op, Reduce, Target, set_cache_capacity};

use crate::alone::{alone, is_the_copy};

/// The struct `fake` of `fake_cuda.c`.
#[repr(C)]
struct Fake {
    captured_stream: AtomicI32,
    lacks_pools: AtomicI32,
    launch_status: AtomicI32,
    holds_loads: AtomicI32,
    launched: AtomicI32,
    finished: AtomicI32,
    held_loads: AtomicI32,
    libraries: AtomicI32,
    events: AtomicI32,
    allocations: AtomicI32,
}

impl Fake {
    fn finish_queued_work(&self) {
        self.finished.store(self.launched.load(SeqCst), SeqCst);
    }

    fn loaded(&self) -> i32 {
        self.libraries.load(SeqCst)
    }
}

fn with_fake_driver(work: impl FnOnce(&Fake)) {
    // SAFETY: the library that the copy finds is the stand-in, whose struct has this layout.
    let run = || work(unsafe { &**cudarc::driver::sys::culib().get::<*const Fake>(b"fake").unwrap() });
    if is_the_copy() {
        alone(&[], run);
        return;
    }
    let (folder, source) =
        (tempfile::tempdir().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/guest/fake_cuda.c"));
    let built =
        Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(folder.path().join("libcuda.so")).status();
    assert!(built.unwrap().success());
    alone(&[("LD_LIBRARY_PATH", &folder.path())], run);
}

fn sum_of(len: usize) -> Kernel {
    Reduce::new(Op::Sum, DType::F32, &[len]).target(Target::Cuda).compile().unwrap()
}

/// With the caches off, each of these is one newly loaded kernel, which is dropped with the result.
fn small_sum() -> Kernel {
    sum_of(64)
}

fn launch(kernel: &Kernel, stream: usize) -> Result<(), Error> {
    let call = kernel.gpu_call().input(Memory::new(1 << 32, 1 << 30)).output(Memory::new(1 << 33, 4));
    // SAFETY: the stand-in touches no memory, and takes any number for a stream.
    unsafe { call.launch(Stream::new(ptr::without_provenance_mut(stream))) }
}

#[test]
fn kernels_that_are_dropped_in_a_capture_are_unloaded_after_it_and_the_graphs_never() {
    with_fake_driver(|fake| {
        set_cache_capacity(2);
        let evicted = small_sum();
        fake.captured_stream.store(1, SeqCst);
        set_cache_capacity(0);
        drop(evicted);
        (0..3).for_each(|_| launch(&small_sum(), 1).unwrap());
        assert_eq!(fake.loaded(), 4);

        fake.captured_stream.store(0, SeqCst);
        launch(&small_sum(), 1).unwrap();
        assert_eq!(fake.loaded(), 3 + 1, "the graph's kernels and the last");
    });
}

#[test]
fn a_kernel_is_unloaded_only_once_its_launches_on_all_streams_have_run() {
    with_fake_driver(|fake| {
        set_cache_capacity(0);
        launch(&small_sum(), 1).unwrap();
        let (before, kernel) = (fake.loaded(), small_sum());
        launch(&kernel, 1).unwrap();
        fake.finish_queued_work();
        launch(&kernel, 2).unwrap();
        drop(kernel);
        (0..5).for_each(|_| launch(&small_sum(), 1).unwrap());
        assert_eq!(fake.loaded(), before + 6);

        fake.finish_queued_work();
        launch(&small_sum(), 1).unwrap();
        assert_eq!(fake.loaded(), before + 1);
    });
}

#[test]
fn kernels_and_events_do_not_pile_up_even_beside_another_streams_capture() {
    with_fake_driver(|fake| {
        set_cache_capacity(0);
        fake.captured_stream.store(1, SeqCst);
        launch(&small_sum(), 2).unwrap();
        let held = small_sum();
        for stream in 100..200 {
            launch(&small_sum(), stream).unwrap();
            launch(&held, stream).unwrap();
            fake.finish_queued_work();
            small_sum().run(&[0f32; 64], &mut [0f32]).unwrap();
        }
        assert_eq!((fake.loaded(), fake.events.load(SeqCst), fake.allocations.load(SeqCst)), (3, 2, 0));

        (0..200).for_each(|_| drop(small_sum()));
        assert!(fake.loaded() < 100, "{} kernels that were never launched are loaded", fake.loaded());
        launch(&small_sum(), 2).unwrap();
        assert_eq!(fake.loaded(), 3);
    });
}

#[test]
fn launches_record_no_events_while_nothing_is_evicted() {
    with_fake_driver(|fake| {
        (1..20).for_each(|len| launch(&sum_of(len), 1).unwrap());
        assert_eq!((fake.launched.load(SeqCst), fake.events.load(SeqCst)), (19, 0));
    });
}

#[test]
fn a_slow_load_stalls_no_cached_call() {
    with_fake_driver(|fake| {
        launch(&small_sum(), 1).unwrap();
        fake.holds_loads.store(1, SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| launch(&sum_of(7), 2).unwrap());
            while fake.held_loads.load(SeqCst) == 0 {
                thread::yield_now();
            }
            // SAFETY: no precondition. The alarm ends the process if the next call hangs.
            unsafe { libc::alarm(300) };
            launch(&small_sum(), 1).unwrap();
            assert_eq!(fake.launched.load(SeqCst), 2);
            fake.holds_loads.store(0, SeqCst);
        });
    });
}

#[test]
fn a_gpu_without_memory_pools_still_has_scratch() {
    with_fake_driver(|fake| {
        fake.lacks_pools.store(1, SeqCst);
        let kernel = sum_of(1 << 24);
        assert!(kernel.scratch_bytes() > 0);
        fake.captured_stream.store(2, SeqCst);
        launch(&kernel, 1).unwrap();
        small_sum().run(&[0f32; 64], &mut [0f32]).unwrap();
        assert_eq!(fake.allocations.load(SeqCst), 0);

        let error = launch(&kernel, 2).unwrap_err();
        assert!(error.kind() == ErrorKind::Buffer && error.to_string().contains("must be given scratch"), "{error}");
    });
}

#[test]
fn a_status_of_a_later_driver_is_an_error() {
    with_fake_driver(|fake| {
        for (status, cause) in [(913, "something new (CUDA_ERROR_NEW)"), (225, "unknown error (status 225)")] {
            fake.launch_status.store(status, SeqCst);
            let error = launch(&small_sum(), 1).unwrap_err();
            assert_eq!(error.to_string(), format!("CUDA could not launch a kernel: {cause}"));
        }
    });
}

//! Kernels that are dropped during a capture, or ahead of their launches. Each test turns its own process's caches off.

use cudarc::driver::sys;
use foldsmith::{DType, Op, set_cache_capacity};

use crate::Resident;
use crate::alone::alone;
use crate::case::Case;

fn row_sums(len: usize) -> Resident {
    Resident::new(Case::new(Op::Sum, DType::F32, &[64, len], &[1]), 0)
}

/// Replaces the kernel with a newly loaded one, and drops the old.
fn recompile(resident: &mut Resident) {
    resident.kernel = resident.case.compile(foldsmith::Target::Cuda);
}

fn capture(resident: &mut Resident, work: impl FnOnce(&mut Resident)) -> cudarc::driver::CudaGraph {
    // The strictest mode, which PyTorch uses: a forbidden call on any stream or thread spoils the capture.
    resident.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    work(resident);
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    resident.stream.end_capture(flags).unwrap().unwrap()
}

#[test]
fn a_capture_survives_evictions_and_its_graph_outlives_its_kernels() {
    alone(&[], || {
        set_cache_capacity(0);
        let (mut resident, mut other) = (row_sums(1000), row_sums(300));
        for _ in 0..2 {
            recompile(&mut resident);
            resident.launch(true).unwrap();
            resident.take_results();
        }
        let graph = capture(&mut resident, |resident| {
            recompile(resident);
            resident.launch(true).unwrap();
            recompile(resident);
        });
        for _ in 0..3 {
            recompile(&mut other);
            other.launch(true).unwrap();
            other.take_results();
            graph.launch().unwrap();
            resident.take_results();
        }
    });
}

#[test]
fn a_capture_survives_evictions_on_another_stream_and_thread() {
    alone(&[], || {
        set_cache_capacity(0);
        let (mut resident, mut other) = (row_sums(1000), row_sums(300));
        // After the first, each of these unloads a kernel that has finished or was never launched.
        let mut churn = || {
            for _ in 0..3 {
                (0..2).for_each(|_| recompile(&mut other));
                other.launch(true).unwrap();
            }
        };
        churn();
        let context = resident.stream.context().clone();
        let graph = capture(&mut resident, |resident| {
            resident.launch(true).unwrap();
            churn();
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    context.bind_to_thread().unwrap();
                    churn();
                });
            });
        });
        graph.launch().unwrap();
        resident.take_results();
        other.take_results();
    });
}

#[test]
fn kernels_are_dropped_ahead_of_their_queued_launches() {
    alone(&[], || {
        set_cache_capacity(0);
        let mut resident = Resident::new(crate::three_launches(), 0);
        for _ in 0..10 {
            (0..200).for_each(|_| resident.launch(true).unwrap());
            recompile(&mut resident);
        }
        resident.take_results();
    });
}

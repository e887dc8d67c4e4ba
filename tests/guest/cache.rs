//! The caches of problems and of code.

use std::thread;

use foldsmith::{DType, Kernel, Op, Reduce, cache_stats, set_cache_capacity};

use crate::alone::alone;

fn row_sums(rows: usize, columns: usize) -> Reduce {
    Reduce::new(Op::Sum, DType::I32, &[rows, columns]).axes(&[1]).output_dtype(DType::I32)
}

fn check_row_sums(kernel: &Kernel, rows: usize, columns: usize) {
    let mut sums = vec![0; rows];
    kernel.run(&vec![1; rows * columns], &mut sums).unwrap();
    assert_eq!(sums, vec![columns as i32; rows]);
}

#[test]
fn statistics_follow_what_happens() {
    alone(&[], || {
        let counts = || {
            let stats = cache_stats();
            [stats.problems as u64, stats.code as u64, stats.hits, stats.misses, stats.compiles, stats.evictions]
        };
        assert_eq!((counts(), cache_stats().capacity), ([0; 6], 1024));
        let held = row_sums(100, 600).threads(1).compile().unwrap();
        row_sums(100, 600).threads(1).compile().unwrap();
        assert_eq!(counts(), [1, 1, 1, 1, 1, 0]);
        row_sums(101, 600).threads(1).compile().unwrap();
        assert_eq!(counts(), [2, 1, 1, 2, 1, 0]);
        set_cache_capacity(1);
        assert_eq!(counts(), [1, 1, 1, 2, 1, 1]);
        set_cache_capacity(0);
        check_row_sums(&row_sums(100, 600).compile().unwrap(), 100, 600);
        assert_eq!(counts(), [0, 0, 1, 3, 2, 5]);
        check_row_sums(&held, 100, 600);
    });
}

/// Code that was freed is unmapped, so a thread that still ran it would fault.
#[test]
fn threads_compile_run_and_evict_at_once() {
    alone(&[], || {
        let work = |seed: u64| {
            let (mut rng, mut held) = (fastrand::Rng::with_seed(seed), Vec::new());
            for _ in 0..40 {
                let (rows, columns) = ([1, 3, 5000][rng.usize(..3)], rng.usize(1..40));
                held.push((row_sums(rows, columns).compile().unwrap(), rows, columns));
                set_cache_capacity(rng.usize(..6));
                held.iter().for_each(|(kernel, rows, columns)| check_row_sums(kernel, *rows, *columns));
                held.retain(|_| rng.bool());
            }
        };
        thread::scope(|scope| (0..32).for_each(|seed| drop(scope.spawn(move || work(seed)))));
        assert!(cache_stats().evictions > 1000 && cache_stats().code <= 5, "{:?}", cache_stats());
    });
}

#[cfg(target_os = "linux")]
mod growth {
    use std::fs;

    use super::*;

    /// Resident KiB, mappings, and executable bytes.
    fn footprint() -> [usize; 3] {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        let mappings: Vec<_> = region::query_range(std::ptr::null::<u8>(), usize::MAX).unwrap().flatten().collect();
        let executable = mappings.iter().filter(|mapping| mapping.is_executable()).map(|mapping| mapping.len());
        [resident.trim_end_matches("kB").trim().parse().unwrap(), mappings.len(), executable.sum()]
    }

    #[test]
    fn a_hundred_thousand_shapes_take_little_code_and_no_more_memory() {
        alone(&[], || {
            let mut shapes: Vec<_> = (1..=100).flat_map(|rows| (1..=1000).map(move |len| [rows, len])).collect();
            fastrand::Rng::with_seed(0).shuffle(&mut shapes);
            let (ones, mut sums) = (vec![1f32; 100 * 1000], [0f32; 1000]);
            let mut run = |shapes: &[[usize; 2]]| {
                for shape in shapes {
                    let axis = (shape[0] + shape[1]) % 2;
                    let kernel = Reduce::new(Op::Sum, DType::F32, shape).axes(&[axis as isize]).compile().unwrap();
                    kernel.run(&ones, &mut sums).unwrap();
                    assert_eq!(sums[shape[1 - axis] - 1], shape[axis] as f32);
                }
                footprint()
            };
            let (early, late) = (run(&shapes[..50_000]), run(&shapes[50_000..]));
            let stats = cache_stats();

            assert!(late[0] <= early[0] + 2048 && late[1] <= early[1] + 32, "from {early:?} to {late:?}");
            // Short axes get code of their own, and all long ones share some.
            assert!(stats.misses == 100_000 && stats.compiles < 1000, "{stats:?}");
        });
    }

    #[test]
    fn evicted_code_is_unmapped() {
        alone(&[], || {
            set_cache_capacity(16);
            let before = footprint()[2];
            let signatures = Op::ALL.iter().flat_map(|&op| DType::ALL.iter().map(move |&dtype| (op, dtype)));
            // Not every reducer takes every type.
            let kernels: Vec<_> = signatures.flat_map(|(op, dtype)| Reduce::new(op, dtype, &[7]).compile()).collect();
            let all = footprint()[2] - before;
            assert!(kernels.len() > 100 && all >= 100 * 4096, "{all} bytes");
            drop(kernels);
            assert!(footprint()[2] - before <= all / 4);
            set_cache_capacity(0);
            assert_eq!(footprint()[2], before);
        });
    }
}

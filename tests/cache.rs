//! The caches of kernels and of code. This is the only test in its process, since all threads share them.

use foldsmith::{DType, Kernel, Op, Reduce};

fn is_same(a: &Kernel, b: &Kernel) -> bool {
    std::ptr::eq(a.output_shape(), b.output_shape())
}

#[cfg(target_os = "linux")]
fn executable_bytes() -> usize {
    let mappings = region::query_range(std::ptr::null::<u8>(), usize::MAX).unwrap().map(Result::unwrap);
    mappings.filter(region::Region::is_executable).map(|mapping| mapping.len()).sum()
}

/// Some 4000 kernels, nearly all with code of their own, in an order that mixes large and small ones.
fn distinct_kernels() -> impl Iterator<Item = Kernel> {
    let types = DType::ALL.iter().flat_map(|&input| DType::ALL.iter().map(move |&output| (input, output)));
    let signatures = types.flat_map(|types| Op::ALL.iter().map(move |&op| (op, types)));
    let reduce =
        |(op, (input, output)), rows| Reduce::new(op, input, &[rows, 8]).axes(&[0]).output_dtype(output).threads(1);
    let mut problems: Vec<_> = signatures.flat_map(|signature| [2, 3].map(|rows| reduce(signature, rows))).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut problems);
    // Not every reducer takes every type.
    problems.into_iter().filter_map(|problem| problem.compile().ok())
}

#[test]
fn the_caches_are_bounded_and_kernels_outlive_their_eviction() {
    let reduce = Reduce::new(Op::Sum, DType::F32, &[2, 3]).axes(&[1]);
    let held = reduce.compile().unwrap();
    assert!(is_same(&held, &reduce.compile().unwrap()), "a repeat is not found");

    #[cfg(target_os = "linux")]
    let at_first = executable_bytes();
    let mut kernels = distinct_kernels();
    assert_eq!(kernels.by_ref().take(1500).count(), 1500);
    #[cfg(target_os = "linux")]
    let when_full = executable_bytes() - at_first;
    assert!(kernels.count() >= 1500);
    #[cfg(target_os = "linux")]
    assert!(executable_bytes() - at_first <= when_full * 5 / 4, "code keeps growing from {when_full} bytes");

    assert!(!is_same(&held, &reduce.compile().unwrap()), "the oldest kernel is still cached");
    let mut sums = [0f32; 2];
    held.run(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0], &mut sums).unwrap();
    assert_eq!(sums, [6.0, 15.0]);
}

//! Threads whose SVE vector length is not the one that the code was generated for.

use std::sync::atomic::{AtomicBool, Ordering};

use foldsmith::{DType, Op, Reduce};

use crate::case::{Case, Extras};
use crate::support::pools::Spawning;
use crate::support::vector_length::{is_refused, set_length, targets_and_other_lengths, with_length};

#[test]
fn a_caller_gets_the_result_or_an_error() {
    for (target, bytes) in targets_and_other_lengths() {
        // The calls of the short one are replayed, and those of the long one walked.
        for len in [100, 50_001] {
            let problem = Reduce::new(Op::Sum, DType::F32, &[len]).axes(&[0]).threads(1).target(target);
            let (kernel, input, mut sum) =
                (with_length(bytes, || problem.compile().unwrap()), vec![1f32; len], [-1f32]);
            let refused = is_refused(with_length(bytes, || kernel.run(&input, &mut sum)), target, bytes);
            assert_eq!(sum, [if refused { -1.0 } else { len as f32 }]);
            kernel.run(&input, &mut sum).unwrap();
            assert_eq!(sum, [len as f32]);
        }
    }
}

#[test]
fn the_threads_of_a_pool_may_have_any_length() {
    for (target, bytes) in targets_and_other_lengths() {
        let case = Case { threads: 3, ..Case::new(Op::Sum, DType::F32, &[10_001], &[0]) }.grown_to_use_a_pool(target);
        let (kernel, input, was_used) = (case.compile(target), case.input(), AtomicBool::new(false));
        let pool = Spawning(|task: &dyn Fn()| {
            was_used.store(true, Ordering::Relaxed);
            set_length(bytes);
            task();
        });
        case.assert_same(target, &case.run_with(&kernel, &input, Extras::pool(&pool)), &case.expected(&input));
        assert!(was_used.into_inner(), "the pool was ignored");
    }
}

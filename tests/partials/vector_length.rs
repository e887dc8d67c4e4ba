//! Threads whose SVE vector length is not the one that the code was generated for.

use foldsmith::{Accumulate, DType, GroupReduce, Op, Reduce2d};

use crate::support::vector_length::{is_refused, targets_and_other_lengths, with_length};

const LEN: usize = 100;

#[test]
fn reducers_and_accumulators_give_the_result_or_an_error() {
    for (target, bytes) in targets_and_other_lengths() {
        let reducer = Reduce2d::new(Op::Sum, DType::I32).sources(2, LEN).target(target).compile().unwrap();
        let mut sums = [7; LEN];
        let refused = is_refused(with_length(bytes, || reducer.run(&[1; 2 * LEN], &mut sums, 1, LEN)), target, bytes);
        assert_eq!(sums, [if refused { 7 } else { 2 }; LEN]);

        let accumulator = Accumulate::new(DType::I32).target(target).compile().unwrap();
        let mut totals = [7; LEN];
        let refused = is_refused(with_length(bytes, || accumulator.run(&[1; LEN], &mut totals)), target, bytes);
        assert_eq!(totals, [if refused { 7 } else { 8 }; LEN]);
    }
}

#[test]
fn a_refused_merge_is_left_for_another_thread() {
    for (target, bytes) in targets_and_other_lengths() {
        let reducer = GroupReduce::new(Op::Sum, DType::I32, 1, LEN, 1000).threads(2).target(target).compile().unwrap();
        assert_eq!(reducer.balance().threads_per_group(), 2);
        let (mut sums, mut scratch) = ([0; LEN], vec![0; reducer.scratch_len()]);
        let run = reducer.start(&mut sums, &mut scratch).unwrap();
        (0..2).for_each(|thread| run.compute(thread, |work, sums| sums.fill(work.reduction().len() as i32)).unwrap());
        for thread in 0..2 {
            if is_refused(with_length(bytes, || run.merge(thread)), target, bytes) {
                run.merge(thread).unwrap();
            }
        }
        run.finish().unwrap();
        assert_eq!(sums, [1000; LEN]);
    }
}

//! Both forms of the group reducer, with a barrier and in two steps.

use std::fmt::Debug;
use std::thread;

use fastrand::Rng;
use foldsmith::{Assignment, DType, Element, GroupReduce, GroupReducer, Op, Target, Tiling, bf16, f16};

use crate::support::settings;

fn in_parallel(threads: usize, work: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for thread in 0..threads {
            let work = &work;
            scope.spawn(move || work(thread));
        }
    });
}

/// Runs every thread, in one of the two styles, over a scratch that is full of `junk`.
fn execute<T: Element>(
    rng: &mut Rng,
    (reducer, threads): (&GroupReducer, usize),
    destination: &mut [T],
    junk: T,
    work: impl Fn(&Assignment, &mut [T]) + Sync,
) {
    let mut scratch = vec![junk; reducer.scratch_len()];
    let run = reducer.start(destination, &mut scratch).unwrap();
    if rng.bool() {
        in_parallel(threads, |thread| {
            run.compute(thread, &work).unwrap();
            run.wait(thread).unwrap();
            run.merge(thread).unwrap();
        });
    } else {
        in_parallel(threads, |thread| run.compute(thread, &work).unwrap());
        in_parallel(threads, |thread| run.merge(thread).unwrap());
    }
    run.finish().unwrap();
}

/// The partial result that starts at `term`, for the element at `index` of the destination.
fn partial(index: usize, term: usize) -> u32 {
    Rng::with_seed((index * 1000 + term) as u64).u32(..)
}

/// Checks a random problem of each form. `merge` combines a group's partial results in order.
fn check<T: Element + PartialEq + Debug>(
    rng: &mut Rng,
    op: Op,
    target: Target,
    make: fn(u32) -> T,
    merge: fn(&[T]) -> T,
) {
    let (threads, terms, junk, lead) = (rng.usize(1..14), rng.usize(..60), make(77), rng.usize(..9));
    let spare = if rng.usize(..3) == 0 { rng.usize(..2000) } else { usize::MAX / 2 };
    let may_share = rng.usize(..8) > 0;
    let compile = |reduce: GroupReduce, limit: usize| {
        let reducer =
            reduce.threads(threads).scratch_limit(limit).may_share(may_share).target(target).compile().unwrap();
        assert!(reducer.scratch_len() <= limit);
        reducer
    };
    let merged = |reducer: &GroupReducer, index: usize| {
        let group = (0..reducer.balance().threads_per_group()).map(|rank| reducer.balance().assignment(rank).unwrap());
        merge(&group.map(|work| make(partial(index, work.reduction().start))).collect::<Vec<T>>())
    };

    let (jobs, size) = (rng.usize(..6), rng.usize(..150));
    let reducer = compile(GroupReduce::new(op, T::DTYPE, jobs, size, terms), spare);
    let mut found = vec![junk; lead + jobs * size + 40];
    let (mut expected, start) = (found.clone(), found[lead..].as_ptr().addr());
    (0..jobs * size).for_each(|index| expected[lead + index] = merged(&reducer, index));
    execute(rng, (&reducer, threads), &mut found[lead..], junk, |work, buffer| {
        let first = work.jobs().start * size;
        assert_eq!(buffer.len(), work.jobs().len() * size);
        assert_eq!(buffer.as_ptr().addr() == start + first * size_of::<T>(), work.rank() == 0);
        buffer
            .iter_mut()
            .zip(first..)
            .for_each(|(result, index)| *result = make(partial(index, work.reduction().start)));
    });
    assert_eq!(found, expected, "{reducer:?}");

    let ([rows, columns], tile) = ([rng.usize(..12), rng.usize(..90)], [rng.usize(1..14), rng.usize(1..100)]);
    let step = columns + rng.usize(..3);
    let tiling = Tiling::new([rows, columns], tile).unwrap().with_row_step(step).unwrap();
    let reducer = compile(GroupReduce::tiled(op, T::DTYPE, tiling, terms), tiling.tiles() * tiling.tile_len() + spare);
    let mut found = vec![junk; lead + rows * step + 40];
    let mut expected = found.clone();
    for index in (0..rows).flat_map(|row| row * step..row * step + columns) {
        expected[lead + index] = merged(&reducer, index);
    }
    execute(rng, (&reducer, threads), &mut found[lead..][..reducer.output_len()], junk, |work, buffers| {
        assert_eq!(buffers.len(), work.jobs().len() * tile[0] * tile[1]);
        for (job, buffer) in work.jobs().zip(buffers.chunks_mut(tiling.tile_len())) {
            let [rows, columns] = tiling.tile(job).unwrap();
            for (row, results) in rows.zip(buffer.chunks_mut(tile[1])) {
                for (column, result) in columns.clone().zip(results) {
                    *result = make(partial(row * step + column, work.reduction().start));
                }
            }
        }
    });
    assert_eq!(found, expected, "{reducer:?}");
}

#[test]
fn merges_in_the_order_of_ranks() {
    fn float(bits: u32) -> f32 {
        bits as i32 as f32 / 3e7
    }
    let rng = &mut settings::rng("merges_in_the_order_of_ranks");
    for target in settings::targets() {
        for _ in 0..settings::scaled(40) {
            check(rng, Op::Sum, target, float, |parts| parts.iter().sum());
            check(
                rng,
                Op::Sum,
                target,
                |x| f16::from_f32(float(x)),
                |parts| f16::from_f32(parts.iter().map(|x| x.to_f32()).sum()),
            );
            check(rng, Op::Sum, target, |x| x as u8, |parts| parts.iter().fold(0, |sum, &x| sum.wrapping_add(x)));
            check(rng, Op::Sum, target, |x| x % 8 == 0, |parts| parts.contains(&true));
            check(rng, Op::Min, target, i64::from, |parts| *parts.iter().min().unwrap());
            check(
                rng,
                Op::Max,
                target,
                |x| bf16::from_f32(float(x)),
                |parts| parts.iter().copied().reduce(bf16::max).unwrap(),
            );
        }
    }
}

/// The elements of `destination` that one thread's merge sets.
fn share(reducer: &GroupReducer, destination: &mut [u32], thread: usize) -> Vec<usize> {
    let mut scratch = vec![0; reducer.scratch_len()];
    destination.fill(0);
    let run = reducer.start(destination, &mut scratch).unwrap();
    for thread in 0..reducer.balance().busy_threads() {
        run.compute(thread, |work, buffer| buffer.fill(work.rank() as u32)).unwrap();
    }
    run.merge(thread).unwrap();
    drop(run);
    (0..destination.len()).filter(|&index| destination[index] != 0).collect()
}

#[test]
fn all_threads_merge_even_shares_that_start_at_cache_lines() {
    let one_row = Tiling::new([1, 1000], [8, 1024]).unwrap();
    for reduce in
        [GroupReduce::new(Op::Sum, DType::U32, 1, 1000, 50), GroupReduce::tiled(Op::Sum, DType::U32, one_row, 50)]
    {
        let reducer = reduce.threads(5).compile().unwrap();
        let mut buffer = vec![0; 1016];
        for lead in 0..16 {
            let destination = &mut buffer[lead..][..1000];
            let shares: Vec<_> = (0..5).map(|thread| share(&reducer, destination, thread)).collect();
            assert!(shares.concat().into_iter().eq(0..1000));
            assert!(shares.iter().all(|share| share.len().abs_diff(200) < 32));
            assert!(shares[1..].iter().all(|share| destination[share[0]..].as_ptr().addr().is_multiple_of(64)));
        }
    }
}

/// Runs every thread of a reducer with fixed splits. A split's partial result is `make` of its first term and its place.
fn run_splits<T: Element>(reducer: &GroupReducer, threads: usize, destination: &mut [f32], make: fn(f32) -> T) {
    let (mut scratch, job_size) = (vec![make(f32::NAN); reducer.scratch_len()], destination.len() / 3);
    let run = reducer.start_widening(destination, &mut scratch).unwrap();
    in_parallel(threads, |thread| {
        let fill = |work: &Assignment, buffer: &mut [T]| {
            let first = work.jobs().start * job_size;
            (first..)
                .zip(buffer)
                .for_each(|(index, value)| *value = make(1.0 / partial(index, work.reduction().start) as f32));
        };
        run.compute_splits(thread, fill).unwrap();
        run.wait(thread).unwrap();
        run.merge(thread).unwrap();
    });
    run.finish().unwrap();
}

#[test]
fn fixed_splits_give_the_same_bits_on_any_thread_count() {
    let job_size = 37;
    // Each case has the number of terms, of splits, and the first term of each split.
    let cases: [(usize, usize, &[usize]); 4] =
        [(22, 5, &[0, 5, 10, 14, 18]), (3, 8, &[0, 1, 2]), (9, 1, &[0]), (0, 4, &[0])];
    for ((terms, splits, firsts), threads) in
        cases.into_iter().flat_map(|case| [1, 2, 3, 7, 20].map(|threads| (case, threads)))
    {
        let tiling = Tiling::new([3, job_size], [1, job_size]).unwrap();
        for (dtype, is_tiled) in [(DType::F32, false), (DType::BF16, false), (DType::F32, true), (DType::BF16, true)] {
            let reduce = match is_tiled {
                true => GroupReduce::tiled(Op::Sum, dtype, tiling, terms),
                false => GroupReduce::new(Op::Sum, dtype, 3, job_size, terms),
            };
            let reducer = reduce.splits(splits).output_dtype(DType::F32).threads(threads).compile().unwrap();
            let mut sums = vec![f32::NAN; 3 * job_size];
            match dtype {
                DType::F32 => run_splits(&reducer, threads, &mut sums, |value| value),
                _ => run_splits(&reducer, threads, &mut sums, bf16::from_f32),
            }
            let stored = |value: f32| if dtype == DType::F32 { value } else { bf16::from_f32(value).to_f32() };
            let expected = |index: usize| firsts.iter().map(|&first| stored(1.0 / partial(index, first) as f32)).sum();
            assert_eq!(sums, (0..3 * job_size).map(expected).collect::<Vec<f32>>(), "{splits} of {terms} on {threads}");
        }
    }
}

#[test]
fn splits_and_wider_destinations_refuse_their_misuse() {
    let reduce = || GroupReduce::new(Op::Sum, DType::F16, 2, 10, 100).threads(2);
    let message = |reduce: GroupReduce| reduce.compile().unwrap_err().to_string();
    assert!(message(reduce().splits(0)).contains("splits must be from 1"));
    assert!(message(reduce().splits(4).scratch_limit(59)).contains("the splits need 60 elements"));
    assert!(message(reduce().output_dtype(DType::F64)).contains("cannot be combined"));

    let (mut narrow, mut wide, mut scratch) = ([f16::ZERO; 20], [0f32; 20], [f16::ZERO; 100]);
    let widening = reduce().output_dtype(DType::F32).compile().unwrap();
    assert!(widening.start(&mut narrow, &mut scratch).is_err());
    let split = reduce().splits(4).compile().unwrap();
    assert!(split.start_widening(&mut wide, &mut scratch).is_err());
    let error = split.start(&mut narrow, &mut scratch).unwrap().compute(0, |_, _| unreachable!()).unwrap_err();
    assert!(error.to_string().contains("compute_splits"));
}

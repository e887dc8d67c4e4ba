//! Branches, loops, variables and frames.

use foldsmith_jit::scalar::{Binary, Compare, Scalar, Type, Unary};
use foldsmith_jit::vector::{Condition, Int, MAX_VECTOR_BYTES};

use crate::pressure::{Pressure, squeeze};
use crate::settings;
use crate::subject::{address, edge_integers, for_each_subject, pointer, store_int};

#[test]
fn branches() {
    use Condition::{Eq, Ge, Gt, Le, Lt, Ne};
    let edges = edge_integers();
    let bounds = edges.iter().copied().filter(|bound| (0..=i32::MAX.into()).contains(bound));
    let grid = bounds.flat_map(|bound| [Eq, Ne, Lt, Le, Gt, Ge].map(|condition| (condition, bound)));
    for_each_subject("branches", |subject, rng| {
        for (condition, bound) in settings::sample(rng, grid.clone()) {
            let kernel = subject.compile((condition, bound), Pressure::random(subject, rng), |b| {
                let (at, value) = (address(b, 0, 0), b.argument(1));
                b.when(value, condition, bound as usize, |b| store_int(b, at, 0, Int::Known(1)));
            });
            for &value in edges.iter().chain(&[bound - 1, bound + 1, bound + (1 << 32), bound - (1 << 32)]) {
                let mut taken = [0i64];
                // SAFETY: the kernel stores at most one integer.
                unsafe { kernel.run(&[pointer(&mut taken), value]) };
                assert_eq!(taken, [condition.evaluate(value, bound).into()], "for {value}");
            }
        }
    });
}

/// The body is beyond the reach of short branches: 128 bytes on x86, and 32 KiB on Arm.
#[test]
fn long_loops() {
    const ADDITIONS: i64 = 9000;
    for_each_subject("long loops", |subject, _| {
        let kernel = subject.compile("a long loop", Pressure::default(), |b| {
            let (at, rounds, total) = (address(b, 0, 0), b.argument(1), b.counter(0));
            b.repeat(rounds, |b| {
                let sum = (0..ADDITIONS).fold(total.into(), |sum: Int, _| b.add(sum, 3));
                b.set(total, sum);
            });
            store_int(b, at, 0, total.into());
        });
        for rounds in 0..4 {
            let mut found = [-1];
            // SAFETY: the kernel stores one integer.
            unsafe { kernel.run(&[pointer(&mut found), rounds]) };
            assert_eq!(found, [3 * ADDITIONS * rounds]);
        }
    });
}

/// Each round steps a Fibonacci pair, of integers and of vectors, and flips a mask.
#[test]
fn variables_survive_nested_loops() {
    for_each_subject("variables", |subject, rng| {
        let lanes = subject.capabilities.vector_bytes / 8;
        for _ in 0..settings::scaled(100) {
            let squeezes = rng.bool();
            let kernel = subject.compile("nested loops", Pressure::random(subject, rng), |b| {
                let (at, outer, inner) = (address(b, 0, 0), b.argument(1), b.argument(2));
                let (previous, current) = (b.counter(0), b.counter(1));
                let (numbers, ones) =
                    (b.lane_numbers(Type::I64, lanes), b.constant(Scalar::from_bits(Type::I64, 1), lanes));
                let only_first = b.compare(Compare::Lt, numbers, ones);
                let state = b.variables(&[numbers, ones, only_first]);
                b.repeat(outer, |b| {
                    let left = b.counter(inner);
                    b.count_down(left, 3, 3, |b| {
                        let sum = b.add(previous, current);
                        b.set(previous, current);
                        b.set(current, sum);
                        let (sums, flipped) =
                            (b.binary(Binary::Add, state[0], state[1]), b.unary(Unary::Not, state[2]));
                        if squeezes {
                            squeeze(b);
                        }
                        b.assign(&state, &[state[1], sums, flipped]);
                    });
                });
                store_int(b, at, 0, current.into());
                let (at, chosen) = (b.offset(at, 8), b.select(state[2], state[0], state[1]));
                b.store_whole(at, chosen);
            });
            for (outer, inner) in [(0, 9), (2, 2), (1, 3), (3, 10), (2, 7)] {
                let rounds = outer * (inner / 3);
                let pair = |first: i64| (0..rounds).fold((first, 1), |(a, b), _| (b, a + b));
                let chosen = (0..lanes as i64)
                    .map(|lane| if (lane == 0) == (rounds % 2 == 0) { pair(lane).0 } else { pair(lane).1 });
                let mut found = [0; 1 + MAX_VECTOR_BYTES / 8];
                // SAFETY: the kernel stores an integer and a vector.
                unsafe { kernel.run(&[pointer(&mut found), outer, inner]) };
                assert_eq!(
                    found[..=lanes],
                    [pair(0).1].into_iter().chain(chosen).collect::<Vec<_>>(),
                    "{rounds} rounds"
                );
            }
        }
    });
}

/// The values that are kept alive check themselves.
#[test]
fn frames_of_several_pages() {
    for_each_subject("frames", |subject, _| {
        let per_page = 4096 / subject.capabilities.vector_bytes;
        let near_a_page = (0..4).map(|more| per_page + subject.capabilities.vector_registers + more - 3);
        let only_vectors = near_a_page.map(|vectors| Pressure { ints: 0, vectors, masks: 0 });
        let mixed = [(1200, 0, 0), (81, 3 * per_page, 41), (3, 1, 300)].map(|(ints, vectors, masks)| Pressure {
            ints,
            vectors,
            masks,
        });
        for pressure in only_vectors.chain(mixed) {
            let kernel = subject.compile("a large frame", pressure, |_| {});
            // SAFETY: the body is empty.
            unsafe { kernel.run(&[]) };
        }
    });
}

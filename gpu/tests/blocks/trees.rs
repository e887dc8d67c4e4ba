//! Both forms of a workgroup's reduction join in the documented order, whatever the subgroup size.

use foldsmith_gpu::blocks::{Form, Pairing, Team};
use foldsmith_gpu::ir::Value;
use foldsmith_jit::scalar::Scalar;
use foldsmith_jit::scalar::Type::U32;

use crate::{Device, random_tuples};

/// Neither associative nor commutative, so that any other tree gives another result.
fn join(left: &[Scalar], right: &[Scalar]) -> Vec<Scalar> {
    left.iter()
        .zip(right)
        .map(|(left, right)| Scalar::from_bits(U32, (left.bits * 31) ^ (right.bits * 7 + 1)))
        .collect()
}

fn join_on_device<'b>(left: &[Value<'b>], right: &[Value<'b>]) -> Vec<Value<'b>> {
    left.iter().zip(right).map(|(&left, &right)| (left * 31) ^ (right * 7 + 1)).collect()
}

fn expected(mut tuples: Vec<Vec<Scalar>>, pairing: Pairing) -> Vec<Scalar> {
    while tuples.len() > 1 {
        let half = tuples.len().next_power_of_two() / 2;
        let pair = |left: usize, right: usize| {
            tuples.get(right).map_or(tuples[left].clone(), |right| join(&tuples[left], right))
        };
        tuples = match pairing {
            Pairing::Halves => (0..half).map(|lane| pair(lane, lane + half)).collect(),
            Pairing::Neighbours => (0..tuples.len()).step_by(2).map(|first| pair(first, first + 1)).collect(),
        };
    }
    tuples.remove(0)
}

fn check(threads: usize, members: usize, stride: usize, words: usize) {
    let (types, devices) = (vec![U32; words], Device::chosen());
    let tuples = random_tuples(threads, &types);
    for (form, pairing) in [Form::Shuffles, Form::Memory]
        .into_iter()
        .flat_map(|form| [(form, Pairing::Halves), (form, Pairing::Neighbours)])
    {
        let team = Team { members, stride, form };
        for &device in &devices {
            let results = device
                .run(&tuples, &types, move |b, own| team.broadcast(b, team.reduce(b, pairing, own, join_on_device)));
            for (thread, result) in results.iter().enumerate() {
                let first = thread - thread / stride % members * stride;
                let own_team = tuples[first..].iter().step_by(stride).take(members).cloned().collect();
                assert_eq!(
                    *result,
                    expected(own_team, pairing),
                    "{device:?} {team:?} {pairing:?}, thread {thread} of {threads}"
                );
            }
        }
    }
}

/// At a size of 4, 17 threads are already more subgroups than lanes.
#[test]
fn whole_workgroups_with_any_last_subgroup() {
    [1, 2, 3, 5, 17, 32, 33, 63, 100, 256, 301].into_iter().for_each(|threads| check(threads, threads, 1, 2));
}

#[test]
fn teams_side_by_side_and_interleaved() {
    [(8, 1), (32, 1), (4, 8), (32, 4), (1, 16)]
        .into_iter()
        .for_each(|(members, stride)| check(128, members, stride, 1));
    check(24, 6, 4, 1);
}

#[test]
fn states_too_large_for_one_round_of_workgroup_memory() {
    check(128, 16, 8, 70);
}

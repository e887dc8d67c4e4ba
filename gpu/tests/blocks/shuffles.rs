//! Shuffles and ballots follow rocPRIM's rules.

use foldsmith_gpu::blocks::Lanes;
use foldsmith_gpu::ir::{Builder, Packet, Subgroups};
use foldsmith_jit::scalar::Type::{self, *};

use crate::{Device, random_tuples};

/// An f64, a value with its index, and six bytes.
const VALUES: [&[Type]; 3] = [&[F64], &[F32, I64], &[I16, U8, I8, F16]];
const THREADS: usize = 128;

#[test]
fn every_shuffle_of_every_value_in_every_width() {
    // The lane that `lane` gets its value from, by index, up, down and xor.
    let sources = |lane: usize, amount: usize, width: usize| {
        let within = |source: Option<usize>| source.filter(|&source| source < width).unwrap_or(lane);
        [amount % width, within(lane.checked_sub(amount)), within(Some(lane + amount)), within(Some(lane ^ amount))]
    };
    for (device, types) in Device::chosen().into_iter().flat_map(|device| VALUES.map(|types| (device, types))) {
        for width in (0..=device.subgroup_size().ilog2()).map(|power| 1 << power) {
            // Each thread has an amount of its own, some of them past the width and one that would overflow.
            let mut tuples = random_tuples(THREADS, &[types, &[U32]].concat());
            tuples.iter_mut().for_each(|tuple| tuple[types.len()].bits %= 2 * width as u64);
            tuples[THREADS - 1][types.len()].bits = u32::MAX.into();
            let results = device.run(&tuples, &types.repeat(4), move |b, mut own| {
                let (lanes, amount) = (Lanes::of_width(b, width), own.pop().unwrap());
                [Lanes::shuffle, Lanes::up, Lanes::down, Lanes::xor]
                    .map(|shuffle| shuffle(lanes, &own, amount))
                    .concat()
            });
            for (thread, result) in results.iter().enumerate() {
                let (lane, amount) = (thread % width, tuples[thread][types.len()].bits as usize);
                let expected =
                    sources(lane, amount, width).map(|source| &tuples[thread - lane + source][..types.len()]);
                assert_eq!(*result, expected.concat(), "{device:?}, width {width}, thread {thread}, amount {amount}");
            }
        }
    }
}

#[test]
fn values_take_as_few_words_as_their_bytes_need() {
    Builder::build(1, Subgroups::Absent, |b| {
        let words = |types: &[Type]| {
            let values: Vec<_> =
                types.iter().map(|&ty| b.input(ty).load(b.thread(), 0, 1, b.truth(true)).get(0)).collect();
            Packet::of(&values).words.len()
        };
        assert_eq!(VALUES.map(words), [2, 3, 2]);
    });
}

#[test]
fn a_ballot_has_a_bit_for_each_lane_that_exists() {
    for device in Device::chosen() {
        let (size, tuples) = (device.subgroup_size(), random_tuples(THREADS - 3, &[U32]));
        let results = device.run(&tuples, &[U32; 2], |b, own| Lanes::whole(b).ballot((own[0] & 1).eq(1)).to_vec());
        for (subgroup, results) in tuples.chunks(size).zip(results.chunks(size)) {
            let expected = subgroup.iter().enumerate().fold(0, |bits, (lane, own)| bits | (own[0].bits & 1) << lane);
            assert!(results.iter().all(|halves| halves[0].bits | halves[1].bits << 32 == expected), "{device:?}");
        }
    }
}

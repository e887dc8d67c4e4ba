//! Adjacent requests of a subgroup become one.

use fastrand::Rng;
use foldsmith_gpu::blocks::Request;
use foldsmith_gpu::ir::{Builder, Inst, Subgroups};
use foldsmith_jit::scalar::Scalar;
use foldsmith_jit::scalar::Type::{self, U32, U64};

use crate::Device;

/// A lane's peer, source, destination and size, if it is active.
type Wanted = Option<[u64; 4]>;

/// An inactive lane holds an empty request that would continue its neighbour's.
fn coalesce(device: Device, ty: Type, lanes: &[Wanted]) -> Vec<Wanted> {
    let (types, mut next) = ([U32, U32, ty, ty, ty], [0; 4]);
    let tuple = |lane: &Wanted| {
        let [peer, source, destination, size] = lane.unwrap_or(next);
        next = [peer, source.wrapping_add(size), destination.wrapping_add(size), 0];
        let numbers = [lane.is_some().into(), peer, source, destination, size];
        types.into_iter().zip(numbers).map(|(ty, bits)| Scalar::from_bits(ty, bits)).collect()
    };
    let results = device.run(&lanes.iter().map(tuple).collect::<Vec<_>>(), &types, |b, own| {
        let request =
            Request { is_active: own[0].eq(1), peer: own[1], source: own[2], destination: own[3], size: own[4] };
        let Request { is_active, peer, source, destination, size } = request.coalesced(b);
        vec![is_active.select(own[0].number(1), 0), peer, source, destination, size]
    });
    results.iter().map(|lane| (lane[0].bits == 1).then(|| [1, 2, 3, 4].map(|at| lane[at].bits))).collect()
}

fn model(subgroup: &[Wanted]) -> Vec<Wanted> {
    let (mut result, mut first) = (subgroup.to_vec(), 0);
    for lane in 1..subgroup.len() {
        match (subgroup[lane], &mut result[first]) {
            (Some([peer, source, destination, size]), Some(run))
                if [peer, source, destination] == [run[0], run[1] + run[3], run[2] + run[3]] =>
            {
                run[3] += size;
                result[lane] = None;
            }
            _ => first = lane,
        }
    }
    result
}

#[test]
fn two_runs_around_a_lane_that_is_apart_give_three_requests() {
    let lanes: Vec<_> = (0..64).map(|lane| Some([1, if lane == 9 { 9000 } else { 8 * lane }, 8 * lane, 8])).collect();
    for device in Device::chosen() {
        let size = device.subgroup_size();
        let mut cuts: Vec<usize> = (0..=64).step_by(size).chain([9, 10]).collect();
        cuts.sort();
        assert!(size < 64 || cuts == [0, 9, 10, 64]);
        let mut expected = vec![None; 64];
        for &[first, end] in cuts.array_windows() {
            expected[first] = lanes[first].map(|[peer, from, to, _]| [peer, from, to, 8 * (end - first) as u64]);
        }
        assert_eq!(coalesce(device, U64, &lanes), expected, "{device:?}");
    }
}

#[test]
fn random_requests_match_a_plain_loop() {
    let mut rng = Rng::with_seed(0);
    for (device, case) in Device::chosen().into_iter().flat_map(|device| (0..24).map(move |case| (device, case))) {
        let (ty, rarity) = ([U32, U64][case % 2], [6, 30, 400][case % 3]);
        // With 64 bits, a gap can show in the high half alone.
        let (most, gaps) = if ty == U64 { (1 << 40, [1, 1 << 32]) } else { (1 << 20, [1, 1 << 16]) };
        let mut next = [0, rng.u64(..most), rng.u64(..most)];
        let lane = |_| {
            let (size, change) = (if rng.usize(..8) == 0 { 0 } else { rng.u64(..most) }, rng.usize(..rarity));
            match change {
                0 => next[0] ^= 1,
                1 | 2 => next[change] += gaps[rng.usize(..2)],
                3 => return None,
                _ => {}
            }
            let [peer, source, destination] = next;
            next = [peer, source + size, destination + size];
            Some([peer, source, destination, size])
        };
        let lanes: Vec<Wanted> = (0..[128, 125, 97, 1][case / 6]).map(lane).collect();
        let expected: Vec<Wanted> = lanes.chunks(device.subgroup_size()).flat_map(model).collect();
        assert_eq!(coalesce(device, ty, &lanes), expected, "{device:?}, case {case}");
    }
}

#[test]
fn no_run_wraps_past_the_last_address() {
    let lanes = [[0, u64::MAX - 15, 0, 8], [0, u64::MAX - 7, 8, 8], [0, 0, 16, 8]].map(Some);
    Device::chosen().into_iter().for_each(|device| assert_eq!(coalesce(device, U64, &lanes), lanes));
}

#[test]
fn it_needs_no_workgroup_memory_and_no_barrier() {
    let kernel = Builder::build(64, Subgroups::OfAnySize, |b| {
        let (own, always) = (b.thread(), b.truth(true));
        let run = Request { is_active: always, peer: own, source: own, destination: own, size: own }.coalesced(b);
        b.output(U32).store(own, 0, &[run.size], run.is_active);
    });
    assert_eq!(kernel.shared_words, 0);
    kernel.visit(|inst| assert!(matches!(inst, Inst::Set { .. } | Inst::Store { .. }), "{inst:?}"));
}

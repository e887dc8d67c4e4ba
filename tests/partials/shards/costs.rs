//! The memory and the work of streams and merges, counted in bytes that are allocated. Every copy and every step of a
//! lane goes to a new buffer, so those bytes count the work too.

use foldsmith::{DType, Input, Op, ShardState};

use super::array::{Array, finished, problem};
use crate::support::allocations;
use crate::support::data::Data;
use crate::support::settings::rng;

const FRAME_BYTES: usize = 16 << 10;

fn frames(op: Op, count: usize) -> Array {
    Array::random(&mut rng("frames"), problem(op, DType::F32, &[count, FRAME_BYTES / 4], &[0]), Data::Ordinary)
}

fn stream_one_by_one(array: &Array) -> ShardState {
    let mut state = array.state(0..0);
    for row in 0..array.rows() {
        let (chunk, bytes) = array.part(row..row + 1);
        state.append(&chunk.threads(1), Input::from_bytes(DType::F32, bytes)).unwrap();
    }
    state
}

#[test]
fn a_stream_of_frames_keeps_lanes_and_touches_one_for_each_frame() {
    for (op, lane_words) in [(Op::Mean, 1), (Op::MeanVar, 4)] {
        let array = frames(op, 700);
        // This also compiles the kernels, which is not to be counted.
        assert_eq!(finished(&stream_one_by_one(&array)), array.expected());
        let bytes = allocations::bytes(|| drop(stream_one_by_one(&array)));
        // When elements turn into lanes, the state holds both for a moment.
        assert!(bytes.peak < (2 * 32 * lane_words + 32) * FRAME_BYTES, "{op}: {bytes:?}");
        assert!(bytes.total < 700 * (lane_words + 3) * FRAME_BYTES, "{op}: {bytes:?}");
    }
}

#[test]
fn a_shard_that_starts_a_block_is_not_copied_whole() {
    let array = frames(Op::Sum, 500);
    assert_eq!(finished(&array.state(0..500)), array.expected());
    let bytes = allocations::bytes(|| drop(array.state(0..500)));
    assert!(bytes.peak < 128 * FRAME_BYTES, "{bytes:?}");
}

/// The bytes that merging `count` shards allocates, the even ones first, and that rebuilding their state does.
fn merge_evens_first(op: Op, count: usize, into_the_new_shard: bool) -> usize {
    let array = Array::random(&mut rng("merges"), problem(op, DType::F32, &[count * 100], &[0]), Data::Ordinary);
    let shards = |first: usize| -> Vec<ShardState> {
        (first..count).step_by(2).map(|shard| array.state(shard * 100..(shard + 1) * 100)).collect()
    };
    let merge = |mut state: ShardState, mut shard: ShardState| {
        if into_the_new_shard {
            std::mem::swap(&mut state, &mut shard);
        }
        state.merge(&shard).unwrap();
        state
    };
    let (evens, odds, mut all) = (shards(0), shards(1), None);
    let bytes = allocations::bytes(|| {
        let evens = evens.into_iter().reduce(merge).unwrap();
        let rebuilt = ShardState::from_bytes(&evens.to_bytes().unwrap()).unwrap();
        all = Some(odds.into_iter().fold(rebuilt, merge));
    });
    assert_eq!(finished(&all.unwrap()), array.expected());
    bytes.total
}

#[test]
fn merging_out_of_order_is_near_linear() {
    for (op, into_the_new_shard) in [(Op::Sum, false), (Op::Sum, true), (Op::Max, false)] {
        let [_compiles, few, many] = [500, 500, 4000].map(|count| merge_evens_first(op, count, into_the_new_shard));
        assert!(many < 2 * 8 * few, "{op}: {few} bytes for 500 shards, and {many} for 4000");
    }
}

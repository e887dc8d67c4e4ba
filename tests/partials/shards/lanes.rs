//! An unfinished block is kept as the lanes of its fold, which changes no bit.

use foldsmith::{DType, Op, ShardState};

use super::array::{Array, finished, problem};
use crate::support::data::{Data, ORDERED};
use crate::support::settings::{rng, sample, with_context};

fn payload_len(state: &ShardState) -> usize {
    state.to_arrays().unwrap().1.len()
}

#[test]
fn lanes_are_stored_exactly_where_they_are_smaller() {
    use {DType::*, Op::*};
    // The most bytes that one result stores of a block.
    for (op, dtype, most) in [
        (Sum, F32, 128),
        (Mean, F16, 128),
        (L2, F32, 256),
        (Prod, F64, 512),
        (Var, F32, 516),
        (MeanVar, F16, 260),
        (Var, I64, 520),
        (Std, BF16, 772),
        (MeanStd, F64, 1544),
        (Var, U8, 511),
        (NanSum, F32, 128),
        (NanMean, F32, 256),
        (NanVar, F32, 511 * 4),
        (NanVar, I64, 520),
        (LogSumExp, F32, 511 * 4),
        (L2, F64, 511 * 8),
    ] {
        let array = Array::random(&mut rng("sizes"), problem(op, dtype, &[1024, 3], &[0]), Data::Ordinary);
        let even = most / dtype.size();
        for len in [1, even - 1, even, (even + 1).min(511), 511] {
            let (elements, aligned) = (len * dtype.size(), array.state(512..512 + len));
            assert_eq!(payload_len(&aligned), 3 * elements.min(most), "{op} of {len} {dtype}");
            assert_eq!(payload_len(&array.state(513..513 + len)), 3 * elements, "{op} of {len} {dtype}");
        }
    }
    let runs = Array::random(&mut rng("sizes"), problem(LogSumExp, F32, &[500, 3, 2], &[0, 2]), Data::Ordinary);
    assert_eq!(payload_len(&runs.state(0..500)), 32 * 3 * 8);
}

/// A state that is rebuilt has its lanes, however narrow its rows are.
fn check_stream_through_storage(array: &Array) {
    let rows = array.rows();
    let mut state = array.state(0..0);
    for end in [33, 65, 130, 131, 200, 400, 511, 600, rows] {
        state.merge(&array.state(state.end()..end)).unwrap();
        let bytes = state.to_bytes().unwrap();
        assert!(bytes == array.state(0..end).to_bytes().unwrap(), "{end} rows are stored differently");
        state = ShardState::from_bytes(&bytes).unwrap();
    }
    assert_eq!(finished(&state), array.expected());
}

#[test]
fn lanes_give_the_bits_of_one_machine_over_the_whole_range() {
    let rng = &mut rng("lanes");
    let cases = ORDERED.into_iter().flat_map(|op| [DType::F32, DType::BF16, DType::F64].map(|dtype| (op, dtype)));
    for (op, dtype) in sample(rng, cases) {
        for data in
            [Data::Ordinary, Data::Factors, Data::Wide, Data::Tiny, Data::Huge, Data::RareSpecial, Data::RareNonzero]
        {
            for (shape, axes) in [(&[950, 5][..], &[0][..]), (&[950, 2, 2], &[0, 2])] {
                let array = Array::random(rng, problem(op, dtype, shape, axes), data);
                with_context(&(&array, data), || check_stream_through_storage(&array));
            }
        }
    }
}

/// The sample at the start of the block gives no sign of the scale that the block will need.
#[test]
fn a_block_may_leave_the_range_after_its_lanes_were_stored() {
    let columns = |row: usize| {
        let late = |value: f32| if row % 512 < 420 { 0.0 } else { value * (row % 7) as f32 };
        [late(1e19), late(1e-30), late(1.0), 1e-36 + late(1e19), 1.0 + late(-3e37), 1e-30 + late(1e-32)]
    };
    let bytes: Vec<u8> = (0..950).flat_map(columns).flat_map(f32::to_le_bytes).collect();
    for op in [Op::MeanVar, Op::MeanStd] {
        check_stream_through_storage(&Array {
            problem: problem(op, DType::F32, &[950, 6], &[0]),
            bytes: bytes.clone(),
        });
    }
}

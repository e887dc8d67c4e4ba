//! Stored states: those of every version open for ever, and damaged ones are refused.

use foldsmith::{DType, ErrorKind, Input, Op, Reduce, Shard, ShardState};

use super::array::{Array, finished, problem};
use crate::support::reference::{Problem, Value, is_float};
use crate::support::refusals::refused;
use crate::support::settings::{rng, runs_huge, sample, scaled, with_context};

/// A line for each state: the reducer, the types of elements and results, a name from `array`, and the bytes in hex.
/// It was written once. If a test of it fails, then users' stored states are at stake: never write it again.
const VERSION_1: &str = include_str!("version_1.txt");
/// The same for version 2.
const VERSION_2: &str = include_str!("version_2.txt");

/// Its elements come from a formula, since no generator of random numbers promises to stay as it is.
fn array(op: Op, dtype: DType, result: DType, name: &str) -> Array {
    let (shape, axes): (&[usize], &[isize]) = match name {
        "columns" => (&[1539, 2], &[0]),
        "runs" => (&[513, 3, 2, 2], &[0, 1, 3]),
        "gap" => (&[2, 2051], &[1]),
        "lanes" => (&[912], &[0]),
        "lanes_of_runs" => (&[552, 1, 2], &[0, 2]),
        _ => panic!("no array is named {name}"),
    };
    let problem = Problem { named_result: Some(result), correction: 1.0, ..problem(op, dtype, shape, axes) };
    let element = |at: u64| {
        let scrambled = (at + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let fraction = (scrambled >> 44) as f64 / f64::from(1 << 20) - 0.5;
        let float = Value::Float(if op == Op::Prod { 1.0 + fraction / 16.0 } else { 8.0 * fraction });
        let bits =
            if is_float(dtype) { float.to_bits(dtype) } else { scrambled.rotate_left(17) | u64::from(op == Op::Prod) };
        bits.to_le_bytes().into_iter().take(dtype.size())
    };
    Array { bytes: (0..problem.input.span() as u64).flat_map(element).collect(), problem }
}

fn fixtures(lines: &str) -> Vec<(Array, Vec<u8>)> {
    let parse = |line: &str| {
        let [op, dtype, result, name, hex] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        (array(op.parse().unwrap(), dtype.parse().unwrap(), result.parse().unwrap(), name), bytes)
    };
    lines.lines().map(parse).collect()
}

fn check_opens_and_finishes(fixtures: Vec<(Array, Vec<u8>)>) {
    for (array, bytes) in sample(&mut rng("fixtures"), fixtures) {
        with_context(&array, || {
            let mut state = ShardState::from_bytes(&bytes).unwrap();
            let mut fresh = array.state(0..0);
            state.rows().iter().for_each(|rows| fresh.merge(&array.state(rows.clone())).unwrap());
            assert!(fresh.to_bytes().unwrap() == state.to_bytes().unwrap(), "the same rows are stored differently");
            if let [before, after] = state.rows() {
                state.merge(&array.state(before.end..after.start)).unwrap();
            }
            state.merge(&array.state(state.end()..array.rows())).unwrap();
            assert_eq!(finished(&state), array.expected());
        });
    }
}

#[test]
fn states_of_version_1_open_and_finish() {
    assert!(VERSION_1.lines().count() >= 40);
    check_opens_and_finishes(fixtures(VERSION_1));
}

#[test]
fn states_of_version_2_open_and_finish() {
    assert!(VERSION_2.lines().count() >= 15);
    check_opens_and_finishes(fixtures(VERSION_2));
}

#[test]
fn a_state_is_laid_out_as_the_manual_says() {
    let reduce = Reduce::new(Op::Var, DType::F32, &[2, 514]).axes(&[1]).strides(&[1, 0]).correction(1.0);
    let state = Shard::new(&reduce, 511).total(2000).reduce(&[3f32, 5.]).unwrap();
    let (header, payload) = state.to_arrays().unwrap();
    let one = 1f64.to_bits() as i64;
    assert_eq!(header[..2], [i64::from_le_bytes(*b"FOLDSHRD"), 2]);
    assert_eq!(header[3..], [12, 0, 0, one, 0b10, 2000, 1025, 2, 1, 2, 0, 511, 1025]);
    assert_eq!(payload, [3f32, 5., 512., 512., 3., 5., 0., 0., 0., 0., 1., 1., 3., 5.].map(f32::to_le_bytes).concat());
    let bytes = state.to_bytes().unwrap();
    assert_eq!(bytes, header.iter().flat_map(|word| word.to_le_bytes()).chain(payload).collect::<Vec<_>>());
    assert_eq!(header[2], crc32fast::hash(&bytes[24..]).into());
}

/// The count is odd and above 2^24, so no single f32 holds it.
#[test]
fn a_count_of_numbers_is_stored_exactly_in_two_words() {
    const LEN: usize = 1 << 25;
    if !runs_huge("a count past 2^24") {
        return;
    }
    let mut zeros = vec![0u8; 2 * LEN];
    zeros[..2].copy_from_slice(&Value::Float(f64::NAN).to_bits(DType::BF16).to_le_bytes()[..2]);
    for (op, code, words) in [(Op::NanMean, 22, 3), (Op::NanVar, 25, 7)] {
        let (reduce, input) = (Reduce::new(op, DType::BF16, &[LEN]), Input::from_bytes(DType::BF16, &zeros));
        let (header, payload) = Shard::new(&reduce, 0).reduce(input).unwrap().to_arrays().unwrap();
        let state: Vec<f32> = payload.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        assert_eq!((header[3], state.len()), (code, words));
        assert_eq!(state[words - 2..], [(1 << 23) - 1, 3 << 23].map(|word| word as f32));
    }
}

#[test]
fn any_flipped_bit_and_any_other_length_is_refused() {
    let bytes = array(Op::LogSumExp, DType::F32, DType::F32, "runs").state(170..342).to_bytes().unwrap();
    for bit in 0..8 * bytes.len() {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        refused(ShardState::from_bytes(&damaged), ErrorKind::Argument, "shard state");
    }
    for len in 0..bytes.len() {
        refused(ShardState::from_bytes(&bytes[..len]), ErrorKind::Argument, "shard state");
    }
    refused(ShardState::from_bytes(&[&bytes[..], &[0]].concat()), ErrorKind::Argument, "checksum");
}

/// Opens arrays that a faulty writer has given the right checksum.
fn open_signed(mut header: Vec<i64>, payload: &[u8]) -> Result<ShardState, foldsmith::Error> {
    let covered: Vec<u8> = header[3..].iter().flat_map(|word| word.to_le_bytes()).chain(payload.to_vec()).collect();
    header[2] = crc32fast::hash(&covered).into();
    ShardState::from_arrays(&header, payload)
}

#[test]
fn what_the_checksum_cannot_tell_is_checked_too() {
    let array = array(Op::ArgMax, DType::F32, DType::I64, "gap");
    let mut state = array.state(3..10);
    state.merge(&array.state(20..30)).unwrap();
    let (header, payload) = state.to_arrays().unwrap();
    for (place, word, words) in [
        (0, 0, "not a shard state"),
        (1, 3, "has version 3"),
        (3, 99, "reducer 99"),
        (3, 16, "takes integers"),
        (4, -1, "element type -1"),
        (5, 0, "integer index"),
        (6, 1, "correction"),
        (7, 0, "no axis is reduced"),
        (7, 6, "an axis that it does not have"),
        (8, 29, "past their end"),
        (8, -2, "not a length"),
        (9, 29, "past their end"),
        (9, i64::MAX, "2^56"),
        (10, 17, "rank is 17"),
        (11, i64::MAX, "should have"),
        (12, 1 << 40, "payload ends within rows 3..10"),
        (12, 0, "too many"),
        (13, 5, "the axis that is cut"),
        (15, 20, "touch"),
        (15, 3, "empty"),
    ] {
        let mut header = header.clone();
        header[place] = word;
        refused(open_signed(header, &payload), ErrorKind::Argument, words);
    }
    let mut stray = payload.clone();
    stray[16..24].copy_from_slice(&10i64.to_le_bytes());
    refused(open_signed(header.clone(), &stray), ErrorKind::Argument, "rows 3..10 hold an index of other rows");
    assert_eq!(open_signed(header, &payload).unwrap().rows(), [3..10, 20..30]);
}

#[test]
fn whatever_opens_is_a_working_state() {
    let (rng, mut opened) = (&mut rng("random headers"), 0);
    let originals: Vec<_> = [VERSION_1, VERSION_2]
        .into_iter()
        .flat_map(fixtures)
        .map(|(_, bytes)| ShardState::from_bytes(&bytes).unwrap().to_arrays().unwrap())
        .collect();
    for _ in 0..scaled(4000).max(200) {
        let (mut header, mut payload) = originals[rng.usize(..originals.len())].clone();
        for _ in 0..rng.usize(..3) {
            let place = rng.usize(3..header.len());
            let near = header[place].wrapping_add(rng.i64(-2..=2));
            header[place] = [near, rng.i64(-1..20), 1 << rng.u32(..64), i64::MAX][rng.usize(..4)];
        }
        let place = rng.usize(..payload.len());
        payload[place] = rng.u8(..);
        let Ok(state) = open_signed(header.clone(), &payload) else { continue };
        opened += 1;
        let (again, same) = state.to_arrays().unwrap();
        assert_eq!((&again[3..], &same), (&header[3..], &payload));
        if matches!(state.rows(), [all] if *all == (0..state.end())) && header[8] == -1 {
            assert_eq!(finished(&state).len(), state.output_count());
        }
    }
    assert!(opened > 0);
}

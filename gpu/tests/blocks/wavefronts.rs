//! DPP and swizzles move values as the pseudocode of AMD's ISA manuals does. Only the interpreter has them.

use foldsmith_gpu::blocks::{Form, Pairing, Team, Wavefront};
use foldsmith_gpu::interpret::Imitated;
use foldsmith_gpu::ir::DppPattern::{self, *};
use foldsmith_gpu::ir::{Builder, Dpp, Inst, Op, Subgroups, Swizzle};
use foldsmith_jit::scalar::Scalar;
use foldsmith_jit::scalar::Type::{self, *};

use crate::{Device, random_tuples};

/// Five words, of which one holds several values.
const TYPES: [Type; 5] = [F64, I16, U8, I8, U64];
/// The last wavefront lacks some threads.
const THREADS: usize = 128 - 11;

/// The lane that lane `n` reads, which may be outside its row or its wavefront.
type Source = fn(n: i32) -> i32;

const OUT_OF_BOUNDS: i32 = -1;

const PATTERNS: [(DppPattern, Source); 16] = [
    (Quad([3, 0, 0, 1]), |n| (n & 0x3c) + [3, 0, 0, 1][n as usize % 4]),
    (RowShiftLeft(1), |n| if n & 0xf < 15 { n + 1 } else { OUT_OF_BOUNDS }),
    (RowShiftLeft(11), |n| if n & 0xf < 5 { n + 11 } else { OUT_OF_BOUNDS }),
    (RowShiftRight(4), |n| if n & 0xf >= 4 { n - 4 } else { OUT_OF_BOUNDS }),
    (RowShiftRight(15), |n| if n & 0xf >= 15 { n - 15 } else { OUT_OF_BOUNDS }),
    (RowRotateRight(3), |n| if n & 0xf >= 3 { n - 3 } else { n + 16 - 3 }),
    (RowMirror, |n| (n & 0x30) + 15 - (n & 0xf)),
    (RowHalfMirror, |n| (n & 0x38) + 7 - (n & 7)),
    (WaveShiftLeft, |n| n + 1),
    (WaveRotateLeft, |n| if n < 63 { n + 1 } else { 0 }),
    (WaveShiftRight, |n| n - 1),
    (WaveRotateRight, |n| if n > 0 { n - 1 } else { 63 }),
    (RowBroadcast15, |n| if n > 15 { (n & 0x30) - 1 } else { OUT_OF_BOUNDS }),
    (RowBroadcast31, |n| if n > 31 { 31 } else { OUT_OF_BOUNDS }),
    (RowShare(6), |n| (n & 0x10) + 6),
    (RowXor(9), |n| n ^ 9),
];

/// The tuple of the lane that `thread` reads, if a thread is there.
fn read(tuples: &[Vec<Scalar>], thread: usize, size: usize, source: Source) -> Option<&[Scalar]> {
    let lane = usize::try_from(source((thread % size) as i32)).ok().filter(|&lane| lane < size)?;
    Some(&tuples.get(thread - thread % size + lane)?[..TYPES.len()])
}

fn zeros() -> Vec<Scalar> {
    TYPES.map(|ty| Scalar::from_bits(ty, 0)).to_vec()
}

#[test]
fn every_dpp_pattern_with_masks_and_bound_control() {
    let (tuples, zeros) = (random_tuples(THREADS, &TYPES.repeat(2)), zeros());
    for (size, (pattern, source)) in [32, 64].into_iter().flat_map(|size| PATTERNS.map(|pattern| (size, pattern))) {
        // Each with the rows, and the lanes within a row, that it writes.
        let masks: [(_, _, &[usize], _); 3] =
            [(0xf, 0xf, &[0, 1, 2, 3], 0..16), (0xa, 0xf, &[1, 3], 0..16), (0x7, 0x6, &[0, 1, 2], 4..12)];
        for (row_mask, bank_mask, rows, lanes) in masks.into_iter().filter(|_| pattern.exists_for(size)) {
            for bound_control in [false, true] {
                let dpp = Dpp { pattern, row_mask, bank_mask, bound_control };
                let results = Device::Interpreter(Imitated::Wavefronts(size)).run(&tuples, &TYPES, move |b, own| {
                    let (values, old) = own.split_at(TYPES.len());
                    Wavefront::of(b).unwrap().dpp(values, old, dpp)
                });
                for (thread, result) in results.iter().enumerate() {
                    let is_written = rows.contains(&(thread % size / 16)) && lanes.contains(&(thread % 16));
                    let moved = read(&tuples, thread, size, source).or(bound_control.then_some(&zeros));
                    let expected = moved.filter(|_| is_written).unwrap_or(&tuples[thread][TYPES.len()..]);
                    assert_eq!(result, expected, "{dpp:?} in wavefronts of {size}, thread {thread}");
                }
            }
        }
    }
}

#[test]
fn swizzles_stay_within_32_lanes_and_read_zeros_where_there_is_no_thread() {
    let (tuples, zeros) = (random_tuples(THREADS, &TYPES), zeros());
    let swizzles: [(Swizzle, Source); 5] = [
        (Swizzle::Quad([2, 3, 3, 0]), |n| n / 4 * 4 + [2, 3, 3, 0][n as usize % 4]),
        (Swizzle::Masks { and: 0x1f, or: 0, xor: 0x10 }, |n| if n % 32 < 16 { n + 16 } else { n - 16 }),
        (Swizzle::Masks { and: 0x1f, or: 0, xor: 0x1f }, |n| n / 32 * 32 + 31 - n % 32),
        (Swizzle::Masks { and: 0x18, or: 5, xor: 0 }, |n| n / 8 * 8 + 5),
        (Swizzle::Masks { and: 0, or: 3, xor: 1 }, |n| n / 32 * 32 + 2),
    ];
    for (size, (swizzle, source)) in [32, 64].into_iter().flat_map(|size| swizzles.map(|swizzle| (size, swizzle))) {
        let device = Device::Interpreter(Imitated::Wavefronts(size));
        let results = device.run(&tuples, &TYPES, move |b, own| Wavefront::of(b).unwrap().swizzle(&own, swizzle));
        for (thread, result) in results.iter().enumerate() {
            let expected = read(&tuples, thread, size, source).unwrap_or(&zeros);
            assert_eq!(result, expected, "{swizzle:?} in wavefronts of {size}, thread {thread}");
        }
    }
}

#[test]
fn a_tree_by_halves_descends_and_shuffles_only_across_32_lanes() {
    let kernel = Builder::build(64, Subgroups::Wavefronts(64), |b| {
        let (team, join) = (Team::workgroup(b, Form::Shuffles), |one: &[_], other: &[_]| vec![one[0] + other[0]]);
        let sum = team.reduce(b, Pairing::Halves, vec![b.thread()], join);
        b.output(U32).store(b.thread(), 0, &Team { members: 8, ..team }.broadcast(b, sum), b.truth(true));
    });
    let mut moves = Vec::new();
    kernel.visit(|inst| {
        if let Inst::Set { op: op @ (Op::Shuffle | Op::Dpp(_) | Op::Swizzle(_)), .. } = *inst {
            moves.push(op);
        }
    });
    let [swap, spread] = [(0x1f, 16), (0x18, 0)].map(|(and, xor)| Op::Swizzle(Swizzle::Masks { and, or: 0, xor }));
    let shifts = [8, 4, 2, 1].map(|lanes| Op::Dpp(Dpp::of(RowShiftLeft(lanes))));
    assert_eq!(moves, [&[Op::Shuffle, swap], &shifts[..], &[spread]].concat());
}

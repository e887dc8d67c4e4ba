//! Random cases.

use fastrand::Rng;
use foldsmith::{DType, Op};

use crate::case::{Case, ops_and_dtypes};
use crate::support::data::{Data, pick};
use crate::support::reference::View;

pub const THREADS: &[usize] = &[1, 2, 3, 7, 64, 512];

/// Half of the picks are floats, whose bits depend on the order.
pub fn op_and_dtype(rng: &mut Rng) -> (Op, DType) {
    let (op, dtype) = pick(rng, &ops_and_dtypes());
    let bitwise = matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor);
    (op, if !bitwise && rng.u8(..3) == 0 { pick(rng, &[DType::F32, DType::F32, DType::F64]) } else { dtype })
}

/// A length from 1 to `limit`, often next to a boundary of lanes, blocks or subtrees.
pub fn length(rng: &mut Rng, limit: usize) -> usize {
    loop {
        let nudge = rng.usize(..3);
        let length = match rng.u8(..8) {
            0 => rng.usize(1..=4),
            1 => pick(rng, &[2, 3, 5, 7, 11, 13, 17, 37, 61, 97, 127, 251, 509, 521, 1021, 1031, 4099, 65537]),
            2 => 32 * rng.usize(1..=4) + nudge - 1,
            3 => 512 * rng.usize(1..=limit / 512 + 1) + nudge - 1,
            4 => (1 << rng.u32(1..=limit.ilog2() + 1)) + nudge - 1,
            5 => rng.usize(1..=40),
            6 => (limit as f64).powf(rng.f64()) as usize,
            _ => rng.usize(1..=limit),
        };
        if (1..=limit).contains(&length) {
            return length;
        }
    }
}

/// A shape of at most `elements` elements, and mostly not far fewer.
pub fn shape(rng: &mut Rng, elements: usize) -> Vec<usize> {
    let rank =
        if rng.u8(..12) == 0 { rng.usize(7..=16) } else { pick(rng, &[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6]) };
    let mut shape = Vec::new();
    for axes_left in (1..=rank).rev() {
        let room = elements / shape.iter().product::<usize>();
        let fair_share = ((room as f64).powf(1.5 / axes_left as f64) as usize).clamp(2, room.max(2)).min(room);
        let limit = if rank > 6 || rng.bool() { fair_share } else { room };
        shape.push(match axes_left {
            1 => length(rng, room).max(length(rng, room)).max(length(rng, room)),
            _ => length(rng, limit),
        });
    }
    rng.shuffle(&mut shape);
    shape
}

/// In any order, and some counted from the end.
pub fn axes(rng: &mut Rng, rank: usize) -> Vec<isize> {
    let rank = rank as isize;
    let mut axes: Vec<isize> = match rng.u8(..8) {
        0 => (0..rank).collect(),
        1 => (rng.isize(0..2)..rank).step_by(2).collect(),
        2 | 3 => rng.choice(0..rank).into_iter().collect(),
        _ => (0..rank).filter(|_| rng.u8(..5) < 3).collect(),
    };
    rng.shuffle(&mut axes);
    axes.into_iter().map(|axis| if rng.u8(..4) == 0 { axis - rank } else { axis }).collect()
}

/// Transposed, sliced, stepped or reversed, with no element at the same place as another.
pub fn distinct_strides(rng: &mut Rng, shape: &[usize]) -> Vec<isize> {
    let mut inner_first: Vec<usize> = (0..shape.len()).rev().collect();
    if rng.bool() {
        rng.shuffle(&mut inner_first);
    }
    // Rarer at high ranks, where gaps multiply.
    let odds = 2 * shape.len() + 2;
    let (mut strides, mut stride) = (vec![0; shape.len()], 1);
    for axis in inner_first {
        stride = match rng.usize(..odds) {
            0 => stride * rng.isize(2..=3),
            1 => stride + rng.isize(1..=stride.min(9)),
            _ => stride,
        };
        strides[axis] = if rng.usize(..odds) == 0 { -stride } else { stride };
        stride *= shape[axis].max(1) as isize;
    }
    strides
}

/// Also broadcast axes, sliding windows, and meaningless strides on axes of length 1.
pub fn view(rng: &mut Rng, shape: &[usize]) -> View {
    let mut strides = distinct_strides(rng, shape);
    for (stride, &length) in strides.iter_mut().zip(shape) {
        match rng.u8(..20) {
            0 => *stride = 0,
            1 => *stride = rng.isize(-2..=2),
            2..6 if length == 1 => *stride = rng.isize(-1_000_000..1_000_000),
            _ => {}
        }
    }
    View { shape: shape.to_vec(), strides }
}

/// Chooses everything but the reducer, the element type, the input's layout and the axes.
pub fn vary(rng: &mut Rng, mut case: Case) -> Case {
    if rng.u8(..4) == 0 {
        case.problem.named_result = Some(pick(rng, DType::ALL));
        case.problem.named_result = case.problem.result_type();
    }
    if case.problem.op.has_correction() {
        let n = case.problem.n() as f64;
        case.problem.correction = pick(rng, &[0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.1, 2.0, -1.0, n - 0.5, n]);
    }
    case.keepdims = rng.bool();
    case.output_strides = (rng.u8(..3) == 0).then(|| distinct_strides(rng, &case.problem.output_shape(case.keepdims)));
    case.threads = pick(rng, THREADS);
    case.misalignment = [0, case.problem.dtype.size(), rng.usize(..64)][rng.usize(..3)];
    case.data_seed = rng.u64(..);
    if rng.u8(..3) != 0 {
        case.data = pick(rng, Data::ALL);
    }
    case
}

/// Any case that is not refused, with at most `elements` elements.
pub fn case(rng: &mut Rng, elements: usize) -> Case {
    loop {
        let (op, dtype) = op_and_dtype(rng);
        let mut shape = shape(rng, elements);
        if let Some(axis) = rng.choice(0..shape.len()).filter(|_| rng.u8(..25) == 0) {
            shape[axis] = 0;
        }
        let mut case = Case::new(op, dtype, &shape, &axes(rng, shape.len()));
        if rng.u8(..3) != 0 {
            case.problem.input = view(rng, &shape);
        }
        if case.problem.result_type().is_some() {
            return vary(rng, case);
        }
    }
}

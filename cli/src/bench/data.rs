//! Inputs for which a wrong result shows, at any length: no product overflows, and `any` is not always true.

use foldsmith::{DType, Op};
use rayon::prelude::*;

use crate::element;

const ELEMENTS_PER_TASK: usize = 1 << 20;

/// `line_len` is the number of elements behind each result.
pub fn fill(op: Op, dtype: DType, line_len: usize, data: &mut [u8]) {
    let parts = data.par_chunks_mut(ELEMENTS_PER_TASK * dtype.size()).enumerate();
    parts.for_each(|(number, part)| fill_from(number * ELEMENTS_PER_TASK, op, dtype, line_len, part));
}

fn fill_from(first: usize, op: Op, dtype: DType, line_len: usize, data: &mut [u8]) {
    // Integers stay small, so that their sums are exact in f64. Unsigned types clamp what is negative to 0.
    let scale = if dtype.is_float() || dtype == DType::Bool { 1.0 } else { 40.0 };
    // About half of the lines get an element that stands out.
    let rare_share = 0.7 / line_len as f64;
    let minus_one =
        if matches!(dtype, DType::U8 | DType::U16 | DType::U32 | DType::U64 | DType::Bool) { 1.0 } else { -1.0 };
    for index in 0..data.len() / dtype.size() {
        let (uniform, chance) = random_pair((first + index) as u64);
        let value = match (op, chance < rare_share) {
            (Op::Prod, true) => 2.0,
            (Op::Prod, false) if uniform < 0.5 => minus_one,
            (Op::Prod, false) => 1.0,
            (Op::Any | Op::BitOr, false) | (Op::All, true) => 0.0,
            (Op::BitAnd, false) => 127.0,
            (Op::BitAnd, true) => uniform * scale,
            (Op::Any | Op::BitOr | Op::All, _) => (1.0 + uniform) * scale,
            (Op::Min | Op::NanMin | Op::ArgMin, true) => -(1.0 + uniform) * scale,
            (_, true) => (2.0 + uniform) * scale,
            (_, false) => (2.0 * uniform - 0.5) * scale,
        };
        element::write(dtype, data, index, value);
    }
}

/// Two numbers in [0, 1), by the SplitMix64 hash.
fn random_pair(index: u64) -> (f64, f64) {
    let mut bits = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^= bits >> 31;
    let fraction = |half: u32| f64::from(half) / 2f64.powi(32);
    (fraction(bits as u32), fraction((bits >> 32) as u32))
}

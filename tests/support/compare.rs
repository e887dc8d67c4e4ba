//! Compares results bit for bit, except where the CPU under the tests is itself wrong.

use std::hint::black_box;
use std::sync::LazyLock;

use foldsmith::{DType, f16};

use super::reference::load;
use super::settings::say;

/// Bochs 2.7's `vcvtps2ph` rounds ties away from zero, not to even. `half` uses that instruction where there is one.
static F16_TIES_ROUND_AWAY: LazyLock<bool> = LazyLock::new(|| {
    let is_wrong = f16::from_f32(black_box(2049.0)).to_f32() == 2050.0;
    if is_wrong {
        say("this CPU rounds f16 ties away from zero, as Bochs does: an even f16 result may be one step too large");
    }
    is_wrong
});

pub fn same_bits(dtype: DType, actual: u64, expected: u64) -> bool {
    actual == expected
        || (dtype == DType::F16 && expected.is_multiple_of(2) && actual == expected + 1 && *F16_TIES_ROUND_AWAY)
}

/// The index of the first element that differs.
pub fn first_difference(dtype: DType, actual: &[u8], expected: &[u8]) -> Option<usize> {
    assert_eq!(actual.len(), expected.len());
    (0..actual.len() / dtype.size()).find(|&i| !same_bits(dtype, load(dtype, actual, i), load(dtype, expected, i)))
}

//! A long row is scanned for its extreme, and NaN and the signs of zeros are settled afterwards. One element must still decide.

use foldsmith::{DType, Op};

use crate::case::Case;
use crate::support::reference::Value;
use crate::support::settings::{rng, sample, targets};

/// Each row has one element that differs, and each place has it in one row.
#[test]
fn one_element_decides_wherever_it_is() {
    let mut grid = Vec::new();
    for dtype in [DType::F8E4M3FN, DType::F16, DType::BF16, DType::F32, DType::F64] {
        let bits = |x: f64| Value::Float(x).to_bits(dtype);
        let minus = 1 << (8 * dtype.size() - 1);
        let (nan, one, two) = (minus - 1, bits(1.0), bits(2.0));
        for [usual, odd] in [[minus, 0], [one, nan], [one, minus | nan], [one, two], [two, one], [one, minus | two]] {
            let both_signs = [0, minus].map(|sign| (dtype, usual ^ sign, odd ^ sign));
            grid.extend(both_signs.into_iter().flat_map(|case| [(Op::Max, case), (Op::Min, case)]));
        }
    }
    let mut rng = rng("one element");
    for (op, (dtype, usual, odd)) in sample(&mut rng, grid) {
        let len = [128, rng.usize(129..300)][rng.usize(..2)];
        let elements = (0..len * len).map(|index| if index / len == index % len { odd } else { usual });
        let input: Vec<u8> = elements.flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())).collect();
        Case::new(op, dtype, &[len, len], &[1]).check_on(&targets(), &input);
    }
}

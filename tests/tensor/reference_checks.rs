//! What the reference itself relies on.

use foldsmith::DType;

use crate::support::reference::Value;

#[test]
fn it_rounds_every_midpoint_to_even_and_its_neighbours_to_nearest() {
    for dtype in [DType::F16, DType::BF16] {
        let number = |bits| Value::from_bits(dtype, bits).to_f64();
        let infinity = Value::Float(f64::INFINITY).to_bits(dtype);
        for below in 0..infinity {
            let spacing = if below + 1 == infinity {
                number(below) - number(below - 1)
            } else {
                number(below + 1) - number(below)
            };
            let midpoint = number(below) + spacing / 2.0;
            let probes = [number(below), midpoint.next_down(), midpoint, midpoint.next_up()];
            let expected = [below, below, below.next_multiple_of(2), below + 1];
            assert_eq!(probes.map(|x| Value::Float(x).to_bits(dtype)), expected);
            assert_eq!(probes.map(|x| Value::Float(-x).to_bits(dtype)), expected.map(|bits| bits | 0x8000));
        }
    }
}

#[test]
fn it_rounds_integers_once() {
    assert_eq!(Value::Integer((1 << 63) + (1 << 55) + 1).to_bits(DType::BF16), 0x5f01);
    assert_eq!(Value::Integer((1 << 63) + (1 << 55)).to_bits(DType::BF16), 0x5f00);
    assert_eq!(Value::Integer(-(1 << 62) - (1 << 38) - 1).to_bits(DType::F32), 0xde80_0001);
}

/// Some C libraries' `fma` rounds twice.
#[test]
fn the_references_fma_rounds_once() {
    let [a, b, c] = std::hint::black_box([1.0 + 2f32.powi(-12), 1.0 + 2f32.powi(-12), 2f32.powi(-80)]);
    assert_eq!(libm::fmaf(a, b, c), 1.0 + 2f32.powi(-11) + f32::EPSILON);
    let [a, b, c] = std::hint::black_box([1.0 + 2f64.powi(-26), 1.0 + 2f64.powi(-27), 2f64.powi(-200)]);
    assert_eq!(libm::fma(a, b, c), 1.0 + 3.0 * 2f64.powi(-27) + f64::EPSILON);
}

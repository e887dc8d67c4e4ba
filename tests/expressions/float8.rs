//! The 8-bit floats: every code, and every boundary between two codes.

use foldsmith::DType::{self, BF16, F8E4M3FN, F8E5M2, F16, F32, F64};
use foldsmith::{Expr, Fuse, Op, f8e4m3fn, f8e5m2};

use crate::harness::{Tensor, assert_values, map, run};
use crate::support::reference::{Value, float8};

const TYPES: [DType; 2] = [F8E4M3FN, F8E5M2];

/// Each value of `narrow` and each tie between two of them, with its two neighbours in `wide`, and with both signs.
fn boundaries(narrow: DType, wide: DType) -> Tensor {
    let values = (0..0x7f).map(|code| [code, code + 1].map(|code| float8::plain_value(narrow, code)));
    let points = values.flat_map(|[low, high]| [low, (low + high) / 2.0]).chain([1e30, f64::INFINITY]);
    let bits = points.flat_map(|x| [x, -x]).map(|x| Value::Float(x).to_bits(wide));
    let bits: Vec<u64> = bits.flat_map(|bits| [bits.wrapping_sub(1), bits, bits + 1]).collect();
    Tensor::from_bits(wide, &[bits.len()], bits)
}

#[test]
fn every_code_widens_exactly() {
    for narrow in TYPES {
        let codes = Tensor::from_bits(narrow, &[256], 0..256);
        for wide in [F16, BF16, F32, F64] {
            assert_eq!(map(Expr::input(0).cast(wide), &[&codes]), Tensor::line(wide, &codes.values()));
        }
    }
}

#[test]
fn every_tie_rounds_to_even_and_its_neighbours_do_not() {
    for narrow in TYPES {
        for wide in [F16, BF16, F32, F64] {
            let input = boundaries(narrow, wide);
            assert_eq!(map(Expr::input(0).cast(narrow), &[&input]), Tensor::line(narrow, &input.values()), "{wide}");
        }
    }
}

#[test]
fn past_the_range_e4m3fn_saturates_and_e5m2_overflows() {
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    let input = Tensor::line(F32, &[465.0, 61439.0, 61440.0, -infinity, nan]);
    assert_values(&map(Expr::input(0).cast(F8E4M3FN), &[&input]), &[448.0, 448.0, 448.0, -448.0, nan]);
    assert_values(&map(Expr::input(0).cast(F8E5M2), &[&input]), &[448.0, 57344.0, infinity, -infinity, nan]);
}

#[test]
fn every_code_is_ordered_as_its_f32_is() {
    for narrow in TYPES {
        // Each code meets both zeros, the limits, the NaNs and its own negation.
        let rivals = |code: u64| [0, 0x80, 0x7c, 0xfc, 0x7e, 0xfe, 0x7f, 0xff, code ^ 0x80].map(|rival| [code, rival]);
        let pairs = Tensor::from_bits(narrow, &[256 * 9, 2], (0..256).flat_map(rivals).flatten());
        let widened = Tensor::new(F32, &pairs.shape, pairs.values());
        let [found, expected] = [&pairs, &widened].map(|input| {
            let ops = [Op::Min, Op::Max, Op::AbsMax, Op::NanMin, Op::NanMax, Op::ArgMin, Op::ArgMax];
            run(ops.iter().fold(Fuse::new().axes(&[1]), |fuse, &op| fuse.result(Expr::input(0).reduce(op))), &[input])
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn the_rust_types_convert_as_kernels_do() {
    macro_rules! check {
        ($rust:ty, $dtype:expr) => {
            let widened = (0..=255).map(|code| <$rust>::from_bits(code).to_f64());
            let expected = Tensor::from_bits($dtype, &[256], 0..256).values();
            assert_eq!(Tensor::new(F64, &[256], widened), Tensor::line(F64, &expected));
            for x in boundaries($dtype, F64).values() {
                assert_eq!(<$rust>::from_f64(x).to_bits(), float8::nearest($dtype, x), "{x:e}");
            }
        };
    }
    check!(f8e4m3fn, F8E4M3FN);
    check!(f8e5m2, F8E5M2);
    assert_eq!([f8e4m3fn::MAX.to_f32(), f8e5m2::MAX.to_f32()], [448.0, 57344.0]);
}

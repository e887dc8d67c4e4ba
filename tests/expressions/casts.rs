//! Every cast between the element types, against Rust's `as`.

use foldsmith::{DType, Expr, Fuse};

use crate::harness::{Tensor, run};
use crate::support::compare::same_bits;
use crate::support::data::Data;
use crate::support::reference::{Value, is_float, range};
use crate::support::settings::{rng, scaled};

fn expected(from: DType, bits: u64, to: DType) -> u64 {
    macro_rules! cast {
        ($x:expr, $rounds_once:expr) => {
            match to {
                _ if is_float(to) && f64::is_nan($rounds_once) => Value::Float(f64::NAN).to_bits(to),
                DType::F32 => ($x as f32).to_bits().into(),
                DType::F64 => ($x as f64).to_bits(),
                _ if is_float(to) => Value::Float($rounds_once).to_bits(to),
                DType::I8 => ($x as i8 as u8).into(),
                DType::U8 => ($x as u8).into(),
                DType::I16 => ($x as i16 as u16).into(),
                DType::U16 => ($x as u16).into(),
                DType::I32 => ($x as i32 as u32).into(),
                DType::U32 => ($x as u32).into(),
                DType::I64 => $x as i64 as u64,
                DType::U64 => $x as u64,
                _ => ($rounds_once != 0.0).into(),
            }
        };
    }
    if is_float(from) {
        let x = Value::from_bits(from, bits).to_f64();
        return cast!(x, x);
    }
    let unused = 128 - 8 * from.size();
    let x = match from {
        DType::Bool => (bits != 0).into(),
        _ if range(from).0 < 0 => i128::from(bits) << unused >> unused,
        _ => i128::from(bits),
    };
    // A sticky bit keeps the f64 from rounding before the narrow float does.
    let sticky = if x.abs() >> 53 != 0 && x & 0xfff != 0 { (x & !0xfff) | 0x800 } else { x };
    cast!(x, sticky as f64)
}

/// Powers of two, ties of the narrower floats above them, and the neighbours of both.
fn boundaries(dtype: DType) -> Vec<u64> {
    let ties = (0..=64).flat_map(|power| {
        [0, 3, 4, 8, 11, 24].map(|digits| (1i128 << power) + ((1 << power >> digits) & !(1 << power)))
    });
    let bits = |x: i128| if is_float(dtype) { Value::Float(x as f64).to_bits(dtype) } else { x as u64 };
    ties.flat_map(|x| [bits(x), bits(-x)]).flat_map(|bits| [bits.wrapping_sub(1), bits, bits.wrapping_add(1)]).collect()
}

#[test]
fn every_cast_is_rusts() {
    let (mut rng, count) = (rng("every_cast_is_rusts"), scaled(100));
    assert_eq!(DType::ALL.len(), 15);
    for &from in DType::ALL {
        let bits = boundaries(from);
        let mut input = Tensor::from_bits(from, &[bits.len()], bits);
        for data in [Data::Ordinary, Data::Wide, Data::Tiny, Data::Huge, Data::Special] {
            input.bytes.extend(data.generate(&mut rng, from, count, count));
            input.shape[0] += count;
        }
        for some in DType::ALL.chunks(8) {
            let fuse = some.iter().fold(Fuse::new(), |fuse, &to| fuse.write(Expr::input(0).cast(to)));
            for (output, &to) in run(fuse, &[&input]).iter().zip(some) {
                assert_eq!(output.dtype, to);
                for (bits, found) in input.bits().into_iter().zip(output.bits()) {
                    let wanted = expected(from, bits, to);
                    assert!(same_bits(to, found, wanted), "{from} {bits:#x} as {to} is {found:#x}, not {wanted:#x}");
                }
            }
        }
    }
}

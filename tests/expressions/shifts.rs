//! Shifts by every amount, whether that is an element, a scalar or a constant.

use foldsmith::DType::{Bool, F32, I8, I16, I32, I64, U8, U16, U32, U64};
use foldsmith::ErrorKind::Type;
use foldsmith::{DType, Expr, Fuse};

use crate::harness::{Tensor, inputs, map, run, run_on};
use crate::support::reference::Value;
use crate::support::refusals::refused;
use crate::support::settings::{rng, targets};

const INTEGERS: [DType; 8] = [I8, U8, I16, U16, I32, U32, I64, U64];

fn both_shifts(amount: impl Into<Expr>) -> Fuse {
    let (x, amount) = (Expr::input(0), amount.into());
    Fuse::new().write(&x << &amount).write(&x >> &amount)
}

/// Both shifts of each element of `x` by its amount.
fn expected(x: &Tensor, amounts: impl Iterator<Item = u64> + Clone) -> [Tensor; 2] {
    let integer = |bits| Value::from_bits(x.dtype, bits).to_integer();
    let width = 8 * x.dtype.size() as i128;
    let amounts = amounts.map(integer).map(|amount| if (0..width).contains(&amount) { amount } else { width });
    [|x, amount| x << amount, |x, amount| x >> amount].map(|shift: fn(i128, i128) -> i128| {
        let shifted = x.bits().into_iter().zip(amounts.clone()).map(|(x, amount)| shift(integer(x), amount) as u64);
        Tensor::from_bits(x.dtype, &x.shape, shifted)
    })
}

fn random(dtype: DType, len: usize) -> Tensor {
    let mut rng = rng("shifts");
    Tensor::from_bits(dtype, &[len], (0..len).map(|_| rng.u64(..)))
}

#[test]
fn each_element_has_its_own_amount() {
    for dtype in INTEGERS {
        let amounts = (-3i64..70).chain([127, 128, 256, 257, 1 << 32, i64::MIN]).map(i64::cast_unsigned);
        let amounts = Tensor::from_bits(dtype, &[316], amounts.cycle().take(316));
        let x = random(dtype, 316);
        assert_eq!(run(both_shifts(Expr::input(1)), &[&x, &amounts]), expected(&x, amounts.bits().into_iter()));
    }
}

#[test]
fn an_amount_may_be_a_constant_or_a_scalar() {
    for dtype in INTEGERS {
        let (x, width) = (random(dtype, 40), 8 * dtype.size() as u64);
        for amount in [0, 5, width - 1, width] {
            let expected = expected(&x, std::iter::repeat(amount));
            assert_eq!(run(both_shifts(amount), &[&x]), expected);
            let by_scalar = both_shifts(Expr::scalar(0)).scalar(U64);
            assert_eq!(run_on(&targets(), by_scalar, &[&x], |call| call.scalar(amount)), expected);
        }
    }
}

#[test]
fn bools_shift_as_i64_and_floats_are_refused() {
    let [x] = inputs();
    assert_eq!(map(&x << &x, &[&Tensor::line(Bool, &[0.0, 1.0])]), Tensor::line(I64, &[0.0, 2.0]));
    refused(both_shifts(1).input(F32, &[2]).compile(), Type, "<< and >> take integers or bools, not f32");
    refused(both_shifts(0.5).input(I32, &[2]).compile(), Type, "not f64");
}

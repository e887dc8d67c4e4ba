//! A weak integer either has its true value or is refused.

use foldsmith::DType::{F32, I8, I64, U8, U64};
use foldsmith::ErrorKind::Type;
use foldsmith::{Error, Expr, Fuse, Op, Reducer, SegmentReduce, Segments};

use crate::harness::inputs;
use crate::support::refusals::refused;
use crate::support::settings::targets;

/// `value` as an i64, for the input u8 [200, 100] and one i64 scalar. Every target must agree.
fn outcome(value: &Expr, scalar: i64) -> Result<[i64; 2], Error> {
    let fuse = Fuse::new().input(U8, &[2]).scalar(I64).write(value.cast(I64));
    let on_target = |target| {
        let (kernel, mut y) = (fuse.clone().target(target).compile()?, [-7i64; 2]);
        let outcome = kernel.call().input(&[200u8, 100]).scalar(scalar).output(&mut y).run();
        assert!(outcome.is_ok() || y == [-7; 2], "a refused call has written {y:?}");
        outcome.map(|()| y)
    };
    let outcomes: Vec<_> = targets().into_iter().map(on_target).collect();
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:?}");
    outcomes[0].clone()
}

#[test]
fn a_scalar_must_fit_the_type_that_it_meets() {
    let ([x], t) = (inputs(), Expr::scalar(0));
    assert_eq!(outcome(&x.gt(&t), 150), Ok([1, 0]));
    assert_eq!(outcome(&x.gt(&t), 255), Ok([0, 0]));
    for value in [x.gt(&t), &x + &t, x.min(&t), x.gt(150).select(&x, &t), x.reduce(Op::Max) - &t] {
        refused(outcome(&value, 300), Type, "the number 300 does not fit u8");
        refused(outcome(&value, -1), Type, "the number -1 does not fit u8");
    }
    refused(outcome(&x.cast(U64).max(&t), -1), Type, "-1 does not fit u64");
    assert_eq!(outcome(&x.cast(U64).gt(&t), -1), Ok([1, 1]));
    assert_eq!(outcome(&x.cast(U64).gt(150), 0), Ok([1, 0]));
    assert_eq!(outcome(&x.cast(I64).gt(&t), 300), Ok([0, 0]));
    assert_eq!(outcome(&(&x + t.cast(U8)), 258), Ok([202, 102]));
}

#[test]
fn what_is_computed_from_a_scalar_is_refused_exactly_if_it_does_not_fit() {
    type Plain = fn(i64) -> i64;
    let t = Expr::scalar(0);
    let cases: [(Expr, Plain); 9] = [
        (&t * &t - 3, |t| t * t - 3),
        (t.fma(2, 100), |t| 2 * t + 100),
        (-&t + Expr::count(), |t| 2 - t),
        (t.abs().floor(), i64::abs),
        (t.clamp(-128, 127), |t| t.clamp(-128, 127)),
        (!&t, |t| !t),
        (((&t & 0x1f0) | 3) ^ 1, |t| ((t & 0x1f0) | 3) ^ 1),
        ((t.lt(100) & !t.le(-100)).select(&t, 0), |t| if t.abs() < 100 { t } else { 0 }),
        (t.equal(12).select(500, 0) + t.not_equal(0), |t| 500 * i64::from(t == 12) + i64::from(t != 0)),
    ];
    for (case, (weak, plain)) in cases.into_iter().enumerate() {
        let value = Expr::from(0).cast(I8) + weak;
        for t in [-300, -129, -128, -127, -12, 0, 11, 12, 14, 127, 128, 300] {
            let wanted = i8::try_from(plain(t)).ok().map(|value| [i64::from(value); 2]);
            assert_eq!(outcome(&value, t).ok(), wanted, "case {case} at {t}");
        }
    }
}

#[test]
fn either_side_of_a_select_must_fit() {
    let ([x], t) = (inputs(), Expr::scalar(0));
    let chosen = x.gt(150).select(&t, 1);
    assert_eq!(outcome(&x.gt(&chosen * 2), 127), Ok([0, 1]));
    refused(outcome(&x.gt(&chosen * 2), 128), Type, "a number that can be 256 does not fit u8");
    refused(outcome(&x.gt(&chosen | 2), 256), Type, "does not fit u8");
    assert_eq!(outcome(&x.gt(&chosen & 255), 456), Ok([0, 1]));
    refused(outcome(&x.gt(x.gt(150).select(300, 0)), 0), Type, "can be 300 does not fit u8");
    refused(outcome(&x.gt(t.gt(0.5).select(0, 300)), 0), Type, "can be 300 does not fit u8");
}

#[test]
fn arithmetic_on_numbers_alone_does_not_wrap() {
    let t = Expr::scalar(0);
    assert_eq!(outcome(&(&t * &t), 1 << 31), Ok([1 << 62; 2]));
    refused(outcome(&(&t * &t), 1 << 32), Type, "18446744073709551616 does not fit i64");
    refused(outcome(&t.abs(), i64::MIN), Type, "does not fit i64");
    refused(outcome(&(Expr::from(i64::MAX) + 1), 0), Type, "does not fit i64");
    refused(outcome(&(Expr::input(0) + (Expr::from(200) + 100)), 0), Type, "300 does not fit u8");
    assert_eq!(outcome(&(t.cast(I64) * &t), 1 << 32), Ok([0; 2]));
}

#[test]
fn a_reducer_wraps_no_number_into_its_state() {
    let ([x], t) = (inputs(), Expr::scalar(0));
    let largest = || Reducer::new([Expr::from(0).cast(U8)], |a, b| vec![a[0].max(&b[0])]);
    assert_eq!(outcome(&largest().over([&t])[0], 255), Ok([255; 2]));
    refused(outcome(&largest().over([&t])[0], 256), Type, "256 does not fit u8");
    let stepped = largest().step(1, |_, x| vec![x[0].gt(0).select(300, 0)]);
    refused(outcome(&stepped.over([x])[0], 0), Type, "300 does not fit u8");
}

#[test]
fn the_length_of_a_segment_must_fit() {
    let x = Expr::input(0);
    let is_short = x.cast(U8).reduce(Op::Max).gt(Expr::count());
    for target in targets() {
        let kernel = SegmentReduce::fused(F32, [&is_short]).target(target).compile().unwrap();
        let (values, mut y) = ([200f32; 300], [false; 2]);
        kernel.run(&Segments::new(&[0, 45, 300]).unwrap(), &values, &mut y).unwrap();
        assert_eq!(y, [true, false]);
        refused(kernel.run(&Segments::new(&[0, 44, 300]).unwrap(), &values, &mut y), Type, "256 does not fit u8");
    }
}

#[test]
fn a_shift_of_numbers_alone_never_wraps() {
    let ([x], t) = (inputs(), Expr::scalar(0));
    let masked = &x & (1 << &t);
    assert_eq!((outcome(&masked, 7), outcome(&masked, -1)), (Ok([128, 0]), Ok([0, 0])));
    refused(outcome(&masked, 8), Type, "256 does not fit u8");
    refused(outcome(&(&x + (1 << &t).cast(I64)), 63), Type, "does not fit i64");
    assert_eq!(outcome(&(&x + (&t >> 4)), 160), Ok([210, 110]));
    refused(outcome(&(&x + (-1 >> &t)), -1), Type, "-1 does not fit u8");
}

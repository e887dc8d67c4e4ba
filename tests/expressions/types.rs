//! The rules for types, and scalars and indices.

use foldsmith::DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use foldsmith::{Expr, Fuse, Op, bf16};

use crate::harness::{Tensor, assert_values, inputs, map, run, run_on};
use crate::support::settings::targets;

#[test]
fn two_types_meet_in_one() {
    let [x, y] = inputs();
    #[rustfmt::skip]
    let pairs = [
        (F32, F64, F64), (F16, F16, F32), (F16, BF16, F32), (I64, F32, F32), (U64, BF16, F32), (I8, I32, I32), (U8, U8, U8),
        (U8, I8, I16), (U16, I16, I32), (U8, I32, I32), (U32, I8, I64), (U16, U64, U64), (Bool, U8, U8), (Bool, F16, F32),
        (Bool, Bool, I64),
    ];
    for (a, b, wanted) in pairs {
        let outputs =
            run(Fuse::new().write(&x + &y).write(&y + &x), &[&Tensor::line(a, &[1., 0.]), &Tensor::line(b, &[1., 1.])]);
        assert_eq!(outputs, [0, 1].map(|_| Tensor::line(wanted, &[2., 1.])), "{a} and {b}");
    }
}

#[test]
fn each_function_gives_its_type() {
    let [x] = inputs();
    let cases = [
        (F16, x.clone(), F16, [1., 0.]),
        (F16, &x * 2.5, F32, [2.5, 0.]),
        (F16, (&x * 2.5).cast_like(&x), F16, [2.5, 0.]),
        (F32, &x + 0.1, F32, [f64::from(1.0 + 0.1f32), 0.1]),
        (F32, &x + Expr::from(0.1).cast(F64), F64, [1.1, 0.1]),
        (F32, x.gt(0).select(2.0, 3.0), F64, [2., 3.]),
        (F32, x.gt(0).select(2.0, 3.0) * &x, F32, [2., 0.]),
        (U8, &x + 255, U8, [0., 255.]),
        (U8, -&x, U8, [255., 0.]),
        (U8, !&x & 3 ^ 8, U8, [10., 11.]),
        (I8, (&x + 127).abs(), I8, [-128., 127.]),
        (I32, &x * 0.5, F64, [0.5, 0.]),
        (I32, &x / 4, F64, [0.25, 0.]),
        (I32, (&x * 4).sqrt(), F64, [2., 0.]),
        (I32, x.fma(3, 4).floor().round().ceil(), I32, [7., 4.]),
        (I32, x.le(0), Bool, [0., 1.]),
        (Bool, &x + 1, I64, [2., 1.]),
        (Bool, !&x, Bool, [0., 1.]),
        (Bool, x.max(!&x), Bool, [1., 1.]),
        (Bool, x.equal(false), Bool, [0., 1.]),
        (Bool, x.select(false, true), Bool, [0., 1.]),
        (Bool, x.ceil(), Bool, [1., 0.]),
    ];
    for (case, (from, expr, to, wanted)) in cases.into_iter().enumerate() {
        assert_eq!(map(expr, &[&Tensor::line(from, &[1., 0.])]), Tensor::line(to, &wanted), "case {case}");
    }
}

#[test]
fn reductions_have_their_default_types_but_no_narrow_floats() {
    let [x] = inputs();
    let fuse = Fuse::new().result(x.reduce(Op::Sum)).result(x.reduce(Op::Mean)).result(x.reduce_as(Op::ArgMax, U8));
    for (from, wanted) in [(BF16, [F32, F32, U8]), (U8, [U64, F64, U8]), (Bool, [I64, F64, U8])] {
        let outputs = run(fuse.clone(), &[&Tensor::line(from, &[0., 1.])]);
        assert_eq!(outputs, [0, 1, 2].map(|at| Tensor::new(wanted[at], &[], [[1., 0.5, 1.][at]])));
    }
}

#[test]
fn comparisons_and_extremes_know_nan_and_zeros() {
    let ([x, y], nan) = (inputs(), f64::NAN);
    let (a, b) = (Tensor::line(F32, &[1., nan, 2., -0., 3.]), Tensor::line(F32, &[2., 1., nan, 0., 1.]));
    let values = [x.lt(&y), x.le(&y), x.gt(&y), x.ge(&y), x.equal(&y), x.not_equal(&y), x.min(&y), x.max(&y)];
    let outputs = run(values.into_iter().fold(Fuse::new(), Fuse::write), &[&a, &b]);
    let truths = [[1, 0, 0, 0, 0], [1, 0, 0, 1, 0], [0, 0, 0, 0, 1], [0, 0, 0, 1, 1], [0, 0, 0, 1, 0], [1, 1, 1, 0, 1]];
    assert_eq!(outputs[..6], truths.map(|bits| Tensor::from_bits(Bool, &[5], bits)));
    assert_eq!(
        outputs[6..],
        [[1., nan, nan, -0., 1.], [2., nan, nan, 0., 3.]].map(|values| Tensor::line(F32, &values))
    );
}

#[test]
fn scalars_change_with_each_call_and_take_the_type_they_meet() {
    let ([x], [factor, offset, negates]) = (inputs(), [0, 1, 2].map(Expr::scalar));
    let fuse = Fuse::new().scalar(F64).scalar(BF16).scalar(Bool);
    let fuse =
        fuse.write(negates.select(-&x, &x) * &factor + offset).result(x.reduce(Op::Sum) * &factor).result(factor);
    for (factor, negates, wanted) in [(2f64, false, [2.5, 4.5]), (-3., true, [3.5, 6.5])] {
        let outputs = run_on(&targets(), fuse.clone(), &[&Tensor::line(F32, &[1., 2.])], |call| {
            call.scalar(factor).scalar(bf16::from_f32(0.5)).scalar(negates)
        });
        assert_eq!(
            outputs,
            [Tensor::line(F32, &wanted), Tensor::new(F32, &[], [3. * factor]), Tensor::new(F64, &[], [factor])]
        );
    }
}

#[test]
fn a_u64_compares_exactly_with_signed_integers() {
    let [x, y] = inputs();
    for (dtype, bits) in [(I8, 8), (I32, 32), (I64, 64)] {
        let signed = [-1, 0, 5, -(1i128 << (bits - 1)), (1 << (bits - 1)) - 1];
        let unsigned = [0, 5, 255, (1 << 63) - 1, 1 << 63, i128::from(u64::MAX)];
        let tensor = |dtype, shape: &[usize], values: &[i128]| {
            Tensor::from_bits(dtype, shape, values.iter().map(|&value| value as u64))
        };
        let values = [x.lt(&y), x.le(&y), x.gt(&y), x.ge(&y), x.equal(&y), x.not_equal(&y)];
        let fuse = values.into_iter().fold(Fuse::new(), Fuse::write);
        let outputs = run(fuse, &[&tensor(dtype, &[5, 1], &signed), &tensor(U64, &[6], &unsigned)]);
        let plain = [i128::lt, i128::le, i128::gt, i128::ge, i128::eq, i128::ne];
        let wanted = plain.map(|holds| {
            Tensor::from_bits(Bool, &[5, 6], signed.iter().flat_map(|a| unsigned.map(|b| holds(a, &b).into())))
        });
        assert_eq!(outputs, wanted, "{dtype}");
    }
    let lengths = Tensor::from_bits(U64, &[4], [1, 1, u64::MAX, 1 << 32]);
    assert_values(&map(Expr::index().lt(x), &[&lengths]), &[1., 0., 1., 1.]);
}

#[test]
fn indices_count_along_axes_and_among_the_reduced_ones() {
    let (shape, input) = ([3, 2, 37], Tensor::new(F32, &[3, 2, 37], [0.; 222]));
    let values = [
        Expr::index(),
        Expr::index_along(0),
        Expr::index_along(1),
        Expr::index_along(-1),
        Expr::index() * (1i64 << 40),
    ];
    let fuse = values.into_iter().fold(Fuse::new().axes(&[0, 2]), Fuse::write);
    let outputs =
        run(fuse.result(Expr::index().reduce(Op::Sum) + Expr::index_along(1)).result(Expr::count()), &[&input]);
    let wanted: [fn(u64) -> u64; 5] = [
        |at| at / 74 * 37 + at % 37,
        |at| at / 74,
        |at| at / 37 % 2,
        |at| at % 37,
        |at| (at / 74 * 37 + at % 37) << 40,
    ];
    assert_eq!(outputs[..5], wanted.map(|index| Tensor::from_bits(I64, &shape, (0..222).map(index))));
    assert_values(&outputs[5], &[6105., 6106.]);
    assert_values(&outputs[6], &[111., 111.]);
}

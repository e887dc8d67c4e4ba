//! What is refused, and with which message.

use foldsmith::DType::{F32, F64, I8, I32, U8, U64};
use foldsmith::ErrorKind::{Argument, Axis, Buffer, Shape, Type};
use foldsmith::{DType, ErrorKind, Expr, Fuse, Input, Op, Output, Reducer, Softmax};

use crate::harness::{Tensor, assert_values, inputs, map, run};
use crate::support::refusals::refused;
use crate::support::settings::targets;

#[track_caller]
fn assert_refused(fuse: Fuse, kind: ErrorKind, words: &str) {
    for target in targets() {
        refused(fuse.clone().target(target).compile(), kind, words);
    }
    refused(fuse.explain().map(drop), kind, words);
}

fn rows(dtype: DType) -> Fuse {
    Fuse::new().input(dtype, &[2, 300]).axes(&[1])
}

fn add(a: &[Expr], b: &[Expr]) -> Vec<Expr> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

/// A sum that is not deep.
fn total(terms: &[Expr]) -> Expr {
    if let [term] = terms { term.clone() } else { total(&terms[..terms.len() / 2]) + total(&terms[terms.len() / 2..]) }
}

#[test]
fn types_that_do_not_go_together() {
    let [x, y] = inputs();
    assert_refused(rows(F32).write(&x & 1), Type, "integers or bools, not f32");
    assert_refused(rows(F32).write(!&x), Type, "integers or bools, not f32");
    assert_refused(rows(F32).write(x.select(1, 2)), Type, "is a bool, not f32");
    assert_refused(rows(F32).write(Softmax::new(&x).mask(&x).probabilities()), Type, "is a bool, not f32");
    assert_refused(rows(U64).input(I8, &[1]).write(&x + y), Type, "both u64 and i8");
    assert_refused(rows(U8).write(&x + 256), Type, "256 does not fit u8");
    assert_refused(rows(U8).write(x.gt(-1)), Type, "-1 does not fit u8");
    assert_refused(rows(F32).result(x.reduce(Op::BitOr)), Type, "f32");
    assert_refused(rows(F32).result(x.reduce_as(Op::Sum, I32)), Type, "i32");
    assert_refused(rows(F32).result(x.reduce_as(Op::ArgMax, U8)), Type, "cannot hold the index 299");
    assert_refused(rows(F32).result_array([x.reduce(Op::Max), x.reduce(Op::ArgMax)]), Type, "mixes f32 and i64");
}

#[test]
fn shapes_and_axes_that_do_not_fit() {
    let [x, y] = inputs();
    assert_refused(rows(F32).input(F32, &[2]).write(&x + y), Shape, "input 1 has shape [2], which does not broadcast");
    assert_refused(rows(F32).result(&x - x.reduce(Op::Max)), Shape, "uses input 0 outside a reduction");
    assert_refused(rows(F32).result(Expr::index()), Shape, "uses an index outside a reduction");
    assert_refused(rows(F32).axes(&[2]).result(x.reduce(Op::Sum)), Axis, "2");
    assert_refused(rows(F32).write(Expr::index_along(-3)), Axis, "-3");
    assert_refused(rows(F32).strides(&[1]).write(&x), Shape, "strides");
    assert_refused(Fuse::new().strides(&[1]).input(F32, &[2]).write(&x), Argument, "strides were given before");
    assert_refused(Fuse::new().input(F32, &[0]).result(x.reduce(Op::ArgMin)), Shape, "empty axis");
}

#[test]
fn expressions_that_mean_nothing() {
    let [x, y] = inputs();
    assert_refused(rows(F32).write(y), Argument, "input 1 is used, but there are 1");
    assert_refused(rows(F32).write(&x * Expr::scalar(0)), Argument, "scalar 0 is used, but there are 0");
    assert_refused(rows(F32).result(x.reduce(Op::MeanVar)), Argument, "two results");
    assert_refused(rows(F32).result(&x.mean_var(f64::NAN)[1]), Argument, "finite");
    assert_refused(rows(F32).result_array([0.0; 0]), Argument, "no values");
    assert_refused(rows(F32), Argument, "outputs, not 0");
    assert_refused(Fuse::new().write(1), Argument, "inputs, not 0");
}

#[test]
fn faulty_reducers() {
    let [x] = inputs();
    let with = |reducer: Reducer| rows(F32).result_array(reducer.over([&x]));
    assert_refused(with(Reducer::new([0.0; 2], add)), Argument, "takes 2 value(s) for each element, and was given 1");
    assert_refused(with(Reducer::new([0.0; 0], add)), Argument, "1 to 256 words");
    assert_refused(with(Reducer::new([0.0], |_, _| vec![])), Argument, "join gives 0 value(s)");
    assert_refused(with(Reducer::new([0.0], |a, b| vec![a[0].lt(&b[0])])), Type, "join gives bool for word 0");
    assert_refused(with(Reducer::new([0], add).step(1, add)), Type, "step gives f32 for word 0");
    assert_refused(with(Reducer::new([Expr::from(0).cast(I32)], add)), Type, "state is i32, but its element is f32");
    assert_refused(with(Reducer::new([0.0], |a, _| vec![&a[0] + &x])), Argument, "only use their arguments");
    assert_refused(with(Reducer::new([&x], add)), Argument, "only use their arguments");

    let mut leaked = Vec::new();
    let _reducer = Reducer::new([0.0], |a, b| {
        leaked = add(a, b);
        leaked.clone()
    });
    assert_refused(rows(F32).write(&leaked[0]), Argument, "outside its step or join");
}

#[test]
fn an_init_that_is_wrong_for_any_data() {
    let [x] = inputs();
    let with = |reducer: Reducer, words| rows(F32).result_array(reducer.over(vec![&x; words]));
    let multiply = |a: &[Expr], b: &[Expr]| vec![&a[0] * &b[0]];
    assert_refused(with(Reducer::new([1.0], add), 1), Argument, "joining (1.0) with itself gives (2.0)");
    assert_refused(with(Reducer::new([1e-12], add).step(1, add), 1), Argument, "state of no elements");
    assert_refused(with(Reducer::new([0.0, 1.0], add), 2), Argument, "gives (0.0, 2.0)");
    assert_refused(with(Reducer::new([2.0], multiply), 1), Argument, "gives (4.0)");
    assert_refused(with(Reducer::new([0.0], multiply), 1), Argument, "with any element gives 0.0 again");
    assert_refused(with(Reducer::new([f64::INFINITY], |a, b| vec![a[0].max(&b[0])]), 1), Argument, "gives inf again");
    assert_refused(rows(U8).result_array(Reducer::new([1], add).over([&x])), Argument, "gives (2)");
}

#[test]
fn counts_past_their_limits() {
    let ([x], sum) = (inputs(), Expr::input(0).reduce(Op::Sum));
    assert_refused((0..8).fold(rows(F32), |fuse, _| fuse.input(F32, &[1])).write(&x), Argument, "8 inputs, not 9");
    assert_refused((0..9).fold(rows(F32), |fuse, _| fuse.write(&x)), Argument, "8 outputs, not 9");
    assert_refused((0..33).fold(rows(F32), |fuse, _| fuse.scalar(F32)).write(&x), Argument, "32 scalars, not 33");
    assert_refused(Fuse::new().input(F32, &[1; 17]).write(&x), Shape, "the limit is 16");
    assert_refused(rows(F32).result_array(vec![&sum; 257]), Argument, "the limit is 256");

    let state = |words: usize, x: &Expr| Reducer::new(vec![0.0; words], add).over(vec![x; words]).remove(0);
    assert_refused(rows(F32).result(state(257, &x)), Argument, "1 to 256 words");
    assert_refused(rows(F32).result(state(200, &x) + state(57, &x)), Argument, "257 words, and the limit is 256");
    assert_refused(
        rows(F32).result(&Reducer::new(std::iter::repeat(0.0), add).over([&x])[0]),
        Argument,
        "1 to 256 words",
    );
    assert_refused(
        rows(F32).result(&Reducer::new([0.0], add).step(usize::MAX, add).over([&x])[0]),
        Argument,
        "1 to 256 words",
    );

    let handed_on = |value: &Expr| total(&(1..=65).map(|n| &x * (value + n)).collect::<Vec<_>>());
    assert_refused(rows(F32).write(handed_on(&sum)), Argument, "whole row, and the limit is 64");
    assert_refused(
        rows(F32).scalar(F32).write(handed_on(&Expr::scalar(0))),
        Argument,
        "whole call, and the limit is 64",
    );
}

#[test]
fn counts_at_their_limits_run() {
    let (one, sum) = (Tensor::line(F32, &[1., 2.]), total(&inputs::<8>()));
    let outputs = run((0..8).fold(Fuse::new(), |fuse, n| fuse.write(&sum + n)), &[&one; 8]);
    assert_values(&outputs[7], &[15., 23.]);
    let [x] = inputs();
    assert_values(
        &map(total(&(1..=64).map(|n| &x * (x.reduce(Op::Sum) + n)).collect::<Vec<_>>()), &[&one]),
        &[2272., 4544.],
    );
    assert_values(&map((1..512).fold(x, |x, _| x + 1), &[&one]), &[512., 513.]);
}

#[test]
fn expressions_past_their_limits() {
    let [x] = inputs();
    let nested = |depth: usize| (1..depth).fold(x.clone(), |x, _| -x);
    for depth in [513, 1_000_000] {
        let words = format!("output 1 is nested {depth} deep, and the limit is 512");
        assert_refused(rows(F32).write(&x).write(nested(depth)), Argument, &words);
    }
    assert_refused(rows(F32).result(nested(600).reduce(Op::Sum)), Argument, "the map or the reducer under output 0");
    assert_refused(rows(F32).write((0..10_000).fold(x.clone(), |x, _| &x + &x)), Argument, "10001 deep");

    let wide = |x: &Expr| total(&(0..5000).map(|n| x * n).collect::<Vec<_>>());
    assert_refused(rows(F32).write(wide(&x)), Argument, "15000 distinct parts, 0 of them in the maps");
    assert_refused(
        rows(F32).result(wide(&x).reduce(Op::Sum)),
        Argument,
        "15000 of them in the maps, and the limit is 4096",
    );
    let stepping =
        |map: fn(&Expr) -> Expr| Reducer::new([0.0], add).step(1, |sum, x| vec![&sum[0] + map(&x[0])]).over([&x]);
    assert_refused(rows(F32).result_array(stepping(wide)), Argument, "15002 distinct parts in the reducer's step");

    // Short as it is written, but each function is many operations.
    let costly = |x: &Expr| (0..100).fold(x.clone(), |power, _| power.pow(x));
    for (fuse, stage) in [
        (rows(F64).write(costly(&x)), "the writes"),
        (rows(F64).result(costly(&x).reduce(Op::Sum)), "the maps"),
        (rows(F64).result(costly(&x.reduce(Op::Sum))), "the results"),
        (rows(F64).result_array(stepping(costly)), "the reducer's step"),
    ] {
        assert_refused(fuse, Argument, &format!("primitive operations in {stage}, and the limit is 4096"));
    }
}

#[test]
fn a_shared_part_counts_once() {
    let doubled = (0..500).fold(Expr::input(0), |x, _| &x + &x);
    assert_values(&map(doubled, &[&Tensor::line(F64, &[3.])]), &[libm::scalbn(3., 500)]);
}

#[test]
fn calls_that_do_not_fit_write_nothing() {
    let fuse = Fuse::new().input(F32, &[4]).scalar(F32).write(Expr::input(0) * Expr::scalar(0));
    for target in targets() {
        let (kernel, x, mut y) = (fuse.clone().target(target).compile().unwrap(), [1f32; 4], [7f32; 4]);
        let call = || kernel.call().scalar(2f32);
        refused(kernel.call().input(&x).output(&mut y).run(), Argument, "takes 1 scalar(s), and was given 0");
        refused(call().scalar(2f32).input(&x).output(&mut y).run(), Argument, "and was given 2");
        refused(kernel.call().scalar(2f64).input(&x).output(&mut y).run(), Type, "scalar 0 has type f64");
        refused(call().output(&mut y).run(), Buffer, "was given 0 and 1");
        refused(call().input(&x).run(), Buffer, "was given 1 and 0");
        refused(call().input(&x[..3]).output(&mut y).run(), Buffer, "input 0 is too short");
        refused(call().input(&x).output(&mut y[..3]).run(), Buffer, "output 0 is too short");
        refused(call().input(&[1i32; 4]).output(&mut y).run(), Type, "input 0 has type i32");
        assert_eq!(y, [7.; 4]);
    }
}

#[test]
fn overlapping_buffers_are_refused() {
    let ([x], mut memory) = (inputs(), [1f32; 12]);
    let start = memory.as_mut_ptr().cast::<u8>();
    // SAFETY: every span lies in `memory`, and a refused call touches none.
    let (input, output) =
        unsafe { (Input::from_raw(F32, start, 16), |at: usize| Output::from_raw(F32, start.add(4 * at), 16)) };
    for target in targets() {
        let square = Fuse::new().input(F32, &[2, 2]).axes(&[1]).target(target);
        let twice = square.clone().write(&x + 1).write(&x + 2).compile().unwrap();
        refused(
            twice.call().input(input).output(output(1)).output(output(8)).run(),
            Buffer,
            "output 0 overlaps input 0",
        );
        refused(
            twice.call().input(input).output(output(4)).output(output(7)).run(),
            Buffer,
            "output 1 overlaps output 0",
        );
        refused(
            twice.call().input(input).output(output(0)).output(output(0)).run(),
            Buffer,
            "output 1 overlaps output 0",
        );
        let transposed = "the input is f32 of shape [2, 2] with strides [2, 1], and the output f32 of shape [2, 2] \
                          with strides [1, 2]; an output is row-major unless `output_strides`";
        for (fuse, words) in [
            (square.clone().write(&x + 1).output_strides(&[1, 2]), transposed),
            (square.result(x.reduce(Op::Sum)), "overlaps input 0"),
        ] {
            refused(fuse.compile().unwrap().call().input(input).output(output(0)).run(), Buffer, words);
        }
    }
    assert_eq!(memory, [1.; 12]);
}

/// Results are stored before a row is written, which would read such an input again.
#[test]
fn an_expanded_input_is_not_a_result_in_place() {
    let [x, s] = inputs();
    let fuse = Fuse::new().input(F32, &[2, 4]).input(F32, &[2, 4]).strides(&[1, 0]).axes(&[1]);
    let fuse = fuse.result(x.reduce(Op::Sum)).write(&x * &s);
    for target in targets() {
        let (kernel, mut s, mut y) = (fuse.clone().target(target).compile().unwrap(), [2f32, 3.], [7f32; 8]);
        let outcome = kernel.call().input(&[1f32; 8]).in_place(&mut s).output(&mut y).run();
        assert_eq!((s, y), ([2., 3.], [7.; 8]));
        refused(outcome, Buffer, "output 0 overlaps input 1");
    }
}

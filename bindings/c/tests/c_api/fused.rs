//! Graphs of expressions.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::slice;

use foldsmith::{
    CrossEntropy, DType, Expr, Fuse, FusedKernel, Norm, NormGradient, Op, Reducer, ReductionGradient, Softmax,
};
use foldsmith_c::*;

use crate::support::*;

const NONE: ExprId = FOLDSMITH_NONE;

fn described(inputs: &[Array]) -> Fuse {
    let shape = |array: &Array| array.shape.iter().map(|&len| len as usize).collect::<Vec<_>>();
    inputs.iter().fold(Fuse::new().axes(&[1]), |fuse, array| fuse.input(array.dtype, &shape(array)))
}

fn outputs_of(kernel: &FusedKernel) -> Vec<Array> {
    (0..kernel.output_count()).map(|at| Array::new(kernel.output_dtype(at), kernel.output_shape(at))).collect()
}

/// `build` gets the inputs' expressions and the outputs' layouts.
#[track_caller]
fn assert_same(inputs: &mut [Array], rust: Fuse, build: impl FnOnce(Option<&Graph>, &[ExprId], &[Tensor])) {
    let rust = rust.compile().unwrap();
    let (mut expected, mut actual) = (outputs_of(&rust), outputs_of(&rust));
    let call = inputs.iter().fold(rust.call(), |call, array| call.input(array.input()));
    expected.iter_mut().fold(call, |call, array| call.output(array.output())).run().unwrap();

    let [inputs, outputs] =
        [inputs, &mut actual].map(|arrays| arrays.iter_mut().map(Array::tensor).collect::<Vec<_>>());
    let graph = graph();
    build(graph.get(), &inputs.iter().map(|&layout| input(graph.get(), layout)).collect::<Vec<_>>(), &outputs);
    let (kernel, mut room) = (fuse(graph.get(), &[1]).made(), Vec::new());
    drop(graph);
    ok(kernel.run_with(&inputs, &outputs, &kernel.scratch(&mut room)));
    assert_eq!(actual, expected);
}

#[test]
fn every_function_has_the_bits_of_rust() {
    let mut inputs = [
        Array::f32(&[4, 20]),
        Array::f32(&[20]),
        Array::f32(&[4, 1]),
        Array::new(DType::Bool, &[4, 20]),
        Array::new(DType::I32, &[20]),
        Array { dtype: DType::F32, ..Array::i32(&[0, 0x7f80_0000, 0x7fc0_0000, 1].repeat(5)) },
    ];
    let [a, b, c, p, n, special] = &[0, 1, 2, 3, 4, 5].map(Expr::input);
    // In the order of their numbers, which may never change. Comparisons need some equal operands.
    let cases: [(Expr, &[usize]); 38] = [
        (a + b, &[0, 1]),
        (a - b, &[0, 1]),
        (a * b, &[0, 1]),
        (a / b, &[0, 1]),
        (-a, &[0]),
        (a.abs(), &[0]),
        (a.min(b), &[0, 1]),
        (a.max(b), &[0, 1]),
        (a.fma(b, c), &[0, 1, 2]),
        (a.sqrt(), &[0]),
        (a.exp(), &[0]),
        (a.log(), &[0]),
        (a.tanh(), &[0]),
        (a.erf(), &[0]),
        (a.pow(b), &[0, 1]),
        (a.round(), &[0]),
        (a.floor(), &[0]),
        (a.ceil(), &[0]),
        (p.equal(n), &[3, 4]),
        (p.not_equal(n), &[3, 4]),
        (p.lt(n), &[3, 4]),
        (p.le(n), &[3, 4]),
        (p.gt(n), &[3, 4]),
        (p.ge(n), &[3, 4]),
        (p & n, &[3, 4]),
        (p | n, &[3, 4]),
        (p ^ n, &[3, 4]),
        (!n, &[4]),
        (p.select(a, b), &[3, 0, 1]),
        (a.sin(), &[0]),
        (a.cos(), &[0]),
        (a.log1p(), &[0]),
        (a.expm1(), &[0]),
        (special.is_nan(), &[5]),
        (special.is_finite(), &[5]),
        (special.is_inf(), &[5]),
        (p << n, &[3, 4]),
        (n >> p, &[4, 3]),
    ];
    inputs[4] = Array::i32(&(0..20).map(|at| at % 4 - 1).collect::<Vec<_>>());
    for (function, (expr, operands)) in (1..).zip(cases) {
        let rust = described(&inputs).write(expr);
        assert_same(&mut inputs, rust, |graph, ids, outputs| {
            let [a, b, c] = [0, 1, 2].map(|at| operands.get(at).map_or(NONE, |&operand| ids[operand]));
            ok(write(graph, foldsmith_expr_apply(graph, function, a, b, c), outputs[0]));
        });
    }
}

#[test]
fn softmax_has_the_bits_of_rust() {
    let mut inputs = [Array::new(DType::BF16, &[3, 700]), Array { shape: vec![3, 1], ..Array::i32(&[700, 0, 41]) }];
    for flags in 0..4 {
        let softmax = Softmax::new(Expr::input(0)).scale(0.125).lengths(Expr::input(1)).zeros_if_masked(flags & 2 != 0);
        let value = if flags & 1 != 0 { softmax.logarithms() } else { softmax.probabilities() };
        let rust = described(&inputs).write(value.cast(DType::BF16));
        assert_same(&mut inputs, rust, |graph, ids, outputs| {
            let logits =
                foldsmith_expr_apply(graph, FOLDSMITH_FN_MUL, ids[0], foldsmith_expr_float(graph, 0.125), NONE);
            let keeps = foldsmith_expr_apply(graph, FOLDSMITH_FN_LT, foldsmith_expr_index(graph), ids[1], NONE);
            let value = foldsmith_expr_softmax(graph, logits, keeps, flags);
            ok(write(graph, foldsmith_expr_cast(graph, value, FOLDSMITH_BF16), outputs[0]));
        });
        let softmax = Softmax::new(Expr::input(0)).starts(Expr::input(1)).lengths(2).zeros_if_masked(flags & 2 != 0);
        let value = if flags & 1 != 0 { softmax.logarithms() } else { softmax.probabilities() };
        let rust = described(&inputs).write(value);
        assert_same(&mut inputs, rust, |graph, ids, outputs| {
            let value =
                foldsmith_expr_softmax_window(graph, ids[0], NONE, ids[1], foldsmith_expr_integer(graph, 2), flags);
            ok(write(graph, value, outputs[0]));
        });
    }
}

#[test]
fn the_norms_have_the_bits_of_rust() {
    let mut inputs = [Array::f32(&[3, 700]), Array::f32(&[700]), Array::new(DType::F16, &[700])];
    let [x, weight, bias] = &[0, 1, 2].map(Expr::input);
    for (kind, norm) in [(1, Norm::rms(x, 1e-5).weight(weight)), (2, Norm::layer(x, 1e-5).weight(weight).bias(bias))] {
        let rust = described(&inputs).keepdims(kind == 2).write(norm.output()).result(norm.mean()).result(norm.rstd());
        assert_same(&mut inputs, rust, |graph, ids, outputs| {
            let (epsilon, bias) = (foldsmith_expr_float(graph, 1e-5), if kind == 2 { ids[2] } else { NONE });
            let (mut mean, mut rstd) = (NONE, NONE);
            let y = foldsmith_expr_norm(graph, kind, ids[0], epsilon, ids[1], bias, Some(&mut mean), Some(&mut rstd));
            ok(write(graph, y, outputs[0]));
            ok(result(graph, &[mean], outputs[1]));
            ok(result(graph, &[rstd], outputs[2]));
        });
    }
}

#[test]
fn a_batch_norm_has_the_bits_of_rust() {
    let mut inputs = [Array::f32(&[3, 70]), Array::f32(&[3, 1]), Array::new(DType::F16, &[3, 1])];
    let [x, mean, variance] = &[0, 1, 2].map(Expr::input);
    let norm = Norm::with_statistics(x, mean, variance, 2.0).weight(x).bias(mean);
    let running = Norm::layer(x, 1e-5).running_statistics([mean.clone(), variance.clone()], 0.1);
    let rust = described(&inputs).write(norm.output()).result(norm.rstd()).result_array(running);
    assert_same(&mut inputs, rust, |graph, ids, outputs| {
        let ([x, mean, variance], [mut rstd, mut next_mean]) = ([ids[0], ids[1], ids[2]], [NONE; 2]);
        let [epsilon, momentum] = [2.0, 0.1].map(|number| foldsmith_expr_float(graph, number));
        let y = foldsmith_expr_norm_with_statistics(graph, x, mean, variance, epsilon, x, mean, Some(&mut rstd));
        let next_variance = foldsmith_expr_running_variance(graph, x, mean, variance, momentum, Some(&mut next_mean));
        ok(write(graph, y, outputs[0]));
        ok(result(graph, &[rstd], outputs[1]));
        ok(result(graph, &[next_mean, next_variance], outputs[2]));
    });
}

#[test]
fn the_gradients_have_the_bits_of_rust() {
    let mut inputs = [Array::f32(&[3, 70]), Array::f32(&[70]), Array::f32(&[3, 1]), Array::new(DType::F16, &[3, 1])];
    let [x, upstream, a, b] = &[0, 1, 2, 3].map(Expr::input);
    let rust = described(&inputs)
        .write(ReductionGradient::new(Op::Std, x, a).result(b).correction(1.0).input())
        .write(Softmax::gradient(x, upstream))
        .write(Softmax::gradient_of_logarithms(x, upstream))
        .write(NormGradient::rms(x, upstream, b).input())
        .write(NormGradient::with_statistics(x, upstream, a, b).input())
        .write(NormGradient::layer(x, upstream, a, b).weight(x).input())
        .write(NormGradient::layer(x, upstream, a, b).weight_terms());
    assert_same(&mut inputs, rust, |graph, ids, outputs| {
        let ([x, upstream, a, b], mut terms) = ([ids[0], ids[1], ids[2], ids[3]], NONE);
        let gradients = [
            foldsmith_expr_reduce_gradient(graph, FOLDSMITH_OP_STD, x, a, b, 1.0),
            foldsmith_expr_softmax_gradient(graph, x, upstream, 0),
            foldsmith_expr_softmax_gradient(graph, x, upstream, FOLDSMITH_SOFTMAX_LOG),
            foldsmith_expr_norm_gradient(graph, x, upstream, NONE, b, NONE, 0, None),
            foldsmith_expr_norm_gradient(graph, x, upstream, a, b, NONE, FOLDSMITH_NORM_GIVEN_STATISTICS, None),
            foldsmith_expr_norm_gradient(graph, x, upstream, a, b, x, 0, Some(&mut terms)),
            terms,
        ];
        gradients.into_iter().zip(outputs).for_each(|(gradient, &output)| ok(write(graph, gradient, output)));
    });
}

#[test]
fn cross_entropy_has_the_bits_of_rust() {
    let targets = Array { shape: vec![3, 1], ..Array::i32(&[69, 5, 0]) };
    let mut inputs = [Array::f32(&[3, 70]), targets, Array::f32(&[70]), Array::f32(&[3, 1])];
    let [x, target, weights, per_row] = &[0, 1, 2, 3].map(Expr::input);
    let entropy = CrossEntropy::new(x, target).ignore_index(5).class_weights(weights).target_weight(per_row);
    let entropy = entropy.label_smoothing(0.1);
    let rust = described(&inputs)
        .result_array([entropy.loss(), entropy.log_probability(), entropy.weight(), x.at(target)])
        .result(entropy.is_target_valid())
        .write(entropy.gradient(per_row, entropy.statistics()));
    assert_same(&mut inputs, rust, |graph, ids, outputs| {
        let (ignore_index, label_smoothing) = (foldsmith_expr_integer(graph, 5), foldsmith_expr_float(graph, 0.1));
        let [logits, target, class_weights, target_weight] = [ids[0], ids[1], ids[2], ids[3]];
        let loss = Loss { logits, target, ignore_index, class_weights, target_weight, label_smoothing };
        let mut parts = LossParts::default();
        let value = foldsmith_expr_cross_entropy(graph, Some(&loss), Some(&mut parts));
        let gradient = foldsmith_expr_cross_entropy_gradient(graph, Some(&loss), ids[3], parts.maximum, parts.factor);
        let at_target = foldsmith_expr_at(graph, logits, target);
        ok(result(graph, &[value, parts.log_probability, parts.weight, at_target], outputs[0]));
        ok(result(graph, &[parts.is_target_valid], outputs[1]));
        ok(write(graph, gradient, outputs[2]));
    });
}

#[test]
fn a_target_out_of_range_is_refused() {
    let (mut x, mut y) = (Array::f32(&[2, 3]), Array::f32(&[2]));
    let (mut targets, before) = (Array { shape: vec![2, 1], ..Array::i32(&[0, 3]) }, y.bytes.clone());
    let graph = graph();
    let [logits, target] = [x.tensor(), targets.tensor()].map(|layout| input(graph.get(), layout));
    let loss = foldsmith_expr_cross_entropy(graph.get(), Some(&Loss { logits, target, ..Loss::default() }), None);
    ok(result(graph.get(), &[loss], y.tensor()));
    let status = fuse(graph.get(), &[1]).made().run(&[x.tensor(), targets.tensor()], &[y.tensor()]);
    refused(status, FOLDSMITH_ERROR_ARGUMENT, "row 1 has a position or target out of range");
    assert_eq!(y.bytes, before);
}

#[test]
fn reductions_and_indices_have_the_bits_of_rust() {
    let (mut inputs, x) = ([Array::f32(&[3, 700])], Expr::input(0));
    let rust = described(&inputs)
        .result(x.reduce(Op::ArgMax))
        .result(x.reduce_as(Op::Sum, DType::F64))
        .result_array(x.mean_var(0.5))
        .result(Expr::index_along(0).fma(Expr::count(), -7))
        .result_array([x.nanvar(0.5), x.nanstd(1.)])
        .result_array(x.max_and_sum_exp());
    assert_same(&mut inputs, rust, |graph, ids, outputs| {
        ok(result(graph, &[foldsmith_expr_reduce(graph, FOLDSMITH_OP_ARGMAX, ids[0], 0)], outputs[0]));
        ok(result(graph, &[foldsmith_expr_reduce(graph, FOLDSMITH_OP_SUM, ids[0], FOLDSMITH_F64)], outputs[1]));
        let mut mean = NONE;
        let variance = foldsmith_expr_var(graph, ids[0], 0.5, Some(&mut mean));
        ok(result(graph, &[mean, variance], outputs[2]));
        let (row, count) = (foldsmith_expr_index_along(graph, 0), foldsmith_expr_count(graph));
        let start = foldsmith_expr_apply(graph, FOLDSMITH_FN_FMA, row, count, foldsmith_expr_integer(graph, -7));
        ok(result(graph, &[start], outputs[3]));
        let spreads = [foldsmith_expr_nanvar(graph, ids[0], 0.5), foldsmith_expr_nanstd(graph, ids[0], 1.)];
        ok(result(graph, &spreads, outputs[4]));
        let mut maximum = NONE;
        let sum = foldsmith_expr_sum_exp(graph, ids[0], Some(&mut maximum));
        ok(result(graph, &[maximum, sum], outputs[5]));
    });
}

#[test]
fn scalars_of_every_type_come_among_the_inputs() {
    for (dtype, number) in DTYPES {
        let (mut scalar, mut x, mut y) = (Array::new(dtype, &[]), Array::f32(&[2]), Array::new(dtype, &[2]));
        scalar.bytes[0] = 1;
        let graph = graph();
        let value = foldsmith_expr_scalar(graph.get(), number);
        input(graph.get(), x.tensor());
        ok(write(graph.get(), foldsmith_expr_cast(graph.get(), value, number), y.tensor()));
        ok(fuse(graph.get(), &[]).made().run(&[scalar.tensor(), x.tensor()], &[y.tensor()]));
        assert_eq!(y.bytes, scalar.bytes.repeat(2), "{dtype}");
    }
}

#[test]
fn a_scalar_that_does_not_fit_is_refused() {
    let (mut x, mut y) = (Array::new(DType::U8, &[2]), Array::new(DType::Bool, &[2]));
    x.bytes.copy_from_slice(&[200, 100]);
    let graph = graph();
    let (element, threshold) = (input(graph.get(), x.tensor()), foldsmith_expr_scalar(graph.get(), FOLDSMITH_I32));
    ok(write(graph.get(), foldsmith_expr_apply(graph.get(), FOLDSMITH_FN_GT, element, threshold, NONE), y.tensor()));
    let kernel = fuse(graph.get(), &[]).made();
    let [mut fitting, mut too_large] = [150, 300].map(|value| Array { shape: vec![], ..Array::i32(&[value]) });
    ok(kernel.run(&[x.tensor(), fitting.tensor()], &[y.tensor()]));
    refused(kernel.run(&[x.tensor(), too_large.tensor()], &[y.tensor()]), FOLDSMITH_ERROR_TYPE, "300 does not fit u8");
    assert_eq!(y.bytes, [1, 0]);
}

/// The largest two, of a state and of as many other words as the context says.
unsafe extern "C" fn top(
    words: *mut c_void,
    graph: *const Graph,
    a: *const ExprId,
    b: *const ExprId,
    next: *mut ExprId,
) {
    let (graph, a, b) =
        unsafe { (graph.as_ref(), slice::from_raw_parts(a, 2), slice::from_raw_parts(b, words.addr())) };
    let [min, max] = [FOLDSMITH_FN_MIN, FOLDSMITH_FN_MAX]
        .map(|function| move |x, y| foldsmith_expr_apply(graph, function, x, y, NONE));
    let second = b[1..].iter().fold(max(min(a[0], b[0]), a[1]), |second, &other| max(second, other));
    unsafe { next.cast::<[ExprId; 2]>().write([max(a[0], b[0]), second]) };
}

unsafe extern "C" fn join(_: *mut c_void, graph: *const Graph, a: *const ExprId, b: *const ExprId, next: *mut ExprId) {
    unsafe { top(std::ptr::without_provenance_mut(2), graph, a, b, next) }
}

#[test]
fn an_own_reducer_has_the_bits_of_rust() {
    let reducer =
        Reducer::new([f64::NEG_INFINITY; 2], |a, b| vec![a[0].max(&b[0]), a[0].min(&b[0]).max(&a[1]).max(&b[1])])
            .step(1, |a, x| vec![a[0].max(&x[0]), a[0].min(&x[0]).max(&a[1])]);
    let mut inputs = [Array::f32(&[3, 70])];
    let rust = described(&inputs).result_array(reducer.over([Expr::input(0)]));
    assert_same(&mut inputs, rust, |graph, ids, outputs| {
        let (init, mut state) = ([foldsmith_expr_float(graph, f64::NEG_INFINITY); 2], [NONE; 2]);
        let (context, flags) = (std::ptr::without_provenance_mut(1), FOLDSMITH_FOLD_EXACT);
        ok(unsafe {
            foldsmith_graph_fold(
                graph,
                &ids[0],
                1,
                init.as_ptr(),
                2,
                Some(join),
                Some(top),
                context,
                flags,
                state.as_mut_ptr(),
            )
        });
        ok(result(graph, &state, outputs[0]));
    });
}

#[test]
fn a_bad_reducer_is_refused() {
    unsafe extern "C" fn idle(_: *mut c_void, _: *const Graph, _: *const ExprId, _: *const ExprId, _: *mut ExprId) {}
    let (ids, mut state) = ([1; 2], [NONE; 2]);
    let (ids, state, none) = (ids.as_ptr(), state.as_mut_ptr(), null_mut::<ExprId>());
    let cases: [(_, _, _, Combine, _, _, _); 8] = [
        (ids, ids, 2, None, 0, state, "`join` is null"),
        (ids, ids, 2, Some(idle), 0, state, "join: the graph has no expression 0"),
        (none, ids, 2, Some(join), 0, state, "`element` is null"),
        (ids, none, 2, Some(join), 0, state, "`init` is null"),
        (ids, ids, 2, Some(join), 0, none, "`state` is null"),
        (ids, ids, 0, Some(join), 0, state, "a word each"),
        (ids, ids, 257, Some(join), 0, state, "the limit is 256"),
        (ids, ids, 2, Some(join), 2, state, "no flags 0x2"),
    ];
    for (element, init, words, join, flags, state, message) in cases {
        let graph = graph();
        foldsmith_expr_float(graph.get(), 0.);
        let status =
            unsafe { foldsmith_graph_fold(graph.get(), element, 2, init, words, join, None, null_mut(), flags, state) };
        refused(status, FOLDSMITH_ERROR_ARGUMENT, message);
    }
}

#[test]
fn a_graph_reports_its_first_mistake_when_it_is_compiled() {
    type Mistake = fn(Option<&Graph>, ExprId) -> ExprId;
    let cases: [(Mistake, Status, &str); 12] = [
        (|graph, x| foldsmith_expr_apply(graph, 99, x, NONE, NONE), FOLDSMITH_ERROR_ARGUMENT, "number 99"),
        (
            |graph, x| foldsmith_expr_apply(graph, FOLDSMITH_FN_ADD, x, NONE, NONE),
            FOLDSMITH_ERROR_ARGUMENT,
            "of 1 operand",
        ),
        (
            |graph, x| foldsmith_expr_apply(graph, FOLDSMITH_FN_ADD, x, NONE, x),
            FOLDSMITH_ERROR_ARGUMENT,
            "no expression 0",
        ),
        (|graph, _| foldsmith_expr_cast(graph, 50, FOLDSMITH_F32), FOLDSMITH_ERROR_ARGUMENT, "no expression 50"),
        (
            |graph, x| foldsmith_expr_reduce(graph, FOLDSMITH_OP_MEAN_VAR, x, 0),
            FOLDSMITH_ERROR_ARGUMENT,
            "foldsmith_expr_var",
        ),
        (|graph, x| foldsmith_expr_softmax(graph, x, NONE, 4), FOLDSMITH_ERROR_ARGUMENT, "no flags 0x4"),
        (|graph, x| foldsmith_expr_norm(graph, 3, x, x, NONE, NONE, None, None), FOLDSMITH_ERROR_ARGUMENT, "no norm"),
        (|graph, _| unsafe { foldsmith_expr_input(graph, None) }, FOLDSMITH_ERROR_ARGUMENT, "`layout` is null"),
        (
            |graph, _| (0..70_000).fold(NONE, |_, _| foldsmith_expr_count(graph)),
            FOLDSMITH_ERROR_ARGUMENT,
            "at most 65536",
        ),
        (|graph, _| foldsmith_expr_scalar(graph, FOLDSMITH_COMPLEX64), FOLDSMITH_ERROR_TYPE, "complex"),
        (
            |graph, x| foldsmith_expr_cast(graph, x, FOLDSMITH_F64),
            FOLDSMITH_ERROR_TYPE,
            "output 0: the type is f32, and must be f64",
        ),
        (|graph, x| foldsmith_expr_apply(graph, FOLDSMITH_FN_NOT, x, NONE, NONE), FOLDSMITH_ERROR_TYPE, "f32"),
    ];
    let mut x = Array::f32(&[2, 3]);
    for (mistake, status, words) in cases {
        let graph = graph();
        write(graph.get(), mistake(graph.get(), input(graph.get(), x.tensor())), x.tensor());
        fuse(graph.get(), &[1]).refused(status, words);
    }
    fuse(graph().get(), &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "inputs");
    refused(result(graph().get(), &[], x.tensor()), FOLDSMITH_ERROR_ARGUMENT, "needs a value");
}

#[test]
fn dynamic_axes_follow_the_inputs_that_have_them() {
    let arrays = |rows: usize, len: usize| [&[len][..], &[rows, len], &[rows, len], &[rows]].map(Array::f32);
    let (mut most, graph) = (arrays(6, 700), graph());
    let ([weight, x, y, peak], graph) = (most.each_mut().map(Array::tensor), graph.get());
    let product = foldsmith_expr_apply(graph, FOLDSMITH_FN_MUL, input(graph, weight), input(graph, x), NONE);
    let sum = foldsmith_expr_reduce(graph, FOLDSMITH_OP_SUM, product, 0);
    let share = foldsmith_expr_apply(graph, FOLDSMITH_FN_DIV, product, sum, NONE);
    write(graph, share, y);
    ok(result(graph, &[foldsmith_expr_reduce(graph, FOLDSMITH_OP_MAX, share, 0)], peak));
    let settings = options(&[(FOLDSMITH_OPTION_DYNAMIC_AXES, 0b11)]);
    let kernel = compile(|kernel| unsafe { foldsmith_compile_fused(graph, &1, 1, settings.as_ptr(), kernel) }).made();

    for (rows, len) in [(6, 700), (1, 33), (4, 1), (3, 0)] {
        let (mut actual, mut expected) = (arrays(rows, len), arrays(rows, len));
        let product = Expr::input(0) * Expr::input(1);
        let share = &product / product.reduce(Op::Sum);
        let rust = described(&expected[..2]).write(&share).result(share.reduce(Op::Max)).compile().unwrap();
        let [weight, x, y, peak] = &mut expected;
        rust.call().input(weight.input()).input(x.input()).output(y.output()).output(peak.output()).run().unwrap();
        let tensors = actual.each_mut().map(Array::tensor);
        ok(kernel.run(&tensors[..2], &tensors[2..]));
        assert_eq!(actual, expected);
    }
    let (mut short, mut long) = (arrays(2, 5), arrays(2, 701));
    let [short, long] = [&mut short, &mut long].map(|arrays| arrays.each_mut().map(Array::tensor));
    refused(kernel.run(&long[..2], &long[2..]), FOLDSMITH_ERROR_SHAPE, "past its bound");
    refused(kernel.run(&[short[0], long[1]], &short[2..]), FOLDSMITH_ERROR_SHAPE, "input 1");
}

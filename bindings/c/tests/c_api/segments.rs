//! Segmented reductions and sparse products.

use std::ptr::{null, null_mut};

use foldsmith::{DType, Expr, Op, SegmentReduce, Spmv};
use foldsmith_c::*;

use crate::support::*;

const OFFSETS: [i32; 5] = [1, 4, 4, 41, 3001];
pub const COLUMNS: usize = 50;

type Rows = Result<Handle<Segments>, Status>;

fn segments(offsets: Tensor, indices: Option<Tensor>, sources: usize) -> Rows {
    let base = options(&[(FOLDSMITH_OPTION_BASE, 1)]);
    Handle::new(foldsmith_segments_free, |made| unsafe {
        foldsmith_segments_new(Some(&offsets), indices.as_ref(), sources, base.as_ptr(), made)
    })
}

fn transposed(segments: &Handle<Segments>) -> Rows {
    Handle::new(foldsmith_segments_free, |made| foldsmith_segments_transposed(segments.get(), made))
}

/// For C and for Rust.
pub fn pattern() -> (Handle<Segments>, foldsmith::Segments) {
    let indices: Vec<i32> = (0..3000).map(|entry| 1 + entry * 7 % COLUMNS as i32).collect();
    let own = segments(Array::i32(&OFFSETS).tensor(), Some(Array::i32(&indices).tensor()), COLUMNS).made();
    (own, foldsmith::Segments::with_base(&OFFSETS, 1).unwrap().gathering(&indices, COLUMNS).unwrap())
}

pub fn segment_reduce(op: OpCode, rows: &Handle<Segments>, values: Tensor, outputs: &[Tensor]) -> Compiled {
    let settings = options(&[(FOLDSMITH_OPTION_CORRECTION, 1)]);
    compile(|kernel| unsafe {
        foldsmith_compile_segment_reduce(
            op,
            rows.get(),
            Some(&values),
            outputs.as_ptr(),
            outputs.len(),
            settings.as_ptr(),
            kernel,
        )
    })
}

pub fn spmv(rows: &Handle<Segments>, [values, x, y]: &[Tensor; 3], conjugate: bool) -> Compiled {
    let settings = options(&[(FOLDSMITH_OPTION_CONJUGATE, conjugate.into())]);
    compile(|kernel| unsafe {
        foldsmith_compile_spmv(rows.get(), Some(values), Some(x), Some(y), settings.as_ptr(), kernel)
    })
}

#[test]
fn bags_with_features_have_the_bits_of_rust() {
    let ((own, rows), mut table) = (pattern(), Array::f32(&[COLUMNS, 2, 3]));
    let [mut mean, mut variance] = [(); 2].map(|()| Array::f32(&[4, 2, 3]));
    let mut actual = [mean.clone(), variance.clone()];
    let rust = SegmentReduce::new(Op::MeanVar, DType::F32).features(6).correction(1.).compile().unwrap();
    rust.call(&rows).input(table.input()).output(mean.output()).output(variance.output()).run().unwrap();

    let outputs = actual.each_mut().map(Array::tensor);
    let (kernel, mut room) = (segment_reduce(FOLDSMITH_OP_MEAN_VAR, &own, table.tensor(), &outputs).made(), Vec::new());
    drop(own);
    ok(kernel.run_with(&[table.tensor()], &outputs, &kernel.scratch(&mut room)));
    assert_eq!(actual, [mean, variance]);
}

#[test]
fn a_graph_over_segments_has_the_bits_of_rust() {
    let (mut values, mut actual, mut expected) = (Array::f32(&[3000]), Array::f32(&[4]), Array::f32(&[4]));
    let rust = SegmentReduce::fused(DType::F32, [Expr::input(0).exp().reduce(Op::Sum)]).compile().unwrap();
    rust.run(&foldsmith::Segments::with_base(&OFFSETS, 1).unwrap(), values.input(), expected.output()).unwrap();

    let (rows, owner) = (segments(Array::i32(&OFFSETS).tensor(), None, 0).made(), graph());
    let graph = owner.get();
    let exp = foldsmith_expr_apply(graph, FOLDSMITH_FN_EXP, input(graph, values.tensor()), 0, 0);
    ok(result(graph, &[foldsmith_expr_reduce(graph, FOLDSMITH_OP_SUM, exp, 0)], actual.tensor()));
    let compiled = || compile(|kernel| unsafe { foldsmith_compile_segment_fused(graph, rows.get(), null(), kernel) });
    ok(compiled().made().run(&[values.tensor()], &[actual.tensor()]));
    assert_eq!(actual, expected);

    ok(write(graph, exp, values.tensor()));
    compiled().refused(FOLDSMITH_ERROR_ARGUMENT, "single result");
    foldsmith_expr_scalar(graph, FOLDSMITH_F32);
    compiled().refused(FOLDSMITH_ERROR_ARGUMENT, "no scalars");
}

#[test]
fn products_have_the_bits_of_rust() {
    let (own, rows) = pattern();
    let (mut values, mut x, mut actual) = (Array::f32(&[3000]), Array::f32(&[COLUMNS]), Array::f32(&[4]));
    let (mut alpha, mut beta, mut expected) = (Array::f32(&[]), Array::f32(&[1, 2]), actual.clone());
    let (rust, tensors) = (Spmv::new(DType::F32).compile().unwrap(), [values.tensor(), x.tensor(), actual.tensor()]);
    let kernel = spmv(&own, &tensors, false).made();

    rust.call(&rows).input(values.input()).input(x.input()).output(expected.output()).run().unwrap();
    ok(kernel.run(&tensors[..2], &tensors[2..]));
    assert_eq!(actual, expected);

    let call = rust.call(&rows).input(values.input()).input(x.input()).output(expected.output());
    call.scalar(alpha.first_f32()).scalar(beta.first_f32()).run().unwrap();
    let inputs = [tensors[0], tensors[1], alpha.tensor(), Tensor { ndim: 0, ..beta.tensor() }];
    ok(kernel.run(&inputs, &tensors[2..]));
    assert_eq!(actual, expected);
    refused(kernel.run(&inputs[..3], &tensors[2..]), FOLDSMITH_ERROR_BUFFER, "was given 3");
}

#[test]
fn a_conjugate_transpose_has_the_bits_of_rust() {
    let (own, rows) = pattern();
    let mut arrays = [3000, 4, COLUMNS].map(|len| Array::new(DType::F64, &[len, 2]));
    let (mut expected, mut scalars) = (arrays[2].clone(), [[0.5f64, -2.], [3., 0.25]]);
    let (rust, rows) =
        (Spmv::new(DType::F64).complex(true).conjugate(true).compile().unwrap(), rows.transposed().unwrap());
    let call = rust.call(&rows).input(arrays[0].input()).input(arrays[1].input()).output(expected.output());
    scalars.as_flattened().iter().fold(call, |call, &part| call.scalar(part)).run().unwrap();

    let tensors = arrays.each_mut().map(|array| Tensor { ndim: 1, dtype: FOLDSMITH_COMPLEX128, ..array.tensor() });
    let [alpha, beta] =
        scalars.each_mut().map(|parts| Tensor { data: parts.as_mut_ptr().cast(), ndim: 0, ..tensors[0] });
    ok(spmv(&transposed(&own).made(), &tensors, true)
        .made()
        .run(&[tensors[0], tensors[1], alpha, beta], &tensors[2..]));
    assert_eq!(arrays[2], expected);
}

#[test]
fn the_table_is_rusts_tables_at_multiples_of_256_bytes() {
    let ((own, rows), mut bytes) = (pattern(), 0);
    let expected = rows.tables().into_iter().fold(Vec::new(), |mut all, table| {
        let start = all.len().next_multiple_of(256);
        all.resize(start + table.len().max(1).next_multiple_of(16), 0);
        all[start..][..table.len()].copy_from_slice(table);
        all
    });
    ok(unsafe { foldsmith_segments_table(own.get(), null_mut(), 0, Some(&mut bytes)) });
    let mut table = vec![0xffu8; bytes];
    let mut fill =
        |room| unsafe { foldsmith_segments_table(own.get(), table.as_mut_ptr().cast(), room, Some(&mut bytes)) };
    refused(fill(expected.len() - 1), FOLDSMITH_ERROR_BUFFER, "room for");
    ok(fill(expected.len()));
    assert_eq!(table, expected);
}

#[test]
fn bad_rows_and_mismatched_vectors_are_refused() {
    let (mut offsets, mut indices) = (Array::i32(&[1, 3, 2]), Array::i32(&[1, 9]));
    let (bad, good, indices) = (offsets.tensor(), Tensor { shape: [2].as_ptr(), ..offsets.tensor() }, indices.tensor());
    segments(bad, None, 0).refused(FOLDSMITH_ERROR_SHAPE, "row 1");
    segments(good, Some(indices), 5).refused(FOLDSMITH_ERROR_SHAPE, "index 9");
    segments(good, None, 5).refused(FOLDSMITH_ERROR_ARGUMENT, "`indices` is null");
    segments(Tensor { ndim: 0, ..good }, None, 0).refused(FOLDSMITH_ERROR_SHAPE, "rank");
    segments(Tensor { shape: [0].as_ptr(), ..good }, None, 0).refused(FOLDSMITH_ERROR_SHAPE, "there are none");
    segments(Tensor { strides: [2].as_ptr(), ..good }, None, 0).refused(FOLDSMITH_ERROR_SHAPE, "strides");
    segments(Tensor { dtype: FOLDSMITH_F32, ..good }, None, 0).refused(FOLDSMITH_ERROR_TYPE, "offsets");
    segments(Tensor { data: null_mut(), ..good }, None, 0).refused(FOLDSMITH_ERROR_BUFFER, "`data` is null");
    let on_device = Tensor { device_type: FOLDSMITH_DEVICE_CUDA, ..good };
    segments(on_device, Some(indices), 9).refused(FOLDSMITH_ERROR_BUFFER, "both");
    transposed(&segments(on_device, None, 0).made()).refused(FOLDSMITH_ERROR_ARGUMENT, "host tensors");

    let ((bags, _), plain) = (pattern(), segments(Array::i32(&OFFSETS).tensor(), None, 0).made());
    let mut arrays = [3000, COLUMNS, 4].map(|len| Array::f32(&[len]));
    let [values, x, y] = arrays.each_mut().map(Array::tensor);
    transposed(&plain).refused(FOLDSMITH_ERROR_ARGUMENT, "indices");
    spmv(&plain, &[values, x, y], false).refused(FOLDSMITH_ERROR_ARGUMENT, "no indices");
    spmv(&bags, &[values, y, y], false).refused(FOLDSMITH_ERROR_SHAPE, "x: the shape");
    spmv(&bags, &[values, x, Tensor { dtype: FOLDSMITH_F64, ..y }], false).refused(FOLDSMITH_ERROR_TYPE, "y: the type");
    segment_reduce(FOLDSMITH_OP_SUM, &bags, values, &[y]).refused(FOLDSMITH_ERROR_SHAPE, "values: the shape");
    segment_reduce(FOLDSMITH_OP_SUM, &plain, values, &[x]).refused(FOLDSMITH_ERROR_SHAPE, "output 0");
    segment_reduce(FOLDSMITH_OP_SUM, &plain, Tensor { ndim: 0, ..x }, &[y]).refused(FOLDSMITH_ERROR_SHAPE, "rank");
    refused(
        segment_reduce(FOLDSMITH_OP_SUM, &plain, x, &[y]).made().run(&[x], &[y]),
        FOLDSMITH_ERROR_BUFFER,
        "row 3 runs past",
    );
}

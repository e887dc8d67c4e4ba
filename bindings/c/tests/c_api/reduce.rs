//! Tensor reductions.

use std::ptr::null_mut;

use foldsmith::{DType, Op, Order, Reduce, Target};
use foldsmith_c::*;

use crate::support::*;

/// In the order of their numbers, which may never change.
const OPS: &str = "sum mean prod min max absmax argmin argmax l1 l2 sumsq logsumexp var mean_var any all bitand bitor \
                   bitxor std mean_std nansum nanmean nanmin nanmax nanvar nanstd";

#[test]
fn every_reducer_and_type_has_the_bits_of_rust() {
    let ops: Vec<Op> = OPS.split(' ').map(|name| name.parse().unwrap()).collect();
    assert_eq!((ops.len(), DTYPES.len()), (Op::ALL.len(), DType::ALL.len()), "C lacks a reducer or a type");
    for ((number, &op), (dtype, _)) in (1..).zip(&ops).flat_map(|op| DTYPES.map(|dtype| (op, dtype))) {
        let mut x = Array::new(dtype, &[3, 70]);
        let Ok(rust) = Reduce::new(op, dtype, &[3, 70]).axes(&[1]).correction(1.).compile() else {
            let mut y = Array::new(dtype, &[3]);
            reduce(number, x.tensor(), &[y.tensor()], &[1], &[]).refused(FOLDSMITH_ERROR_TYPE, "takes integers");
            continue;
        };
        let mut expected = vec![Array::new(rust.output_dtype(), &[3]); rust.output_count()];
        let mut actual = expected.clone();
        expected.iter_mut().fold(rust.call().input(x.input()), |call, y| call.output(y.output())).run().unwrap();
        let outputs: Vec<_> = actual.iter_mut().map(Array::tensor).collect();
        let kernel = reduce(number, x.tensor(), &outputs, &[-1], &[(FOLDSMITH_OPTION_CORRECTION, 1)]).made();
        ok(kernel.run(&[x.tensor()], &outputs));
        assert_eq!(actual, expected, "{op} of {dtype}");
    }
}

#[test]
fn views_start_at_their_first_element() {
    let (mut x, mut actual) = (Array::f32(&[4000]), Array::new(DType::F64, &[8]));
    let mut expected = actual.clone();
    for (order, flag) in [(Order::Logical, 0), (Order::Memory, 1)] {
        let rust = Reduce::new(Op::Sum, DType::F32, &[4, 20, 50]).strides(&[-1000, 1, 20]).axes(&[1, 2]).order(order);
        let rust = rust.output_dtype(DType::F64).output_strides(&[-2]).compile().unwrap();
        rust.call().input(x.input()).output(expected.output()).run().unwrap();

        let (shape, strides) = ([4, 20, 50].as_slice(), [-1000, 1, 20].as_slice());
        let input =
            Tensor { ndim: 3, shape: shape.as_ptr(), strides: strides.as_ptr(), byte_offset: 12_000, ..x.tensor() };
        let (shape, strides) = ([4, 1, 1].as_slice(), [-2, 77, 0].as_slice());
        let output =
            Tensor { ndim: 3, shape: shape.as_ptr(), strides: strides.as_ptr(), byte_offset: 48, ..actual.tensor() };
        let layout = Tensor { data: null_mut(), ..input };
        let kernel =
            reduce(FOLDSMITH_OP_SUM, layout, &[output], &[1, 2], &[(FOLDSMITH_OPTION_MEMORY_ORDER, flag)]).made();
        ok(kernel.run(&[input], &[output]));
        assert_eq!(actual, expected);
    }
}

#[test]
fn dynamic_axes_take_each_calls_lengths() {
    let (mut most, mut results) = (Array::f32(&[5, 9, 600]), Array::f32(&[5, 600]));
    let dynamic = [(FOLDSMITH_OPTION_DYNAMIC_AXES, 0b110)];
    let kernel = reduce(FOLDSMITH_OP_L2, most.tensor(), &[results.tensor()], &[1], &dynamic).made();
    let mut room = Vec::new();
    let resources = kernel.scratch(&mut room);
    for shape in [[5, 9, 600], [5, 2, 33], [5, 0, 7], [5, 3, 0]] {
        let (mut x, mut actual) = (Array::f32(&shape), Array::f32(&[5, shape[2]]));
        let mut expected = actual.clone();
        let rust = Reduce::new(Op::L2, DType::F32, &shape).axes(&[1]).compile().unwrap();
        rust.call().input(x.input()).output(expected.output()).run().unwrap();
        // DLPack asks for null where there are no elements.
        let input = Tensor { data: if x.bytes.is_empty() { null_mut() } else { x.tensor().data }, ..x.tensor() };
        ok(kernel.run_with(&[input], &[actual.tensor()], &resources));
        assert_eq!(actual, expected);
    }
    for (x, y, words) in
        [([5, 10, 6], [5, 6], "past its bound"), ([4, 9, 6], [4, 6], "input 0"), ([5, 9, 6], [5, 7], "output 0")]
    {
        refused(kernel.run(&[Array::f32(&x).tensor()], &[Array::f32(&y).tensor()]), FOLDSMITH_ERROR_SHAPE, words);
    }
}

#[test]
fn given_strides_stay_as_an_axis_grows() {
    let (mut cache, mut actual, mut expected) = (Array::f32(&[2, 50]), Array::f32(&[2]), Array::f32(&[2]));
    let strided = Tensor { strides: [50, 1].as_ptr(), ..cache.tensor() };
    let kernel =
        reduce(FOLDSMITH_OP_SUM, strided, &[actual.tensor()], &[1], &[(FOLDSMITH_OPTION_DYNAMIC_AXES, 2)]).made();
    let shape = [2, 7].as_ptr();
    ok(kernel.run(&[Tensor { shape, ..strided }], &[actual.tensor()]));
    let rust = Reduce::new(Op::Sum, DType::F32, &[2, 7]).strides(&[50, 1]).axes(&[1]).compile().unwrap();
    rust.call().input(cache.input()).output(expected.output()).run().unwrap();
    assert_eq!(actual, expected);
    refused(kernel.run(&[Tensor { shape, ..cache.tensor() }], &[actual.tensor()]), FOLDSMITH_ERROR_SHAPE, "strides");
}

#[test]
fn each_target_runs_or_says_why_not() {
    let (mut x, mut y) = (Array::i32(&[1, 20, 300]), Array::new(DType::I32, &[]));
    for (number, name) in (1..).zip(["interpreter", "cranelift", "avx2", "avx512", "neon", "sve", "cuda"]) {
        let kernel = reduce(FOLDSMITH_OP_SUM, x.tensor(), &[y.tensor()], &[0], &[(FOLDSMITH_OPTION_TARGET, number)]);
        if let Err(why) = name.parse::<Target>().unwrap().check() {
            kernel.refused(FOLDSMITH_ERROR_TARGET, &why.to_string());
            continue;
        }
        let (kernel, mut target) = (kernel.made(), 0);
        y.bytes.fill(0);
        ok(foldsmith_kernel_target(kernel.get(), Some(&mut target)));
        ok(kernel.run(&[x.tensor()], &[y.tensor()]));
        assert_eq!((i64::from(target), &y.bytes[..]), (number, &321i32.to_le_bytes()[..]));
    }
}

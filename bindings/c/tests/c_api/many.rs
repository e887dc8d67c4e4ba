//! Many tensors in one call.

use std::ptr::null;

use foldsmith::{DType, Expr, Op, Reduce, ReduceMany};
use foldsmith_c::*;

use crate::support::*;

fn mean_var(inputs: &[Tensor], outputs: &[Tensor]) -> Status {
    let (op, settings) = (FOLDSMITH_OP_MEAN_VAR, options(&[(FOLDSMITH_OPTION_CORRECTION, 1)]));
    let (input_count, output_count) = (inputs.len(), outputs.len());
    unsafe {
        foldsmith_reduce_many(
            op,
            inputs.as_ptr(),
            input_count,
            outputs.as_ptr(),
            output_count,
            settings.as_ptr(),
            null(),
        )
    }
}

#[test]
fn each_tensor_has_the_bits_of_its_plain_reduction() {
    let shapes: [&[usize]; 4] = [&[30, 70], &[], &[4, 0], &[5]];
    let (mut inputs, mut outputs) = (shapes.map(Array::f32), [(); 2].map(|()| Array::new(DType::F64, &[4])));
    ok(mean_var(&inputs.each_mut().map(Array::tensor), &outputs.each_mut().map(Array::tensor)));
    for (at, (shape, input)) in shapes.into_iter().zip(&inputs).enumerate() {
        let plain = Reduce::new(Op::MeanVar, DType::F32, shape).output_dtype(DType::F64).correction(1.0);
        let [mut mean, mut var] = [(); 2].map(|()| Array::new(DType::F64, &[]));
        plain.compile().unwrap().call().input(input.input()).output(mean.output()).output(var.output()).run().unwrap();
        assert_eq!(outputs.each_ref().map(|output| &output.bytes[8 * at..][..8]), [&mean.bytes, &var.bytes]);
    }
    ok(mean_var(&[], &[Array::f32(&[0]).tensor(), Array::f32(&[0]).tensor()]));
}

#[test]
fn mistakes_name_their_tensor() {
    let (mut square, mut doubles) = (Array::f32(&[3, 3]), Array::new(DType::F64, &[3]));
    let mut results = [(); 2].map(|()| Array::f32(&[2]));
    let (square, outputs, strides) = (square.tensor(), results.each_mut().map(Array::tensor), [1, 3]);
    let transposed = Tensor { strides: strides.as_ptr(), ..square };
    refused(mean_var(&[square, doubles.tensor()], &outputs), FOLDSMITH_ERROR_TYPE, "input 1");
    refused(mean_var(&[square, transposed], &outputs), FOLDSMITH_ERROR_SHAPE, "input 1");
    refused(mean_var(&[square], &outputs), FOLDSMITH_ERROR_SHAPE, "output 0");
    refused(mean_var(&[square, outputs[1]], &outputs), FOLDSMITH_ERROR_BUFFER, "overlaps");
}

#[test]
fn a_graph_reduces_each_tensor() {
    let mut inputs = [&[30, 70][..], &[], &[5]].map(Array::f32);
    let (mut actual, mut expected) = (Array::f32(&[3]), Array::f32(&[3]));
    let (tensors, output, owner) = (inputs.each_mut().map(Array::tensor), actual.tensor(), graph());
    let graph = owner.get();
    let exp = foldsmith_expr_apply(graph, FOLDSMITH_FN_EXP, input(graph, tensors[0]), 0, 0);
    ok(result(graph, &[foldsmith_expr_reduce(graph, FOLDSMITH_OP_SUM, exp, 0)], output));
    let run = |inputs: &[Tensor]| unsafe {
        foldsmith_reduce_many_fused(graph, inputs.as_ptr(), inputs.len(), &output, 1, null(), null())
    };
    ok(run(&tensors));
    let kernel = ReduceMany::fused(DType::F32, [Expr::input(0).exp().reduce(Op::Sum)]).compile().unwrap();
    inputs.iter().fold(kernel.call(), |call, input| call.input(input.input())).output(expected.output()).run().unwrap();
    assert_eq!(actual, expected);

    let mut bytes = 1;
    let (first, count) = (tensors.as_ptr(), tensors.len());
    ok(unsafe { foldsmith_reduce_many_fused_scratch_bytes(graph, first, count, &output, 1, null(), Some(&mut bytes)) });
    assert_eq!(bytes, 0);
    refused(run(&[Array::new(DType::F64, &[3]).tensor()]), FOLDSMITH_ERROR_TYPE, "input 0");
    ok(write(graph, exp, tensors[0]));
    refused(run(&tensors), FOLDSMITH_ERROR_ARGUMENT, "single result");
    input(graph, tensors[0]);
    refused(run(&tensors), FOLDSMITH_ERROR_ARGUMENT, "one input");
}

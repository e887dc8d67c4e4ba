//! Matrix products and attention.

use std::ptr::null;

use foldsmith::{Attention, DType, Expr, Fuse, FusedKernel};
use foldsmith_c::*;

use crate::support::*;

fn tensors(arrays: &mut [Array]) -> Vec<Tensor> {
    arrays.iter_mut().map(Array::tensor).collect()
}

fn run_in_rust(kernel: &FusedKernel, inputs: &[Array], scale: Option<f64>) -> Vec<Array> {
    let mut outputs: Vec<Array> =
        (0..kernel.output_count()).map(|at| Array::new(kernel.output_dtype(at), kernel.output_shape(at))).collect();
    let call = inputs.iter().fold(kernel.call(), |call, array| call.input(array.input()));
    let call = scale.into_iter().fold(call, |call, scale| call.scalar(scale));
    outputs.iter_mut().fold(call, |call, array| call.output(array.output())).run().unwrap();
    outputs
}

#[test]
fn a_product_with_a_bias_has_the_bits_of_rust_for_any_number_of_rows() {
    let arrays = |rows| [Array::f32(&[rows, 600]), Array::f32(&[600, 21]), Array::f32(&[21]), Array::f32(&[rows, 21])];
    let (graph, mut largest) = (graph(), arrays(40));
    let layouts = tensors(&mut largest);
    let [a, b, bias] = [0, 1, 2].map(|at| input(graph.get(), layouts[at]));
    let product = foldsmith_expr_dot(graph.get(), a, b);
    let sum = foldsmith_expr_apply(graph.get(), FOLDSMITH_FN_ADD, product, bias, FOLDSMITH_NONE);
    ok(result(graph.get(), &[sum], layouts[3]));
    let settings = options(&[(FOLDSMITH_OPTION_DYNAMIC_AXES, 1)]);
    let kernel = compile(|kernel| unsafe { foldsmith_compile_matmul(graph.get(), settings.as_ptr(), kernel) }).made();

    for rows in [1, 13, 40] {
        let mut arrays = arrays(rows);
        let fuse = Fuse::new().input(DType::F32, &[rows, 600]).input(DType::F32, &[600, 21]).input(DType::F32, &[21]);
        let rust = fuse.matmul().result(Expr::input(0).dot(Expr::input(1)) + Expr::input(2)).compile().unwrap();
        let (expected, given) = (run_in_rust(&rust, &arrays[..3], None), tensors(&mut arrays));
        ok(kernel.run(&given[..3], &given[3..]));
        assert_eq!(arrays[3..], expected);
    }
}

#[test]
fn matrices_that_do_not_multiply_are_refused() {
    let (graph, mut arrays) = (graph(), [Array::f32(&[2, 3]), Array::f32(&[4, 5]), Array::f32(&[2, 5])]);
    let layouts = tensors(&mut arrays);
    let [a, b] = [0, 1].map(|at| input(graph.get(), layouts[at]));
    ok(result(graph.get(), &[foldsmith_expr_dot(graph.get(), a, b)], layouts[2]));
    compile(|kernel| unsafe { foldsmith_compile_matmul(graph.get(), null(), kernel) })
        .refused(FOLDSMITH_ERROR_SHAPE, "3 columns meet 4 rows");
}

#[test]
fn attention_and_its_gradients_have_the_bits_of_rust() {
    let (query, key, value, mask) = ([1, 4, 9, 20], [1, 2, 30, 20], [1, 2, 30, 6], [9, 30]);
    let attention = Attention::new(DType::F32, &query, &key, &value).mask(DType::Bool, &mask).causal(21);
    let mut inputs = vec![Array::f32(&query), Array::f32(&key), Array::f32(&value), Array::new(DType::Bool, &mask)];
    let mut scale = Array { dtype: DType::F64, shape: Vec::new(), bytes: 0.3f64.to_le_bytes().to_vec() };
    let settings = options(&[(FOLDSMITH_OPTION_CAUSAL_OFFSET, 21)]);

    let mut output = [Array::f32(&[1, 4, 9, 6])];
    let (given, outputs) = ([tensors(&mut inputs), vec![scale.tensor()]].concat(), tensors(&mut output));
    let [q, k, v, m] = [0, 1, 2, 3].map(|at| given.get(at));
    let forward = |value| {
        compile(|kernel| unsafe {
            foldsmith_compile_attention(q, k, value, m, outputs.first(), settings.as_ptr(), kernel)
        })
    };
    ok(forward(v).made().run(&given, &outputs));
    assert_eq!(output[..], run_in_rust(&attention.compile().unwrap(), &inputs, Some(0.3)));
    forward(None).refused(FOLDSMITH_ERROR_ARGUMENT, "value");
    forward(m).refused(FOLDSMITH_ERROR_TYPE, "value");
    forward(q).refused(FOLDSMITH_ERROR_SHAPE, "may differ only in their last axis");

    inputs.extend([output[0].clone(), Array::f32(&[1, 4, 9, 6])]);
    let mut gradients = [query, key, value].map(|shape| Array::f32(&shape));
    let (given, outputs) = ([tensors(&mut inputs), vec![scale.tensor()]].concat(), tensors(&mut gradients));
    let [q, k, v, m, y, dy] = [0, 1, 2, 3, 4, 5].map(|at| given.get(at));
    let backward = |upstream| {
        compile(|kernel| unsafe {
            foldsmith_compile_attention_gradients(q, k, v, m, y, upstream, outputs.as_ptr(), settings.as_ptr(), kernel)
        })
    };
    let (kernel, mut room) = (backward(dy).made(), Vec::new());
    ok(kernel.run_with(&given, &outputs, &kernel.scratch(&mut room)));
    assert_eq!(gradients[..], run_in_rust(&attention.gradients().compile().unwrap(), &inputs, Some(0.3)));
    backward(q).refused(FOLDSMITH_ERROR_SHAPE, "upstream");
}

//! Top-k, and reductions by key.

use std::ptr::null;

use foldsmith::DType;
use foldsmith_c::*;

use crate::support::*;

fn numbers(array: &Array) -> Vec<i64> {
    let number = |bytes: &[u8]| match array.dtype {
        DType::I32 => i32::from_le_bytes(bytes.try_into().unwrap()).into(),
        _ => i64::from_le_bytes(bytes.try_into().unwrap()),
    };
    array.bytes.chunks(array.dtype.size()).map(number).collect()
}

#[test]
fn the_largest_and_the_smallest() {
    let (mut x, mut values, mut indices) =
        (Array::i32(&[4, 9, 1, 9, 4]), Array::i32(&[0; 3]), Array::new(DType::I64, &[3]));
    let (input, outputs) = (x.tensor(), [values.tensor(), indices.tensor()]);
    let top = |k, settings: *const Setting| {
        compile(|kernel| unsafe {
            foldsmith_compile_topk(Some(&input), k, -1, outputs.first(), outputs.last(), settings, kernel)
        })
    };
    ok(top(3, null()).made().run(&[input], &outputs));
    assert_eq!([&values, &indices].map(numbers), [[9, 9, 4], [1, 3, 0]]);
    ok(top(3, options(&[(FOLDSMITH_OPTION_SMALLEST, 1)]).as_ptr()).made().run(&[input], &outputs));
    assert_eq!([&values, &indices].map(numbers), [[1, 4, 4], [2, 0, 4]]);
    top(6, null()).refused(FOLDSMITH_ERROR_SHAPE, "k is 6");
    top(2, null()).refused(FOLDSMITH_ERROR_SHAPE, "output 0");
}

#[test]
fn a_weighted_maximum_by_key_with_a_fill() {
    let group = |index: &mut Array| {
        Handle::new(foldsmith_segments_free, |groups| unsafe {
            foldsmith_segments_grouping(Some(&index.tensor()), 3, groups)
        })
    };
    group(&mut Array::i32(&[0, 3])).refused(FOLDSMITH_ERROR_SHAPE, "entry 1 has the index 3");
    let (groups, graph) = (group(&mut Array::i32(&[2, 0, 2])).made(), graph());
    let (mut values, mut weights, mut largest) = (Array::i32(&[5, 6, 7]), Array::i32(&[3, 2, 1]), Array::i32(&[0; 3]));
    let (inputs, output) = ([values.tensor(), weights.tensor()], largest.tensor());
    let [value, weight] = inputs.map(|layout| input(graph.get(), layout));
    let product = foldsmith_expr_apply(graph.get(), FOLDSMITH_FN_MUL, value, weight, FOLDSMITH_NONE);
    ok(result(graph.get(), &[foldsmith_expr_reduce(graph.get(), FOLDSMITH_OP_MAX, product, 0)], output));
    let settings = options(&[(FOLDSMITH_OPTION_FILL, -1)]);
    let kernel = compile(|kernel| unsafe {
        foldsmith_compile_segment_fused(graph.get(), groups.get(), settings.as_ptr(), kernel)
    });
    ok(kernel.made().run(&inputs, &[output]));
    assert_eq!(numbers(&largest), [12, -1, 15]);
}

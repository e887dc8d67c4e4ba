//! Null and mismatched arguments. Those of graphs, segments and partial results are tested beside them.

use std::ptr::{self, null, null_mut};
use std::thread;

use foldsmith_c::*;

use crate::support::*;

const SUM: OpCode = FOLDSMITH_OP_SUM;

#[test]
fn every_null_is_named() {
    let (mut x, mut y, mut offsets) = (Array::f32(&[2, 3]), Array::f32(&[2]), Array::i32(&[0, 1, 2]));
    let (x, y, offsets, axis) = (&x.tensor(), &y.tensor(), &offsets.tensor(), &1);
    let (kernel, graph) = (reduce(SUM, *x, &[*y], &[1], &[]).made(), graph());
    let rows = Handle::new(foldsmith_segments_free, |made| unsafe {
        foldsmith_segments_new(Some(offsets), None, 0, null(), made)
    });
    let balance = Handle::new(foldsmith_balance_free, |made| unsafe { foldsmith_balance_new(1, 1, 1, null(), made) });
    let (rows, balance) = (rows.made(), balance.made());
    let (kernel, graph, rows, balance) = (kernel.get(), graph.get(), rows.get(), balance.get());

    macro_rules! nulls {
        ($($name:literal $call:expr;)*) => {$(
            #[allow(unused_unsafe)]
            refused(unsafe { $call }, FOLDSMITH_ERROR_ARGUMENT, concat!("`", $name, "` is null"));
        )*};
    }
    nulls! {
        "input" foldsmith_compile_reduce(SUM, None, y, 1, axis, 1, null(), Some(&mut null_mut()));
        "outputs" foldsmith_compile_reduce(SUM, Some(x), null(), 1, axis, 1, null(), Some(&mut null_mut()));
        "axes" foldsmith_compile_reduce(SUM, Some(x), y, 1, null(), 1, null(), Some(&mut null_mut()));
        "kernel" foldsmith_compile_reduce(SUM, Some(x), y, 1, axis, 1, null(), None);
        "sources" foldsmith_compile_reduce2d(SUM, None, Some(x), null(), Some(&mut null_mut()));
        "destination" foldsmith_compile_reduce2d(SUM, Some(x), None, null(), Some(&mut null_mut()));
        "kernel" foldsmith_compile_reduce2d(SUM, Some(x), Some(x), null(), None);
        "graph" foldsmith_compile_fused(None, axis, 1, null(), Some(&mut null_mut()));
        "axes" foldsmith_compile_fused(graph, null(), 1, null(), Some(&mut null_mut()));
        "kernel" foldsmith_compile_fused(graph, axis, 1, null(), None);
        "segments" foldsmith_compile_segment_reduce(SUM, None, Some(y), y, 1, null(), Some(&mut null_mut()));
        "values" foldsmith_compile_segment_reduce(SUM, rows, None, y, 1, null(), Some(&mut null_mut()));
        "outputs" foldsmith_compile_segment_reduce(SUM, rows, Some(y), null(), 1, null(), Some(&mut null_mut()));
        "kernel" foldsmith_compile_segment_reduce(SUM, rows, Some(y), y, 1, null(), None);
        "graph" foldsmith_compile_segment_fused(None, rows, null(), Some(&mut null_mut()));
        "segments" foldsmith_compile_segment_fused(graph, None, null(), Some(&mut null_mut()));
        "kernel" foldsmith_compile_segment_fused(graph, rows, null(), None);
        "pattern" foldsmith_compile_spmv(None, Some(y), Some(y), Some(y), null(), Some(&mut null_mut()));
        "values" foldsmith_compile_spmv(rows, None, Some(y), Some(y), null(), Some(&mut null_mut()));
        "x" foldsmith_compile_spmv(rows, Some(y), None, Some(y), null(), Some(&mut null_mut()));
        "y" foldsmith_compile_spmv(rows, Some(y), Some(y), None, null(), Some(&mut null_mut()));
        "kernel" foldsmith_compile_spmv(rows, Some(y), Some(y), Some(y), null(), None);
        "kernel" foldsmith_run(None, x, 1, y, 1, null());
        "inputs" foldsmith_run(kernel, null(), 1, y, 1, null());
        "outputs" foldsmith_run(kernel, x, 1, null(), 1, null());
        "crew" foldsmith_run_part(None, 0, kernel, x, 1, y, 1, null());
        "kernel" foldsmith_kernel_scratch_bytes(None, Some(&mut 0));
        "bytes" foldsmith_kernel_scratch_bytes(kernel, None);
        "kernel" foldsmith_kernel_target(None, Some(&mut 0));
        "target" foldsmith_kernel_target(kernel, None);
        "crew" foldsmith_crew_new(1, None);
        "graph" foldsmith_graph_new(None);
        "graph" foldsmith_graph_write(None, 1, Some(x));
        "layout" foldsmith_graph_write(crate::support::graph().get(), 1, None);
        "graph" foldsmith_graph_result(None, &1, 1, Some(y));
        "values" foldsmith_graph_result(crate::support::graph().get(), null(), 1, Some(y));
        "layout" foldsmith_graph_result(crate::support::graph().get(), &1, 1, None);
        "graph" foldsmith_graph_fold(None, &1, 1, &1, 1, None, None, null_mut(), 0, &mut 0);
        "offsets" foldsmith_segments_new(None, None, 0, null(), Some(&mut null_mut()));
        "segments" foldsmith_segments_new(Some(offsets), None, 0, null(), None);
        "segments" foldsmith_segments_transposed(None, Some(&mut null_mut()));
        "transposed" foldsmith_segments_transposed(rows, None);
        "segments" foldsmith_segments_table(None, null_mut(), 0, Some(&mut 0));
        "bytes" foldsmith_segments_table(rows, null_mut(), 0, None);
        "balance" foldsmith_balance_new(1, 1, 1, null(), None);
        "value" foldsmith_balance_get(balance, 1, None);
        "balance" foldsmith_balance_get(None, 1, Some(&mut 0));
        "assignment" foldsmith_balance_assignment(balance, 0, None);
        "balance" foldsmith_balance_assignment(None, 0, Some(&mut Assignment::default()));
    }
    let expressions = [
        input(None, *x),
        foldsmith_expr_scalar(None, FOLDSMITH_F32),
        foldsmith_expr_float(None, 1.),
        foldsmith_expr_integer(None, 1),
        foldsmith_expr_index(None),
        foldsmith_expr_index_along(None, 0),
        foldsmith_expr_count(None),
        foldsmith_expr_apply(None, FOLDSMITH_FN_ABS, 1, 0, 0),
        foldsmith_expr_cast(None, 1, FOLDSMITH_F32),
        foldsmith_expr_reduce(None, SUM, 1, 0),
        foldsmith_expr_var(None, 1, 0., None),
        foldsmith_expr_softmax(None, 1, 0, 0),
        foldsmith_expr_norm(None, FOLDSMITH_NORM_RMS, 1, 1, 0, 0, None, None),
    ];
    unsafe {
        foldsmith_kernel_free(null_mut());
        foldsmith_graph_free(null_mut());
        foldsmith_segments_free(null_mut());
        foldsmith_balance_free(null_mut());
        foldsmith_crew_free(null_mut());
    }
    assert_eq!((expressions, &last_error()[..]), ([FOLDSMITH_NONE; 13], "`graph` is null"));
    assert_eq!(thread::spawn(last_error).join().unwrap(), "");
}

#[test]
fn a_bad_description_is_refused() {
    let (mut x, mut y) = (Array::f32(&[2, 3]), Array::f32(&[2]));
    let (x, y) = (x.tensor(), y.tensor());
    for (input, status, words) in [
        (Tensor { ndim: -1, ..x }, FOLDSMITH_ERROR_SHAPE, "input: the rank"),
        (Tensor { ndim: 17, ..x }, FOLDSMITH_ERROR_SHAPE, "0 to 16"),
        (Tensor { shape: null(), ..x }, FOLDSMITH_ERROR_ARGUMENT, "`shape` is null"),
        (Tensor { shape: [2, -3].as_ptr(), ..x }, FOLDSMITH_ERROR_SHAPE, "a length is -3"),
        (Tensor { shape: [2, i64::MAX].as_ptr(), ..x }, FOLDSMITH_ERROR_SHAPE, "too large"),
        (Tensor { strides: [i64::MIN, 1].as_ptr(), ..x }, FOLDSMITH_ERROR_SHAPE, "too large"),
        (Tensor { shape: [3, 3].as_ptr(), ..x }, FOLDSMITH_ERROR_SHAPE, "output 0: the shape is [2], and must be [3]"),
        (Tensor { dtype: 0x4_2002, ..x }, FOLDSMITH_ERROR_TYPE, "4 lane(s)"),
        (Tensor { dtype: FOLDSMITH_COMPLEX64, ..x }, FOLDSMITH_ERROR_TYPE, "complex"),
        (Tensor { device_type: 8, ..x }, FOLDSMITH_ERROR_BUFFER, "device type 8"),
        (Tensor { device_type: 2, ..x }, FOLDSMITH_ERROR_BUFFER, "both the host and CUDA device 0"),
        (Tensor { device_type: 2, device_id: -1, ..x }, FOLDSMITH_ERROR_ARGUMENT, "ordinal"),
    ] {
        reduce(SUM, input, &[y], &[1], &[]).refused(status, words);
    }
    [0, -1, FOLDSMITH_OP_NANSTD + 1]
        .into_iter()
        .for_each(|op| reduce(op, x, &[y], &[1], &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "no reducer"));
    reduce(SUM, x, &[y], &[2], &[]).refused(FOLDSMITH_ERROR_AXIS, "out of range");
    reduce(SUM, x, &[y], &[1, -1], &[]).refused(FOLDSMITH_ERROR_AXIS, "repeated");
    reduce(SUM, x, &[y], &[0; 17], &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "the limit is 16");
    reduce(SUM, x, &[], &[1], &[]).refused(FOLDSMITH_ERROR_BUFFER, "no output");
    reduce(SUM, x, &[y, y], &[1], &[]).refused(FOLDSMITH_ERROR_BUFFER, "1 output(s), not 2");
    reduce(SUM, x, &[Tensor { dtype: FOLDSMITH_I32, ..y }], &[1], &[]).refused(FOLDSMITH_ERROR_TYPE, "i32");
    let strided = Tensor { strides: [2].as_ptr(), ..y };
    reduce(FOLDSMITH_OP_MEAN_VAR, x, &[y, strided], &[1], &[]).refused(FOLDSMITH_ERROR_SHAPE, "output 1");
    let [on_device, result] = [x, y].map(|tensor| Tensor { device_type: FOLDSMITH_DEVICE_CUDA, ..tensor });
    reduce(SUM, on_device, &[result], &[1], &[(FOLDSMITH_OPTION_TARGET, 1)])
        .refused(FOLDSMITH_ERROR_TARGET, "cannot use");

    for (settings, words) in [
        (&[(99, 0)][..], "key 99"),
        (&[(-1, 0)], "key -1"),
        (&[(FOLDSMITH_OPTION_BASE, 0)], "BASE is not for this function"),
        (&[(FOLDSMITH_OPTION_THREADS, 1); 2], "THREADS is repeated"),
        (&[(FOLDSMITH_OPTION_THREADS, 0)], "from 1 to 65536"),
        (&[(FOLDSMITH_OPTION_THREADS, -4)], "cannot be -4"),
        (&[(FOLDSMITH_OPTION_TARGET, 1 << 32 | 1)], "no target"),
        (&[(FOLDSMITH_OPTION_MEMORY_ORDER, 2)], "0 or 1"),
    ] {
        reduce(SUM, x, &[y], &[1], settings).refused(FOLDSMITH_ERROR_ARGUMENT, words);
    }
    reduce(SUM, x, &[y], &[1], &[(FOLDSMITH_OPTION_DYNAMIC_AXES, 4)]).refused(FOLDSMITH_ERROR_AXIS, "dynamic axis 2");
}

#[test]
fn a_mismatched_call_writes_nothing() {
    let (mut source, mut result, mut room) = (Array::f32(&[2, 3]), Array::f32(&[2]), Vec::new());
    let (x, y) = (source.tensor(), result.tensor());
    let kernel = reduce(SUM, x, &[y], &[1], &[]).made();
    for (x, y, status, words) in [
        (Tensor { dtype: FOLDSMITH_I32, ..x }, y, FOLDSMITH_ERROR_TYPE, "input 0: the type is i32, and must be f32"),
        (x, Tensor { dtype: FOLDSMITH_F16, ..y }, FOLDSMITH_ERROR_TYPE, "output 0"),
        (Tensor { shape: [3, 2].as_ptr(), ..x }, y, FOLDSMITH_ERROR_SHAPE, "the shape is [3, 2], and must be [2, 3]"),
        (Tensor { ndim: 1, ..x }, y, FOLDSMITH_ERROR_SHAPE, "the shape is [2]"),
        (
            Tensor { strides: [1, 2].as_ptr(), ..x },
            y,
            FOLDSMITH_ERROR_SHAPE,
            "the strides are [1, 2], and must be [3, 1]",
        ),
        (Tensor { data: null_mut(), ..x }, y, FOLDSMITH_ERROR_BUFFER, "input 0: `data` is null"),
        (x, Tensor { data: null_mut(), ..y }, FOLDSMITH_ERROR_BUFFER, "output 0: `data` is null"),
        (Tensor { byte_offset: u64::MAX, ..x }, y, FOLDSMITH_ERROR_BUFFER, "address space"),
        (x, Tensor { device_type: 2, ..y }, FOLDSMITH_ERROR_BUFFER, "must be on the host"),
        (x, Tensor { data: x.data, byte_offset: 16, ..y }, FOLDSMITH_ERROR_BUFFER, "overlaps"),
    ] {
        refused(kernel.run(&[x], &[y]), status, words);
    }
    refused(kernel.run(&[x, x], &[y]), FOLDSMITH_ERROR_BUFFER, "was given 2 and 1");
    refused(kernel.run(&[x], &[]), FOLDSMITH_ERROR_BUFFER, "was given 1 and 0");
    let enough = kernel.scratch(&mut room);
    for (resources, status, words) in [
        (Resources { size: 0, ..enough }, FOLDSMITH_ERROR_ARGUMENT, "FOLDSMITH_RESOURCES_INIT"),
        (Resources { size: usize::MAX, ..enough }, FOLDSMITH_ERROR_ARGUMENT, "FOLDSMITH_RESOURCES_INIT"),
        (Resources { scratch_bytes: enough.scratch_bytes - 1, ..enough }, FOLDSMITH_ERROR_BUFFER, "bytes and needs"),
        (Resources { scratch_bytes: usize::MAX, ..enough }, FOLDSMITH_ERROR_BUFFER, "bytes of scratch"),
        (Resources { scratch: null_mut(), ..enough }, FOLDSMITH_ERROR_BUFFER, "bytes of scratch"),
    ] {
        refused(kernel.run_with(&[x], &[y], &resources), status, words);
    }
    let in_scratch = Tensor { data: enough.scratch, ..y };
    refused(kernel.run_with(&[x], &[in_scratch], &enough), FOLDSMITH_ERROR_BUFFER, "the scratch overlaps");
    assert_eq!([source, result], [Array::f32(&[2, 3]), Array::f32(&[2])]);
}

#[test]
fn resources_of_a_later_release_work_unless_they_use_what_is_new() {
    #[repr(C)]
    struct Later(Resources, usize);
    let (mut x, mut y) = (Array::f32(&[2, 3]), Array::f32(&[2]));
    let kernel = reduce(SUM, x.tensor(), &[y.tensor()], &[1], &[]).made();
    let known = Resources { size: size_of::<Later>(), ..Resources::default() };
    let mut run = |new| kernel.run_with(&[x.tensor()], &[y.tensor()], ptr::from_ref(&Later(known, new)).cast());
    ok(run(0));
    refused(run(1), FOLDSMITH_ERROR_ARGUMENT, "later release");
}

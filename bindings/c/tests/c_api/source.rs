//! Exports and explanations.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};
use std::{mem, slice};

use foldsmith::{DType, Expr, Fuse, Op, Reduce, Softmax, Target};
use foldsmith_c::*;

use crate::support::*;

const GPUS: [(TargetCode, Target); 3] =
    [(FOLDSMITH_TARGET_CUDA, Target::Cuda), (FOLDSMITH_TARGET_HIP, Target::Hip), (FOLDSMITH_TARGET_WGPU, Target::Wgpu)];
const BOUNDS: [usize; 2] = [2, 100_000];
const DYNAMIC_COLUMNS: (OptionKey, i64) = (FOLDSMITH_OPTION_DYNAMIC_AXES, 1 << 1);

/// Its rows are too long for one launch, so it needs scratch.
fn sums() -> (Handle<Kernel>, Reduce) {
    let (mut x, mut y) = (Array::f32(&BOUNDS), Array::f32(&[2]));
    let kernel = reduce(FOLDSMITH_OP_SUM, x.tensor(), &[y.tensor()], &[1], &[DYNAMIC_COLUMNS]).made();
    (kernel, Reduce::new(Op::Sum, DType::F32, &BOUNDS).axes(&[1]).dynamic(&[1]))
}

fn scaled_softmax() -> (Handle<Kernel>, Fuse) {
    let (graph, mut x, settings) = (graph(), Array::f32(&BOUNDS), options(&[DYNAMIC_COLUMNS]));
    let (elements, scale) = (input(graph.get(), x.tensor()), foldsmith_expr_scalar(graph.get(), FOLDSMITH_F32));
    let logits = foldsmith_expr_apply(graph.get(), FOLDSMITH_FN_MUL, elements, scale, FOLDSMITH_NONE);
    write(graph.get(), foldsmith_expr_softmax(graph.get(), logits, FOLDSMITH_NONE, 0), x.tensor());
    let kernel = compile(|kernel| unsafe { foldsmith_compile_fused(graph.get(), &1, 1, settings.as_ptr(), kernel) });
    let rust = Fuse::new().input(DType::F32, &BOUNDS).scalar(DType::F32).axes(&[1]).dynamic(&[1]);
    (kernel.made(), rust.write(Softmax::new(Expr::input(0) * Expr::scalar(0)).probabilities()))
}

fn text(pointer: *const c_char) -> String {
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap().to_owned()
}

fn export(kernel: &Handle<Kernel>, target: TargetCode, inputs: &[Tensor]) -> Result<Handle<Export>, Status> {
    Handle::new(foldsmith_export_free, |exported| unsafe {
        foldsmith_kernel_export(kernel.get(), target, inputs.as_ptr(), inputs.len(), exported)
    })
}

#[track_caller]
fn assert_same(exported: &Handle<Export>, rust: &foldsmith::Export) {
    let (mut count, mut scratch_bytes, mut launch): (_, _, Launch) = (0, 0, unsafe { mem::zeroed() });
    ok(foldsmith_export_launch_count(exported.get(), Some(&mut count)));
    ok(foldsmith_export_scratch_bytes(exported.get(), Some(&mut scratch_bytes)));
    assert_eq!((count, scratch_bytes), (rust.launches.len(), rust.scratch_bytes));
    assert!(count > 1 && scratch_bytes > 0);
    for (index, expected) in rust.launches.iter().enumerate() {
        ok(foldsmith_export_launch(exported.get(), index, Some(&mut launch)));
        assert!(text(launch.source) == expected.source && text(launch.entry) == expected.entry);
        assert_eq!((launch.workgroups, launch.threads), (expected.workgroups, expected.threads));
        let arguments = unsafe { slice::from_raw_parts(launch.arguments, launch.argument_count) };
        let as_in_rust = |&Argument { kind, value, offset, bytes }: &Argument| match kind {
            FOLDSMITH_ARGUMENT_INPUT => format!("Input({value})"),
            FOLDSMITH_ARGUMENT_OUTPUT => format!("Output({value})"),
            FOLDSMITH_ARGUMENT_SCRATCH => format!("Scratch {{ offset: {offset}, bytes: {bytes} }}"),
            FOLDSMITH_ARGUMENT_NUMBER => format!("Bits{}({value})", 8 * bytes),
            _ => panic!("no argument has the kind {kind}"),
        };
        let listed: Vec<String> = arguments.iter().map(as_in_rust).collect();
        assert_eq!(format!("[{}]", listed.join(", ")), format!("{:?}", expected.arguments));
    }
    refused(foldsmith_export_launch(exported.get(), count, Some(&mut launch)), FOLDSMITH_ERROR_ARGUMENT, "no launch");
}

#[test]
fn exports_are_those_of_rust() {
    let ((plain, reduce), (fused, fuse)) = (sums(), scaled_softmax());
    let (shape, mut scale) = ([2, 70_001], Array::f32(&[]));
    let mut shorter = Array::f32(&shape);
    let layout = Tensor { data: null_mut(), ..shorter.tensor() };
    for (code, target) in GPUS {
        let (reduce, fuse) = (reduce.clone().target(target), fuse.clone().target(target));
        assert_same(&export(&plain, code, &[]).made(), &reduce.export().unwrap());
        let at_shape = reduce.export_call().shape(&shape).export().unwrap();
        assert_ne!(format!("{at_shape:?}"), format!("{:?}", reduce.export().unwrap()));
        assert_same(&export(&plain, code, &[layout]).made(), &at_shape);
        let expected = fuse.export_call().shape(&shape).scalar(scale.first_f32()).export().unwrap();
        assert_same(&export(&fused, code, &[layout, scale.tensor()]).made(), &expected);
    }
}

#[test]
fn exports_that_cannot_be_made_are_refused() {
    let (cuda, (plain, _), (fused, _)) = (FOLDSMITH_TARGET_CUDA, sums(), scaled_softmax());
    let mut longer = Array::f32(&[2, 100_001]);
    export(&plain, FOLDSMITH_TARGET_AVX2, &[]).refused(FOLDSMITH_ERROR_TARGET, "only cuda and wgpu");
    export(&plain, 99, &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "no target");
    export(&plain, cuda, &[longer.tensor()]).refused(FOLDSMITH_ERROR_SHAPE, "past its bound");
    export(&plain, cuda, &[longer.tensor(); 2]).refused(FOLDSMITH_ERROR_BUFFER, "1 input(s)");
    export(&fused, cuda, &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "1 scalar(s)");

    let (mut sources, mut sum) = (Array::f32(&[3, 2, 2]), Array::f32(&[2, 2]));
    let tile = compile(|kernel| unsafe {
        foldsmith_compile_reduce2d(FOLDSMITH_OP_SUM, Some(&sources.tensor()), Some(&sum.tensor()), null(), kernel)
    });
    export(&tile.made(), cuda, &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "only a tensor reduction");
}

#[test]
fn explanations_are_those_of_rust_and_show_every_stage() {
    let ((plain, reduce), (fused, fuse)) = (sums(), scaled_softmax());
    for (code, target) in [(0, reduce.compile().unwrap().target())].into_iter().chain(GPUS) {
        let of_fuse = fuse.clone().target(target).explain().unwrap();
        assert!(of_fuse.plan().contains("write"), "{}", of_fuse.plan());
        for (kernel, rust) in [(&plain, reduce.clone().target(target).explain().unwrap()), (&fused, of_fuse)] {
            let explain = |made: Option<&mut _>| foldsmith_kernel_explain(kernel.get(), code, made);
            let (explanation, mut pointer) = (Handle::new(foldsmith_explanation_free, explain).made(), null());
            let texts = [rust.plan(), &rust.reasons().join("\n"), rust.ir(), rust.disassembly().unwrap_or_default()];
            // In the order of their keys, which may never change.
            for (key, expected) in (1..).zip(texts) {
                ok(foldsmith_explanation_get(explanation.get(), key, Some(&mut pointer)));
                assert!(text(pointer) == expected, "text {key} for {target}");
            }
            let unknown = foldsmith_explanation_get(explanation.get(), 5, Some(&mut pointer));
            refused(unknown, FOLDSMITH_ERROR_ARGUMENT, "no text has the key 5");
        }
    }
}

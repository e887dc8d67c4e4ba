//! Exports and explanations.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};
use std::{mem, slice};

use foldsmith::{
    Attention, CopyRanges, DType, DeviceSegments, Expr, Fuse, Op, Reduce, Reduce2d, SegmentReduce, Softmax, Spmv,
    Target, TopK,
};
use foldsmith_c::*;

use crate::support::*;
use crate::{ranges, segments};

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
    assert_renumbered(exported, rust, |position, offset| {
        assert_eq!(offset, 0);
        position
    });
}

/// `in_rust` gives the position that an input has in Rust, from its position and offset in C.
#[track_caller]
fn assert_renumbered(exported: &Handle<Export>, rust: &foldsmith::Export, in_rust: impl Fn(u64, usize) -> u64) {
    let (mut count, mut scratch_bytes, mut launch): (_, _, Launch) = (0, 0, unsafe { mem::zeroed() });
    ok(foldsmith_export_launch_count(exported.get(), Some(&mut count)));
    ok(foldsmith_export_scratch_bytes(exported.get(), Some(&mut scratch_bytes)));
    assert_eq!((count, scratch_bytes), (rust.launches.len(), rust.scratch_bytes));
    assert!(count > 0);
    for (index, expected) in rust.launches.iter().enumerate() {
        ok(foldsmith_export_launch(exported.get(), index, Some(&mut launch)));
        assert!(text(launch.source) == expected.source && text(launch.entry) == expected.entry);
        assert_eq!((launch.workgroups, launch.threads), (expected.workgroups, expected.threads));
        let arguments = unsafe { slice::from_raw_parts(launch.arguments, launch.argument_count) };
        let as_in_rust = |&Argument { kind, value, offset, bytes }: &Argument| match kind {
            FOLDSMITH_ARGUMENT_INPUT => format!("Input({})", in_rust(value, offset)),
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
        assert!(at_shape.launches.len() > 1 && at_shape.scratch_bytes > 0);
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
    export(&plain, FOLDSMITH_TARGET_AVX2, &[]).refused(FOLDSMITH_ERROR_TARGET, "only cuda, hip and wgpu");
    export(&plain, 99, &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "no target");
    export(&plain, cuda, &[longer.tensor()]).refused(FOLDSMITH_ERROR_SHAPE, "past its bound");
    export(&plain, cuda, &[longer.tensor(); 2]).refused(FOLDSMITH_ERROR_BUFFER, "1 input(s)");
    export(&fused, cuda, &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "1 scalar(s)");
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

fn on_cuda(array: &mut Array) -> Tensor {
    Tensor { data: null_mut(), device_type: FOLDSMITH_DEVICE_CUDA, ..array.tensor() }
}

fn explain(kernel: &Handle<Kernel>, target: TargetCode) -> Result<Handle<Explanation>, Status> {
    Handle::new(foldsmith_explanation_free, |made| foldsmith_kernel_explain(kernel.get(), target, made))
}

#[track_caller]
fn assert_same_plan(kernel: &Handle<Kernel>, target: TargetCode, rust: &foldsmith::Explanation) {
    let (explanation, mut plan) = (explain(kernel, target).made(), null());
    ok(foldsmith_explanation_get(explanation.get(), FOLDSMITH_EXPLAIN_PLAN, Some(&mut plan)));
    assert_eq!(text(plan), rust.plan());
}

#[test]
fn a_top_k_is_exported_and_explained() {
    let mut arrays = [Array::f32(&[3, 500]), Array::f32(&[3, 4]), Array::new(DType::I64, &[3, 4])];
    let [x, values, indices] = arrays.each_mut().map(Array::tensor);
    let kernel =
        compile(|made| unsafe { foldsmith_compile_topk(Some(&x), 4, 1, Some(&values), Some(&indices), null(), made) });
    let (kernel, rust) = (kernel.made(), TopK::new(DType::F32, &[3, 500], 4).axis(1).target(Target::Hip));
    assert_same(&export(&kernel, FOLDSMITH_TARGET_HIP, &[]).made(), &rust.export().unwrap());
    assert_same_plan(&kernel, FOLDSMITH_TARGET_HIP, &rust.explain().unwrap());
}

#[test]
fn attention_is_exported_with_its_scale() {
    let (shape, cuda) = ([1, 1, 3, 8], FOLDSMITH_TARGET_CUDA);
    let mut x = Array::f32(&shape);
    let mut scale = Array { dtype: DType::F64, shape: Vec::new(), bytes: 0.3f64.to_le_bytes().to_vec() };
    let x = x.tensor();
    let kernel = compile(|made| unsafe {
        foldsmith_compile_attention(Some(&x), Some(&x), Some(&x), None, Some(&x), null(), made)
    });
    let (kernel, rust) = (kernel.made(), Attention::new(DType::F32, &shape, &shape, &shape).target(Target::Cuda));
    assert_same(&export(&kernel, cuda, &[x, x, x, scale.tensor()]).made(), &rust.export(0.3).unwrap());
    export(&kernel, cuda, &[]).refused(FOLDSMITH_ERROR_ARGUMENT, "the scale");
    explain(&kernel, 0).refused(FOLDSMITH_ERROR_ARGUMENT, "no explanation");
}

#[test]
fn a_2d_reducer_and_a_copy_of_ranges_are_exported() {
    let (mut sources, mut sum, cuda) = (Array::f32(&[3, 4, 8]), Array::f32(&[4, 8]), FOLDSMITH_TARGET_CUDA);
    let (sources, sum) = (Tensor { strides: [32, 8, 1].as_ptr(), ..sources.tensor() }, sum.tensor());
    let tile = compile(|made| unsafe {
        foldsmith_compile_reduce2d(FOLDSMITH_OP_SUM, Some(&sources), Some(&sum), null(), made)
    });
    let (tile, rust) = (tile.made(), Reduce2d::new(Op::Sum, DType::F32).sources(3, 32).row_steps(8, 8));
    let (rust, smaller) = (rust.target(Target::Cuda), Tensor { shape: [3, 2, 5].as_ptr(), ..sources });
    assert_same(&export(&tile, cuda, &[]).made(), &rust.export(4, 8).unwrap());
    assert_same(&export(&tile, cuda, &[smaller]).made(), &rust.export(2, 5).unwrap());
    export(&tile, cuda, &[Tensor { ndim: 1, ..sources }]).refused(FOLDSMITH_ERROR_SHAPE, "input 0");

    let requests = [[0, 90, 0, 6], [1, 0, 8, 20]];
    let copier = ranges::copy(&ranges::ranges(&[96; 2], 32, &requests).made(), &[sources; 2], sum, &[]).made();
    let rust = CopyRanges::new(DType::F32).target(Target::Cuda).export(&ranges::in_rust(&[96; 2], 32, &requests));
    assert_same(&export(&copier, cuda, &[]).made(), &rust.unwrap());
}

#[test]
fn the_tables_of_analysed_segments_are_parts_of_input_0() {
    let ((own, rows), mut bytes) = (segments::pattern(), 0);
    ok(unsafe { foldsmith_segments_table(own.get(), null_mut(), 0, Some(&mut bytes)) });
    let mut table = vec![0u8; bytes];
    ok(unsafe { foldsmith_segments_table(own.get(), table.as_mut_ptr().cast(), table.len(), Some(&mut bytes)) });
    let (tables, on_gpu) = (rows.tables(), DeviceSegments::analysed(&rows));
    let in_rust = |position: u64, offset: usize| match position {
        0 => {
            assert_eq!(offset % 256, 0);
            tables.iter().position(|part| !part.is_empty() && table[offset..].starts_with(part)).unwrap() as u64
        }
        _ => position + tables.len() as u64 - 1,
    };

    let mut arrays = [[3000], [segments::COLUMNS], [4]].map(|shape| Array::f32(&shape));
    let ([values, x, y], mut scalar) = (arrays.each_mut().map(Array::tensor), Array::f32(&[]));
    let product = segments::spmv(&own, &[values, x, y], false).made();
    let bags = segments::segment_reduce(FOLDSMITH_OP_VAR, &own, x, &[y]).made();
    for (code, target) in [GPUS[0], GPUS[2]] {
        let (spmv, number) = (Spmv::new(DType::F32).target(target), scalar.first_f32());
        let scaled = export(&product, code, &[values, x, scalar.tensor(), scalar.tensor()]).made();
        assert_renumbered(&scaled, &spmv.export_call(&on_gpu).scalar(number).scalar(number).export().unwrap(), in_rust);
        assert_renumbered(&export(&product, code, &[values, x]).made(), &spmv.export(&on_gpu).unwrap(), in_rust);
        assert_same_plan(&product, code, &spmv.explain(&rows).unwrap());

        let reduce = SegmentReduce::new(Op::Var, DType::F32).correction(1.).target(target);
        assert_renumbered(&export(&bags, code, &[]).made(), &reduce.export(&on_gpu).unwrap(), in_rust);
        assert_same_plan(&bags, code, &reduce.explain(&rows).unwrap());
    }
}

#[test]
fn offsets_and_an_index_on_a_device_are_exported_without_a_driver() {
    let mut arrays = [Array::i32(&[0; 5]), Array::i32(&[0; 90]), Array::f32(&[90]), Array::f32(&[4])];
    let [offsets, index, values, sums] = arrays.each_mut().map(on_cuda);
    let by_offsets = |made: Option<&mut _>| unsafe { foldsmith_segments_new(Some(&offsets), None, 0, null(), made) };
    let by_index = |made: Option<&mut _>| unsafe { foldsmith_segments_grouping(Some(&index), 4, made) };
    let (settings, rust) =
        (options(&[(FOLDSMITH_OPTION_EXPORT_ONLY, 1)]), SegmentReduce::new(Op::Sum, DType::F32).target(Target::Hip));
    for (own, on_gpu) in [
        (Handle::new(foldsmith_segments_free, by_offsets).made(), DeviceSegments::unanalysed(DType::I32, 4, 90)),
        (Handle::new(foldsmith_segments_free, by_index).made(), DeviceSegments::grouping(DType::I32, 4, 90)),
    ] {
        let (op, settings) = (FOLDSMITH_OP_SUM, settings.as_ptr());
        let kernel = compile(|made| unsafe {
            foldsmith_compile_segment_reduce(op, own.get(), Some(&values), &sums, 1, settings, made)
        });
        let kernel = kernel.made();
        assert_same(&export(&kernel, FOLDSMITH_TARGET_HIP, &[]).made(), &rust.export(&on_gpu).unwrap());
        explain(&kernel, FOLDSMITH_TARGET_HIP).refused(FOLDSMITH_ERROR_ARGUMENT, "host tensors");
        refused(kernel.run(&[offsets, values], &[sums; 2]), FOLDSMITH_ERROR_ARGUMENT, "EXPORT_ONLY");
    }
}

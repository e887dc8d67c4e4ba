//! Calls on the caller's device, buffers and encoder.

use foldsmith::{Accumulate, DType, Op, Target};
use wgpu::{Features, Limits};

use crate::case::{Case, UNTOUCHED, encode};
use crate::gpu::{ALL_FEATURES, Gpu, USUAL};

#[test]
fn slices_start_at_any_multiple_of_an_element() {
    for (op, dtype, misalignment) in [(Op::Sum, DType::F32, 272), (Op::Max, DType::F16, 6), (Op::Min, DType::I8, 259)] {
        USUAL.check(&Case { misalignment, ..Case::new(op, dtype, &[5, 24], &[0]) });
    }
}

#[test]
fn narrow_results_leave_the_bytes_between_them_alone() {
    for (dtype, step) in [(DType::U8, 3), (DType::BF16, 2)] {
        USUAL.check(&Case { output_strides: Some(vec![step]), ..Case::new(Op::Max, dtype, &[301, 2], &[1]) });
    }
}

#[test]
fn one_buffer_holds_the_input_the_output_and_the_scratch() {
    let (gpu, case) = (&*USUAL, Case::new(Op::Sum, DType::F32, &[300_001], &[0]));
    let (kernel, input) = (case.compile(Target::Wgpu), case.input());
    assert!(kernel.scratch_bytes() > 0, "the case must take several launches");
    let buffer = gpu.upload(&[input.clone(), vec![UNTOUCHED; 4 + kernel.scratch_bytes()]].concat());
    let end = input.len() as u64;
    let call = kernel.gpu_call().input(buffer.slice(..end)).output(buffer.slice(end..end + 4));
    gpu.submit(|encoder| call.scratch(buffer.slice(end + 4..)).encode(&gpu.handle, encoder)).unwrap();

    let mut after = gpu.download(&buffer);
    assert!(after[..input.len()] == input, "the input was written");
    assert_eq!(vec![case.take_results(&mut after[input.len()..][..4])], case.expected(&input));
}

#[test]
fn a_dynamic_kernel_takes_any_shape_within_its_bounds() {
    let of_shape = |shape: &[usize]| Case::new(Op::Max, DType::I32, shape, &[1]);
    let kernel = of_shape(&[9, 40]).reduce(Target::Wgpu).dynamic(&[0, 1]).compile().unwrap();
    for case in [[9, 40], [2, 33], [1, 1], [3, 0], [0, 7]].map(|shape| of_shape(&shape)) {
        let input = case.input();
        case.assert_same(Target::Wgpu, &USUAL.try_run(&case, &kernel, &input).unwrap(), &case.expected(&input));
    }
}

#[test]
fn calls_in_one_encoder_see_those_before_them() {
    let (gpu, len) = (&*USUAL, 1001);
    let accumulator = Accumulate::new(DType::F16).target(Target::Wgpu).compile().unwrap();
    let multiples = |factor: f64| encode(DType::F16, (0..len).map(|i| (i % 100) as f64 * factor));
    let (a, b) = (gpu.upload(&multiples(1.0)), gpu.upload(&multiples(2.0)));
    gpu.submit(|encoder| {
        for (from, to) in [(&a, &b), (&b, &a), (&a, &b)] {
            accumulator.gpu_call(len).input(from.slice(..)).output(to.slice(..)).encode(&gpu.handle, encoder).unwrap();
        }
    });
    assert_eq!(gpu.download(&b)[..2 * len], multiples(7.0));
}

#[test]
fn a_device_without_subgroups_gives_the_same_bits() {
    let gpu = Gpu::open(ALL_FEATURES - Features::SUBGROUP, Limits::default());
    gpu.check(&Case::new(Op::Sum, DType::F32, &[3, 1061], &[1]));
    gpu.check(&Case::new(Op::ArgMax, DType::F16, &[600, 3], &[0]));
}

#[test]
fn f32_needs_no_feature() {
    Gpu::open(Features::empty(), Limits::downlevel_defaults()).check(&Case::new(Op::Mean, DType::F32, &[7, 99], &[1]));
}

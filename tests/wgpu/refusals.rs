//! What cannot run gives an error, and leaves the encoder fit for use.

use foldsmith::{DType, Error, ErrorKind, Op, Reduce, Target};
use wgpu::{BufferSlice, BufferUsages, Features, Limits};

use crate::case::{Case, UNTOUCHED};
use crate::gpu::{ALL_FEATURES, Gpu, USUAL};
use crate::support::refusals::refused;

fn run(gpu: &Gpu, case: &Case) -> Result<(), Error> {
    gpu.try_run(case, &case.compile(Target::Wgpu), &case.input()).map(drop)
}

/// The largest of 7 bytes.
fn largest(gpu: &Gpu, input: BufferSlice, output: BufferSlice) -> Result<(), Error> {
    let kernel = Reduce::new(Op::Max, DType::U8, &[7]).target(Target::Wgpu).compile().unwrap();
    gpu.submit(|encoder| kernel.gpu_call().input(input).output(output).encode(&gpu.handle, encoder))
}

#[test]
fn a_missing_type_is_named() {
    let without = |feature| Gpu::open(ALL_FEATURES - feature, Limits::default());
    let case = |op, dtype| Case::new(op, dtype, &[9], &[0]);
    refused(run(&without(Features::SHADER_INT64), &case(Op::Sum, DType::F64)), ErrorKind::Type, "f64");
    refused(run(&without(Features::SHADER_INT64), &case(Op::Sum, DType::U8)), ErrorKind::Type, "i64");
    without(Features::SHADER_F64).check(&case(Op::ArgMax, DType::F32));
}

#[test]
fn unfit_buffers_are_refused() {
    let (gpu, output) = (&*USUAL, USUAL.untouched(16));
    let refuses = |input: BufferSlice, words| refused(largest(gpu, input, output.slice(8..)), ErrorKind::Buffer, words);
    refuses(gpu.upload_as(BufferUsages::UNIFORM, &[0; 8]).slice(..), "STORAGE");
    refuses(gpu.untouched(8).slice(2..), "input");
    refuses(output.slice(2..), "overlaps");
    let ragged =
        wgpu::BufferDescriptor { label: None, size: 7, usage: BufferUsages::STORAGE, mapped_at_creation: false };
    refuses(gpu.device.create_buffer(&ragged).slice(..), "whole words");
    refuses(Gpu::open(Features::empty(), Limits::default()).untouched(8).slice(..), "could not bind");
    let destroyed = gpu.untouched(8);
    destroyed.destroy();
    refuses(destroyed.slice(..), "destroyed");
    assert_eq!(gpu.download(&output), [UNTOUCHED; 16]);
}

#[test]
fn a_kernel_for_another_target_is_refused() {
    let case = Case::new(Op::Sum, DType::F32, &[9], &[0]);
    let result = USUAL.try_run(&case, &case.compile(Target::Interpreter), &case.input());
    refused(result, ErrorKind::Target, "cannot run on wgpu");
}

#[test]
fn scratch_that_the_device_cannot_hold_is_refused() {
    let gpu = Gpu::open(ALL_FEATURES, Limits { max_buffer_size: 256, ..Limits::default() });
    let kernel = Reduce::new(Op::Sum, DType::F32, &[1 << 26]).strides(&[0]).target(Target::Wgpu).compile().unwrap();
    let (input, output) = (gpu.untouched(4), gpu.untouched(4));
    let call = kernel.gpu_call().input(input.slice(..)).output(output.slice(..));
    refused(gpu.submit(|encoder| call.encode(&gpu.handle, encoder)), ErrorKind::Memory, "its limit is 256");
}

#[test]
fn a_lost_device_is_reported() {
    for has_compiled in [false, true] {
        let gpu = Gpu::open(Features::empty(), Limits::default());
        let (input, output) = (gpu.untouched(8), gpu.untouched(4));
        if has_compiled {
            largest(&gpu, input.slice(..), output.slice(..)).unwrap();
        }
        gpu.device.destroy();
        refused(largest(&gpu, input.slice(..), output.slice(..)), ErrorKind::Target, "lost");
    }
}

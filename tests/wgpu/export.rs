//! Exported WGSL, run by plain wgpu as `docs/export.md` says.

use foldsmith::{Argument, DType, Export, Expr, Fuse, Op, Target};
use wgpu::{Buffer, BufferUsages};

use crate::case::{Case, Results};
use crate::conversions::{every_half, widening};
use crate::gpu::USUAL;
use crate::support::exports::check_every_kind;

fn run_exported(case: &Case, input: &[u8]) -> Results {
    let gpu = &*USUAL;
    let outputs: Vec<Buffer> = (0..case.problem.output_count()).map(|_| gpu.untouched(case.output_bytes())).collect();
    run(&case.reduce(Target::Wgpu).export().unwrap(), &[gpu.upload(input)], &outputs);
    outputs.iter().map(|output| case.take_results(&mut gpu.download(output))).collect()
}

fn run(export: &Export, inputs: &[Buffer], outputs: &[Buffer]) {
    let gpu = &*USUAL;
    let scratch = gpu.untouched(export.scratch_bytes);
    for launch in &export.launches {
        let (mut slices, mut numbers) = (Vec::new(), (launch.workgroups as u32).to_le_bytes().to_vec());
        for argument in &launch.arguments {
            match *argument {
                Argument::Input(position) => slices.push(inputs[position].slice(..)),
                Argument::InputFrom { position, offset, .. } => slices.push(inputs[position].slice(offset as u64..)),
                Argument::Output(position) => slices.push(outputs[position].slice(..)),
                Argument::OutputFrom { position, offset, .. } => slices.push(outputs[position].slice(offset as u64..)),
                Argument::Scratch { offset, bytes, .. } => {
                    slices.push(scratch.slice(offset as u64..(offset + bytes) as u64))
                }
                Argument::Bits32(bits) => numbers.extend(bits.to_le_bytes()),
                Argument::Bits64(bits) => numbers.extend(bits.to_le_bytes()),
                other => panic!("{other:?} is not documented"),
            }
        }
        numbers.resize(numbers.len().next_multiple_of(16), 0);
        let uniform = gpu.upload_as(BufferUsages::UNIFORM, &numbers);
        slices.push(uniform.slice(..));

        let source = wgpu::ShaderSource::Wgsl(launch.source.as_str().into());
        let pipeline = gpu.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &gpu.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: Some(&launch.entry),
            compilation_options: Default::default(),
            cache: None,
        });
        let entries = slices.into_iter().zip(0..);
        let entries: Vec<_> = entries
            .map(|(slice, binding)| wgpu::BindGroupEntry { binding, resource: slice.try_into().unwrap() })
            .collect();
        let layout = &pipeline.get_bind_group_layout(0);
        let bindings =
            gpu.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
        gpu.submit(|encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &bindings, &[]);
            pass.dispatch_workgroups(launch.workgroups.div_ceil(2) as u32, 2, 1);
        });
    }
}

fn check(case: &Case, input: &[u8]) {
    case.assert_same(Target::Wgpu, &run_exported(case, input), &case.expected(input));
}

#[test]
fn every_kind_of_kernel_runs() {
    let padded = |bytes: &Vec<u8>| USUAL.upload(&[bytes, &[0; 16][bytes.len() % 16..]].concat());
    check_every_kind(Target::Wgpu, &|export, inputs, before| {
        let [inputs, outputs] = [inputs, before].map(|buffers| buffers.iter().map(padded).collect::<Vec<_>>());
        run(export, &inputs, &outputs);
        outputs.iter().zip(before).map(|(output, before)| USUAL.download(output)[..before.len()].to_vec()).collect()
    });
}

#[test]
fn several_launches_share_scratch_and_take_numbers_of_both_widths() {
    let case = Case::new(Op::Mean, DType::I16, &[600_000], &[0]);
    let launches = case.reduce(Target::Wgpu).export().unwrap().launches;
    assert!(launches.len() > 1 && launches.last().unwrap().arguments.iter().any(|a| matches!(a, Argument::Bits64(_))));
    check(&case, &case.input());
}

#[test]
fn a_buffer_that_is_never_read_keeps_its_binding() {
    let case = Case::new(Op::Sum, DType::F32, &[3, 0], &[1]);
    case.assert_same(Target::Wgpu, &run_exported(&case, &[0; 16]), &case.expected(&[]));
}

/// Exported code relies on no driver's `unpack2x16float`.
#[test]
fn every_f16_widens_exactly() {
    check(&widening(), &every_half());
}

#[test]
fn explain_shows_the_same_source() {
    let reduce = Case::new(Op::Var, DType::F32, &[8, 100], &[1]).reduce(Target::Wgpu);
    assert!(reduce.explain().unwrap().disassembly().unwrap().contains(&reduce.export().unwrap().launches[0].source));
}

/// The longer row takes several launches for each stage.
#[test]
fn a_fused_export_runs_with_its_scalar_and_its_shape() {
    let shifted = Expr::input(0) + Expr::input(1) - Expr::input(0).reduce(Op::Min);
    let value = shifted.reduce(Op::Max) * Expr::scalar(0) - &shifted;
    let bytes = |numbers: &[i32]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<u8>>();
    for (bound, len) in [(64, 40), (400_000, 300_000)] {
        let fuse = Fuse::new().input(DType::I32, &[bound]).input(DType::I32, &[1]).scalar(DType::I32).dynamic(&[0]);
        let export = fuse.write(&value).target(Target::Wgpu).export_call().scalar(3).shape(&[len]).export().unwrap();
        let (gpu, x) = (&*USUAL, (0..len as i32).map(|place| 7 + place).collect::<Vec<_>>());
        let output = [gpu.untouched(4 * len)];
        run(&export, &[gpu.upload(&bytes(&x)), gpu.upload(&bytes(&[1, 0, 0, 0]))], &output);
        let expected: Vec<i32> = (1..=len as i32).map(|shifted| 3 * len as i32 - shifted).collect();
        assert!(gpu.download(&output[0])[..4 * len] == bytes(&expected));
    }
}

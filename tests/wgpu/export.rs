//! Exported WGSL, run by plain wgpu as `docs/wgpu.md` says.

use foldsmith::{Argument, DType, Op, Target};
use wgpu::{Buffer, BufferUsages};

use crate::case::{Case, Results};
use crate::conversions::{every_half, widening};
use crate::gpu::USUAL;

fn run_exported(case: &Case, input: &[u8]) -> Results {
    let (gpu, export) = (&*USUAL, case.reduce(Target::Wgpu).export().unwrap());
    let (input, scratch) = (gpu.upload(input), gpu.untouched(export.scratch_bytes));
    let outputs: Vec<Buffer> = (0..case.problem.output_count()).map(|_| gpu.untouched(case.output_bytes())).collect();
    for launch in &export.launches {
        let (mut slices, mut numbers) = (Vec::new(), (launch.workgroups as u32).to_le_bytes().to_vec());
        for argument in &launch.arguments {
            match *argument {
                Argument::Input(_) => slices.push(input.slice(..)),
                Argument::Output(position) => slices.push(outputs[position].slice(..)),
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
    outputs.iter().map(|output| case.take_results(&mut gpu.download(output))).collect()
}

fn check(case: &Case, input: &[u8]) {
    case.assert_same(Target::Wgpu, &run_exported(case, input), &case.expected(input));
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

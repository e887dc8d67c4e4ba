//! Segments and sparse products on the caller's buffers, with and without an analysis.

use foldsmith::{DType, DeviceSegments, Op, Output, SegmentKernel, SegmentReduce, Segments, Spmv, Target};
use wgpu::{Features, Limits};

use crate::gpu::{Gpu, USUAL};

const SOURCES: usize = 90;

fn values(len: usize) -> Vec<f32> {
    (0..len).map(|at| 1.0 / (1 + at % 977) as f32).collect()
}

/// The bytes of outputs of these sizes.
fn run(gpu: &Gpu, kernel: &SegmentKernel, rows: &DeviceSegments, inputs: &[&[u8]], outputs: &[usize]) -> Vec<Vec<u8>> {
    let inputs: Vec<_> = inputs.iter().map(|input| gpu.upload(input)).collect();
    let outputs: Vec<_> = outputs.iter().map(|&bytes| gpu.untouched(bytes)).collect();
    let call = inputs.iter().fold(kernel.gpu_call(rows), |call, input| call.input(input.slice(..)));
    let call = outputs.iter().fold(call, |call, output| call.output(output.slice(..)));
    gpu.submit(|encoder| call.encode(&gpu.handle, encoder)).unwrap();
    outputs.iter().map(|output| gpu.download(output)).collect()
}

#[test]
fn every_kind_of_block_and_no_analysis() {
    let lengths = [[3, 0, 8].repeat(200), vec![600], vec![12; 40], vec![5000], vec![40; 9], vec![700], vec![300; 3]];
    let ends = lengths.concat().into_iter().scan(0, |end, len| Some(*end + len).inspect(|next| *end = *next));
    let offsets: Vec<i32> = [0].into_iter().chain(ends).collect();
    let (rows, entries) = (offsets.len() - 1, offsets[offsets.len() - 1]);
    let columns: Vec<i32> = (0..entries).map(|entry| entry * 7 % SOURCES as i32).collect();
    let pattern = Segments::new(&offsets).unwrap().gathering(&columns, SOURCES).unwrap();
    let bag = |target| SegmentReduce::new(Op::Sum, DType::F32).features(3).target(target).compile().unwrap();
    let product = |target| Spmv::new(DType::F32).target(target).compile().unwrap();
    let cases: [(&dyn Fn(Target) -> SegmentKernel, _, _); 2] =
        [(&product, vec![values(entries as usize), values(SOURCES)], 1), (&bag, vec![values(3 * SOURCES)], 3)];

    let plain = Gpu::open(Features::empty(), Limits::default());
    for ((compile, inputs, features), gpu) in cases.iter().flat_map(|case| [(case, &*USUAL), (case, &plain)]) {
        let (on_cpu, kernel, size) = (compile(Target::available()[0]), compile(Target::Wgpu), 4 * rows * features);
        let mut expected = vec![0; size];
        let call = inputs.iter().fold(on_cpu.call(&pattern), |call, input| call.input(input));
        call.output(Output::from_bytes(DType::F32, &mut expected)).run().unwrap();
        let inputs: Vec<&[u8]> = inputs.iter().map(|input| bytemuck::cast_slice(input)).collect();
        let analysed = run(
            gpu,
            &kernel,
            &DeviceSegments::analysed(&pattern),
            &[pattern.tables(), inputs.clone()].concat(),
            &[size],
        );
        assert!(analysed[0] == expected);

        let unanalysed = |sources: usize| {
            let described =
                DeviceSegments::unanalysed(DType::I32, rows, entries as usize).gathering(DType::I32, sources);
            let [offsets, columns]: [&[u8]; 2] = [&offsets, &columns].map(|numbers| bytemuck::cast_slice(numbers));
            run(gpu, &kernel, &described, &[&[offsets, columns], &inputs[..]].concat(), &[size, 4])
        };
        let described = DeviceSegments::unanalysed(DType::I32, rows, entries as usize).gathering(DType::I32, SOURCES);
        let ([table, summary], given) = (
            described.analysis_bytes().unwrap().map(|size| gpu.untouched(size)),
            gpu.upload(bytemuck::cast_slice(&offsets)),
        );
        let call =
            described.analyse(Target::Wgpu).input(given.slice(..)).output(table.slice(..)).output(summary.slice(..));
        gpu.submit(|encoder| call.encode(&gpu.handle, encoder)).unwrap();
        let (described, table) = (described.with_analysis(&gpu.download(&summary)).unwrap(), gpu.download(&table));
        assert!(
            run(
                gpu,
                &kernel,
                &described,
                &[&[&table[..], bytemuck::cast_slice(&columns)], &inputs[..]].concat(),
                &[size]
            ) == analysed
        );

        assert!(unanalysed(SOURCES) == [expected, vec![0xff; 4]]);
        // Row 3 has the columns 77, 84 and 1.
        assert_eq!(unanalysed(80)[1], 3u32.to_le_bytes());
    }
}

#[test]
fn a_grouping_within_a_call_and_one_that_is_kept() {
    let (rows, entries) = (300, 9000);
    let index: Vec<i32> = (0..entries).map(|entry| if entry % 3 == 0 { 5 } else { entry * entry % 299 }).collect();
    let (values, mut expected) = (values(2 * index.len()), vec![0f32; 2 * rows]);
    let compile = |target| SegmentReduce::new(Op::Sum, DType::F32).features(2).target(target).compile().unwrap();
    compile(Target::available()[0]).run(&Segments::grouping(&index, rows).unwrap(), &values, &mut expected).unwrap();

    let (gpu, kernel, groups) =
        (&*USUAL, compile(Target::Wgpu), DeviceSegments::grouping(DType::I32, rows, index.len()));
    let [index, values, expected]: [&[u8]; 3] =
        [bytemuck::cast_slice(&index), bytemuck::cast_slice(&values), bytemuck::cast_slice(&expected)];
    assert!(run(gpu, &kernel, &groups, &[index, values], &[expected.len(), 4]) == [expected, &[0xff; 4]]);

    let ([table, summary], given) =
        (groups.analysis_bytes().unwrap().map(|size| gpu.untouched(size)), gpu.upload(index));
    let call = groups.analyse(Target::Wgpu).input(given.slice(..)).output(table.slice(..)).output(summary.slice(..));
    gpu.submit(|encoder| call.encode(&gpu.handle, encoder)).unwrap();
    let kept = groups.with_analysis(&gpu.download(&summary)).unwrap();
    assert!(run(gpu, &kernel, &kept, &[&gpu.download(&table), values], &[expected.len()]) == [expected]);
}

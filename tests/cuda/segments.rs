//! Offsets and indices that live on the device, and that nothing has checked.

use foldsmith::cuda::Stream;
use foldsmith::{DType, DeviceSegments, Segments, Spmv, Target};

use super::{memory, new_stream};

const COLUMNS: usize = 1000;

#[test]
fn a_product_without_analysis_has_the_cpus_bits_or_names_the_first_bad_row() {
    let stream = new_stream();
    for longest in [3, 20, 70, 3000] {
        let ends = (0..500).scan(0, |end, row| Some(*end + row * 37 % longest).inspect(|next| *end = *next));
        let offsets: Vec<i32> = [0].into_iter().chain(ends).collect();
        let columns: Vec<i32> = (0..offsets[500]).map(|entry| entry * 7 % COLUMNS as i32).collect();
        let [values, x]: [Vec<f32>; 2] =
            [columns.len(), COLUMNS].map(|len| (0..len).map(|at| (at as f32).sin()).collect());
        let (pattern, mut expected) =
            (Segments::new(&offsets).unwrap().gathering(&columns, COLUMNS).unwrap(), [0f32; 500]);
        let compile = |target| Spmv::new(DType::F32).target(target).compile().unwrap();
        compile(Target::available()[0]).call(&pattern).input(&values).input(&x).output(&mut expected).run().unwrap();

        let run = |offsets: &[i32], columns: &[i32]| {
            let inputs: [&[u8]; 4] = [
                bytemuck::cast_slice(offsets),
                bytemuck::cast_slice(columns),
                bytemuck::cast_slice(&values),
                bytemuck::cast_slice(&x),
            ];
            let inputs = inputs.map(|bytes| stream.clone_htod(bytes).unwrap());
            let outputs = [2000, 4].map(|bytes| stream.alloc_zeros::<u8>(bytes).unwrap());
            let rows = DeviceSegments::unanalysed(DType::I32, 500, columns.len()).gathering(DType::I32, COLUMNS);
            let kernel = compile(Target::Cuda);
            let call = inputs.iter().fold(kernel.gpu_call(&rows), |call, input| call.input(memory(input, 0)));
            let call = outputs.iter().fold(call, |call, output| call.output(memory(output, 0)));
            // SAFETY: all buffers outlive the copies below.
            unsafe { call.launch(Stream::new(stream.cu_stream().cast()).on_device(0)) }.unwrap();
            let [y, status] = outputs.map(|output| stream.clone_dtoh(&output).unwrap());
            (y, u32::from_le_bytes(status.try_into().unwrap()))
        };
        assert!(
            run(&offsets, &columns) == (bytemuck::cast_slice(&expected).to_vec(), u32::MAX),
            "rows below {longest}"
        );
        let with = |numbers: &[i32], at: usize, bad: i32| [&numbers[..at], &[bad], &numbers[at + 1..]].concat();
        assert_eq!(run(&with(&offsets, 300, i32::MAX), &columns).1, 299);
        assert_eq!(run(&with(&offsets, 300, -7), &with(&columns, offsets[7] as usize, -1)).1, 7);
    }
}

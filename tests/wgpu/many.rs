//! Lists of tensors in the caller's buffers.

use foldsmith::{DType, Op, ReduceMany, Target};
use wgpu::{Features, Limits};

use crate::gpu::{Gpu, USUAL};

#[test]
fn each_tensor_has_the_bits_that_it_has_on_the_cpu() {
    let tensors = [1, 20_001, 600].map(|len| (0..len).map(|at| 1.0 / (1 + at % 977) as f32).collect::<Vec<_>>());
    let compile = |target| ReduceMany::new(Op::Sum, DType::F32).target(target).compile().unwrap();
    let (kernel, mut expected) = (compile(Target::Wgpu), [0f32; 3]);
    compile(Target::available()[0]).run(&tensors, &mut expected).unwrap();
    for gpu in [&*USUAL, &Gpu::open(Features::empty(), Limits::default())] {
        let inputs = tensors.each_ref().map(|tensor| gpu.upload(bytemuck::cast_slice(tensor)));
        let output = gpu.untouched(size_of_val(&expected));
        let call = inputs.iter().fold(kernel.gpu_call(None), |call, input| call.input(input.slice(..)));
        gpu.submit(|encoder| call.output(output.slice(..)).encode(&gpu.handle, encoder)).unwrap();
        assert_eq!(gpu.download(&output), bytemuck::cast_slice::<f32, u8>(&expected));
    }
}

//! Lists of tensors in allocations of their own.

use foldsmith::cuda::Stream;
use foldsmith::{DType, Input, Op, Output, Reduce, ReduceMany, Target};

use super::support::data::Data;
use super::support::settings::rng;
use super::{memory, new_stream};

#[test]
fn each_tensor_has_the_bits_of_its_plain_reduction_on_the_cpu() {
    let (stream, mut rng) = (new_stream(), rng("many on cuda"));
    // The long tensors have more chunks than a workgroup merges at once, and the list takes two launches of each kind.
    let lens: Vec<usize> =
        [40_000_001, 20_000_000].into_iter().chain((0..400).map(|at| 1 + at * at % 70_001)).collect();
    for (op, dtype) in [(Op::L2, DType::BF16), (Op::Var, DType::F32), (Op::ArgMax, DType::F32)] {
        let kernel = ReduceMany::new(op, dtype).target(Target::Cuda).compile().unwrap();
        let (result_type, size) = (kernel.output_dtype(0), kernel.output_dtype(0).size());
        let (mut expected, mut tensors) = (vec![0; lens.len() * size], Vec::new());
        for (number, (&len, result)) in lens.iter().zip(expected.chunks_mut(size)).enumerate() {
            let (skip, values) = (number % 2 * dtype.size(), Data::Ordinary.generate(&mut rng, dtype, len + 1, len));
            let values = &values[..skip + len * dtype.size()];
            let plain = Reduce::new(op, dtype, &[1 << 26]).dynamic(&[0]).target(Target::available()[0]);
            let (plain, shape) = (plain.compile().unwrap(), [len]);
            let call = plain.call().input(Input::from_bytes(dtype, &values[skip..])).shape(&shape);
            call.output(Output::from_bytes(result_type, result)).run().unwrap();
            tensors.push((stream.clone_htod(values).unwrap(), skip));
        }
        let output = stream.alloc_zeros::<u8>(expected.len()).unwrap();
        let call = tensors.iter().fold(kernel.gpu_call(None), |call, (tensor, skip)| call.input(memory(tensor, *skip)));
        // SAFETY: all buffers outlive the copy below.
        unsafe { call.output(memory(&output, 0)).launch(Stream::new(stream.cu_stream().cast()).on_device(0)) }.unwrap();
        assert!(stream.clone_dtoh(&output).unwrap() == expected, "{op} of {dtype}");
    }
}

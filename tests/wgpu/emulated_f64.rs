//! A device without f64, as every Mac is, computes it in integers, with the CPU's bits.

use std::sync::LazyLock;

use foldsmith::{DType, Expr, Fuse, Input, Op, Output, Target};
use wgpu::{Features, Limits};

use crate::case::Case;
use crate::gpu::{ALL_FEATURES, Gpu};
use crate::support::data::{Data, pick};
use crate::support::reference::load;
use crate::support::settings::rng;

static WITHOUT_F64: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(ALL_FEATURES - Features::SHADER_F64, Limits::default()));

#[test]
fn the_l2_of_f32_and_bf16_has_the_cpus_bits() {
    for (dtype, shape, axis) in [(DType::F32, [3, 40], 1), (DType::BF16, [70, 2], 0)] {
        for data in [Data::Ordinary, Data::Wide, Data::Tiny, Data::Huge, Data::RareSpecial] {
            WITHOUT_F64.check(&Case { data, ..Case::new(Op::L2, dtype, &shape, &[axis]) });
        }
    }
}

#[test]
fn every_operation_rounds_as_a_cpu_does() {
    const LEN: usize = 1 << 17;
    let [a, b, c] = [0, 1, 2].map(Expr::input);
    let integer = Expr::input(3);
    let single = a.cast(DType::F32);
    let values = [
        &a + &b,
        &a - &b,
        &a * &b,
        &a / &b,
        a.sqrt(),
        a.fma(&b, &c),
        // Nearly all digits cancel.
        a.fma(&b, -(&a * &b)),
        single.cast(DType::F64),
        integer.cast(DType::F64),
        integer.cast(DType::U64).cast(DType::F64),
        integer.cast(DType::I32).cast(DType::F64),
        a.lt(1.0).cast(DType::F64),
    ];
    let fuse = (0..3).fold(Fuse::new(), |fuse, _| fuse.input(DType::F64, &[LEN])).input(DType::I64, &[LEN]);
    let fuse = fuse.axes(&[]).result_array(&values);

    let mut rng = rng("emulated f64");
    let kinds = [Data::Ordinary, Data::Factors, Data::Ties, Data::Wide, Data::Tiny, Data::Huge, Data::Special];
    let inputs = [DType::F64, DType::F64, DType::F64, DType::I64].map(|dtype| {
        let mixed = (0..LEN).flat_map(|_| pick(&mut rng, &kinds).generate(&mut rng, dtype, 1, 4));
        (dtype, mixed.collect::<Vec<u8>>())
    });
    let mut expected = vec![0; LEN * values.len() * 8];
    let on_cpu = fuse.compile().unwrap();
    let call = inputs.iter().fold(on_cpu.call(), |call, (dtype, bytes)| call.input(Input::from_bytes(*dtype, bytes)));
    call.output(Output::from_bytes(DType::F64, &mut expected)).run().unwrap();

    let (gpu, kernel) = (&*WITHOUT_F64, fuse.target(Target::Wgpu).compile().unwrap());
    let (buffers, output) = (inputs.each_ref().map(|(_, bytes)| gpu.upload(bytes)), gpu.untouched(expected.len()));
    let call = buffers.iter().fold(kernel.gpu_call(), |call, buffer| call.input(buffer.slice(..)));
    gpu.submit(|encoder| call.output(output.slice(..)).encode(&gpu.handle, encoder)).unwrap();
    let actual = gpu.download(&output);
    for at in 0..LEN * values.len() {
        let [actual, expected] = [&actual, &expected].map(|bytes| load(DType::F64, bytes, at));
        let operands = inputs.each_ref().map(|(dtype, bytes)| load(*dtype, bytes, at / values.len()));
        assert_eq!(actual, expected, "value {} of {operands:#x?}", at % values.len());
    }
}

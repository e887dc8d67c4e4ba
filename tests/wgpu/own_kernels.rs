//! Kernels written in the IR, for what no small problem reaches or shows.

use foldsmith_gpu::blocks::Lanes;
use foldsmith_gpu::ir::Builder;
use foldsmith_gpu::{Binding, Launch, Shader, webgpu};
use foldsmith_jit::scalar::Type::{F32, F64, U32, U64};
use foldsmith_jit::scalar::{Operation, Scalar};
use wgpu::Limits;

use crate::gpu::{ADAPTER, ALL_FEATURES, Gpu, USUAL};
use crate::support::settings::say;

/// The words that one workgroup leaves in its only buffer.
fn run(gpu: &Gpu, threads: usize, words: usize, body: fn(&Builder)) -> Vec<u32> {
    let shader = Shader::new(move |subgroups| Builder::build(threads, subgroups, body));
    let buffers = vec![Binding { memory: 0, offset: 0, bytes: 4 * words }];
    let launch = Launch { shader, workgroups: 1, buffers, parameters: Vec::new() };
    let (device, buffer) = (webgpu::Device::new(gpu.device.clone()), gpu.untouched(4 * words));
    gpu.submit(|encoder| device.encode(&[launch], &[(&buffer, 0)], encoder)).unwrap();
    gpu.download(&buffer).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// Checks a shuffle and a ballot against the subgroup size that the kernel saw, and returns that.
fn checked_subgroup_size(threads: usize) -> u32 {
    let words = run(&USUAL, threads, 4 * threads, |b| {
        let (lanes, thread) = (Lanes::whole(b), b.thread());
        let next = lanes.shuffle(&[thread], lanes.lane() + 1)[0];
        let [low, high] = lanes.ballot((thread & 2).eq(0));
        b.output(U32).store(thread * 4, 0, &[b.subgroup_size(), next, low, high], b.truth(true));
    });
    let size = words[0];
    for (found, thread) in words.chunks(4).zip(0..) {
        let first = thread - thread % size;
        let ballot: u64 = (0..size.min(64)).map(|lane| u64::from((first + lane) & 2 == 0) << lane).sum();
        assert_eq!(found, [size, first + (thread + 1) % size, ballot as u32, (ballot >> 32) as u32], "thread {thread}");
    }
    size
}

#[test]
fn full_subgroups_are_used_at_their_real_size() {
    let size = checked_subgroup_size(128);
    say(format_args!("subgroups of {size} on {}", ADAPTER.get_info().name));
    match std::env::var("LP_NATIVE_VECTOR_WIDTH") {
        Ok(bits) => assert_eq!(32 * size, bits.parse::<u32>().unwrap()),
        Err(_) => assert!(size >= 4, "the kernel fell back to workgroup memory"),
    }
}

#[test]
fn with_a_partly_filled_subgroup_each_thread_is_alone() {
    assert_eq!(checked_subgroup_size(37), 1);
}

#[test]
fn wide_indices_reach_every_window() {
    let gpu = Gpu::open(ALL_FEATURES, Limits { max_storage_buffer_binding_size: 256, ..Limits::default() });
    let words = run(&gpu, 200, 200, |b| b.output(U32).store(b.thread().resize(U64), 0, &[b.thread()], b.truth(true)));
    assert_eq!(words, (0..200).collect::<Vec<u32>>());
}

/// Says why results of this adapter may differ from the reference.
#[test]
fn fma_is_fused_or_not_and_subnormals_are_kept_or_flushed() {
    let words = run(&USUAL, 1, 4, |b| {
        let output = b.output(U32);
        for (ty, offset) in [(F32, 0), (F64, 2)] {
            // With the thread in them, these are not computed while the kernel is built.
            let of_bits = |bits: u64| (b.thread().resize(ty.unsigned()) + bits as usize).bitcast(ty);
            let (one, minus) = (Scalar::number(ty, 1.0).bits, ty.sign_bit());
            let error = b.apply(Operation::Fma, ty, &[of_bits(one + 1), of_bits(one + 1), of_bits(minus + one + 2)]);
            let exponent = error.bitcast(ty.unsigned()) >> ty.fraction_bits();
            let subnormal = (of_bits(1) + of_bits(2)).bitcast(ty.unsigned());
            output.store(b.thread(), offset, &[exponent.resize(U32), subnormal.resize(U32)], b.truth(true));
        }
    });
    for (ty, found, squared_step) in [(F32, &words[..2], 127 - 2 * 23), (F64, &words[2..], 1023 - 2 * 52)] {
        assert!([0, squared_step].contains(&found[0]) && [0, 3].contains(&found[1]), "{ty}: {found:?}");
        let (name, fused, kept) = (ADAPTER.get_info().name, found[0] != 0, found[1] != 0);
        say(format_args!("{ty} on {name}: fma is fused: {fused}, subnormals are kept: {kept}"));
    }
}

//! The targets' numbers.

use foldsmith::Target;

use crate::arguments::numbered;
use crate::status::Result;

/// What a kernel is generated for: a `FOLDSMITH_TARGET_*`. All but WGPU give the same bits.
pub type TargetCode = i32;

/// No machine code: slow, and runs anywhere.
pub const FOLDSMITH_TARGET_INTERPRETER: TargetCode = 1;
/// 128-bit vectors, for other CPUs.
pub const FOLDSMITH_TARGET_CRANELIFT: TargetCode = 2;
/// x86-64 with AVX2, FMA and F16C.
pub const FOLDSMITH_TARGET_AVX2: TargetCode = 3;
/// x86-64 with AVX-512 F, VL, BW and DQ.
pub const FOLDSMITH_TARGET_AVX512: TargetCode = 4;
/// 64-bit Arm.
pub const FOLDSMITH_TARGET_NEON: TargetCode = 5;
/// 64-bit Arm with SVE.
pub const FOLDSMITH_TARGET_SVE: TargetCode = 6;
/// NVIDIA GPUs. Tensors on the host are copied there and back.
pub const FOLDSMITH_TARGET_CUDA: TargetCode = 7;
/// WGSL, for WebGPU. It can be exported and explained, but this library cannot run it.
pub const FOLDSMITH_TARGET_WGPU: TargetCode = 8;
/// HIP source, for AMD's GPUs. It can be exported and explained, but this library cannot run it.
pub const FOLDSMITH_TARGET_HIP: TargetCode = 9;

const TARGETS: &[(TargetCode, Target)] = &[
    (FOLDSMITH_TARGET_INTERPRETER, Target::Interpreter),
    (FOLDSMITH_TARGET_CRANELIFT, Target::Cranelift),
    (FOLDSMITH_TARGET_AVX2, Target::Avx2),
    (FOLDSMITH_TARGET_AVX512, Target::Avx512),
    (FOLDSMITH_TARGET_NEON, Target::Neon),
    (FOLDSMITH_TARGET_SVE, Target::Sve),
    (FOLDSMITH_TARGET_CUDA, Target::Cuda),
    (FOLDSMITH_TARGET_WGPU, Target::Wgpu),
    (FOLDSMITH_TARGET_HIP, Target::Hip),
];

pub(crate) fn target_of(number: i64) -> Result<Target> {
    numbered(TARGETS, number, "target")
}

/// Only the environment can ask for a target that has no number.
pub(crate) fn code_of(target: Target) -> TargetCode {
    TARGETS.iter().find(|&&(_, own)| own == target).map_or(0, |&(code, _)| code)
}

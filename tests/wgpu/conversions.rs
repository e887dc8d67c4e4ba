//! The operations that shaders spell in integers, because drivers' own cannot be trusted.

use foldsmith::{DType, Op, Target, f16};

use crate::case::{Case, encode};
use crate::support::settings::rng;

pub fn every_half() -> Vec<u8> {
    (0..=u16::MAX).flat_map(u16::to_le_bytes).collect()
}

/// Each element is a result of its own.
fn conversion(from: DType, to: DType, len: usize) -> Case {
    let mut case = Case::new(Op::Max, from, &[len], &[]);
    case.problem.named_result = Some(to);
    case
}

pub fn widening() -> Case {
    conversion(DType::F16, DType::F32, 1 << 16)
}

#[test]
fn every_f16_widens_exactly() {
    widening().check_on(&[Target::Wgpu], &every_half());
}

#[test]
fn f32_rounds_to_the_nearest_f16_at_and_beside_every_tie() {
    let value = |bits: u16| if bits == 0x7c00 { 65536.0 } else { f16::from_bits(bits).to_f32() };
    let ties = (0..0x7c00).map(|bits| ((value(bits) + value(bits + 1)) / 2.0).to_bits());
    let magnitudes = ties.flat_map(|tie| [tie - 1, tie, tie + 1]).chain((0..256).flat_map(|e| [e << 23, e << 23 | 1]));
    let input: Vec<u8> = magnitudes.flat_map(|bits| [bits, bits | 1 << 31]).flat_map(u32::to_le_bytes).collect();
    conversion(DType::F32, DType::F16, input.len() / 4).check_on(&[Target::Wgpu], &input);
}

#[test]
fn f32_division_is_correctly_rounded() {
    let (mut rng, rows) = (rng("division"), 4096);
    let kernel =
        Case::new(Op::Mean, DType::F32, &[rows, 31], &[1]).reduce(Target::Wgpu).dynamic(&[1]).compile().unwrap();
    for len in [1, 3, 7, 10, 31] {
        let case = Case::new(Op::Mean, DType::F32, &[rows, len], &[1]);
        let input = encode(DType::F32, (0..rows * len).map(|_| (rng.f64() - 0.5) * 2f64.powi(rng.i32(-60..60))));
        let actual = crate::gpu::USUAL.try_run(&case, &kernel, &input).unwrap();
        case.assert_same(Target::Wgpu, &actual, &case.expected(&input));
    }
}

/// The square of an f16 is exact in f32, so it does not matter whether fma is fused.
#[test]
fn f32_square_roots_are_correctly_rounded() {
    let mut case = Case::new(Op::L2, DType::F16, &[1 << 16, 2], &[1]);
    case.problem.named_result = Some(DType::F32);
    let mut rng = rng("roots");
    let pairs = (0..=u16::MAX).flat_map(|bits| [bits, if bits % 16 == 0 { 0 } else { bits ^ rng.u16(..0x1000) }]);
    case.check_on(&[Target::Wgpu], &pairs.flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
}

//! Roundings that a target may piece together from others, at the rare values where that can go wrong.

use foldsmith_jit::scalar::{Operation, Scalar, Type};
use foldsmith_jit::vector::{Builder, MAX_VECTOR_BYTES, Value};

use crate::pressure::Pressure;
use crate::subject::{Subject, address, for_each_subject, pointer};
use crate::{settings, values};

/// Checks `build` against `operation` on each tuple of operands.
fn check<const N: usize>(
    subject: Subject,
    (operation, from, to): (Operation, Type, Type),
    cases: &[[u64; N]],
    build: impl FnOnce(&mut Builder, [Value; N]) -> Value,
) {
    let lanes = subject.capabilities.vector_bytes / from.size().max(to.size());
    let kernel = subject.compile(operation, Pressure::default(), |b| {
        let operands = std::array::from_fn(|position| {
            let at = address(b, 0, 0);
            let at = b.offset(at, position * MAX_VECTOR_BYTES);
            b.load_whole(at, from, lanes)
        });
        let (at, result) = (address(b, 1, 0), build(b, operands));
        b.store_whole(at, result);
    });
    for cases in cases.chunks(lanes) {
        let (mut operands, mut results) = ([[0; MAX_VECTOR_BYTES]; N], [0; MAX_VECTOR_BYTES]);
        for (position, operand) in operands.iter_mut().enumerate() {
            values::write(from, cases.iter().map(|case| case[position]), operand);
        }
        // SAFETY: the kernel loads a vector of each operand, and stores one.
        unsafe { kernel.run(&[pointer(&mut operands), pointer(&mut results)]) };
        for (case, found) in cases.iter().zip(values::read(to, &results)) {
            let expected = operation.evaluate(to, &case.map(|bits| Scalar::from_bits(from, bits)));
            let both_nan = expected.float().is_nan() && Scalar::from_bits(to, found).float().is_nan();
            assert!(both_nan || found == expected.bits, "{case:x?} gave {found:x}, not {:x}", expected.bits);
        }
    }
}

#[test]
fn every_half_and_every_tie_between_halves() {
    use Type::{F16, F32};
    let value = |half: u64| Scalar::from_bits(F16, half).float();
    let around_tie = |half: u64| {
        let tie = Scalar::number(F32, (value(half) + value(half + 1).clamp(-65536.0, 65536.0)) / 2.0).bits;
        [[Scalar::number(F32, value(half)).bits], [tie - 1], [tie], [tie + 1]]
    };
    for_each_subject("halves", |subject, rng| {
        let halves = settings::sample(rng, (0..=F16.all_ones()).map(|half| [half]));
        check(subject, (Operation::Convert { from: F16 }, F16, F32), &halves, |b, [x]| b.convert(x, F32));
        let singles: Vec<_> = halves.iter().flat_map(|&[half]| around_tie(half)).collect();
        check(subject, (Operation::Convert { from: F32 }, F32, F16), &singles, |b, [x]| b.convert(x, F16));
    });
}

/// The product misses half of the addend's last place by so little that a sum in doubles lands on the tie.
#[test]
fn fma_rounds_only_once() {
    for_each_subject("fma near ties", |subject, rng| {
        let near_a_tie = |_| {
            // The addend may be subnormal.
            let (exponent, nudge) = (rng.u32(0..255), f64::from(rng.u8(..)) * f64::from(f32::EPSILON));
            let half_place = exponent.max(1) as i32 - 151;
            let a = (1.0 + nudge) * 2f64.powi(half_place / 2) * if rng.bool() { 1.0 } else { -1.0 };
            let b = (1.0 - nudge) * 2f64.powi(half_place - half_place / 2);
            let c = rng.u32(..2) << 31 | exponent << 23 | rng.u32(..1 << 23);
            [Scalar::number(Type::F32, a).bits, Scalar::number(Type::F32, b).bits, c.into()]
        };
        let cases: Vec<_> = (0..settings::scaled(10_000)).map(near_a_tie).collect();
        check(subject, (Operation::Fma, Type::F32, Type::F32), &cases, |b, [x, y, z]| b.fma(x, y, z));
    });
}

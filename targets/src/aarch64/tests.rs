//! Code so long that a literal or a conditional branch cannot span it.

use foldsmith_jit::scalar::{Binary, Scalar, Type};
use foldsmith_jit::vector::{Builder, Program};

use super::assembler::NEAR_REACH;
use crate::Isa;

const ADDITIONS: usize = NEAR_REACH / 4;
const LANES: usize = 2;
/// No instruction can hold it.
const ADDEND: u64 = 0x0123_4567_89ab_cdef;

/// For as many rounds as its second argument says, adds to the lanes at its first.
fn long_loop(isa: Isa) -> Program {
    let mut b = Builder::new(isa.capabilities());
    let (at, rounds) = (b.argument(0), b.argument(1));
    let at = b.in_register(at);
    b.repeat(rounds, |b| {
        let (stored, numbers) = (b.load_whole(at, Type::U64, LANES), b.lane_numbers(Type::U64, LANES));
        let constant = b.constant(Scalar::from_bits(Type::U64, ADDEND), LANES);
        let addend = b.binary(Binary::Add, constant, numbers);
        let sum = (0..ADDITIONS).fold(stored, |sum, _| b.binary(Binary::Add, sum, addend));
        b.store_whole(at, sum);
    });
    b.finish()
}

#[test]
fn a_loop_beyond_near_reach_is_emitted() {
    for isa in [Isa::Neon, Isa::sve()] {
        let code = isa.emit(&[long_loop(isa)]).unwrap();
        assert!(code.kernels[0].len() > NEAR_REACH, "{isa:?}");
    }
}

#[cfg(target_arch = "aarch64")]
#[test]
fn a_loop_beyond_near_reach_runs() {
    for target in [Isa::Neon.runnable().unwrap()].into_iter().chain(Isa::sve().runnable()) {
        let module = crate::Module::new(target, vec![long_loop(target.isa())]).unwrap();
        for rounds in 0..3 {
            let mut found = [0u64; LANES];
            // SAFETY: the kernel reads and writes those lanes alone.
            unsafe { module.call(0, &[found.as_mut_ptr().expose_provenance() as i64, rounds]) };
            let expected = [0, 1].map(|lane| (ADDEND + lane).wrapping_mul(ADDITIONS as u64 * rounds as u64));
            assert_eq!(found, expected, "{rounds} rounds, {target:?}");
        }
    }
}

//! Calls kernels with a marker in each register that is the caller's, and looks at what they leave there.

use std::{array, env, mem};

use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Builder, Capabilities, Int, Program};

use crate::Isa;
use crate::aarch64::assembler::{Assembler, a64};
use crate::pages::Pages;

/// Elsewhere x18 is the system's, and not even a test may write it.
const MAY_MARK_X18: bool = cfg!(target_os = "linux");

/// Each count up to where every register is in use, so that each pair is once half used, and a frame of several pages.
fn live_value_counts() -> impl Iterator<Item = usize> {
    (1..=34).chain([600])
}

/// NEON, and SVE where the host has it or the tests were told to run it.
fn extensions() -> Vec<Isa> {
    let has_sve = Isa::sve().runnable().is_some();
    let needs_sve = env::var("FOLDSMITH_TEST_TARGETS").is_ok_and(|names| names.to_lowercase().contains("sve"));
    assert!(has_sve || !needs_sve, "FOLDSMITH_TEST_TARGETS names sve, but this host lacks it");
    [Isa::Neon].into_iter().chain(has_sve.then(Isa::sve)).collect()
}

/// Holds `count` vectors and as many addresses at once, and then stores each vector at its address.
fn crowded_copy(capabilities: Capabilities, count: usize) -> Program {
    let mut b = Builder::new(capabilities);
    let (from, to, bytes) = (b.argument(0), b.argument(1), capabilities.vector_bytes);
    let load = |number: usize| {
        let [from, to] = [from, to].map(|base: Int| {
            let address = b.add(base, number * bytes);
            b.in_register(address)
        });
        (b.load_whole(from, Type::U8, bytes), to)
    };
    let held: Vec<_> = (0..count).map(load).collect();
    held.into_iter().for_each(|(vector, to)| b.store_whole(to, vector));
    b.finish()
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
struct Registers {
    x18_to_x29: [u64; 12],
    d8_to_d15: [u64; 8],
    sp: u64,
}

/// `extern "C" fn(arguments, entry, &mut before, &mut after)`: calls `entry` with the markers in `before`, and writes down
/// the registers on both sides of the call.
fn caller() -> Pages {
    let mut asm = Assembler::new();
    let fields = |first: usize| (first as u32..).step_by(8);
    let ints = (18..=29u8).zip(fields(mem::offset_of!(Registers, x18_to_x29)));
    let vectors = (8..=15u8).zip(fields(mem::offset_of!(Registers, d8_to_d15)));
    let sp_field = mem::offset_of!(Registers, sp) as u32;
    let store = |asm: &mut Assembler, base: u8| {
        ints.clone().for_each(|(number, offset)| a64!(asm; str X(number), [XSP(base), offset]));
        vectors.clone().for_each(|(number, offset)| a64!(asm; str D(number), [XSP(base), offset]));
        a64!(asm; mov x16, sp; str x16, [XSP(base), sp_field]);
    };
    let load = |asm: &mut Assembler, base: u8| {
        let writable = ints.clone().filter(|&(number, _)| number != 18 || MAY_MARK_X18);
        writable.for_each(|(number, offset)| a64!(asm; ldr X(number), [XSP(base), offset]));
        vectors.clone().for_each(|(number, offset)| a64!(asm; ldr D(number), [XSP(base), offset]));
    };
    let own_bytes = size_of::<Registers>().next_multiple_of(16) as u32;
    a64!(asm; sub sp, sp, own_bytes; mov x4, sp; stp x3, x30, [sp, -16]!);
    store(&mut asm, 4);
    load(&mut asm, 2);
    store(&mut asm, 2);
    a64!(asm; blr x1; ldp x3, x30, [sp]);
    store(&mut asm, 3);
    a64!(asm; add x4, sp, 16);
    load(&mut asm, 4);
    a64!(asm; add sp, x4, own_bytes; ret);
    Pages::new(&asm.finish()).unwrap()
}

/// The registers before and after a call.
///
/// # Safety
/// `code` must start with a function that may be called with `arguments`. A wrong stack pointer after it is a crash.
unsafe fn registers_around(code: &[u8], arguments: &[i64]) -> (Registers, Registers) {
    let (caller, callee) = (caller(), Pages::new(code).unwrap());
    callee.prepare_this_thread();
    let marker = |seed: usize| (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut before = Registers { x18_to_x29: array::from_fn(marker), d8_to_d15: array::from_fn(|n| !marker(n)), sp: 0 };
    let mut after = Registers::default();
    type Caller = unsafe extern "C" fn(*const i64, *const u8, &mut Registers, &mut Registers);
    // SAFETY: that is the caller's type, and it restores its own caller's registers.
    let call = unsafe { mem::transmute::<*const u8, Caller>(caller.address(0)) };
    // SAFETY: this function's caller vouches for the callee.
    unsafe { call(arguments.as_ptr(), callee.address(0), &mut before, &mut after) };
    (before, after)
}

#[test]
fn callers_keep_their_registers() {
    for (isa, count) in extensions().into_iter().flat_map(|isa| live_value_counts().map(move |count| (isa, count))) {
        let code = isa.emit(&[crowded_copy(isa.capabilities(), count)]).unwrap();
        assert_eq!(code.kernels[0].start, 0);
        let from: Vec<u8> = (0..count * isa.capabilities().vector_bytes).map(|byte| (byte % 251) as u8).collect();
        let mut to = vec![0u8; from.len()];
        let arguments = [from.as_ptr().expose_provenance() as i64, to.as_mut_ptr().expose_provenance() as i64];
        // SAFETY: the host has the extension, and both buffers hold `count` vectors.
        let (before, after) = unsafe { registers_around(&code.bytes, &arguments) };
        assert_eq!(after, before, "{count} values, {isa:?}");
        assert!(to == from, "{count} values, {isa:?}");
    }
}

/// Without this, the test above could pass because its kernels leave the caller's registers idle.
#[test]
fn those_kernels_need_every_saved_pair() {
    let mut asm = Assembler::new();
    [19u8, 21, 23, 25, 27].into_iter().for_each(|first| a64!(asm; stp X(first), X(first + 1), [sp, -16]!));
    [8u8, 10, 12, 14].into_iter().for_each(|first| a64!(asm; stp D(first), D(first + 1), [sp, -16]!));
    let saves = asm.ops.finalize().unwrap();
    for isa in extensions() {
        let programs: Vec<_> = live_value_counts().map(|count| crowded_copy(isa.capabilities(), count)).collect();
        let code = isa.emit(&programs).unwrap();
        for save in saves.chunks(4) {
            assert!(code.bytes.chunks(4).any(|instruction| instruction == save), "{isa:?} never has {save:02x?}");
        }
    }
}

#[test]
fn a_lost_register_is_noticed() {
    let mut asm = Assembler::new();
    a64!(asm; mov x28, xzr; fmov d8, xzr; ret);
    // SAFETY: the function touches no memory.
    let (mut expected, after) = unsafe { registers_around(&asm.finish(), &[]) };
    assert_ne!(after, expected);
    (expected.x18_to_x29[28 - 18], expected.d8_to_d15[0]) = (0, 0);
    assert_eq!(after, expected);
}

//! Calls kernels of both conventions, whichever the host's own is.

use std::{array, mem};

use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Builder, Capabilities, Int, Program};

use super::Convention;
use crate::MachineCode;
use crate::pages::Pages;
use crate::x64::assembler::{Assembler, x64};
use crate::x64::{avx2, avx512, detect, emit};

/// From no frame, through every register in use, to a frame of several pages.
const LIVE_VALUES: [usize; 6] = [1, 7, 13, 15, 32, 600];

type Emit = fn(&[Program], Convention) -> MachineCode;

fn extensions() -> Vec<(Capabilities, Emit)> {
    let all = [
        (detect::has_avx2(), avx2::CAPABILITIES, emit::<avx2::Avx2> as Emit),
        (detect::has_avx512(), avx512::CAPABILITIES, emit::<avx512::Avx512>),
    ];
    all.into_iter().filter(|&(is_present, ..)| is_present).map(|(_, capabilities, emit)| (capabilities, emit)).collect()
}

/// Holds `count` vectors and as many addresses at once, and then stores each vector, reversed, at its address.
fn reversing_copy(capabilities: Capabilities, count: usize) -> Program {
    let mut b = Builder::new(capabilities);
    let (from, to, bytes) = (b.argument(0), b.argument(1), capabilities.vector_bytes);
    let load = |number: usize| {
        let [from, to] = [from, to].map(|base: Int| {
            let address = b.add(base, number * bytes);
            b.in_register(address)
        });
        (b.load_whole(from, Type::U8, bytes), to)
    };
    for (vector, to) in (0..count).map(load).collect::<Vec<_>>() {
        // Some of the bytes go through the spare registers.
        let reversed = b.shuffle(vector, vector, bytes, |lane| Some((0, bytes - 1 - lane)));
        b.store_whole(to, reversed);
    }
    b.finish()
}

/// Gives `call` the entry and the argument block of each kernel, and checks what the kernel then wrote.
fn for_each_kernel(convention: Convention, call: impl Fn(*const u8, *const i64)) {
    for ((capabilities, emit), count) in extensions().into_iter().flat_map(|it| LIVE_VALUES.map(|count| (it, count))) {
        let code = emit(&[reversing_copy(capabilities, count)], convention);
        let pages = Pages::new(&code.bytes).unwrap();
        let from: Vec<u8> = (0..count * capabilities.vector_bytes).map(|byte| (byte % 251) as u8).collect();
        let mut to = vec![0u8; from.len()];
        let arguments = [from.as_ptr().expose_provenance() as i64, to.as_mut_ptr().expose_provenance() as i64];
        call(pages.address(code.kernels[0].start), arguments.as_ptr());
        let expected = from.chunks(capabilities.vector_bytes).flat_map(|vector| vector.iter().rev());
        assert!(to.iter().eq(expected), "{count} values, {convention:?}");
    }
}

#[test]
fn the_compiler_agrees_on_both_conventions() {
    for_each_kernel(Convention::SystemV, |entry, arguments| {
        // SAFETY: the kernel has this convention, and the arguments are its own.
        unsafe { mem::transmute::<*const u8, unsafe extern "sysv64" fn(*const i64)>(entry)(arguments) }
    });
    for_each_kernel(Convention::Windows, |entry, arguments| {
        // SAFETY: as above.
        unsafe { mem::transmute::<*const u8, unsafe extern "win64" fn(*const i64)>(entry)(arguments) }
    });
}

const NAMES: [&str; 16] =
    ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];

#[derive(Clone, Copy)]
#[repr(C)]
struct Registers {
    ints: [u64; 16],
    vectors: [[u64; 2]; 16],
}

/// `extern "sysv64" fn(entry, &mut Registers)`: calls `entry` with those registers, and writes back what it left in them.
/// It keeps rax and rsp for itself.
fn caller() -> Pages {
    let (mut asm, own) = (Assembler::new(), [3u8, 5, 12, 13, 14, 15]);
    let ints = (1..16u8).filter(|&number| number != 4).map(|number| (number, 8 * i32::from(number)));
    let vectors = (0..16u8).map(|number| (number, 128 + 16 * i32::from(number)));
    own.into_iter().for_each(|number| x64!(asm; push Rq(number)));
    // The stack ends up aligned, with the 32 bytes that Windows lends to a callee.
    x64!(asm; push rsi; push rdi; sub rsp, 40; mov rax, rsi);
    ints.clone().for_each(|(number, offset)| x64!(asm; mov Rq(number), [rax + offset]));
    vectors.clone().for_each(|(number, offset)| x64!(asm; movups Rx(number), [rax + offset]));
    x64!(asm; call QWORD [rsp + 40]; add rsp, 48; pop rax);
    ints.for_each(|(number, offset)| x64!(asm; mov [rax + offset], Rq(number)));
    vectors.for_each(|(number, offset)| x64!(asm; movups [rax + offset], Rx(number)));
    own.into_iter().rev().for_each(|number| x64!(asm; pop Rq(number)));
    x64!(asm; ret);
    Pages::new(&asm.finish()).unwrap()
}

fn check_survivors(convention: Convention, argument: &str, ints: &[&str], first_vector: usize) {
    let number = |name: &str| NAMES.iter().position(|&other| other == name).unwrap();
    let marker = |seed: usize| (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let caller = caller();
    for_each_kernel(convention, |entry, arguments| {
        let vectors = array::from_fn(|vector| [marker(16 + vector), marker(32 + vector)]);
        let mut before = Registers { ints: array::from_fn(marker), vectors };
        before.ints[number(argument)] = arguments.expose_provenance() as u64;
        let mut after = before;
        type Caller = unsafe extern "sysv64" fn(*const u8, &mut Registers);
        // SAFETY: that is the caller's type, and the kernel's arguments are where its convention has them.
        unsafe { mem::transmute::<*const u8, Caller>(caller.address(0))(entry, &mut after) };
        ints.iter().for_each(|name| assert_eq!(after.ints[number(name)], before.ints[number(name)], "{name}"));
        assert_eq!(after.vectors[first_vector..], before.vectors[first_vector..]);
    });
}

#[test]
fn system_v_callers_keep_their_registers() {
    check_survivors(Convention::SystemV, "rdi", &["rbx", "rbp", "r12", "r13", "r14", "r15"], 16);
}

#[test]
fn windows_callers_keep_their_registers() {
    check_survivors(Convention::Windows, "rcx", &["rbx", "rbp", "rsi", "rdi", "r12", "r13", "r14", "r15"], 6);
}

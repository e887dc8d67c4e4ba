//! x86-64: the frame, integers and control flow that its vector extensions share.

// dynasm converts each register number that it is given at run time.
#![allow(clippy::useless_conversion)]

mod assembler;
pub(crate) mod avx2;
pub(crate) mod detect;
mod frame;
mod integer;
#[cfg(feature = "disassembly")]
mod listing;
mod mnemonic;

use dynasmrt::DynasmApi;
use foldsmith_jit::vector::{Class, Inst, Op, Program};

use crate::Code;
use crate::allocate::{RegisterFile, allocate};
use assembler::{Assembler, STACK_POINTER, Source};
pub(crate) use frame::Convention;
use frame::Frame;
#[cfg(feature = "disassembly")]
pub(crate) use listing::disassemble;

/// `int3`
const TRAP: u8 = 0xcc;
/// Those that a caller saves come first. rax, rsp and rdi are set aside.
const INTEGER_REGISTERS: &[u8] = &[1, 2, 6, 8, 9, 10, 11, 3, 5, 12, 13, 14, 15];

/// A vector extension.
pub(crate) trait Extension {
    const REGISTERS: RegisterFile;
    /// The vector registers that it overwrites without the allocator's knowledge.
    const SPARES: &[u8];

    fn new(program: &Program) -> Self;

    /// Emits an instruction that involves vectors or masks.
    fn emit(&mut self, asm: &mut Assembler, inst: &Inst);

    /// Emits `inst` with the result of `producer` read straight from memory, if it has such a form.
    fn emit_fused(&mut self, asm: &mut Assembler, producer: &Inst, inst: &Inst) -> bool;
}

pub(crate) fn emit<E: Extension>(programs: &[Program], convention: Convention) -> Code {
    let mut asm = Assembler::new();
    let kernels = programs.iter().map(|program| {
        asm.ops.align(32, TRAP);
        let start = asm.ops.offset().0;
        emit_kernel::<E>(&mut asm, program, convention);
        start..asm.ops.offset().0
    });
    Code { kernels: kernels.collect(), bytes: asm.finish() }
}

fn emit_kernel<E: Extension>(asm: &mut Assembler, program: &Program, convention: Convention) {
    let allocation = allocate(program, &E::REGISTERS);
    let labels: Vec<_> = (0..program.labels).map(|_| asm.ops.new_dynamic_label()).collect();
    let mut extension = E::new(program);
    let frame = Frame::new(convention, &allocation, E::SPARES);
    frame.enter(asm);
    let mut insts = allocation.insts.iter().zip(&allocation.feeds_next).peekable();
    while let Some((inst, &feeds_next)) = insts.next() {
        let is_integer = inst.dst.iter().chain(&inst.args).all(|reg| reg.class == Class::Int);
        if is_integer {
            integer::emit(asm, inst, &labels);
        } else if !feeds_next || insts.next_if(|(next, _)| extension.emit_fused(asm, inst, next)).is_none() {
            extension.emit(asm, inst);
        }
    }
    frame.leave(asm);
}

/// Where the vector that `inst` yields already lies in memory, if it does, and how many bytes of it may be read.
fn in_memory(asm: &mut Assembler, inst: &Inst, vector_bytes: usize) -> Option<(Source, usize)> {
    let size = inst.ty.size();
    let mut table = |lane_bits: &dyn Fn(usize) -> u64| {
        asm.constant((0..vector_bytes).map(|byte| lane_bits(byte >> size.ilog2()).to_le_bytes()[byte & (size - 1)]))
    };
    match inst.op {
        Op::Load(offset) => Some((Source::Memory { base: inst.args[0].index as u8, offset }, inst.bytes())),
        Op::Reload(offset) => Some((Source::Memory { base: STACK_POINTER, offset: offset as i32 }, vector_bytes)),
        Op::Constant(bits) => Some((table(&|_| bits), vector_bytes)),
        Op::LaneNumbers => Some((table(&|lane| lane as u64), vector_bytes)),
        _ => None,
    }
}

//! x86-64: the frame, integers and control flow that its vector extensions share.

// dynasm converts each register number that it is given at run time.
#![allow(clippy::useless_conversion)]

mod assembler;
pub(crate) mod avx2;
pub(crate) mod avx512;
pub(crate) mod detect;
mod frame;
mod indexed;
mod integer;
#[cfg(feature = "disassembly")]
mod listing;
mod mnemonic;
mod operands;

use dynasmrt::DynasmApi;
use foldsmith_jit::vector::{Class, Inst, Program};

use crate::MachineCode;
use crate::allocate::{RegisterFile, allocate};
use assembler::Assembler;
pub(crate) use frame::Convention;
use frame::Frame;
#[cfg(feature = "disassembly")]
pub(crate) use listing::disassemble;
use operands::Operands;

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

    /// How many bytes `inst` reads if its argument at `position` is in memory, if it can be.
    fn bytes_read_from_memory(inst: &Inst, position: usize) -> Option<usize>;

    /// Emits an instruction that involves vectors or masks.
    fn emit(&mut self, asm: &mut Assembler, operands: Operands);
}

pub(crate) fn emit<E: Extension>(programs: &[Program], convention: Convention) -> MachineCode {
    let mut asm = Assembler::new();
    let kernels = programs.iter().map(|program| {
        asm.ops.align(32, TRAP);
        let start = asm.ops.offset().0;
        emit_kernel::<E>(&mut asm, program, convention);
        start..asm.ops.offset().0
    });
    MachineCode { kernels: kernels.collect(), bytes: asm.finish() }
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
        if insts.next_if(|&(next, _)| feeds_next && indexed::emit(asm, inst, next)).is_some() {
            continue;
        }
        if is_integer {
            integer::emit(asm, inst, &labels);
        } else {
            let fused = insts.peek().filter(|_| feeds_next).and_then(|&(next, _)| Operands::fuse::<E>(asm, inst, next));
            insts.next_if(|_| fused.is_some());
            extension.emit(asm, fused.unwrap_or(Operands::in_registers(inst)));
        }
    }
    frame.leave(asm);
}

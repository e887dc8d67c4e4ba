//! 64-bit Arm: the frame, integers and control flow that its vector extensions share.

// dynasm converts each register number that it is given at run time.
#![allow(clippy::useless_conversion)]

mod assembler;
pub(crate) mod detect;
mod frame;
mod integer;
#[cfg(feature = "disassembly")]
mod listing;
pub(crate) mod neon;
pub(crate) mod sve;
#[cfg(test)]
mod tests;

use dynasmrt::DynasmApi;
use foldsmith_jit::vector::{Class, Inst, Program};

use crate::MachineCode;
use crate::allocate::{Allocation, RegisterFile, allocate};
use assembler::{Assembler, NEAR_REACH};
#[cfg(feature = "disassembly")]
pub(crate) use listing::disassemble;

/// Those that a caller saves come first. x0, x16 and x17 are set aside. x18 belongs to the system on Apple's and
/// Microsoft's, and x29 and x30 are left alone so that a stack can be walked.
const INTEGER_REGISTERS: &[u8] =
    &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28];

/// A vector extension, emitting one kernel.
pub(crate) trait Extension {
    fn registers(&self) -> RegisterFile;

    /// Emits what the kernel needs once its frame stands.
    fn enter(&mut self, _: &mut Assembler, _: &Allocation) {}

    /// Emits an instruction that involves vectors or masks.
    fn emit(&mut self, asm: &mut Assembler, inst: &Inst);

    /// Emits `producer` and `inst`, which alone reads its result, as one, if there is such a form.
    fn emit_fused(&mut self, asm: &mut Assembler, producer: &Inst, inst: &Inst) -> bool;

    /// Follows each integer instruction, label and branch, after which what was left in a temporary may be stale.
    fn forget_temporaries(&mut self) {}
}

pub(crate) fn emit<E: Extension>(programs: &[Program], extension_for: impl Fn(&Program) -> E) -> MachineCode {
    let emit_all = |asm: &mut Assembler| {
        let kernels = programs.iter().map(|program| {
            asm.ops.align(32, 0);
            let start = asm.ops.offset().0;
            emit_kernel(asm, program, extension_for(program));
            start..asm.ops.offset().0
        });
        kernels.collect()
    };
    let mut asm = Assembler::new();
    let mut kernels = emit_all(&mut asm);
    if asm.most_bytes() >= NEAR_REACH {
        asm = Assembler::reaching_far();
        kernels = emit_all(&mut asm);
    }
    MachineCode { kernels, bytes: asm.finish() }
}

fn emit_kernel(asm: &mut Assembler, program: &Program, mut extension: impl Extension) {
    let allocation = allocate(program, &extension.registers());
    let labels: Vec<_> = (0..program.labels).map(|_| asm.ops.new_dynamic_label()).collect();
    frame::enter(asm, &allocation);
    extension.enter(asm, &allocation);
    let mut insts = allocation.insts.iter().zip(&allocation.feeds_next).peekable();
    while let Some((inst, &feeds_next)) = insts.next() {
        if inst.dst.iter().chain(&inst.args).all(|reg| reg.class == Class::Int) {
            integer::emit(asm, inst, &labels);
            extension.forget_temporaries();
        } else if !feeds_next || insts.next_if(|(next, _)| extension.emit_fused(asm, inst, next)).is_none() {
            extension.emit(asm, inst);
        }
    }
    frame::leave(asm, &allocation);
}

fn destination(inst: &Inst) -> u8 {
    inst.dst.expect("the instruction has a result").index as u8
}

fn register(inst: &Inst, position: usize) -> u8 {
    inst.args[position].index as u8
}

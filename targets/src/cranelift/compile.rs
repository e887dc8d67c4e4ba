//! Sets Cranelift up for this host, and has it compile kernels.

use std::io;
use std::panic::{self, AssertUnwindSafe};

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedMachReloc, FinalizedRelocTarget};
use foldsmith_jit::vector::Program;
use once_cell::race::OnceBox;

use super::libcalls;
use super::translate::translate;
use crate::MachineCode;

/// A cache line, which is more than the instructions or the constants of a kernel need.
const KERNEL_ALIGNMENT: usize = 64;

/// The back end for this CPU and its extensions, if there is one that has vectors.
fn host() -> Option<&'static dyn TargetIsa> {
    static HOST: OnceBox<Option<OwnedTargetIsa>> = OnceBox::new();
    HOST.get_or_init(|| Box::new(detect_host())).as_deref()
}

fn detect_host() -> Option<OwnedTargetIsa> {
    let mut flags = settings::builder();
    let choices = [
        // The loop builders have already hoisted and ordered everything. The optimiser would only reorder it.
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("libcall_call_conv", libcalls::CONVENTION),
    ];
    for (name, value) in choices {
        flags.set(name, value).expect("Cranelift has this setting");
    }
    let isa = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()?;
    // Only on RISC-V are vectors optional. The IR reads a register as any type, which takes little-endian lanes.
    (cfg!(target_endian = "little") && !lacks(&*isa, "has_v")).then_some(isa)
}

/// Whether the back end knows of an extension that this CPU does not have.
fn lacks(isa: &dyn TargetIsa, extension: &str) -> bool {
    isa.isa_flags().iter().any(|flag| flag.name == extension && flag.as_bool() == Some(false))
}

pub(crate) fn suits_host() -> bool {
    host().is_some()
}

fn context(isa: &dyn TargetIsa, program: &Program) -> Context {
    Context::for_function(translate(program, isa, !lacks(isa, "has_fma") && !lacks(isa, "has_avx")))
}

/// The code goes into the same pages as any other target's. cranelift-jit would map its own, which on Apple silicon are
/// not `MAP_JIT`, and a hardened process is killed for running those.
pub(crate) fn emit(programs: &[Program]) -> io::Result<MachineCode> {
    let isa = host().ok_or_else(|| io::Error::other("Cranelift has no vector code for this CPU"))?;
    let mut code = MachineCode { bytes: Vec::new(), kernels: Vec::new() };
    for program in programs {
        // Cranelift panics on some operations that it has no lowering for.
        let kernel = panic::catch_unwind(AssertUnwindSafe(|| compile(isa, program)))
            .unwrap_or_else(|_| Err(io::Error::other("Cranelift failed")))?;
        let start = code.bytes.len().next_multiple_of(KERNEL_ALIGNMENT);
        code.bytes.resize(start, 0);
        code.bytes.extend(kernel);
        code.kernels.push(start..code.bytes.len());
    }
    Ok(code)
}

fn compile(isa: &dyn TargetIsa, program: &Program) -> io::Result<Vec<u8>> {
    let mut context = context(isa, program);
    let compiled = context.compile(isa, &mut Default::default()).map_err(|error| io::Error::other(error.inner))?;
    let mut bytes = compiled.code_buffer().to_vec();
    for relocation in compiled.buffer.relocs() {
        let address = resolve(relocation).ok_or_else(|| io::Error::other(format!("cannot link {relocation:?}")))?;
        bytes[relocation.offset as usize..][..size_of::<usize>()].copy_from_slice(&address.to_le_bytes());
    }
    Ok(bytes)
}

/// A kernel refers to nothing outside itself but the absolute addresses of `libcalls`.
fn resolve(relocation: &FinalizedMachReloc) -> Option<usize> {
    match (relocation.kind, &relocation.target, relocation.addend) {
        (Reloc::Abs8, FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call)), 0) => libcalls::address(*call),
        _ => None,
    }
}

/// Cranelift's own listing of each kernel's machine instructions, which it has for every architecture.
#[cfg(feature = "disassembly")]
pub(crate) fn listings(programs: &[Program]) -> Option<Vec<String>> {
    let isa = host()?;
    let listing = |program| {
        let mut context = context(isa, program);
        context.set_disasm(true);
        context.compile(isa, &mut Default::default()).ok()?.vcode.clone()
    };
    programs.iter().map(listing).collect()
}

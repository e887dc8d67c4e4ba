//! Sets Cranelift up for this host, and owns the code that it makes.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{LazyLock, Mutex, PoisonError};

use cranelift_codegen::Context;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use foldsmith_jit::vector::Program;

use super::libcalls;
use super::translate::translate;

/// The back end for this CPU and its extensions, if there is one that has vectors.
static HOST: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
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
});

/// Whether the back end knows of an extension that this CPU does not have.
fn lacks(isa: &dyn TargetIsa, extension: &str) -> bool {
    isa.isa_flags().iter().any(|flag| flag.name == extension && flag.as_bool() == Some(false))
}

pub(crate) fn suits_host() -> bool {
    HOST.is_some()
}

fn context(isa: &dyn TargetIsa, program: &Program) -> Context {
    Context::for_function(translate(program, isa, !lacks(isa, "has_fma") && !lacks(isa, "has_avx")))
}

/// Executable kernels. Their pages are written first and made executable after, and are unmapped when this is dropped.
pub(crate) struct Compiled(
    /// Nothing locks it: the mutex only makes it `Sync`.
    Mutex<Option<JITModule>>,
);

impl Compiled {
    /// Also returns the address and the size of each kernel.
    pub fn new(programs: &[Program]) -> io::Result<(Self, Vec<(*const u8, usize)>)> {
        let isa = HOST.clone().ok_or_else(|| io::Error::other("Cranelift has no vector code for this CPU"))?;
        let mut builder = JITBuilder::with_isa(isa, default_libcall_names());
        builder.symbols(libcalls::symbols());
        let mut compiled = Self(Mutex::new(None));
        let module = compiled.module().insert(JITModule::new(builder));
        // Cranelift panics on some failures, such as a system's refusal to flush the instruction cache.
        let entries = panic::catch_unwind(AssertUnwindSafe(|| define(module, programs)))
            .unwrap_or_else(|_| Err(io::Error::other("Cranelift failed")))?;
        Ok((compiled, entries))
    }

    fn module(&mut self) -> &mut Option<JITModule> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

fn define(module: &mut JITModule, programs: &[Program]) -> io::Result<Vec<(*const u8, usize)>> {
    let mut kernels = Vec::with_capacity(programs.len());
    for program in programs {
        let mut context = context(module.isa(), program);
        let kernel = module.declare_anonymous_function(&context.func.signature).map_err(io::Error::other)?;
        module.define_function(kernel, &mut context).map_err(io::Error::other)?;
        kernels.push((kernel, context.compiled_code().map_or(0, |code| code.code_buffer().len())));
    }
    module.finalize_definitions().map_err(io::Error::other)?;
    Ok(kernels.into_iter().map(|(kernel, size)| (module.get_finalized_function(kernel), size)).collect())
}

impl Drop for Compiled {
    fn drop(&mut self) {
        if let Some(module) = self.module().take() {
            // SAFETY: the kernels are only called through the `Module` that owns this, which is being dropped.
            unsafe { module.free_memory() }
        }
    }
}

/// Cranelift's own listing of each kernel's machine instructions, which it has for every architecture.
#[cfg(feature = "disassembly")]
pub(crate) fn listings(programs: &[Program]) -> Option<Vec<String>> {
    let isa = HOST.as_deref()?;
    let listing = |program| {
        let mut context = context(isa, program);
        context.set_disasm(true);
        context.compile(isa, &mut Default::default()).ok()?.vcode.clone()
    };
    programs.iter().map(listing).collect()
}

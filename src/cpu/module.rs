//! Kernels that are compiled together, and the cache of their machine code.

use std::fmt::Display;
use std::sync::Arc;

use foldsmith_jit::loops::Kernel;
use foldsmith_jit::vector::Program;
use foldsmith_targets::{Isa, Module};

use crate::cache::{Cache, Holds};
use crate::error::{Error, error};
use crate::explanation::Listing;
use crate::inspect::{self, perf_map};
use crate::settings::SETTINGS;
use crate::target::Target;

/// By what the code is specialised on, which many problems share.
static MODULES: Cache<(Target, KernelList), Arc<Module>> = Cache::new(Holds::Code);

/// A place in a [`KernelList`], and in its module.
pub(crate) type KernelId = usize;

/// Some kernels, each once, and each with a word for what it does.
#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct KernelList {
    pub kernels: Vec<Kernel>,
    pub names: Vec<&'static str>,
}

impl KernelList {
    pub fn add(&mut self, name: &'static str, kernel: Kernel) -> KernelId {
        self.kernels.iter().position(|known| *known == kernel).unwrap_or_else(|| {
            self.kernels.push(kernel);
            self.names.push(name);
            self.kernels.len() - 1
        })
    }

    /// Generates the code, or finds it in the cache. `label` names new code in dumps and profiles.
    pub fn compile(mut self, target: Target, label: impl Display) -> Result<Arc<Module>, Error> {
        // The cache keeps the list as its key.
        self.kernels.shrink_to_fit();
        let (runnable, key) = (target.runnable()?, (target, self));
        if let Some(module) = MODULES.get(&key) {
            return Ok(module);
        }
        let programs = key.1.kernels.iter().map(|kernel| kernel.build(runnable.isa().capabilities())).collect();
        let module = Module::new(runnable, programs)
            .map(Arc::new)
            .map_err(|cause| error!(Target, "no executable memory for {target} code: {cause}"))?;
        if SETTINGS.dump.is_some() || SETTINGS.perf_map {
            key.1.publish(&inspect::code_name(&label.to_string()), &module);
        }
        Ok(MODULES.insert(key, module))
    }

    /// The kernels as text, with no plan and no reasons.
    pub fn listing(&self, isa: Isa) -> Listing {
        let programs: Vec<Program> = self.kernels.iter().map(|kernel| kernel.build(isa.capabilities())).collect();
        let sections = |text: &dyn Fn(usize) -> String| {
            inspect::joined(
                self.names.iter().enumerate().map(|(id, name)| format!("kernel {id}, {name}:\n{}", text(id))),
                "\n",
            )
        };
        #[cfg(feature = "disassembly")]
        let code = isa.listings(&programs).map(|kernels| sections(&|id| kernels[id].clone()));
        #[cfg(not(feature = "disassembly"))]
        let code = None;
        Listing { ir: sections(&|id| programs[id].to_string()), code, ..Listing::default() }
    }

    /// Dumps new code and tells the profiler of it, whichever is asked for.
    fn publish(&self, name: &str, module: &Arc<Module>) {
        let kernels = module.machine_code();
        if let Some(folder) = &SETTINGS.dump {
            let Listing { ir, code, .. } = self.listing(module.target().isa());
            inspect::dump(folder, name, "ir", ir.as_bytes());
            code.iter().for_each(|text| inspect::dump(folder, name, "s", text.as_bytes()));
            kernels.iter().enumerate().for_each(|(id, bytes)| inspect::dump(folder, name, &format!("{id}.bin"), bytes));
        }
        if SETTINGS.perf_map {
            perf_map::add(
                kernels.iter().zip(&self.names).map(|(&code, job)| (code, format!("foldsmith {name} {job}"))),
            );
            // The map has no times, so an address must never serve other code.
            std::mem::forget(module.clone());
        }
    }
}

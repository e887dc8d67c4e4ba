//! What the library shows of its work: events, dumps of code, and names for a profiler.

mod dump;
mod events;
mod perf_map;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

#[cfg(feature = "gpu")]
pub(crate) use dump::dump;
pub(crate) use events::{RunTimer, Subject, compiled, declined, joined, print, warn};
use foldsmith_targets::Module;

use crate::settings::SETTINGS;
use crate::tensor::{KernelList, Listing};

/// True once for each flag. Unlike a `Once` it never waits, so a subscriber may call the library, and a fork is safe.
pub(crate) fn is_first(flag: &AtomicBool) -> bool {
    !flag.swap(true, Ordering::Relaxed)
}

/// A name for a new piece of code, which no other in this process has.
pub(crate) fn code_name(label: &str) -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("{label}_{}", MADE.fetch_add(1, Ordering::Relaxed))
}

/// Dumps new code and tells the profiler of it, if either is asked for.
pub(crate) fn publish(label: &str, list: &KernelList, module: &Arc<Module>) {
    if SETTINGS.dump.is_none() && !SETTINGS.perf_map {
        return;
    }
    let (name, kernels) = (code_name(label), module.machine_code());
    if let Some(folder) = &SETTINGS.dump {
        let Listing { ir, code, .. } = Listing::of_kernels(list, module.target().isa());
        dump::dump(folder, &name, "ir", ir.as_bytes());
        code.iter().for_each(|text| dump::dump(folder, &name, "s", text.as_bytes()));
        kernels.iter().enumerate().for_each(|(id, bytes)| dump::dump(folder, &name, &format!("{id}.bin"), bytes));
    }
    if SETTINGS.perf_map {
        perf_map::add(kernels.iter().zip(&list.names).map(|(&code, job)| (code, format!("foldsmith {name} {job}"))));
        // The map has no times, so an address must never serve other code.
        std::mem::forget(module.clone());
    }
}

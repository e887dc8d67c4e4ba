//! Kernels as text, for an explanation.

use std::sync::Arc;

use foldsmith_gpu::Shader;

use super::backend;
use crate::explanation::Listing;
use crate::target::Target;

/// The listing of some kernels, with no plan and no reasons.
pub(crate) fn listing_of(target: Target, shaders: &[Arc<Shader>]) -> Listing {
    let (backend, mut ir, mut sources) = (backend(target), Vec::new(), Vec::new());
    for (number, shader) in shaders.iter().enumerate() {
        let kernel = shader.build(backend.capabilities().subgroups);
        ir.push(format!("kernel {number}, fold:\n{kernel}"));
        let source = backend.source(&|subgroups| shader.build(subgroups), &[]);
        sources.push(source.map(|(_, source)| format!("kernel {number}, fold:\n{source}")));
    }
    let code = sources.into_iter().collect::<Option<Vec<_>>>().map(|sources| sources.join("\n"));
    Listing { ir: ir.join("\n"), code, ..Listing::default() }
}

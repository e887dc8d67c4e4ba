//! Kernels as text, for an explanation.

use std::sync::Arc;

use foldsmith_balancer::grid::Grid;
use foldsmith_gpu::Shader;

use super::backend;
use crate::Target;
use crate::tensor::Listing;

pub(super) fn listing(target: Target, grid: &Grid, shaders: &[Arc<Shader>], shape: &[usize]) -> Listing {
    Listing { plan: grid.describe(shape), reasons: grid.reasons(), forms: grid.forms(), ..listing_of(target, shaders) }
}

/// With no plan and no reasons.
pub(super) fn listing_of(target: Target, shaders: &[Arc<Shader>]) -> Listing {
    let (mut ir, mut sources) = (Vec::new(), Vec::new());
    for (number, shader) in shaders.iter().enumerate() {
        let (kernel, source) = backend::source(target, shader);
        ir.push(format!("kernel {number}, fold:\n{kernel}"));
        sources.push(source.map(|source| format!("kernel {number}, fold:\n{source}")));
    }
    let code = sources.into_iter().collect::<Option<Vec<_>>>().map(|sources| sources.join("\n"));
    Listing { ir: ir.join("\n"), code, ..Listing::default() }
}

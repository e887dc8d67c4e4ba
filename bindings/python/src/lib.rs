//! The native module behind `import foldsmith`.

mod arguments;
mod cuda;
mod error;
mod library;
mod reduce;
mod view;

use pyo3::prelude::*;

/// The names of the CPU targets that run on this machine, best first.
#[pyfunction]
fn targets() -> Vec<&'static str> {
    foldsmith::Target::available().iter().map(|target| target.name()).collect()
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(reduce::reduce, module)?)?;
    module.add_function(wrap_pyfunction!(targets, module)?)
}

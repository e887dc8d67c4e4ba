//! The caches that the whole process shares.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

/// What the caches of compiled problems and of code hold, and how they have served this process.
#[pyfunction]
pub fn cache_stats(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let stats = foldsmith::cache_stats();
    let sizes = [("capacity", stats.capacity), ("problems", stats.problems), ("code", stats.code)];
    let counts =
        [("hits", stats.hits), ("misses", stats.misses), ("compiles", stats.compiles), ("evictions", stats.evictions)];
    sizes.map(|(name, size)| (name, size as u64)).into_iter().chain(counts).into_py_dict(py)
}

/// Sets how many entries each cache keeps. The default is 1024, and 0 keeps nothing.
#[pyfunction]
pub fn set_cache_capacity(py: Python<'_>, entries: usize) {
    // Unloading a GPU's kernels may wait for the device.
    py.detach(|| foldsmith::set_cache_capacity(entries));
}

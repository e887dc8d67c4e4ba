//! The kernels of the operators that small calls use most, with the arguments of their schemas.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::fused::call::Settings;
use crate::fused::layers::{run_norm, run_softmax};
use crate::fused::matmul::matmul;
use crate::library::torch_threads;
use crate::once::intern;
use crate::{arguments, reduce};

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

fn along(dims: Object<'_, '_>) -> PyResult<Settings> {
    Settings::new(Some(arguments::axes(dims)?), "logical", torch_threads::count(), None)
}

#[pyfunction]
pub fn reduction_kernel<'py>(
    op: Object<'_, 'py>,
    input: Object<'_, 'py>,
    dims: Object<'_, 'py>,
    keepdim: bool,
    dtype: Object<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    // A named type takes time to read, and a float's own is its default here.
    let py = input.py();
    let is_default = dtype.is(input.getattr(intern!(py, "dtype"))?)
        && dtype.getattr(intern!(py, "is_floating_point"))?.is_truthy()?;
    let (named, threads) = ((!is_default).then_some(dtype), torch_threads::count());
    reduce::reduce(input, op, Some(dims), None, None, None, false, keepdim, named, None, 0.0, "logical", threads, None)
}

#[pyfunction]
pub fn softmax_kernel<'py>(
    logarithms: bool,
    input: Object<'_, 'py>,
    dims: Object<'_, 'py>,
) -> PyResult<Bound<'py, PyAny>> {
    run_softmax(logarithms, input, [None; 4], false, None, &along(dims)?)
}

#[pyfunction]
pub fn rms_norm_kernel<'py>(
    input: Object<'_, 'py>,
    dims: Object<'_, 'py>,
    weight: Option<Object<'_, 'py>>,
    #[pyo3(from_py_with = arguments::eps)] eps: f64,
) -> PyResult<Bound<'py, PyAny>> {
    run_norm(false, input, [weight, None, None], eps, true, None, &along(dims)?)
}

#[pyfunction]
pub fn layer_norm_kernel<'py>(
    input: Object<'_, 'py>,
    dims: Object<'_, 'py>,
    weight: Option<Object<'_, 'py>>,
    bias: Option<Object<'_, 'py>>,
    #[pyo3(from_py_with = arguments::eps)] eps: f64,
) -> PyResult<Bound<'py, PyAny>> {
    run_norm(true, input, [weight, bias, None], eps, true, None, &along(dims)?)
}

#[pyfunction]
pub fn matmul_kernel<'py>(
    input: Object<'_, 'py>,
    other: Object<'_, 'py>,
    bias: Option<Object<'_, 'py>>,
) -> PyResult<Bound<'py, PyAny>> {
    matmul(input, other, &PyTuple::empty(input.py()), bias, None, None, None, torch_threads::count(), None)
}

//! The native side of `torch.ops.foldsmith`: what PyTorch's dispatcher calls, and the way that a call takes.
//!
//! These are Python callables, which `torch.library` registers, so one wheel serves every version of PyTorch. Its stable C
//! interface would save half a microsecond, but a kernel there can neither record a gradient nor raise a `ValueError`.

pub mod kernels;
mod route;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::library::torch_observers::{are_tensors_vetted, with_vetted_tensors};
use crate::once::PyOnce;
use route::{Route, route};

/// Wraps a function that runs below PyTorch's dispatcher. Autograd, tracers and modes have seen the call by then, and the
/// tensors are plain, so nothing within it checks that again. Nor does it count writes, which the dispatcher does.
#[pyclass(frozen, module = "foldsmith._native")]
pub struct Kernel(Py<PyAny>);

#[pymethods]
impl Kernel {
    #[new]
    fn new(function: Py<PyAny>) -> Self {
        Self(function)
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        with_vetted_tensors(|| self.0.bind(arguments.py()).call(arguments, keywords))
    }
}

/// One operator. Calling it has the effect of calling `overload`, which is its entry in `torch.ops`.
#[pyclass(frozen, module = "foldsmith._native")]
pub struct Operator {
    #[pyo3(get)]
    kernel: Py<Kernel>,
    overload: Py<PyAny>,
    /// Runs the kernel, and records its gradient.
    recorder: PyOnce<Py<PyAny>>,
}

#[pymethods]
impl Operator {
    #[new]
    fn new(kernel: Py<Kernel>, overload: Py<PyAny>) -> Self {
        Self { kernel, overload, recorder: PyOnce::new() }
    }

    fn record_with(&self, recorder: Py<PyAny>) {
        self.recorder.get_or_init(|| recorder);
    }

    #[pyo3(signature = (*arguments))]
    fn __call__<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        self.run_unwatched(arguments)?.map_or_else(|| self.overload.bind(arguments.py()).call1(arguments), Ok)
    }

    /// The operator's kernel for autograd's dispatch keys. `general` is PyTorch's own, which hands the call further down.
    #[pyo3(signature = (general, keys, *arguments))]
    fn autograd_kernel<'py>(
        &self,
        general: &Bound<'py, PyAny>,
        keys: Bound<'py, PyAny>,
        arguments: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.run_unwatched(arguments)?.map_or_else(
            || general.call1(PyTuple::new(general.py(), [keys].into_iter().chain(arguments).collect::<Vec<_>>())?),
            Ok,
        )
    }
}

impl Operator {
    /// `None` if the dispatcher has to show the call to someone.
    fn run_unwatched<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let route = if are_tensors_vetted() { Route::Direct } else { route(arguments)? };
        match (route, self.recorder.get()) {
            (Route::Direct, _) => self.kernel.get().__call__(arguments, None).map(Some),
            (Route::Recorded, Some(recorder)) => recorder.bind(arguments.py()).call1(arguments).map(Some),
            _ => Ok(None),
        }
    }
}

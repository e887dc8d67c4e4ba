//! Explanations and exports, as the plain objects of `foldsmith._source`.

use foldsmith::{Argument, Error, Explanation, Export, ExportedLaunch};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::error::exception;

fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("foldsmith._source")?.getattr(name)
}

pub fn explanation<'py>(
    py: Python<'py>,
    explain: impl FnOnce() -> Result<Explanation, Error> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let own = py.detach(explain).map_err(exception)?;
    let reasons = PyTuple::new(py, own.reasons())?;
    class(py, "Explanation")?.call1((own.target().name(), own.plan(), reasons, own.ir(), own.disassembly()))
}

/// `tables` are the contents of the first inputs.
pub fn export<'py>(
    py: Python<'py>,
    tables: &[&[u8]],
    export: impl FnOnce() -> Result<Export, Error> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let own = py.detach(export).map_err(exception)?;
    let tables = PyTuple::new(py, tables.iter().map(|table| PyBytes::new(py, table)))?;
    let launches: Vec<_> = own.launches.iter().map(|own| launch(py, own)).collect::<PyResult<_>>()?;
    class(py, "Export")?.call1((PyTuple::new(py, launches)?, own.scratch_bytes, tables))
}

fn launch<'py>(py: Python<'py>, own: &ExportedLaunch) -> PyResult<Bound<'py, PyAny>> {
    let arguments: Vec<_> = own.arguments.iter().map(|&own| argument(py, own)).collect::<PyResult<_>>()?;
    class(py, "Launch")?.call1((&own.source, &own.entry, own.workgroups, own.threads, PyTuple::new(py, arguments)?))
}

fn argument(py: Python<'_>, own: Argument) -> PyResult<Bound<'_, PyAny>> {
    let fields: (&str, u64, usize, usize) = match own {
        Argument::Input(position) => ("input", position as u64, 0, 0),
        Argument::Output(position) => ("output", position as u64, 0, 0),
        Argument::InputFrom { position, offset, .. } => ("input", position as u64, offset, 0),
        Argument::OutputFrom { position, offset, .. } => ("output", position as u64, offset, 0),
        Argument::Scratch { offset, bytes, .. } => ("scratch", 0, offset, bytes),
        Argument::Bits32(bits) => ("number", bits.into(), 0, 4),
        Argument::Bits64(bits) => ("number", bits, 0, 8),
        other => return Err(PyRuntimeError::new_err(format!("Python has no name for the argument {other:?}"))),
    };
    class(py, "Argument")?.call1(fields)
}

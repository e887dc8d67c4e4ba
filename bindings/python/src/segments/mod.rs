//! Segmented reductions, sparse products and lists of arrays. The Python package prepares their arrays, and copies
//! between devices.

pub mod analysis;
pub mod device_rows;
pub mod many;
pub mod product;
pub mod reduce;
mod rows;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::library::{Access, Array, Library};
use crate::view::Device;

/// An array's type, its shape, its CUDA device or None, and whether it is row-major.
#[pyfunction]
pub fn describe<'py>(array: &Bound<'py, PyAny>) -> PyResult<(&'static str, Bound<'py, PyTuple>, Option<usize>, bool)> {
    let Array { view, .. } = Library::of(array).borrow(array, Access::Read)?;
    let device = if let Device::Cuda(ordinal) = view.device { Some(ordinal) } else { None };
    Ok((
        view.span.dtype.name(),
        PyTuple::new(array.py(), &view.shape)?,
        device,
        view.span.bytes == 0 || view.is_row_major(),
    ))
}

pub fn borrow_dense<'py>(object: &Bound<'py, PyAny>, access: Access, name: &str) -> PyResult<Array<'py>> {
    let array = Library::of(object).borrow(object, access)?;
    check_dense(&array, name)?;
    Ok(array)
}

fn check_dense(array: &Array<'_>, name: &str) -> PyResult<()> {
    match array.view.span.bytes == 0 || array.view.is_row_major() {
        true => Ok(()),
        false => Err(PyValueError::new_err(format!("{name} must be contiguous, in row-major order"))),
    }
}

pub fn check_device(array: &Array<'_>, device: Device, name: &str) -> PyResult<()> {
    match array.view.device {
        found if found == device => Ok(()),
        found => Err(PyValueError::new_err(format!("expected {name} on {device}, but got an array on {found}"))),
    }
}

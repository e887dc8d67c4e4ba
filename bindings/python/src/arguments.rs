//! Python's spellings of axes, types, thread counts, targets and destinations.

use foldsmith::{DType, Op, Target};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyString, PyTuple};
use smallvec::{SmallVec, smallvec};

use crate::error::{exception, unsupported_dtype};
use crate::library::{self, Access, Array, Library};
use crate::view::{Device, PerAxis, View};

/// One value for each result of a reducer.
pub type PerResult<T> = SmallVec<[T; 2]>;

pub fn axes(axis: &Bound<'_, PyAny>) -> PyResult<PerAxis<isize>> {
    if axis.is_instance_of::<PyInt>() {
        return Ok(smallvec![one_axis(axis)?]);
    }
    if let Ok(tuple) = axis.cast_exact::<PyTuple>() {
        return tuple.iter_borrowed().map(|item| one_axis(&item)).collect();
    }
    match axis.try_iter() {
        Ok(items) if !axis.is_instance_of::<PyString>() => items.map(|item| one_axis(&item?)).collect(),
        _ => Ok(smallvec![one_axis(axis)?]),
    }
}

pub fn one_axis(axis: &Bound<'_, PyAny>) -> PyResult<isize> {
    match axis.extract() {
        // `reduce(x, "sum", True)` is a misplaced `keepdims`.
        Ok(index) if !axis.is_instance_of::<PyBool>() => Ok(index),
        Err(error) if error.is_instance_of::<PyOverflowError>(axis.py()) => {
            Err(PyValueError::new_err(format!("axis {axis} is out of range")))
        }
        _ => Err(PyTypeError::new_err(format!("axis must be an int, a sequence of ints or None; got {axis:?}"))),
    }
}

pub fn dtype(dtype: &Bound<'_, PyAny>) -> PyResult<DType> {
    let py = dtype.py();
    if let Ok(name) = dtype.cast::<PyString>() {
        return dtype_named(name.to_str()?);
    }
    let builtins = [
        (py.get_type::<PyFloat>(), DType::F64),
        (py.get_type::<PyInt>(), DType::I64),
        (py.get_type::<PyBool>(), DType::Bool),
    ];
    if let Some((_, builtin)) = builtins.iter().find(|(class, _)| dtype.is(class)) {
        return Ok(*builtin);
    }
    if let Some(of_numpy) = library::numpy::named_dtype(dtype) {
        return of_numpy;
    }
    // Other libraries' types print like `torch.float32`.
    let printed = dtype.str()?;
    let name = printed.to_str()?.rsplit('.').next().unwrap_or_default();
    name.parse().map_err(|_| unsupported_dtype(&printed))
}

fn dtype_named(name: &str) -> PyResult<DType> {
    match name.parse().map_err(|_| unsupported_dtype(format_args!("{name:?}")))? {
        dtype @ (DType::I8 | DType::U8) if !name.to_ascii_lowercase().contains("int") => {
            let (narrow, wide) = (dtype_name(dtype), if dtype == DType::I8 { "int64" } else { "uint64" });
            let message = format!("{name:?} could mean 8 bits or, as in NumPy, 8 bytes; write {narrow:?} or {wide:?}");
            Err(PyTypeError::new_err(message))
        }
        dtype => Ok(dtype),
    }
}

/// A name that [`dtype`] accepts.
pub fn dtype_name(dtype: DType) -> &'static str {
    match dtype {
        DType::I8 => "int8",
        DType::U8 => "uint8",
        _ => dtype.name(),
    }
}

pub fn scale(scale: &Bound<'_, PyAny>) -> PyResult<f64> {
    float(scale, "scale")
}

pub fn eps(eps: &Bound<'_, PyAny>) -> PyResult<f64> {
    float(eps, "eps")
}

pub fn correction(correction: &Bound<'_, PyAny>) -> PyResult<f64> {
    float(correction, "correction")
}

fn float(number: &Bound<'_, PyAny>, name: &str) -> PyResult<f64> {
    if let Ok(float) = number.cast::<PyFloat>() {
        return Ok(float.value());
    }
    // A tensor of one element converts to a float, which loses its gradient.
    if !number.is_instance_of::<PyInt>()
        && let Library::Torch(torch) = Library::of(number)
    {
        torch.check_is_unobserved(number)?;
    }
    number.extract().or_else(|cause: PyErr| {
        let class = number.get_type().name()?;
        Err(PyTypeError::new_err(format!("{name} must be one number; got {class}: {}", cause.value(number.py()))))
    })
}

pub fn threads(threads: isize) -> PyResult<usize> {
    match usize::try_from(threads) {
        Ok(count @ 1..) => Ok(count),
        _ => Err(PyValueError::new_err(format!("threads must be at least 1, or None for all; got {threads}"))),
    }
}

pub fn target_for(device: Device, named: Option<Target>) -> PyResult<Option<Target>> {
    match (device, named) {
        (Device::Cpu, target) => Ok(target),
        (Device::Cuda(_), None | Some(Target::Cuda)) => Ok(Some(Target::Cuda)),
        (Device::Cuda(_), Some(target)) => Err(PyValueError::new_err(format!(
            "the array is on {device}, which target {target} cannot read; leave out target, or copy the array to the CPU"
        ))),
    }
}

pub fn name<T: std::str::FromStr<Err = foldsmith::Error>>(text: &str) -> PyResult<T> {
    text.parse().map_err(exception)
}

/// The arrays of `out=`: one, or a pair for a reducer of two results.
pub fn destinations<'py>(out: &Bound<'py, PyAny>, op: Op) -> PyResult<PerResult<Array<'py>>> {
    let objects: PerResult<_> = if out.is_instance_of::<PyTuple>() || out.is_instance_of::<PyList>() {
        out.try_iter()?.collect::<PyResult<_>>()?
    } else {
        smallvec![out.clone()]
    };
    let (count, wanted) = if op.results() == 2 { (2, "a pair of arrays") } else { (1, "one array") };
    if objects.len() != count {
        return Err(PyTypeError::new_err(format!("out must be {wanted} for {op}; got {}", objects.len())));
    }
    objects.iter().map(|object| Library::of(object).borrow(object, Access::Write)).collect()
}

/// `out` has an item for each result, unless it was left out.
#[inline]
pub fn check_destination_count(given: usize, wanted: usize) -> PyResult<()> {
    if given != 0 && given != wanted {
        let message = format!("out must have {wanted} array(s), or None for each new one; got {given}");
        return Err(PyTypeError::new_err(message));
    }
    Ok(())
}

#[inline]
pub fn check_destination(view: &View, shape: &[usize], dtype: DType) -> PyResult<()> {
    if *view.shape != *shape {
        return Err(PyValueError::new_err(format!("out has shape {:?}, but the result has {shape:?}", view.shape)));
    }
    if view.span.dtype != dtype {
        return Err(PyTypeError::new_err(format!("out holds {}, but the result is {dtype}", view.span.dtype)));
    }
    Ok(())
}

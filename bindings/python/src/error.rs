//! foldsmith's errors as Python exceptions.

use foldsmith::{Error, ErrorKind};
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Type => PyTypeError::new_err(message),
        ErrorKind::Memory => PyMemoryError::new_err(message),
        ErrorKind::Internal => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

pub fn unsupported_dtype(name: impl std::fmt::Display) -> PyErr {
    let supported: Vec<_> = foldsmith::DType::ALL.iter().copied().map(crate::arguments::dtype_name).collect();
    PyTypeError::new_err(format!("foldsmith has no element type for {name}; it has {}", supported.join(", ")))
}

pub fn unsupported_device(device: impl std::fmt::Display) -> PyErr {
    let readable = "CPU memory, and the CUDA arrays of PyTorch and CuPy";
    PyValueError::new_err(format!("the array is on device {device}, and foldsmith reads only {readable}"))
}

pub fn on_an_amd_gpu() -> PyErr {
    PyValueError::new_err(
        "the array is on an AMD GPU, which ROCm builds of PyTorch call \"cuda\". foldsmith launches no kernels there: move \
         the array to the CPU, or get HIP source from Compiled.export, with CPU arrays as its examples",
    )
}

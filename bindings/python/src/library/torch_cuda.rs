//! The calls by which torch.compile's own code finds its stream and allocates. The public ones take microseconds.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::view::PerAxis;

pub struct Shortcuts {
    current_device: Py<PyAny>,
    current_stream: Py<PyAny>,
    empty_strided: Py<PyAny>,
}

impl Shortcuts {
    /// They are private, so a version of PyTorch may lack them.
    pub fn find(torch: &Bound<'_, PyAny>) -> PyResult<Self> {
        let native = torch.getattr("_C")?;
        Ok(Self {
            current_device: native.getattr("_cuda_getDevice")?.unbind(),
            current_stream: native.getattr("_cuda_getCurrentRawStream")?.unbind(),
            empty_strided: native.getattr("_dynamo")?.getattr("guards")?.getattr("_empty_strided_cuda")?.unbind(),
        })
    }

    pub fn current_device(&self, py: Python<'_>) -> PyResult<usize> {
        self.current_device.bind(py).call0()?.extract()
    }

    pub fn current_stream(&self, py: Python<'_>, device: usize) -> PyResult<usize> {
        self.current_stream.bind(py).call1((device,))?.extract()
    }

    /// A row-major tensor on the current device.
    pub fn empty<'py>(&self, dtype: &Bound<'py, PyAny>, shape: &[usize]) -> PyResult<Bound<'py, PyAny>> {
        let py = dtype.py();
        let (mut strides, mut step) = (PerAxis::from_slice(shape), 1usize);
        for (stride, &len) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            step = step.saturating_mul(len.max(1));
        }
        self.empty_strided.bind(py).call1((PyTuple::new(py, shape)?, PyTuple::new(py, strides)?, dtype))
    }
}

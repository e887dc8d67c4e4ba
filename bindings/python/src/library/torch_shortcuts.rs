//! The calls beneath PyTorch's public ones that find its stream and allocate. The public ones take microseconds.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::once::intern;
use crate::view::PerAxis;

/// Those for CUDA.
pub struct Shortcuts {
    current_device: Py<PyAny>,
    current_stream: Py<PyAny>,
    /// On the current device.
    pub empty: Empty,
    allocate: Py<PyAny>,
    free: Py<PyAny>,
}

/// Memory from PyTorch's allocator that has no tensor.
pub struct Allocation<'py> {
    pub address: usize,
    free: &'py Bound<'py, PyAny>,
}

impl Drop for Allocation<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.free.call1((self.address,)) {
            error.write_unraisable(self.free.py(), None);
        }
    }
}

impl Shortcuts {
    /// They are private, so a version of PyTorch may lack them.
    pub fn find(torch: &Bound<'_, PyAny>) -> PyResult<Self> {
        let native = torch.getattr("_C")?;
        Ok(Self {
            current_device: native.getattr("_cuda_getDevice")?.unbind(),
            current_stream: native.getattr("_cuda_getCurrentRawStream")?.unbind(),
            empty: Empty::find(torch, "_empty_strided_cuda")?,
            allocate: native.getattr("_cuda_cudaCachingAllocator_raw_alloc")?.unbind(),
            free: native.getattr("_cuda_cudaCachingAllocator_raw_delete")?.unbind(),
        })
    }

    pub fn current_device(&self, py: Python<'_>) -> PyResult<usize> {
        self.current_device.bind(py).call0()?.extract()
    }

    pub fn current_stream(&self, py: Python<'_>, device: usize) -> PyResult<usize> {
        self.current_stream.bind(py).call1((device,))?.extract()
    }

    /// Bytes on the current device, for work on `stream`.
    pub fn allocate<'py>(&'py self, py: Python<'py>, bytes: isize, stream: usize) -> PyResult<Allocation<'py>> {
        let address = self.allocate.bind(py).call1((bytes, stream))?.extract()?;
        Ok(Allocation { address, free: self.free.bind(py) })
    }
}

/// Makes ordinary tensors on one kind of device, as the code that `torch.compile` generates does.
pub struct Empty(Py<PyAny>);

impl Empty {
    pub fn find(torch: &Bound<'_, PyAny>, name: &str) -> PyResult<Self> {
        Ok(Self(torch.getattr("_C")?.getattr("_dynamo")?.getattr("guards")?.getattr(name)?.unbind()))
    }

    /// A row-major tensor, and its address.
    pub fn call<'py>(&self, dtype: &Bound<'py, PyAny>, shape: &[usize]) -> PyResult<(Bound<'py, PyAny>, *mut u8)> {
        let py = dtype.py();
        let (mut strides, mut step) = (PerAxis::from_slice(shape), 1usize);
        for (stride, &len) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            step = step.saturating_mul(len.max(1));
        }
        let tensor = self.0.bind(py).call1((PyTuple::new(py, shape)?, PyTuple::new(py, strides)?, dtype))?;
        let address = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
        Ok((tensor, std::ptr::with_exposed_provenance_mut(address)))
    }
}

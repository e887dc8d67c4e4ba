//! Results in memory of our own, lent to other libraries through DLPack.

use std::sync::Arc;

use dlpark::ffi::DLDevice;
use dlpark::metadata::Dynamic;
use dlpark::python::ExportRequest;
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use foldsmith::DType;
use pyo3::exceptions::{PyBufferError, PyMemoryError};
use pyo3::prelude::*;

use super::dlpack::data_type;
use crate::view::{PerAxis, Span, packed_bytes};

/// What XLA needs to take a buffer without copying.
const ALIGNMENT: usize = 64;

pub struct Buffer(Arc<Storage>);

struct Storage {
    span: Span,
    shape: PerAxis<usize>,
    /// The span lies in its spare capacity.
    _allocation: Vec<u8>,
}

// SAFETY: the span's pointer goes wherever the allocation that it points into goes.
unsafe impl Send for Storage {}

impl Buffer {
    pub fn new(dtype: DType, shape: &[usize]) -> PyResult<Self> {
        let bytes = packed_bytes(dtype, shape);
        let mut allocation = Vec::<u8>::new();
        allocation
            .try_reserve_exact(bytes.saturating_add(ALIGNMENT))
            .map_err(|_| PyMemoryError::new_err(format!("cannot allocate {bytes} bytes for the result")))?;
        let start = allocation.as_mut_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT));
        Ok(Self(Arc::new(Storage { span: Span { dtype, start, bytes }, shape: shape.into(), _allocation: allocation })))
    }

    pub fn span(&self) -> Span {
        self.0.span
    }

    /// The bits of a result of a 64-bit type, which must have been written.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        let Span { start, bytes, .. } = self.0.span;
        // SAFETY: the span is aligned and lies in the allocation, and a kernel writes every element of its result.
        (0..bytes / size_of::<u64>()).map(move |index| unsafe { start.cast::<u64>().add(index).read() })
    }

    pub fn export<M: ManagedTensorBase>(&self) -> PyResult<Managed<M>> {
        let Span { dtype, start, .. } = self.0.span;
        let described = data_type(dtype).ok_or_else(|| PyBufferError::new_err(format!("DLPack has no {dtype}")))?;
        let mut tensor = Dynamic::compact(&self.0.shape[..])
            .initialize_as::<M>(Arc::clone(&self.0))
            .map_err(|error| PyBufferError::new_err(error.to_string()))?;
        tensor.set_data(start.cast()).set_dtype(described).set_device(DLDevice::CPU);
        // SAFETY: the description fits the allocation, which the tensor's context keeps alive.
        Ok(unsafe { tensor.finish() })
    }
}

/// A result for any library's `from_dlpack`.
#[pyclass(frozen, module = "foldsmith._native")]
pub struct DlpackArray(pub Buffer);

#[pymethods]
impl DlpackArray {
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        let request = ExportRequest::parse(stream, max_version, dl_device, copy)?;
        request.export_zero_copy(py, DLDevice::CPU, DlpackFlags::empty(), || self.0.export(), || self.0.export())
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        (DLDevice::CPU.device_type.0, DLDevice::CPU.device_id)
    }

    fn __repr__(&self) -> String {
        let Storage { span, shape, .. } = &*self.0.0;
        format!("<foldsmith result, {} of shape {shape:?}: pass it to from_dlpack>", span.dtype)
    }
}

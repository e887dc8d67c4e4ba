//! Segments whose tables, or whose plain offsets, are in CUDA memory.

use foldsmith::{DType, DeviceSegments};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::analysis::Analysis;
use super::{borrow_dense, check_device};
use crate::library::{Access, Array};
use crate::view::{Device, Span};

#[pyclass(frozen, module = "foldsmith._native")]
pub struct DeviceRows {
    pub(super) segments: DeviceSegments,
    pub(super) rows: usize,
    pub(super) device: usize,
    /// The first inputs of a call.
    pub(super) inputs: Vec<Held>,
    pub(super) status: Option<Held>,
}

pub(super) struct Held {
    pub span: Span,
    _owner: Py<PyAny>,
}

// SAFETY: the span is an address on a device, which the host never follows.
unsafe impl Send for Held {}

#[pymethods]
impl DeviceRows {
    /// `tables` are copies of the analysis's, perhaps longer. `gather` is the indices and the number of sources.
    #[staticmethod]
    fn analysed(
        device: usize,
        analysis: &Analysis,
        tables: Vec<Bound<'_, PyAny>>,
        gather: Option<(Bound<'_, PyAny>, usize)>,
    ) -> PyResult<Self> {
        let mut inputs = Vec::new();
        for (copy, table) in tables.iter().zip(analysis.0.tables()) {
            let mut copy = hold(copy, Access::Read, device, "the tables")?;
            copy.span.bytes = copy.span.bytes.min(table.len());
            inputs.push(copy);
        }
        let segments = DeviceSegments::analysed(&analysis.0);
        Self { segments, rows: analysis.0.len(), device, inputs, status: None }.gathering(gather)
    }

    #[staticmethod]
    fn unanalysed(
        device: usize,
        offsets: &Bound<'_, PyAny>,
        entries: usize,
        gather: Option<(Bound<'_, PyAny>, usize)>,
        status: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let offsets = hold(offsets, Access::Read, device, "offsets")?;
        let Span { dtype, bytes, .. } = offsets.span;
        let empty = || PyValueError::new_err("offsets is empty; n segments have n + 1 offsets");
        let rows = (bytes / dtype.size()).checked_sub(1).ok_or_else(empty)?;
        let status = status.map(|status| hold(status, Access::Write, device, "status")).transpose()?;
        if status.iter().any(|status| !matches!(status.span, Span { dtype: DType::I32 | DType::U32, bytes: 4, .. })) {
            return Err(PyTypeError::new_err("status must be an array of one int32 or uint32"));
        }
        let segments = DeviceSegments::unanalysed(dtype, rows, entries);
        Self { segments, rows, device, inputs: vec![offsets], status }.gathering(gather)
    }
}

impl DeviceRows {
    fn gathering(mut self, gather: Option<(Bound<'_, PyAny>, usize)>) -> PyResult<Self> {
        if let Some((indices, sources)) = gather {
            let indices = hold(&indices, Access::Read, self.device, "indices")?;
            self.segments = self.segments.gathering(indices.span.dtype, sources);
            self.inputs.push(indices);
        }
        Ok(self)
    }
}

fn hold(object: &Bound<'_, PyAny>, access: Access, device: usize, name: &str) -> PyResult<Held> {
    let array = borrow_dense(object, access, name)?;
    check_device(&array, Device::Cuda(device), name)?;
    let Array { object, view, .. } = array;
    Ok(Held { span: view.span, _owner: object.unbind() })
}

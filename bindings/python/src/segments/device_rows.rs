//! Segments whose tables, or whose plain offsets or index, are in CUDA memory.

use std::sync::Arc;

use foldsmith::{DType, DeviceSegments, Target};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::analysis::Analysis;
use super::{borrow_dense, check_device};
use crate::cuda;
use crate::error::exception;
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

#[derive(Clone)]
pub(super) struct Held {
    pub span: Span,
    _owner: Arc<Py<PyAny>>,
}

// SAFETY: the span is an address on a device, which the host never follows.
unsafe impl Send for Held {}

#[pymethods]
impl DeviceRows {
    /// `tables` are copies of the analysis's, perhaps longer.
    #[staticmethod]
    fn analysed(device: usize, analysis: &Analysis, tables: Vec<Bound<'_, PyAny>>) -> PyResult<Self> {
        let mut inputs = Vec::new();
        for (copy, table) in tables.iter().zip(analysis.0.tables()) {
            let mut copy = hold(copy, Access::Read, device, "the tables")?;
            copy.span.bytes = copy.span.bytes.min(table.len());
            inputs.push(copy);
        }
        let segments = DeviceSegments::analysed(&analysis.0);
        Ok(Self { segments, rows: analysis.0.len(), device, inputs, status: None })
    }

    #[staticmethod]
    fn unanalysed(
        device: usize,
        offsets: &Bound<'_, PyAny>,
        entries: usize,
        status: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let offsets = hold(offsets, Access::Read, device, "offsets")?;
        let Span { dtype, bytes, .. } = offsets.span;
        let empty = || PyValueError::new_err("offsets is empty; n segments have n + 1 offsets");
        let rows = (bytes / dtype.size()).checked_sub(1).ok_or_else(empty)?;
        let status = status.map(|status| hold_status(status, device)).transpose()?;
        let segments = DeviceSegments::unanalysed(dtype, rows, entries);
        Ok(Self { segments, rows, device, inputs: vec![offsets], status })
    }

    #[staticmethod]
    fn grouping(
        device: usize,
        index: &Bound<'_, PyAny>,
        rows: usize,
        status: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let index = hold(index, Access::Read, device, "index")?;
        let segments = DeviceSegments::grouping(index.span.dtype, rows, index.span.bytes / index.span.dtype.size());
        let status = status.map(|status| hold_status(status, device)).transpose()?;
        Ok(Self { segments, rows, device, inputs: vec![index], status })
    }

    fn gathering(&self, indices: &Bound<'_, PyAny>, sources: usize) -> PyResult<Self> {
        let indices = hold(indices, Access::Read, self.device, "indices")?;
        let segments = self.segments.clone().gathering(indices.span.dtype, sources);
        let inputs = self.inputs.iter().cloned().chain([indices]).collect();
        Ok(Self { segments, inputs, status: self.status.clone(), ..*self })
    }

    fn analysis_bytes(&self) -> PyResult<[usize; 2]> {
        self.segments.analysis_bytes().map_err(exception)
    }

    fn analyse(&self, table: &Bound<'_, PyAny>, summary: &Bound<'_, PyAny>) -> PyResult<()> {
        let (first, summary) = (
            borrow_dense(table, Access::Write, "the table")?,
            hold(summary, Access::Write, self.device, "the summary")?,
        );
        check_device(&first, Device::Cuda(self.device), "the table")?;
        let (call, outputs) = (self.segments.analyse(Target::Cuda), [first.view.span, summary.span]);
        // SAFETY: all three arrays are held, and on the device.
        unsafe {
            cuda::launch(
                call,
                self.segments.analysis_scratch_bytes(),
                &first,
                [&[self.inputs[0].span], &outputs],
                self.device,
            )
        }
    }

    /// `None` if a row or an index is bad.
    fn with_analysis(&self, table: &Bound<'_, PyAny>, summary: Vec<i32>) -> PyResult<Option<Self>> {
        let summary: Vec<u8> = summary.into_iter().flat_map(i32::to_ne_bytes).collect();
        let inputs = vec![hold(table, Access::Read, self.device, "the table")?];
        let segments = self.segments.clone().with_analysis(&summary).ok();
        Ok(segments.map(|segments| Self { segments, inputs, status: None, ..*self }))
    }
}

fn hold(object: &Bound<'_, PyAny>, access: Access, device: usize, name: &str) -> PyResult<Held> {
    let array = borrow_dense(object, access, name)?;
    check_device(&array, Device::Cuda(device), name)?;
    let Array { object, view, .. } = array;
    Ok(Held { span: view.span, _owner: object.unbind().into() })
}

fn hold_status(object: &Bound<'_, PyAny>, device: usize) -> PyResult<Held> {
    let status = hold(object, Access::Write, device, "status")?;
    match status.span {
        Span { dtype: DType::I32 | DType::U32, bytes: 4, .. } => Ok(status),
        _ => Err(PyTypeError::new_err("status must be an array of one int32 or uint32")),
    }
}

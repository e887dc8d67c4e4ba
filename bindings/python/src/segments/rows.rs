//! Runs a segment kernel on the CPU's memory or on a GPU's.

use foldsmith::{DeviceSegments, Error, Explanation, Export, SegmentCall, SegmentKernel, Segments};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::analysis::Analysis;
use super::device_rows::DeviceRows;
use crate::error::exception;
use crate::fused::call::Few;
use crate::fused::number::{Number, with_scalar};
use crate::goal::Inspection;
use crate::library::Array;
use crate::reduce::ELEMENTS_WORTH_RELEASING_THE_GIL;
use crate::view::{Device, Span};
use crate::{cuda, source};

#[derive(Clone, Copy)]
pub enum AnalysedRows<'a> {
    Host(&'a Segments),
    Device(&'a DeviceRows),
}

impl<'a> AnalysedRows<'a> {
    pub fn of(object: &'a Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(match object.cast::<Analysis>() {
            Ok(analysis) => Self::Host(&analysis.get().0),
            Err(_) => Self::Device(object.cast::<DeviceRows>()?.get()),
        })
    }

    pub fn count(self) -> usize {
        match self {
            Self::Host(segments) => segments.len(),
            Self::Device(rows) => rows.rows,
        }
    }

    pub fn device(self) -> Device {
        match self {
            Self::Host(_) => Device::Cpu,
            Self::Device(rows) => Device::Cuda(rows.device),
        }
    }

    pub fn inspect<'py>(
        self,
        py: Python<'py>,
        inspection: Inspection,
        explain: impl FnOnce(&Segments) -> Result<Explanation, Error> + Send,
        export: impl FnOnce(&DeviceSegments) -> Result<Export, Error> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Self::Host(segments) = self else {
            return Err(PyValueError::new_err("the plan depends on the offsets, so pass arrays that are on the CPU"));
        };
        match inspection {
            Inspection::Explain => source::explanation(py, || explain(segments)),
            Inspection::Export => {
                source::export(py, &segments.tables(), || export(&DeviceSegments::analysed(segments)))
            }
        }
    }

    /// On a GPU it goes on the stream of `first`'s library.
    ///
    /// # Safety
    /// `first` and the spans must be on the rows' device and outlive the call, and the outputs be writable.
    pub unsafe fn run(
        self,
        kernel: &SegmentKernel,
        first: &Array<'_>,
        [inputs, outputs]: [&[Span]; 2],
        scalars: &[Number],
    ) -> PyResult<()> {
        match self {
            Self::Host(segments) => {
                let pool = first.library.pool();
                let build_call = || {
                    let call = pool.into_iter().fold(kernel.call(segments), |call, pool| call.pool(pool));
                    // SAFETY: the caller's promise.
                    let call = inputs.iter().fold(call, |call, span| call.input(unsafe { span.input() }));
                    // SAFETY: the caller's promise.
                    let call = outputs.iter().fold(call, |call, span| call.output(unsafe { span.output() }));
                    scalars.iter().fold(call, |call, &scalar| with_scalar!(call, scalar))
                };
                let spans = inputs.iter().chain(outputs);
                let size = spans.map(|span| span.bytes / span.dtype.size()).fold(segments.entries(), usize::max);
                let brief_call = (size < ELEMENTS_WORTH_RELEASING_THE_GIL).then(build_call);
                match brief_call.filter(SegmentCall::has_cpu_code) {
                    Some(call) => call.run(),
                    None => first.object.py().detach(|| build_call().run()),
                }
                .map_err(exception)
            }
            Self::Device(DeviceRows { segments, device, inputs: held, status, .. }) => {
                let inputs: Vec<_> = held.iter().map(|held| held.span).chain(inputs.iter().copied()).collect();
                let outputs: Few<_> = outputs.iter().copied().chain(status.iter().map(|held| held.span)).collect();
                let call = scalars.iter().fold(kernel.gpu_call(segments), |call, &scalar| with_scalar!(call, scalar));
                // SAFETY: the caller's promise. The rows hold their own arrays, which are on their device.
                unsafe { cuda::launch(call, kernel.gpu_scratch_bytes(segments), first, [&inputs, &outputs], *device) }
            }
        }
    }
}

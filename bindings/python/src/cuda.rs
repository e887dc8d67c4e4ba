//! Runs a kernel on arrays in CUDA memory, in the order of their library's stream.

use foldsmith::cuda::{Memory, Stream};
use foldsmith::{Error, ErrorKind, GpuCall};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::error::exception;
use crate::library::Array;
use crate::view::{Device, Span};

/// Queues `call` with these inputs and outputs, on the stream of `first`'s library, and does not wait for it.
///
/// # Safety
/// `first` and the spans must be on `device` and outlive the call, and the outputs be writable.
pub unsafe fn launch(
    mut call: GpuCall<'_, Memory>,
    scratch_bytes: usize,
    first: &Array<'_>,
    [inputs, outputs]: [&[Span]; 2],
    device: usize,
) -> PyResult<()> {
    let (py, library) = (first.object.py(), first.library);
    let handle = library.current_stream(py, device)?;
    let scratch = (scratch_bytes > 0).then(|| library.scratch(py, device, handle, scratch_bytes)).transpose()?;

    for &span in inputs {
        call = call.input(memory(span));
    }
    for &span in outputs {
        call = call.output(memory(span));
    }
    if let Some(scratch) = &scratch {
        call = call.scratch(memory(scratch.span));
    }
    let stream = stream(handle, device);
    // A launch blocks while the queue is full, and a callback in that queue may need the GIL.
    // SAFETY: the caller's promise, and the library's rules for streams.
    py.detach(|| unsafe { call.launch(stream) }).map_err(launch_exception)
}

/// The stream that the library of `array` would now use for it. `None` for an array in CPU memory.
pub fn current_stream(array: &Array<'_>) -> PyResult<Option<Stream>> {
    let Device::Cuda(device) = array.view.device else { return Ok(None) };
    Ok(Some(stream(array.library.current_stream(array.object.py(), device)?, device)))
}

fn stream(handle: usize, device: usize) -> Stream {
    Stream::new(std::ptr::with_exposed_provenance_mut(handle)).on_device(device)
}

/// A refusal by the driver is no fault of the arguments, so it becomes a `RuntimeError`.
pub fn launch_exception(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::Target => PyRuntimeError::new_err(error.to_string()),
        _ => exception(error),
    }
}

pub fn memory(span: Span) -> Memory {
    Memory::new(span.start.addr() as u64, span.bytes)
}

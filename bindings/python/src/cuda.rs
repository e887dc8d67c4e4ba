//! Runs a kernel on arrays in CUDA memory, in the order of their library's stream.

use foldsmith::cuda::{Memory, Stream};
use foldsmith::{ErrorKind, GpuCall};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::error::exception;
use crate::library::Array;
use crate::view::Span;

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
    let stream = Stream::new(std::ptr::with_exposed_provenance_mut(handle)).on_device(device);
    // A launch blocks while the queue is full, and a callback in that queue may need the GIL.
    // SAFETY: the caller's promise, and the library's rules for streams.
    py.detach(|| unsafe { call.launch(stream) }).map_err(|error| match error.kind() {
        ErrorKind::Target => PyRuntimeError::new_err(error.to_string()),
        _ => exception(error),
    })
}

fn memory(span: Span) -> Memory {
    Memory::new(span.start.addr() as u64, span.bytes)
}

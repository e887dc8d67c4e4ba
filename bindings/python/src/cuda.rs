//! Runs a kernel on arrays in CUDA memory, in the order of their library's stream.

use foldsmith::cuda::{Memory, Stream};
use foldsmith::{DType, ErrorKind, Kernel};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::error::exception;
use crate::library::Array;
use crate::view::Span;

/// Queues `kernel`, and does not wait for it.
///
/// # Safety
/// `input` and `outputs` must be on `device`, and the arrays behind `outputs` be writable and outlive the call.
pub unsafe fn launch(kernel: &Kernel, input: &Array<'_>, outputs: &[Span], device: usize) -> PyResult<()> {
    let (py, library) = (input.object.py(), input.library);
    let handle = library.current_stream(py, device)?;
    // It may be freed before the kernel has run: both libraries reuse memory only in the order of its stream.
    let scratch = match kernel.scratch_bytes() {
        0 => None,
        bytes => Some(library.allocate(py, input.view.device, DType::U8, &[bytes])?),
    };

    let mut call = kernel.gpu_call().input(memory(input.view.span));
    for &span in outputs {
        call = call.output(memory(span));
    }
    if let Some((_, span)) = &scratch {
        call = call.scratch(memory(*span));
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

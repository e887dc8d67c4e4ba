//! Runs a kernel on arrays in CUDA memory, in the order of their library's stream.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use cudarc::driver::sys::{CUstreamCaptureStatus, cuStreamIsCapturing};
use foldsmith::cuda::{Memory, Stream};
use foldsmith::{DType, ErrorKind, Kernel, Reduce};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::error::exception;
use crate::library::Array;
use crate::view::Span;

/// Queues `kernel`, which `problem` was compiled to, and does not wait for it.
///
/// # Safety
/// `input` and `outputs` must be on `device`, and the arrays behind `outputs` be writable and outlive the call.
pub unsafe fn launch(
    problem: &Reduce,
    kernel: &Kernel,
    input: &Array<'_>,
    outputs: &[Span],
    device: usize,
) -> PyResult<()> {
    let (py, library) = (input.object.py(), input.library);
    let handle = library.current_stream(py, device)?;
    // SAFETY: the library keeps its current stream alive, and the driver has compiled the kernel.
    let captured = unsafe { is_capturing(handle) }.then(|| keep_for_ever(problem, kernel));
    let kernel = captured.as_ref().unwrap_or(kernel);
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

/// # Safety
/// The driver must be loaded, and `handle` be null or a stream.
unsafe fn is_capturing(handle: usize) -> bool {
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    if handle != 0 {
        // SAFETY: the caller's promise. A stream that fails here fails the launch too.
        let _ = unsafe { cuStreamIsCapturing(std::ptr::with_exposed_provenance_mut(handle), &mut status) };
    }
    status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE
}

/// The kernel for a graph to capture. The cache would in time unload one that a graph still replays.
fn keep_for_ever(problem: &Reduce, kernel: &Kernel) -> Kernel {
    static CAPTURED: LazyLock<Mutex<HashMap<Reduce, Kernel>>> = LazyLock::new(Mutex::default);
    let mut captured = CAPTURED.lock().unwrap_or_else(PoisonError::into_inner);
    captured.entry(problem.clone()).or_insert_with(|| kernel.clone()).clone()
}

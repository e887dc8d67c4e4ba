//! `topk`.

use foldsmith::TopK;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::Call;
use crate::error::exception;
use crate::goal::{Goal, Inspection};
use crate::{arguments, source};

/// The `k` largest elements along an axis, from the largest down, and their indices.
///
/// Elements rank as for argmax: NaNs come first, and of equal elements the one with the lower index.
///
/// k: up to 1024.
/// largest: if false, the smallest elements, from the smallest up. They rank as for argmin, so NaNs still come first.
/// out: a pair of row-major arrays, for the values and the int64 indices.
/// threads, target: as for `reduce`.
#[pyfunction]
#[pyo3(
    signature = (x, k, axis=-1, *, largest=true, out=None, threads=None, target=None),
    text_signature = "(x, k, axis=-1, *, largest=True, out=None, threads=None, target=None)"
)]
pub fn topk<'py>(
    x: &Bound<'py, PyAny>,
    k: isize,
    axis: isize,
    largest: bool,
    out: Option<&Bound<'py, PyAny>>,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let k = usize::try_from(k).map_err(|_| PyValueError::new_err(format!("k must not be negative; got {k}")))?;
    let mut call = Call::default();
    call.read(x)?;
    call.write_to(out)?;
    if call.destinations.iter().flatten().any(|array| array.view.span.bytes > 0 && !array.view.is_row_major()) {
        return Err(PyValueError::new_err("out must be contiguous, in row-major order"));
    }
    let view = &call.arrays[0].view;
    let mut top = TopK::new(view.span.dtype, &view.shape, k).axis(axis).largest(largest);
    if !view.is_row_major() {
        top = top.strides(&view.strides);
    }
    top = threads.map(arguments::threads).transpose()?.into_iter().fold(top, TopK::threads);
    let goal = target.unwrap_or_default();
    top = goal.target_for(view.device)?.into_iter().fold(top, TopK::target);
    match goal.inspection {
        Some(Inspection::Explain) => return source::explanation(x.py(), || top.explain()),
        Some(Inspection::Export) => return source::export(x.py(), &[], || top.export()),
        None => {}
    }
    let kernel = top.compile_via(&|compile| x.py().detach(compile)).map_err(exception)?;
    call.check_destinations(&kernel, false)?;
    call.run_kernel(&kernel, &[], view.element_count(), true)
}

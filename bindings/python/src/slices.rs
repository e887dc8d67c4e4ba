//! `combine_slices`: the 2D reducer, and with one slice the accumulator.

use foldsmith::Reduce2d;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::exception;
use crate::goal::Goal;
use crate::library::{Access, Library};
use crate::reduce::ELEMENTS_WORTH_RELEASING_THE_GIL;
use crate::view::{Device, PerAxis, View};
use crate::{arguments, cuda, source};

/// Combine `x[0]`, `x[1]` and so on, from left to right, on the calling thread or on the current CUDA stream.
///
/// x: 1 to 65,536 slices. Each must be equally spaced rows of contiguous elements, as a block of a matrix is.
/// op: sum, min or max.
/// out: the array to write to and return, with the shape of a slice and a layout of the same kind.
/// accumulate: take the old value of `out` as the first term.
/// dtype: the result's type: that of `x`, or f32 for a narrower float.
/// target: as for `reduce`.
#[pyfunction]
#[pyo3(signature = (x, op="sum", *, out=None, accumulate=false, dtype=None, target=None))]
pub fn combine_slices<'py>(
    x: &Bound<'py, PyAny>,
    op: &str,
    out: Option<&Bound<'py, PyAny>>,
    accumulate: bool,
    dtype: Option<&Bound<'py, PyAny>>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, input) = (x.py(), Library::of(x).borrow(x, Access::Read)?);
    let out = out.map(|out| Library::of(out).borrow(out, Access::Write)).transpose()?;
    let (view, out_view) = (&input.view, out.as_ref().map(|out| &out.view));
    let no_axes = || PyValueError::new_err("x has no axes, and its first must count the slices");
    let (&count, shape) = view.shape.split_first().ok_or_else(no_axes)?;
    let dtype = dtype.map(arguments::dtype).transpose()?.unwrap_or(out_view.unwrap_or(view).span.dtype);
    match out_view {
        Some(View { device, .. }) if *device != view.device => {
            return Err(PyValueError::new_err(format!("out is on {device}, but x is on {}", view.device)));
        }
        Some(out_view) => arguments::check_destination(out_view, shape, dtype)?,
        None if accumulate => return Err(PyTypeError::new_err("accumulate=True needs an array in out")),
        None => {}
    }

    let Tile { rows, columns, distance, row_steps } = Tile::of(view, out_view).ok_or_else(|| {
        PyValueError::new_err(
            "the slices of x, and out, must be equally spaced rows of contiguous elements, with no negative stride; \
             pass contiguous arrays",
        )
    })?;
    let problem = Reduce2d::new(arguments::name(op)?, view.span.dtype)
        .sources(count, distance)
        .row_steps(row_steps[0], row_steps[1])
        .output_dtype(dtype)
        .accumulate(accumulate);
    let goal = target.unwrap_or_default();
    let problem = goal.target_for(view.device)?.into_iter().fold(problem, Reduce2d::target);
    if goal.inspection.is_some() {
        return source::export(py, &[], || problem.export(rows, columns));
    }
    let reducer = py.detach(|| problem.compile()).map_err(exception)?;

    let (result, written) = match &out {
        Some(out) => (out.object.clone(), out.view.span),
        None => input.library.allocate(py, view.device, dtype, shape)?,
    };
    let spans = &[view.span, written];
    if let Device::Cuda(device) = view.device {
        // SAFETY: `input` and `result` hold the arrays. Both are on the device, and the result is writable.
        unsafe { cuda::launch(reducer.gpu_call(rows, columns), 0, &input, [&spans[..1], &spans[1..]], device)? };
    } else {
        // SAFETY: likewise, in CPU memory.
        let work = || unsafe { reducer.run(spans[0].input(), spans[1].output(), rows, columns) };
        let is_brief = view.element_count() < ELEMENTS_WORTH_RELEASING_THE_GIL && !reducer.target().is_gpu();
        if is_brief { work() } else { py.detach(work) }.map_err(exception)?;
    }
    match (out, input.library) {
        (Some(out), _) => out.written(),
        (None, Library::NumPy) if shape.is_empty() => result.get_item(()),
        (None, library) => library.present(&result, &input.object),
    }
}

/// The slices and the result, as matrices with contiguous rows.
#[derive(Default)]
struct Tile {
    rows: usize,
    columns: usize,
    /// From one slice to the next.
    distance: usize,
    /// In a slice, and in the result.
    row_steps: [usize; 2],
}

impl Tile {
    /// Without `out`, the result is row-major. `None` if the strides make no such matrices.
    fn of(x: &View, out: Option<&View>) -> Option<Self> {
        if x.span.bytes == 0 {
            return Some(Self::default());
        }
        // The innermost first. An axis joins the one inside it if it continues that one in both arrays.
        let (mut axes, mut packed) = (PerAxis::from_elem((1usize, [1usize; 2]), 1), 1usize);
        for axis in (1..x.shape.len()).rev().filter(|&axis| x.shape[axis] > 1) {
            let of_out = out.map_or(Some(packed), |out| out.strides[axis - 1].try_into().ok())?;
            let (len, steps) = (x.shape[axis], [x.strides[axis].try_into().ok()?, of_out]);
            let (inner_len, inner_steps) = axes.last_mut()?;
            if inner_steps.map(|step| step.saturating_mul(*inner_len)) == steps {
                *inner_len = inner_len.saturating_mul(len);
            } else {
                axes.push((len, steps));
            }
            packed = packed.saturating_mul(len);
        }
        let distance = if x.shape[0] > 1 { x.strides[0].try_into().ok()? } else { 0 };
        match axes[..] {
            [(columns, _)] => Some(Self { rows: 1, columns, distance, row_steps: [0; 2] }),
            [(columns, _), (rows, row_steps)] => Some(Self { rows, columns, distance, row_steps }),
            _ => None,
        }
    }
}

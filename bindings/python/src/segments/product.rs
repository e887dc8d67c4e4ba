//! The native half of `Csr.matvec`.

use foldsmith::{DType, DeviceSegments, Spmv};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::rows::AnalysedRows;
use super::{borrow_dense, check_device};
use crate::arguments;
use crate::error::exception;
use crate::fused::call::Few;
use crate::fused::number::{Number, with_scalar};
use crate::goal::Goal;
use crate::library::Access;

/// Complex arrays come as reals with a last axis of 2, and `scalars` as the core takes them.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn multiply<'py>(
    rows: &Bound<'py, PyAny>,
    values: &Bound<'py, PyAny>,
    x: &Bound<'py, PyAny>,
    y: Option<&Bound<'py, PyAny>>,
    scalars: Vec<f64>,
    conjugate: bool,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let rows = AnalysedRows::of(rows)?;
    let (values, x) = (borrow_dense(values, Access::Read, "values")?, borrow_dense(x, Access::Read, "x")?);
    let y = y.map(|y| borrow_dense(y, Access::Write, "y")).transpose()?;
    let (device, dtype, is_complex) = (rows.device(), values.view.span.dtype, values.view.shape.len() == 2);
    for (array, name) in [(&values, "values"), (&x, "x")].into_iter().chain(y.iter().map(|y| (y, "y"))) {
        check_device(array, device, name)?;
        // Device memory has no type for the core to check.
        if array.view.span.dtype != dtype {
            return Err(PyTypeError::new_err(format!("{name} holds {}, not {dtype}", array.view.span.dtype)));
        }
    }

    let mut problem = Spmv::new(dtype).complex(is_complex).conjugate(conjugate && is_complex);
    if let Some(threads) = threads {
        problem = problem.threads(arguments::threads(threads)?);
    }
    let goal = target.unwrap_or_default();
    if let Some(target) = goal.target_for(device)? {
        problem = problem.target(target);
    }
    let number = |value| if dtype == DType::F32 { Number::Single(value as f32) } else { Number::Float(value) };
    let scalars: Few<_> = scalars.into_iter().map(number).collect();
    if let Some(inspection) = goal.inspection {
        let export = |pattern: &DeviceSegments| {
            scalars.iter().fold(problem.export_call(pattern), |call, &scalar| with_scalar!(call, scalar)).export()
        };
        return rows.inspect(x.object.py(), inspection, |pattern| problem.explain(pattern), export);
    }
    let kernel = problem.compile_via(&|compile| x.object.py().detach(compile)).map_err(exception)?;

    let (result, span) = match &y {
        Some(y) => (y.object.clone(), y.view.span),
        None => x.library.allocate(x.object.py(), device, dtype, &[rows.count(), 2][..=usize::from(is_complex)])?,
    };
    // SAFETY: the arrays are held here, and are on the rows' device. `y` was borrowed for writing.
    unsafe { rows.run(&kernel, &x, [&[values.view.span, x.view.span], &[span]], &scalars)? };
    y.map_or(Ok(result), |y| y.written())
}

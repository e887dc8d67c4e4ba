//! The native half of `foldsmith.segment_reduce` and `scatter_reduce`.

use foldsmith::{DType, SegmentKernel, SegmentReduce};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};
use smallvec::{SmallVec, smallvec};

use super::rows::AnalysedRows;
use super::{check_dense, check_device};
use crate::arguments;
use crate::error::exception;
use crate::fused::call::{Call, Few, Output, Outputs};
use crate::fused::compiled::Compiled;
use crate::fused::number::{Number, with_scalar};
use crate::goal::Goal;
use crate::library::Array;
use crate::view::{PerAxis, Span};

/// The most results that one kernel has. A longer list takes several passes.
pub(super) const MOST_OUTPUTS: usize = 8;

/// `op` is a name or a `Compiled`. A list result comes as a list of arrays, for the caller to stack.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn reduce_segments<'py>(
    rows: &Bound<'py, PyAny>,
    values: &Bound<'py, PyAny>,
    op: &Bound<'py, PyAny>,
    weights: Vec<Bound<'py, PyAny>>,
    fill: Option<&Bound<'py, PyAny>>,
    dtype: Option<&Bound<'py, PyAny>>,
    out: Option<&Bound<'py, PyAny>>,
    #[pyo3(from_py_with = arguments::correction)] correction: f64,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, rows, mut call) = (values.py(), AnalysedRows::of(rows)?, Call::default());
    [values].into_iter().chain(&weights).try_for_each(|array| call.read(array).map(drop))?;
    call.write_to(out)?;
    let (values, destinations) = (&call.arrays[0], &call.destinations[..]);
    check_device(values, rows.device(), "values")?;
    check_dense(values, "values")?;
    call.arrays[1..].iter().try_for_each(|weights| check_dense(weights, "weights"))?;
    let inputs: Few<Span> = call.arrays.iter().map(|array| array.view.span).collect();
    let not_a_number = || PyTypeError::new_err("fill must be a number");
    let fill = fill.map(|fill| Number::of(fill)?.ok_or_else(not_a_number)).transpose()?;
    let shape: PerAxis<usize> = [rows.count()].into_iter().chain(values.view.shape.iter().skip(1).copied()).collect();
    let (input, features) = (values.view.span.dtype, shape[1..].iter().product());

    let threads = threads.map(arguments::threads).transpose()?;
    let goal = target.unwrap_or_default();
    let target = goal.target_for(rows.device())?;
    let complete = |problem: SegmentReduce| {
        let problem = inputs[1..].iter().fold(problem, |problem, weights| problem.weights(weights.dtype));
        let problem = fill.into_iter().fold(problem, |problem, fill| with_scalar!(problem, fill, fill));
        let problem = threads.into_iter().fold(problem.features(features), SegmentReduce::threads);
        target.into_iter().fold(problem, SegmentReduce::target)
    };
    let wanted = destinations.iter().map(|array| Some(array.as_ref()?.view.span.dtype));
    let (passes, traced): (SmallVec<[SegmentReduce; 1]>, _) = if let Ok(name) = op.cast::<PyString>() {
        let problem = SegmentReduce::new(arguments::name(name.to_str()?)?, input).correction(correction);
        let dtype = dtype.map(arguments::dtype).transpose()?.or(wanted.flatten().next());
        (smallvec![complete(dtype.into_iter().fold(problem, SegmentReduce::output_dtype))], None)
    } else {
        let traced =
            op.cast::<Compiled>()?.get().outputs_of_arrays(py, inputs.iter().map(|span| span.dtype), wanted)?;
        if out.is_some() && traced.each.iter().any(|output| matches!(output, Output::ResultArray(_))) {
            return Err(PyTypeError::new_err("out cannot take a list result here; return a tuple instead"));
        }
        let results: Vec<_> = traced.each.iter().flat_map(Output::expressions).cloned().collect();
        let passes = results.chunks(MOST_OUTPUTS).map(|some| complete(SegmentReduce::fused(input, some.to_vec())));
        (passes.collect(), Some(traced))
    };
    if let Some(inspection) = goal.inspection {
        let [pass] = &passes[..] else {
            return Err(PyValueError::new_err(format!("one kernel has at most {MOST_OUTPUTS} results; ask for fewer")));
        };
        return rows.inspect(py, inspection, |segments| pass.explain(segments), |segments| pass.export(segments));
    }
    let kernels = passes.iter().map(|pass| pass.compile_via(&|compile| py.detach(compile)).map_err(exception));
    let kernels: Few<SegmentKernel> = kernels.collect::<PyResult<_>>()?;

    let dtypes: Few<_> =
        kernels.iter().flat_map(|kernel| (0..kernel.output_count()).map(|index| kernel.output_dtype(index))).collect();
    check_destinations(destinations, &dtypes, &shape)?;
    // A kernel only checks its own pass, and by then the earlier passes would have written to `out`.
    if kernels.len() > 1 && out.is_some() {
        check_apart(rows, &inputs, destinations)?;
        if op.cast::<Compiled>()?.get().finds_positions(py)? {
            kernels[1..].iter().try_for_each(|kernel| rehearse(kernel, rows, (values, &inputs), &shape))?;
        }
    }
    let destination = |position: usize| destinations.get(position)?.as_ref();
    let (mut results, mut spans) = (Few::new(), Few::<Span>::new());
    for (position, &dtype) in dtypes.iter().enumerate() {
        let (result, span) = match destination(position) {
            Some(array) => (array.object.clone(), array.view.span),
            None => values.library.allocate(py, rows.device(), dtype, &shape)?,
        };
        results.push(result);
        spans.push(span);
    }
    for (kernel, outputs) in kernels.iter().zip(spans.chunks(MOST_OUTPUTS)) {
        // SAFETY: `call` and `results` hold the arrays. All are on the rows' device, and the outputs are writable.
        unsafe { rows.run(kernel, values, [&inputs, outputs], &[])? };
    }
    for (position, result) in results.iter_mut().enumerate() {
        *result =
            destination(position).map_or_else(|| values.library.present(result, &values.object), Array::written)?;
    }
    grouped(py, results, traced.as_deref())
}

fn check_destinations(destinations: &[Option<Array<'_>>], dtypes: &[DType], shape: &[usize]) -> PyResult<()> {
    arguments::check_destination_count(destinations.len(), dtypes.len())?;
    for (array, &dtype) in destinations.iter().zip(dtypes) {
        let Some(array) = array else { continue };
        arguments::check_destination(&array.view, shape, dtype)?;
        check_dense(array, "out")?;
    }
    Ok(())
}

fn check_apart(rows: AnalysedRows<'_>, inputs: &[Span], destinations: &[Option<Array<'_>>]) -> PyResult<()> {
    let mut taken = inputs.to_vec();
    if let AnalysedRows::Device(rows) = rows {
        taken.extend(rows.inputs.iter().chain(&rows.status).map(|held| held.span));
    }
    for (position, array) in destinations.iter().enumerate() {
        let Some(Array { view, .. }) = array else { continue };
        if taken.iter().any(|span| span.overlaps(view.span)) {
            return Err(PyValueError::new_err(format!("out[{position}] overlaps an input or another array of out")));
        }
        taken.push(view.span);
    }
    Ok(())
}

/// Runs a pass into spare arrays, because only running it shows whether it refuses a row, such as an empty one for
/// argmin.
fn rehearse(
    kernel: &SegmentKernel,
    rows: AnalysedRows<'_>,
    (values, inputs): (&Array<'_>, &[Span]),
    shape: &[usize],
) -> PyResult<()> {
    let spare = |index| values.library.allocate(values.object.py(), rows.device(), kernel.output_dtype(index), shape);
    let (_arrays, spans): (Vec<_>, Vec<_>) = (0..kernel.output_count()).map(spare).collect::<PyResult<_>>()?;
    // SAFETY: the inputs are on the rows' device, as are the new arrays. Their library reuses them in its stream's order.
    unsafe { rows.run(kernel, values, [inputs, &spans], &[]) }
}

pub(super) fn grouped<'py>(
    py: Python<'py>,
    mut results: Few<Bound<'py, PyAny>>,
    traced: Option<&Outputs>,
) -> PyResult<Bound<'py, PyAny>> {
    if let Some(traced) = traced {
        let mut flat = results.into_iter();
        let group = |output: &Output| match output {
            Output::ResultArray(list) => Ok(PyList::new(py, flat.by_ref().take(list.len()))?.into_any()),
            _ => Ok(flat.next().expect("each expression has a result")),
        };
        results = traced.each.iter().map(group).collect::<PyResult<_>>()?;
    }
    let is_tuple = traced.map_or(results.len() > 1, |traced| traced.is_tuple);
    if is_tuple { Ok(PyTuple::new(py, results)?.into_any()) } else { Ok(results.swap_remove(0)) }
}

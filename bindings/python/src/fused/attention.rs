//! `attention`, and the kernel of its backward pass.
#![expect(clippy::too_many_arguments, reason = "they are Python's keywords")]

use foldsmith::Attention;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::call::Call;
use super::number::Number;
use crate::error::exception;
use crate::goal::Goal;
use crate::{arguments, source};

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

/// `softmax(scale * query @ key.T) @ value`, without storing all the scores.
///
/// query: floats of shape (batch, heads, queries, D). All three arrays may lack the batch, or the heads too.
/// key, value: of the same type, with shapes (batch, key_heads, keys, D) and (batch, key_heads, keys, E). key_heads
///     must divide heads.
/// mask: broadcasts to (batch, heads, queries, keys). One of bools keeps the keys where it is true; one of floats is added.
/// causal: whether each query sees only the keys up to its own.
/// offset: the key that is the first query's own. By default the queries are the last of the keys, as with a cache.
/// scale: by default `1 / sqrt(D)`.
/// out, threads, target: as for `reduce`.
#[pyfunction]
#[pyo3(signature = (query, key, value, *, mask=None, causal=false, offset=None, scale=None, out=None, threads=None, target=None))]
pub fn attention<'py>(
    query: Object<'_, 'py>,
    key: Object<'_, 'py>,
    value: Object<'_, 'py>,
    mask: Option<Object<'_, 'py>>,
    causal: bool,
    offset: Option<isize>,
    scale: Option<f64>,
    out: Option<Object<'_, 'py>>,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    if offset.is_some() && !causal {
        return Err(PyTypeError::new_err("offset needs causal=True"));
    }
    run([query, key, value], mask, None, causal.then_some(offset), scale, out, threads, target)
}

/// The gradients of `attention` with respect to the query, the key and the value. An `offset` makes it causal.
#[pyfunction]
pub fn attention_gradients<'py>(
    query: Object<'_, 'py>,
    key: Object<'_, 'py>,
    value: Object<'_, 'py>,
    mask: Option<Object<'_, 'py>>,
    output: Object<'_, 'py>,
    upstream: Object<'_, 'py>,
    offset: Option<isize>,
    scale: Option<f64>,
    threads: isize,
) -> PyResult<Bound<'py, PyAny>> {
    run([query, key, value], mask, Some([output, upstream]), offset.map(Some), scale, None, Some(threads), None)
}

/// `causal` is set for causal attention, and holds its offset if that is not the default.
fn run<'py>(
    arrays: [Object<'_, 'py>; 3],
    mask: Option<Object<'_, 'py>>,
    forward: Option<[Object<'_, 'py>; 2]>,
    causal: Option<Option<isize>>,
    scale: Option<f64>,
    out: Option<Object<'_, 'py>>,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, mut call) = (arrays[0].py(), Call::default());
    arrays
        .into_iter()
        .chain(mask)
        .chain(forward.into_iter().flatten())
        .try_for_each(|array| call.read(array).map(drop))?;
    call.write_to(out)?;
    let [query, key, value] = [0, 1, 2].map(|position| &call.arrays[position].view);
    let types = [query, key, value].map(|view| view.span.dtype);
    if types != [types[0]; 3] {
        let [query, key, value] = types;
        return Err(PyTypeError::new_err(format!(
            "query, key and value must have one type; got {query}, {key} and {value}"
        )));
    }

    let mut attention = Attention::new(types[0], &query.shape, &key.shape, &value.shape);
    if mask.is_some() {
        attention = attention.mask(call.arrays[3].view.span.dtype, &call.arrays[3].view.shape);
    }
    if let Some(offset) = causal {
        let [queries, keys] = [query, key].map(|view| view.shape.iter().nth_back(1).map_or(0, |&len| len as isize));
        attention = attention.causal(offset.unwrap_or(keys - queries));
    }
    if forward.is_some() {
        attention = attention.gradients();
    }
    if let Some(threads) = threads {
        attention = attention.threads(arguments::threads(threads)?);
    }
    let goal = target.unwrap_or_default();
    if let Some(target) = goal.target_for(query.device)? {
        attention = attention.target(target);
    }
    let views = call.arrays.iter().map(Some).chain(call.destinations.iter().map(Option::as_ref)).enumerate();
    for (position, array) in views.filter_map(|(position, array)| Some((position, array?))) {
        if !array.view.is_row_major() {
            attention = attention.strides(position, &array.view.strides);
        }
    }
    // The core refuses a query without axes.
    let scale = scale.unwrap_or(query.shape.last().map_or(1.0, |&width| 1.0 / (width as f64).sqrt()));
    if goal.inspection.is_some() {
        return source::export(py, &[], || attention.export(scale));
    }
    let kernel = attention.compile_via(&|compile| py.detach(compile)).map_err(exception)?;

    let work = key.element_count().saturating_mul(query.shape[query.shape.len() - 2]);
    call.scalars.push(Number::Float(scale));
    call.check_destinations(&kernel, false)?;
    call.run_kernel(&kernel, &[], work, forward.is_some())
}

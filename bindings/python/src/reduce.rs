//! `foldsmith.reduce`.

use foldsmith::{Kernel, Op, Reduce};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use crate::arguments::{self, PerResult};
use crate::cuda;
use crate::error::exception;
use crate::fused::compiled::compile;
use crate::goal::Goal;
use crate::library::{Access, Array, Library, numpy};
use crate::view::{Device, Span};

/// Work on fewer elements ends within microseconds, while winning the GIL back from a busy thread takes milliseconds.
pub const ELEMENTS_WORTH_RELEASING_THE_GIL: usize = 1 << 16;

/// Reduce `x` over `axis` with the reducer named `op`, and return the same kind of array.
///
/// x: a NumPy array, a PyTorch tensor, a CuPy array or another DLPack object. It is read in place. A CUDA array is
///     reduced on its library's current stream, and the call does not wait for the result. Or a tuple of
///     items: up to 8 arrays, which broadcast, and numbers, which are passed at run time.
/// op: sum, mean, prod, min, max, absmax, argmin, argmax, l1, l2, sumsq, logsumexp, var, any, all, bitand, bitor,
///     bitxor, std, nansum, nanmean, nanmin, nanmax, nanvar, nanstd, or mean_var or mean_std, which return a pair. Or a
///     `Reducer`, or a list of either, which returns a tuple.
/// axis: an int, a sequence of ints, or None for all axes.
/// map: takes an `Expr` for each item, and returns what is reduced.
/// after: takes the results, and then the items if it requires more arguments, and returns the final results.
/// write: takes the items and then the results. What it returns is computed for every element, and returned instead.
/// accumulate: add to `out`.
/// keepdims: keep the reduced axes, with length 1.
/// dtype: the result's type, as a name or a library's dtype.
/// out: the array to write to and return; a tuple for several results.
/// correction: var divides by n - correction.
/// order: "logical" gives the same bits for every memory layout; "memory" may be faster.
/// threads: the most threads to use; None for all cores. It never changes the result.
/// target: a name from `targets()`, or "cuda"; None for the best on the array's device.
#[pyfunction]
#[pyo3(
    signature = (
        x, op, axis=None, *, map=None, after=None, write=None, accumulate=false, keepdims=false, dtype=None, out=None,
        correction=0.0, order="logical", threads=None, target=None
    ),
    text_signature = "(x, op, axis=None, *, map=None, after=None, write=None, accumulate=False, keepdims=False, \
                      dtype=None, out=None, correction=0, order='logical', threads=None, target=None)"
)]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn reduce<'py>(
    x: &Bound<'py, PyAny>,
    op: &Bound<'py, PyAny>,
    axis: Option<&Bound<'py, PyAny>>,
    map: Option<&Bound<'py, PyAny>>,
    after: Option<&Bound<'py, PyAny>>,
    write: Option<&Bound<'py, PyAny>>,
    accumulate: bool,
    keepdims: bool,
    dtype: Option<&Bound<'py, PyAny>>,
    out: Option<&Bound<'py, PyAny>>,
    #[pyo3(from_py_with = arguments::correction)] correction: f64,
    order: &str,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = x.py();
    let goal = target.unwrap_or_default();
    let is_plain = map.or(after).or(write).is_none() && !accumulate && !x.is_instance_of::<PyTuple>();
    let Some(name) = op.cast::<PyString>().ok().filter(|_| is_plain && goal.inspection.is_none()) else {
        let items = x.cast::<PyTuple>().cloned().or_else(|_| PyTuple::new(py, [x]))?;
        let compiled =
            compile(op, axis, map, after, write, accumulate, keepdims, dtype, correction, order, threads, target)?;
        return compiled.__call__(&items, out);
    };
    let op: Op = arguments::name(name.to_str()?)?;
    let axes = axis.map(arguments::axes).transpose()?;
    let dtype = dtype.map(arguments::dtype).transpose()?;
    let library = Library::of(x);
    let input = library.borrow(x, Access::Read)?;
    let view = &input.view;

    let mut problem = Reduce::new(op, view.span.dtype, &view.shape)
        .strides(&view.strides)
        .keepdims(keepdims)
        .correction(correction)
        .order(arguments::name(order)?);
    if let Some(axes) = &axes {
        problem = problem.axes(axes);
    }
    if let Some(dtype) = dtype {
        problem = problem.output_dtype(dtype);
    }
    if let Some(threads) = threads {
        problem = problem.threads(arguments::threads(threads)?);
    }
    if let Some(target) = goal.target_for(view.device)? {
        problem = problem.target(target);
    }
    // As in NumPy's own reductions, a new result's axes lie in the order of the input's. That saves a transposition.
    let follows_input = matches!(library, Library::NumPy) && out.is_none();
    let strides = axes.as_ref().filter(|_| follows_input).and_then(|axes| view.result_strides(axes, keepdims));
    if let Some(strides) = &strides {
        problem = problem.output_strides(strides);
    }
    let kernel = problem.compile_via(&|compile| py.detach(compile)).map_err(exception)?;

    let Some(out) = out else {
        return match library {
            // NumPy's own reductions give scalars in place of arrays without axes.
            Library::NumPy if kernel.output_shape().is_empty() => into_numpy_scalars(&kernel, &input),
            _ => into_new_arrays(&kernel, &input, strides.as_deref()),
        };
    };
    let outputs = arguments::destinations(out, op)?;
    let layout = &outputs[0].view;
    check_destinations(&outputs, view.device, kernel.output_shape(), dtype.unwrap_or(layout.span.dtype))?;
    let problem = problem.output_dtype(layout.span.dtype).output_strides(&layout.strides);
    let kernel = problem.compile_via(&|compile| py.detach(compile)).map_err(exception)?;
    let spans: PerResult<_> = outputs.iter().map(|output| output.view.span).collect();
    // SAFETY: `outputs` hold their arrays, which were borrowed for writing and are on the input's device.
    unsafe { run(&kernel, &input, &spans)? };
    let written: PerResult<_> = outputs.iter().map(Array::written).collect::<PyResult<_>>()?;
    one_or_tuple(py, written)
}

fn into_numpy_scalars<'py>(kernel: &Kernel, input: &Array<'py>) -> PyResult<Bound<'py, PyAny>> {
    let py = input.object.py();
    let (dtype, mut words) = (kernel.output_dtype(), [0u64; 2]);
    let spans =
        words.each_mut().map(|word| Span { dtype, start: std::ptr::from_mut(word).cast(), bytes: dtype.size() });
    // SAFETY: NumPy's arrays are in CPU memory like the words, which outlive the call.
    unsafe { run(kernel, input, &spans[..kernel.output_count()])? };
    let first = numpy::scalar(py, dtype, words[0])?;
    match kernel.output_count() {
        1 => Ok(first),
        _ => Ok(PyTuple::new(py, [first, numpy::scalar(py, dtype, words[1])?])?.into_any()),
    }
}

fn into_new_arrays<'py>(
    kernel: &Kernel,
    input: &Array<'py>,
    numpy_strides: Option<&[isize]>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, library) = (input.object.py(), input.library);
    let (mut arrays, mut spans) = (PerResult::new(), PerResult::new());
    for _ in 0..kernel.output_count() {
        let (dtype, shape) = (kernel.output_dtype(), kernel.output_shape());
        let (array, span) = match numpy_strides {
            Some(_) => numpy::allocate_as(py, dtype, shape, numpy_strides)?,
            None => library.allocate(py, input.view.device, dtype, shape)?,
        };
        arrays.push(array);
        spans.push(span);
    }
    // SAFETY: `arrays` holds the new arrays, which are on the input's device.
    unsafe { run(kernel, input, &spans)? };
    for array in &mut arrays {
        *array = library.present(array, &input.object)?;
    }
    one_or_tuple(py, arrays)
}

fn check_destinations(outputs: &[Array<'_>], device: Device, shape: &[usize], dtype: foldsmith::DType) -> PyResult<()> {
    for Array { view, .. } in outputs {
        if view.device != device {
            return Err(PyValueError::new_err(format!("out is on {}, but x is on {device}", view.device)));
        }
        arguments::check_destination(view, shape, dtype)?;
        if !view.has_layout_of(&outputs[0].view) {
            return Err(PyValueError::new_err("the two arrays of out must have the same strides"));
        }
    }
    Ok(())
}

/// # Safety
/// The arrays behind `outputs` must be on the input's device, be writable, and outlive the call.
unsafe fn run(kernel: &Kernel, input: &Array<'_>, outputs: &[Span]) -> PyResult<()> {
    // SAFETY: passed on. `input` holds its array.
    unsafe {
        match input.view.device {
            Device::Cpu => run_on_cpu_memory(kernel, input, outputs),
            Device::Cuda(device) => {
                let (call, spans) = (kernel.gpu_call(), [&[input.view.span], outputs]);
                cuda::launch(call, kernel.scratch_bytes(), input, spans, device)
            }
        }
    }
}

/// # Safety
/// The arrays must be in CPU memory and outlive the call, and those behind `outputs` be writable.
unsafe fn run_on_cpu_memory(kernel: &Kernel, array: &Array<'_>, outputs: &[Span]) -> PyResult<()> {
    let (py, input, pool) = (array.object.py(), &array.view, array.library.pool());
    let work = || {
        // SAFETY: the caller's promise.
        unsafe {
            let call = kernel.call().input(input.span.input()).output(outputs[0].output());
            let call = pool.into_iter().fold(call, |call, pool| call.pool(pool));
            match outputs.get(1) {
                None => call.run(),
                Some(second) => call.output(second.output()).run(),
            }
        }
    };
    let is_brief =
        input.element_count().max(kernel.output_len()) < ELEMENTS_WORTH_RELEASING_THE_GIL && !kernel.target().is_gpu();
    if is_brief { work() } else { py.detach(work) }.map_err(exception)
}

pub fn one_or_tuple<'py>(py: Python<'py>, mut results: PerResult<Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
    if results.len() == 1 { Ok(results.swap_remove(0)) } else { Ok(PyTuple::new(py, results)?.into_any()) }
}

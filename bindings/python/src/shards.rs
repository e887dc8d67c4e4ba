//! `foldsmith.shard` and `foldsmith.ShardState`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldsmith::{Reduce, Shard};
use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyTuple};

use crate::arguments::{self, PerResult};
use crate::cuda;
use crate::error::exception;
use crate::library::{Access, Library};
use crate::reduce::one_or_tuple;
use crate::view::Device;

/// Reduce some rows of a larger array as far as they can be without the others, and return their `ShardState`.
///
/// Rows are the indices of the outermost reduced axis, and `x` has every other axis whole.
///
/// x: an array in CPU memory, or a CUDA array of PyTorch or CuPy. That is reduced on its device, in the order of its
///     library's current stream, and the call waits for the state.
/// offset: which row of the whole array is the first of `x`.
/// total: the rows of the whole array. Unless some shard names them, nothing can tell that the last shard is missing.
///
/// The other arguments are those of `reduce`, with `op` the name of a built-in reducer.
#[pyfunction]
#[pyo3(
    signature = (x, op, axis=None, *, offset, total=None, dtype=None, correction=0.0, threads=None, target=None),
    text_signature = "(x, op, axis=None, *, offset, total=None, dtype=None, correction=0, threads=None, target=None)"
)]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn shard(
    x: &Bound<'_, PyAny>,
    op: &str,
    axis: Option<&Bound<'_, PyAny>>,
    offset: &Bound<'_, PyAny>,
    total: Option<&Bound<'_, PyAny>>,
    dtype: Option<&Bound<'_, PyAny>>,
    correction: f64,
    threads: Option<isize>,
    target: Option<&str>,
) -> PyResult<ShardState> {
    let (offset, total) = (rows(offset, "offset")?, total.map(|total| rows(total, "total")).transpose()?);
    let input = Library::of(x).borrow(x, Access::Read)?;
    let view = &input.view;
    let mut problem =
        Reduce::new(arguments::name(op)?, view.span.dtype, &view.shape).strides(&view.strides).correction(correction);
    if let Some(axis) = axis {
        problem = problem.axes(&arguments::axes(axis)?);
    }
    if let Some(dtype) = dtype {
        problem = problem.output_dtype(arguments::dtype(dtype)?);
    }
    if let Some(threads) = threads {
        problem = problem.threads(arguments::threads(threads)?);
    }
    if let Some(target) = arguments::target_for(view.device, target.map(arguments::name).transpose()?)? {
        problem = problem.target(target);
    }
    let stream = cuda::current_stream(&input)?;
    let work = || {
        let shard = total.into_iter().fold(Shard::new(&problem, offset), Shard::total);
        // SAFETY: `input` holds its array, which is on the stream's device, or in CPU memory if there is no stream.
        unsafe {
            match stream {
                Some(stream) => shard.reduce_cuda(cuda::memory(view.span), stream).map_err(cuda::launch_exception),
                None => shard.reduce(view.span.input()).map_err(exception),
            }
        }
    };
    x.py().detach(work).map(ShardState::new)
}

fn rows(number: &Bound<'_, PyAny>, name: &str) -> PyResult<usize> {
    number.extract().map_err(|error: PyErr| match error.is_instance_of::<PyOverflowError>(number.py()) {
        true => PyValueError::new_err(format!("{name} must be from 0 to 2**56; got {number}")),
        false => PyTypeError::new_err(format!("{name} must be an int; got {number:?}")),
    })
}

/// The unfinished reduction of some shards of an array. Once it holds every row, it finishes with the bits of `reduce`.
///
/// Threads may share a state: each call sees it before or after any merge, and no merge is lost.
#[pyclass(module = "foldsmith", frozen)]
pub struct ShardState {
    /// Locked only to read or replace the pointer, and only with the GIL. So no call waits for another's work, and a
    /// forked child inherits no lock that is held.
    current: Mutex<Arc<foldsmith::ShardState>>,
}

impl ShardState {
    fn new(state: foldsmith::ShardState) -> Self {
        Self { current: Mutex::new(Arc::new(state)) }
    }

    fn lock(&self) -> MutexGuard<'_, Arc<foldsmith::ShardState>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn snapshot(&self) -> Arc<foldsmith::ShardState> {
        self.lock().clone()
    }
}

#[pymethods]
impl ShardState {
    /// The rows that the state holds, as a list of ranges, with neighbours joined.
    #[getter]
    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let range = py.import("builtins")?.getattr("range")?;
        self.snapshot().rows().iter().map(|rows| range.call1((rows.start, rows.end))).collect()
    }

    /// Where the furthest of its shards ends: the offset of a stream's next chunk.
    #[getter]
    fn end(&self) -> usize {
        self.snapshot().end()
    }

    /// Take in the rows of other states, in place. If that fails, no state has changed.
    #[pyo3(signature = (*others))]
    fn merge(&self, py: Python<'_>, others: &Bound<'_, PyTuple>) -> PyResult<()> {
        let snapshot = |other: Bound<'_, PyAny>| Ok(other.cast::<Self>()?.get().snapshot());
        let others: Vec<_> = others.iter().map(snapshot).collect::<PyResult<_>>()?;
        // If another thread has merged meanwhile, this one starts again from that thread's result.
        loop {
            let before = self.snapshot();
            let mut merged = foldsmith::ShardState::clone(&before);
            py.detach(|| others.iter().try_for_each(|other| merged.merge(other))).map_err(exception)?;
            let mut current = self.lock();
            if Arc::ptr_eq(&current, &before) {
                *current = Arc::new(merged);
                return Ok(());
            }
        }
    }

    /// Return the result, or a pair for mean_var and mean_std. The state can go on.
    ///
    /// keepdims: keep the reduced axes, with length 1.
    /// like: an array whose library and device the result gets; None for NumPy.
    #[pyo3(signature = (*, keepdims=false, like=None))]
    fn finish<'py>(
        &self,
        py: Python<'py>,
        keepdims: bool,
        like: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let model = like.map(|like| Library::of(like).borrow(like, Access::Read)).transpose()?;
        let (library, device, stream) = match &model {
            Some(model) => (model.library, model.view.device, cuda::current_stream(model)?),
            None => (py.import("numpy").map(|_| Library::NumPy)?, Device::Cpu, None),
        };
        let state = self.snapshot();
        let shape = state.output_shape(keepdims);
        let (mut arrays, mut spans) = (PerResult::new(), PerResult::new());
        for _ in 0..state.output_count() {
            let (array, span) = library.allocate(py, device, state.output_dtype(), &shape)?;
            arrays.push(array);
            spans.push(span);
        }
        let spans = &spans[..];
        // SAFETY: `arrays` holds the new arrays, which are on the stream's device, or in CPU memory if there is no stream.
        py.detach(|| unsafe {
            match stream {
                Some(stream) => {
                    let outputs: PerResult<_> = spans.iter().copied().map(cuda::memory).collect();
                    state.finish_cuda(&outputs, stream).map_err(cuda::launch_exception)
                }
                None => state.finish(spans.iter().map(|span| span.output())).map_err(exception),
            }
        })?;
        for array in &mut arrays {
            *array = match library {
                // As from `reduce`, which gives NumPy's scalars in place of arrays without axes.
                Library::NumPy if shape.is_empty() => array.get_item(())?,
                _ => library.present(array, like.unwrap_or(array))?,
            };
        }
        one_or_tuple(py, arrays)
    }

    /// Return the state as two NumPy arrays: a header of int64, and a payload of uint8. Every later release opens them.
    fn to_arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        py.import("numpy")?;
        let state = self.snapshot();
        let (header, payload) = py.detach(|| state.to_arrays()).map_err(exception)?;
        (PyArray1::from_vec(py, header), PyArray1::from_vec(py, payload)).into_pyobject(py)
    }

    /// Rebuild a state from `to_arrays`. They may have become anything that NumPy converts, such as tensors.
    #[staticmethod]
    fn from_arrays(py: Python<'_>, header: &Bound<'_, PyAny>, payload: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (header, payload) = (vector::<i64>(header, "header")?, vector::<u8>(payload, "payload")?);
        // The header is copied, since it is checked before it is used and another thread could write to it between.
        let (header, payload) = (header.to_vec()?, payload.as_slice()?);
        py.detach(|| foldsmith::ShardState::from_arrays(&header, payload)).map(Self::new).map_err(exception)
    }

    /// Return the header and the payload as one string of bytes.
    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let state = self.snapshot();
        let bytes = py.detach(|| state.to_bytes()).map_err(exception)?;
        PyBytes::new_with(py, bytes.len(), |room| {
            py.detach(|| room.copy_from_slice(&bytes));
            Ok(())
        })
    }

    /// Rebuild a state from `to_bytes`.
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: PyBackedBytes) -> PyResult<Self> {
        py.detach(|| foldsmith::ShardState::from_bytes(&data)).map(Self::new).map_err(exception)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (py.get_type::<Self>().getattr("from_bytes")?, (self.to_bytes(py)?,)).into_pyobject(py)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.snapshot())
    }
}

fn vector<'py, T: numpy::Element>(object: &Bound<'py, PyAny>, name: &str) -> PyResult<PyReadonlyArray1<'py, T>> {
    let py = object.py();
    // Contiguous and aligned.
    let array = py.import("numpy")?.call_method1("require", (object, py.None(), "CA"))?;
    let refusal = |_| PyTypeError::new_err(format!("{name} must be a 1-D array of {}", numpy::dtype::<T>(py)));
    Ok(array.cast::<PyArray1<T>>().map_err(refusal)?.try_readonly()?)
}

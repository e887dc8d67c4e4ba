//! `foldsmith.compile`, and the object that keeps what was traced.

use std::sync::{Arc, Mutex, PoisonError};

use foldsmith::{DType, Expr};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;

use super::call::{Call, Output, Outputs, Settings};
use super::node::{Node, expressions};
use super::number::Number;
use crate::arguments;
use crate::goal::{Goal, Inspection};
use crate::once::{PyOnce, intern};

/// A reduction that is traced once for each combination of types. Call it with the items, and perhaps `out`.
#[pyclass(frozen, module = "foldsmith")]
pub struct Compiled {
    /// An object with the method `trace`, from `foldsmith._recipe`.
    recipe: Py<PyAny>,
    settings: Settings,
    /// No Python code runs under this lock.
    traces: Mutex<Vec<(TraceKey, Arc<Outputs>)>>,
}

/// All that a trace depends on.
#[derive(Default, PartialEq)]
struct TraceKey {
    items: SmallVec<[Item; 8]>,
    destinations: SmallVec<[Option<DType>; 8]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Item {
    Array(DType),
    Scalar,
}

/// Keep a fused reduction, so that calls skip tracing. The arguments are those of `reduce`, without `x` and `out`.
///
/// The result is called with the items, as `compiled(a, b, 0.5, out=None)`, of any shapes and types.
#[pyfunction]
#[pyo3(
    signature = (
        op, axis=None, *, map=None, after=None, write=None, accumulate=false, keepdims=false, dtype=None,
        correction=0.0, order="logical", threads=None, target=None
    ),
    text_signature = "(op, axis=None, *, map=None, after=None, write=None, accumulate=False, keepdims=False, \
                      dtype=None, correction=0, order='logical', threads=None, target=None)"
)]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn compile(
    op: &Bound<'_, PyAny>,
    axis: Option<&Bound<'_, PyAny>>,
    map: Option<&Bound<'_, PyAny>>,
    after: Option<&Bound<'_, PyAny>>,
    write: Option<&Bound<'_, PyAny>>,
    accumulate: bool,
    keepdims: bool,
    dtype: Option<&Bound<'_, PyAny>>,
    #[pyo3(from_py_with = arguments::correction)] correction: f64,
    order: &str,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Compiled> {
    static RECIPE: PyOnce<Py<PyAny>> = PyOnce::new();
    let axes = axis.map(arguments::axes).transpose()?;
    let settings = Settings { keepdims, accumulate, ..Settings::new(axes, order, threads, target)? };
    let dtype = dtype.map(arguments::dtype).transpose()?.map(arguments::dtype_name);
    let class = RECIPE.import(op.py(), "foldsmith._recipe", "Recipe")?;
    let recipe = class.call1((op, map, after, write, accumulate, dtype, correction))?.unbind();
    Ok(Compiled::new(recipe, settings))
}

/// The native part of `foldsmith.fuse`.
#[pyfunction]
pub fn compile_function(
    traced: Py<PyAny>,
    axis: Option<&Bound<'_, PyAny>>,
    is_matmul: bool,
    keepdims: bool,
    order: &str,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Compiled> {
    let settings = Settings {
        is_matmul,
        keepdims,
        ..Settings::new(axis.map(arguments::axes).transpose()?, order, threads, target)?
    };
    Ok(Compiled::new(traced, settings))
}

#[pymethods]
impl Compiled {
    #[pyo3(signature = (*items, out=None))]
    pub fn __call__<'py>(
        &self,
        items: &Bound<'py, PyTuple>,
        out: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut call = Call::default();
        let outputs = self.read(&mut call, items, out)?;
        call.run(&self.settings, &outputs)
    }

    /// The plan and the code of a call with these items and `out`. Of arrays, only the types, shapes and strides count.
    ///
    /// target: any target, which need not run here; None for the one that the call would use.
    #[pyo3(signature = (*items, out=None, target=None))]
    fn explain<'py>(
        &self,
        items: &Bound<'py, PyTuple>,
        out: Option<&Bound<'py, PyAny>>,
        target: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.inspect(Inspection::Explain, items, out, target)
    }

    /// The source and the launches of such a call, for a runtime that launches them itself. It needs no GPU.
    ///
    /// target: "cuda", "hip" or "wgpu"; None for the one that the call would use.
    #[pyo3(signature = (*items, out=None, target=None))]
    fn export<'py>(
        &self,
        items: &Bound<'py, PyTuple>,
        out: Option<&Bound<'py, PyAny>>,
        target: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.inspect(Inspection::Export, items, out, target)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.recipe)
    }
}

impl Compiled {
    pub fn new(recipe: Py<PyAny>, settings: Settings) -> Self {
        Self { recipe, settings, traces: Mutex::default() }
    }

    pub fn outputs_of_arrays(
        &self,
        py: Python<'_>,
        dtypes: impl Iterator<Item = DType>,
        destinations: impl Iterator<Item = Option<DType>>,
    ) -> PyResult<Arc<Outputs>> {
        self.outputs(py, TraceKey { items: dtypes.map(Item::Array).collect(), destinations: destinations.collect() })
    }

    /// Whether argmin or argmax is among the ops.
    pub fn finds_positions(&self, py: Python<'_>) -> PyResult<bool> {
        self.recipe.bind(py).getattr(intern!(py, "finds_positions"))?.extract()
    }

    /// Puts the items and `out` in `call`, and returns what is traced for them.
    #[inline(always)]
    fn read<'py>(
        &self,
        call: &mut Call<'py>,
        items: &Bound<'py, PyTuple>,
        out: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Arc<Outputs>> {
        let mut signature = TraceKey::default();
        for item in items {
            // Alone, a NumPy scalar is an array, as it is for a plain reduction.
            signature.items.push(match if items.len() > 1 { Number::of(&item)? } else { None } {
                Some(number) => {
                    call.scalars.push(number);
                    Item::Scalar
                }
                None => Item::Array(call.read(&item)?.span.dtype),
            });
        }
        if call.arrays.is_empty() {
            return Err(PyTypeError::new_err("expected an array among the items; a tuple of numbers is not one"));
        }
        call.write_to(out)?;
        signature.destinations = call.destinations.iter().map(|array| Some(array.as_ref()?.view.span.dtype)).collect();
        self.outputs(items.py(), signature)
    }

    fn inspect<'py>(
        &self,
        inspection: Inspection,
        items: &Bound<'py, PyTuple>,
        out: Option<&Bound<'py, PyAny>>,
        target: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (mut call, named) = (Call::default(), target.map(arguments::name).transpose()?);
        let outputs = self.read(&mut call, items, out)?;
        let goal = Goal { target: named.or(self.settings.goal.target), inspection: Some(inspection) };
        call.run(&Settings { goal, ..self.settings.clone() }, &outputs)
    }

    fn outputs(&self, py: Python<'_>, signature: TraceKey) -> PyResult<Arc<Outputs>> {
        let traces = || self.traces.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, outputs)) = traces().iter().find(|(known, _)| *known == signature) {
            return Ok(Arc::clone(outputs));
        }
        let outputs = Arc::new(self.trace(py, &signature)?);
        traces().push((signature, Arc::clone(&outputs)));
        Ok(outputs)
    }

    fn trace(&self, py: Python<'_>, signature: &TraceKey) -> PyResult<Outputs> {
        let (mut items, mut arrays) = (Vec::new(), 0);
        for (position, item) in signature.items.iter().enumerate() {
            items.push(Node(if *item == Item::Scalar { Expr::scalar(position - arrays) } else { Expr::input(arrays) }));
            arrays += usize::from(*item != Item::Scalar);
        }
        let first_dtype =
            if let Item::Array(dtype) = signature.items[0] { Some(arguments::dtype_name(dtype)) } else { None };
        let destinations: Vec<_> =
            signature.destinations.iter().map(|dtype| dtype.map(arguments::dtype_name)).collect();
        let traced = self.recipe.bind(py).call_method1(intern!(py, "trace"), (items, first_dtype, destinations))?;
        let (values, is_write, is_tuple): (Vec<Bound<'_, PyAny>>, Option<bool>, bool) = traced.extract()?;
        let output = |value: &Bound<'_, PyAny>| {
            if value.is_instance_of::<PyList>() {
                return Ok(Output::ResultArray(expressions(value.extract()?)));
            }
            let Node(value) = value.extract()?;
            Ok(match is_write {
                Some(true) => Output::Write(value),
                Some(false) => Output::Result(value),
                None => Output::ResultOrWrite(value),
            })
        };
        Ok(Outputs { each: values.iter().map(output).collect::<PyResult<_>>()?, is_tuple })
    }
}

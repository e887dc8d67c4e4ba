//! `matmul`.

use std::sync::OnceLock;

use foldsmith::{DType, Expr};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::call::{Call, Output, Outputs, Settings};
use super::compiled::Compiled;
use crate::arguments;
use crate::goal::Goal;
use crate::once::PyOnce;

const TYPES: usize = DType::ALL.len();

/// The matrix product, with the shapes of `numpy.matmul`. A result's bits depend only on its own row and column.
///
/// bias: an array that broadcasts to the product. It is added before the result is rounded.
/// after: a traced function of the product, with its bias, and of the `items`: numbers, and arrays that broadcast to it.
/// dtype: the result's type. By default it is that of two floats of one type, and otherwise that of their dot.
/// out, threads, target: as for `reduce`.
#[pyfunction]
#[pyo3(signature = (a, b, *items, bias=None, after=None, dtype=None, out=None, threads=None, target=None))]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn matmul<'py>(
    a: &Bound<'py, PyAny>,
    b: &Bound<'py, PyAny>,
    items: &Bound<'py, PyTuple>,
    bias: Option<&Bound<'py, PyAny>>,
    after: Option<&Bound<'py, PyAny>>,
    dtype: Option<&Bound<'py, PyAny>>,
    out: Option<&Bound<'py, PyAny>>,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, settings) = (a.py(), Settings { is_matmul: true, ..Settings::new(None, "logical", threads, target)? });
    let mut call = Call::default();
    let types = [call.read(a)?.span.dtype, call.read(b)?.span.dtype];
    bias.into_iter().try_for_each(|bias| call.read(bias).map(drop))?;
    let named = dtype.map(arguments::dtype).transpose()?;
    // Few sums fit an 8-bit float.
    let usual = (types[0] == types[1] && types[0].is_float() && types[0].size() > 1).then_some(types[0]);

    if let Some(after) = after {
        static TRACED: PyOnce<Py<PyAny>> = PyOnce::new();
        let [named, usual] = [named, usual].map(|dtype| dtype.map(arguments::dtype_name));
        let traced =
            TRACED.import(py, "foldsmith._recipe", "TracedProduct")?.call1((after, bias.is_some(), named, usual))?;
        let all: Vec<_> = [a, b].into_iter().chain(bias).cloned().chain(items).collect();
        return Compiled::new(traced.unbind(), settings).__call__(&PyTuple::new(py, all)?, out);
    }
    if !items.is_empty() {
        return Err(PyTypeError::new_err("matmul takes further items only for `after`; give bias and out by name"));
    }
    call.write_to(out)?;
    let of_out = call.destinations.first().and_then(|array| Some(array.as_ref()?.view.span.dtype));
    call.run(&settings, outputs(bias.is_some(), named.or(of_out.filter(|dtype| dtype.is_float())).or(usual)))
}

fn outputs(has_bias: bool, dtype: Option<DType>) -> &'static Outputs {
    static ALL: [[OnceLock<Outputs>; TYPES + 1]; 2] = [const { [const { OnceLock::new() }; _] }; _];
    let position = DType::ALL.iter().position(|&each| Some(each) == dtype).unwrap_or(TYPES);
    ALL[usize::from(has_bias)][position].get_or_init(|| {
        let product = Expr::input(0).dot(Expr::input(1));
        let value = if has_bias { product + Expr::input(2) } else { product };
        Outputs { each: vec![Output::Result(dtype.iter().fold(value, |value, &to| value.cast(to)))], is_tuple: false }
    })
}

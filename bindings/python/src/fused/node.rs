//! The core's expressions, for `foldsmith.Expr` to wrap.

use foldsmith::{DType, Expr, Op, Reducer};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::number::Number;
use crate::arguments;

#[pyclass(frozen, from_py_object, module = "foldsmith._native")]
#[derive(Clone)]
pub struct Node(pub Expr);

#[pymethods]
impl Node {
    /// None if `value` is no number.
    #[staticmethod]
    fn constant(value: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        Ok(Number::of(value)?.map(|number| Self(number.constant())))
    }

    #[staticmethod]
    fn index(axis: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        Ok(Self(axis.map(arguments::one_axis).transpose()?.map_or_else(Expr::index, Expr::index_along)))
    }

    /// The functions have the names of NumPy's. None if there is no such function.
    #[staticmethod]
    fn apply(function: &str, operands: Vec<Self>) -> Option<Self> {
        Some(Self(match (function, &expressions(operands)[..]) {
            ("count", []) => Expr::count(),
            ("negative", [a]) => -a,
            ("invert", [a]) => !a,
            ("absolute", [a]) => a.abs(),
            ("square", [a]) => a.square(),
            ("sqrt", [a]) => a.sqrt(),
            ("rsqrt", [a]) => a.rsqrt(),
            ("exp", [a]) => a.exp(),
            ("log", [a]) => a.log(),
            ("expm1", [a]) => a.expm1(),
            ("log1p", [a]) => a.log1p(),
            ("sin", [a]) => a.sin(),
            ("cos", [a]) => a.cos(),
            ("tanh", [a]) => a.tanh(),
            ("erf", [a]) => a.erf(),
            ("rint", [a]) => a.round(),
            ("floor", [a]) => a.floor(),
            ("ceil", [a]) => a.ceil(),
            ("isnan", [a]) => a.is_nan(),
            ("isfinite", [a]) => a.is_finite(),
            ("isinf", [a]) => a.is_inf(),
            ("add", [a, b]) => a + b,
            ("subtract", [a, b]) => a - b,
            ("multiply", [a, b]) => a * b,
            ("divide", [a, b]) => a / b,
            ("power", [a, b]) => a.pow(b),
            ("minimum", [a, b]) => a.min(b),
            ("maximum", [a, b]) => a.max(b),
            ("bitwise_and", [a, b]) => a & b,
            ("bitwise_or", [a, b]) => a | b,
            ("bitwise_xor", [a, b]) => a ^ b,
            ("left_shift", [a, b]) => a << b,
            ("right_shift", [a, b]) => a >> b,
            ("equal", [a, b]) => a.equal(b),
            ("not_equal", [a, b]) => a.not_equal(b),
            ("less", [a, b]) => a.lt(b),
            ("less_equal", [a, b]) => a.le(b),
            ("greater", [a, b]) => a.gt(b),
            ("greater_equal", [a, b]) => a.ge(b),
            ("cast_like", [a, b]) => a.cast_like(b),
            ("dot", [a, b]) => a.dot(b),
            ("at", [a, b]) => a.at(b),
            ("fma", [a, b, c]) => a.fma(b, c),
            ("where", [a, b, c]) => a.select(b, c),
            _ => return None,
        }))
    }

    fn cast(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(self.0.cast(arguments::dtype(dtype)?)))
    }

    fn max_and_sum_exp(&self) -> Vec<Self> {
        nodes(&self.0.max_and_sum_exp())
    }

    /// The results of a built-in reducer.
    fn reduce(&self, op: &str, dtype: Option<&Bound<'_, PyAny>>, correction: f64) -> PyResult<Vec<Self>> {
        let (op, dtype) = (arguments::name::<Op>(op)?, dtype.map(arguments::dtype).transpose()?);
        if op.results() == 2 || (op.has_correction() && correction != 0.0) {
            if dtype.is_some_and(|dtype| !dtype.is_float()) {
                return Err(PyTypeError::new_err(format!("{op} is a float, and needs a float type")));
            }
            // The core names no type for these. A wider one must be that of the accumulator too.
            let x = if dtype == Some(DType::F64) { self.0.cast(DType::F64) } else { self.0.clone() };
            let mut moments = match op {
                Op::NanVar => vec![x.nanvar(correction)],
                Op::NanStd => vec![x.nanstd(correction)],
                Op::Std | Op::MeanStd => x.mean_std(correction).into(),
                _ => x.mean_var(correction).into(),
            };
            let moments = moments.drain(moments.len() - op.results()..);
            return Ok(moments.map(|moment| Self(dtype.iter().fold(moment, |moment, &to| moment.cast(to)))).collect());
        }
        Ok(vec![Self(dtype.map_or_else(|| self.0.reduce(op), |dtype| self.0.reduce_as(op, dtype)))])
    }

    /// The last state of a reducer whose `join` and `step` take two lists of nodes and return one.
    #[staticmethod]
    fn fold(
        init: Vec<Self>,
        join: &Bound<'_, PyAny>,
        step: Option<&Bound<'_, PyAny>>,
        exact: bool,
        element: Vec<Self>,
    ) -> PyResult<Vec<Self>> {
        let (words, mut failure) = (init.len(), None);
        if words == 0 {
            return Err(PyValueError::new_err("a reducer's init is empty"));
        }
        let mut trace = |function: &Bound<'_, PyAny>, a: &[Expr], b: &[Expr]| {
            let traced = function.call1((nodes(a), nodes(b))).and_then(|state| state.extract());
            traced.map(expressions).map_err(|error| _ = failure.get_or_insert(error)).unwrap_or_default()
        };
        let mut reducer = Reducer::new(expressions(init), |a, b| trace(join, a, b)).exact(exact);
        if let Some(step) = step {
            reducer = reducer.step(element.len(), |state, element| trace(step, state, element));
        }
        let mut state = reducer.over(expressions(element));
        // A state past the limit is cut short, and reported when it is compiled.
        state.resize(words, state[0].clone());
        failure.map_or_else(|| Ok(nodes(&state)), Err)
    }
}

pub fn expressions(nodes: Vec<Node>) -> Vec<Expr> {
    nodes.into_iter().map(|node| node.0).collect()
}

fn nodes(expressions: &[Expr]) -> Vec<Node> {
    expressions.iter().cloned().map(Node).collect()
}

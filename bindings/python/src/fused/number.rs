//! Python's numbers, as constants or as scalars of a call.

use foldsmith::{DType, Expr};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};

use crate::library::numpy;
use crate::once::intern;

#[derive(Clone, Copy)]
pub enum Number {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Single(f32),
}

/// Adds a number to a call on the host or on a device, which share no trait. It may name another method.
macro_rules! with_scalar {
    ($call:expr, $number:expr) => {
        with_scalar!($call, $number, scalar)
    };
    ($call:expr, $number:expr, $method:ident) => {
        match $number {
            Number::Bool(value) => $call.$method(value),
            Number::Signed(value) => $call.$method(value),
            Number::Unsigned(value) => $call.$method(value),
            Number::Float(value) => $call.$method(value),
            Number::Single(value) => $call.$method(value),
        }
    };
}
pub(crate) use with_scalar;

impl Number {
    /// `None` for anything but a bool, an int or a float, of Python or of NumPy.
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        match Self::builtin(object)? {
            None if !numpy::is_array(object) && numpy::is_scalar(object) => {
                Self::builtin(&object.call_method0(intern!(object.py(), "item"))?)
            }
            number => Ok(number),
        }
    }

    fn builtin(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        Ok(if let Ok(truth) = object.cast::<PyBool>() {
            Some(Self::Bool(truth.is_true()))
        } else if object.is_instance_of::<PyInt>() {
            let integer = object.extract().map(Self::Signed).or_else(|_| object.extract().map(Self::Unsigned));
            Some(integer.map_err(|_| PyValueError::new_err("an int does not fit 64 bits; write it as a float"))?)
        } else {
            object.cast::<PyFloat>().ok().map(|float| Self::Float(float.value()))
        })
    }

    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Signed(_) => DType::I64,
            Self::Unsigned(_) => DType::U64,
            Self::Float(_) => DType::F64,
            Self::Single(_) => DType::F32,
        }
    }

    pub fn constant(self) -> Expr {
        match self {
            Self::Bool(value) => value.into(),
            Self::Signed(value) => value.into(),
            Self::Unsigned(value) => value.into(),
            Self::Float(value) => value.into(),
            Self::Single(value) => value.into(),
        }
    }
}

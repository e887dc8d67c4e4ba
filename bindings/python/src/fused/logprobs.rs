//! `token_logprobs`.

use std::sync::OnceLock;

use foldsmith::{CrossEntropy, DType, Expr, Op};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use smallvec::smallvec;

use super::call::{Call, Output, Outputs, Settings};
use super::number::Number;
use crate::arguments;
use crate::goal::Goal;
use crate::once::intern;
use crate::view::Device;

/// `log_softmax(logits)` at one token of each row, with the same bits, from one read of the logits.
///
/// logits: floats, with the vocabulary along the last axis.
/// tokens: integers of the shape of logits without that axis. One that is out of range raises a ValueError.
/// dtype: the result's type. By default it is that of logits.
/// wait: for CUDA arrays, whether to wait for the stream to check the tokens. If not, a bad token gives NaN.
/// out, threads, target: as for `reduce`.
#[pyfunction]
#[pyo3(signature = (logits, tokens, *, dtype=None, wait=true, out=None, threads=None, target=None))]
pub fn token_logprobs<'py>(
    logits: &Bound<'py, PyAny>,
    tokens: &Bound<'py, PyAny>,
    dtype: Option<&Bound<'py, PyAny>>,
    wait: bool,
    out: Option<&Bound<'py, PyAny>>,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let (mut call, settings) = (Call::default(), Settings::new(Some(smallvec![-1]), "logical", threads, target)?);
    let view = call.read(logits)?.clone();
    let dtype = dtype.map_or(Ok(view.span.dtype), arguments::dtype)?;
    if let Some(other) = [view.span.dtype, dtype].into_iter().find(|dtype| !dtype.is_float()) {
        return Err(PyTypeError::new_err(format!("logits and dtype must be floats; got {other}")));
    }
    let given = call.read(tokens)?;
    if given.span.dtype.is_float() || given.span.dtype == DType::Bool {
        return Err(PyTypeError::new_err(format!("tokens must be integers; got {}", given.span.dtype)));
    }
    let Some((&vocabulary, _)) = view.shape.split_last().filter(|(_, rows)| given.shape[..] == **rows) else {
        return Err(PyValueError::new_err(format!(
            "tokens has shape {:?}, which is not the shape of logits, {:?}, without its last axis",
            given.shape, view.shape
        )));
    };
    settings.insert_reduced_axes(given, view.shape.len());
    call.write_to(out)?;
    if wait && view.device != Device::Cpu && settings.goal.inspection.is_none() {
        check_on_device(tokens, vocabulary)?;
    }

    static BY_DTYPE: [OnceLock<Outputs>; DType::ALL.len()] = [const { OnceLock::new() }; _];
    let outputs = BY_DTYPE[DType::ALL.iter().position(|&each| each == dtype).expect("all types are listed")]
        .get_or_init(|| only(CrossEntropy::new(Expr::input(0), Expr::input(1)).log_probability().cast(dtype)));
    call.run(&settings, outputs)
}

/// Waits for the stream, and raises unless all tokens are in range. On the host the core makes this check.
fn check_on_device(tokens: &Bound<'_, PyAny>, vocabulary: usize) -> PyResult<()> {
    static ALL_IN_RANGE: OnceLock<Outputs> = OnceLock::new();
    let outputs = ALL_IN_RANGE.get_or_init(|| {
        // A negative token wraps to a huge one.
        only(Expr::input(0).cast(DType::U64).lt(Expr::scalar(0)).reduce(Op::All))
    });
    let mut call = Call::default();
    call.read(tokens)?;
    call.scalars.push(Number::Unsigned(vocabulary as u64));
    let all_in_range = call.run(&Settings::new(None, "logical", None, None)?, outputs)?;
    if all_in_range.call_method0(intern!(tokens.py(), "item"))?.is_truthy()? {
        return Ok(());
    }
    Err(PyValueError::new_err(format!("a token is out of range for a vocabulary of {vocabulary}")))
}

fn only(result: Expr) -> Outputs {
    Outputs { each: vec![Output::Result(result)], is_tuple: false }
}

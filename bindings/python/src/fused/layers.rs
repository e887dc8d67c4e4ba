//! `softmax`, `log_softmax`, `rms_norm` and `layer_norm`. The expressions for each choice of options are built once.
#![expect(clippy::too_many_arguments, reason = "they are Python's keywords")]

use std::sync::OnceLock;

use foldsmith::{DType, Expr, Norm, Softmax};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use smallvec::smallvec;

use super::call::{Call, Output, Outputs, Settings};
use super::number::Number;
use crate::arguments;
use crate::goal::Goal;
use crate::library::{Access, Library};
use crate::once::intern;
use crate::view::{Device, PerAxis, View};

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

/// The argument `axis`, whose default is not `None`.
pub struct Axes(Option<PerAxis<isize>>);

impl Axes {
    fn last() -> Self {
        Self(Some(smallvec![-1]))
    }
}

impl<'py> FromPyObject<'_, 'py> for Axes {
    type Error = PyErr;

    fn extract(axis: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        (!axis.is_none()).then(|| arguments::axes(&axis)).transpose().map(Self)
    }
}

macro_rules! softmax_function {
    ($(#[$doc:meta])* $name:ident, logarithms: $logarithms:literal) => {
        $(#[$doc])*
        ///
        /// scale: multiplies x first. It is a number, or an array that broadcasts to x.
        /// mask: broadcasts to x. One of bools keeps the elements where it is true; one of floats is added.
        /// lengths: an int, or integers that broadcast to x's shape without `axis`. Each row keeps that many elements.
        /// starts: likewise. Each row begins at that index, and has the bits that it would have without the rest.
        /// zeros_if_masked: a row with nothing left has probabilities of 0, in place of NaN.
        /// out: the array to write to and return, which may be x.
        /// order, threads, target: as for `reduce`.
        #[pyfunction]
        #[pyo3(
            signature = (
                x, axis=Axes::last(), *, scale=None, mask=None, lengths=None, starts=None, zeros_if_masked=false, out=None,
                order="logical", threads=None, target=None
            ),
            text_signature = "(x, axis=-1, *, scale=None, mask=None, lengths=None, starts=None, zeros_if_masked=False, \
                              out=None, order='logical', threads=None, target=None)"
        )]
        pub fn $name<'py>(
            x: Object<'_, 'py>,
            axis: Axes,
            scale: Option<Object<'_, 'py>>,
            mask: Option<Object<'_, 'py>>,
            lengths: Option<Object<'_, 'py>>,
            starts: Option<Object<'_, 'py>>,
            zeros_if_masked: bool,
            out: Option<Object<'_, 'py>>,
            order: &str,
            threads: Option<isize>,
            target: Option<Goal>,
        ) -> PyResult<Bound<'py, PyAny>> {
            let settings = Settings::new(axis.0, order, threads, target)?;
            run_softmax($logarithms, x, [scale, mask, lengths, starts], zeros_if_masked, out, &settings)
        }
    };
}
softmax_function! {
    /// `exp(x) / sum(exp(x))` over `axis`, in x's type.
    softmax, logarithms: false
}
softmax_function! {
    /// `x - log(sum(exp(x)))` over `axis`, in x's type.
    log_softmax, logarithms: true
}

/// Where a call has an argument that may be a number or an array.
#[derive(Clone, Copy)]
enum Given {
    Scalar(usize),
    Input(usize),
}

impl Given {
    fn number(call: &mut Call<'_>, number: Number) -> Self {
        call.scalars.push(number);
        Self::Scalar(call.scalars.len() - 1)
    }

    fn last_array(call: &Call<'_>) -> Self {
        Self::Input(call.arrays.len() - 1)
    }

    fn expr(self) -> Expr {
        match self {
            Self::Scalar(position) => Expr::scalar(position),
            Self::Input(position) => Expr::input(position),
        }
    }
}

pub fn run_softmax<'py>(
    logarithms: bool,
    x: Object<'_, 'py>,
    [scale, mask, lengths, starts]: [Option<Object<'_, 'py>>; 4],
    zeros_if_masked: bool,
    out: Option<Object<'_, 'py>>,
    settings: &Settings,
) -> PyResult<Bound<'py, PyAny>> {
    let mut call = Call::default();
    let is_float8 = read_floats(&mut call, x)?.scalar().is_float8();
    let mask = mask.map(|mask| read_beside_x(&mut call, "mask", mask)).transpose()?;
    let (keeps, adds) = (mask == Some(DType::Bool), mask.is_some_and(DType::is_float));
    if let Some(dtype) = mask.filter(|_| !keeps && !adds) {
        return Err(PyTypeError::new_err(format!("mask must hold bools to keep by, or floats to add; got {dtype}")));
    }
    let scale = scale.map(|scale| read_scale(&mut call, scale)).transpose()?;
    let lengths = lengths.map(|lengths| read_positions(&mut call, "lengths", lengths, settings)).transpose()?;
    let starts = starts.map(|starts| read_positions(&mut call, "starts", starts, settings)).transpose()?;
    call.write_to(out)?;

    static VARIANTS: Variants = Variants::new();
    let given = [scale, lengths, starts].map(|given| [given.is_some(), matches!(given, Some(Given::Input(_)))]);
    let options = [logarithms, keeps, adds, zeros_if_masked, is_float8].into_iter().chain(given.into_iter().flatten());
    let outputs = VARIANTS.get(options, || {
        let x = Expr::input(0);
        let mut softmax = Softmax::new(&x).zeros_if_masked(zeros_if_masked);
        if mask.is_some() {
            softmax = if keeps { softmax.mask(Expr::input(1)) } else { softmax.bias(Expr::input(1)) };
        }
        // An array of scales is rounded to the type that x is computed in, as a number is.
        let softmax = scale.iter().fold(softmax, |softmax, scale| softmax.scale(scale.expr().cast_like(&-&x)));
        let softmax = lengths.map(Given::expr).into_iter().fold(softmax, Softmax::lengths);
        let softmax = starts.map(Given::expr).into_iter().fold(softmax, Softmax::starts);
        let y = if logarithms { softmax.logarithms() } else { softmax.probabilities() };
        vec![Output::Write(as_output(y, &x, is_float8))]
    });
    call.run(settings, outputs)
}

/// One number on the host may scale an `x` on any device, so only other arrays are read as arrays.
fn read_scale<'py>(call: &mut Call<'py>, scale: Object<'_, 'py>) -> PyResult<Given> {
    let is_array = Number::of(scale)?.is_none() && scale.hasattr(intern!(scale.py(), "__dlpack__"))?;
    let is_one_on_host = || {
        let view = Library::of(scale).borrow(scale, Access::Read)?.view;
        PyResult::Ok(view.device == Device::Cpu && view.shape.iter().all(|&len| len == 1))
    };
    if is_array && !is_one_on_host()? {
        return read_beside_x(call, "scale", scale).map(|_| Given::last_array(call));
    }
    let number = if is_array { scale.call_method0(intern!(scale.py(), "item"))? } else { scale.clone() };
    Ok(Given::number(call, Number::Float(arguments::scale(&number)?)))
}

/// An int, or an integer for each row.
fn read_positions<'py>(
    call: &mut Call<'py>,
    name: &str,
    positions: Object<'_, 'py>,
    settings: &Settings,
) -> PyResult<Given> {
    let (dtype, given) = if let Some(number) = Number::of(positions)? {
        (number.dtype(), Given::number(call, number))
    } else {
        let shape = call.arrays[0].view.shape.clone();
        let kept = (0..shape.len()).filter(|&axis| !settings.reduces(axis, shape.len()));
        let rows: PerAxis<usize> = kept.map(|axis| shape[axis]).collect();
        let view = call.read(positions)?;
        check_broadcasts(name, view, "that of the rows", &rows)?;
        settings.insert_reduced_axes(view, shape.len());
        (view.span.dtype, Given::last_array(call))
    };
    if dtype.is_float() || dtype == DType::Bool {
        return Err(PyTypeError::new_err(format!("{name} must be integers; got {dtype}")));
    }
    Ok(given)
}

/// `x / sqrt(mean(x * x) + eps) * weight + bias` over `axis`, in x's type.
///
/// weight, bias, residual: arrays that broadcast to x.
/// residual: `x + residual`, rounded to x's type, is normalised in place of x, and returned second.
/// return_stats: also return each row's `1 / sqrt(mean(x * x) + eps)`, last.
/// out: the array to write to, which may be x; a tuple if several are returned, with None for a new one.
/// order, threads, target: as for `reduce`.
#[pyfunction]
#[pyo3(
    signature = (
        x, weight=None, eps=1e-6, *, bias=None, residual=None, return_stats=false, axis=Axes::last(), out=None,
        order="logical", threads=None, target=None
    ),
    text_signature = "(x, weight=None, eps=1e-6, *, bias=None, residual=None, return_stats=False, axis=-1, out=None, \
                      order='logical', threads=None, target=None)"
)]
pub fn rms_norm<'py>(
    x: Object<'_, 'py>,
    weight: Option<Object<'_, 'py>>,
    #[pyo3(from_py_with = arguments::eps)] eps: f64,
    bias: Option<Object<'_, 'py>>,
    residual: Option<Object<'_, 'py>>,
    return_stats: bool,
    axis: Axes,
    out: Option<Object<'_, 'py>>,
    order: &str,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let settings = Settings::new(axis.0, order, threads, target)?;
    run_norm(false, x, [weight, bias, residual], eps, return_stats, out, &settings)
}

/// `(x - mean(x)) / sqrt(var(x) + eps) * weight + bias` over `axis`, in x's type.
///
/// The arguments are those of `rms_norm`. `return_stats` adds each row's mean, and then its `1 / sqrt(var(x) + eps)`.
#[pyfunction]
#[pyo3(
    signature = (
        x, weight=None, bias=None, eps=1e-5, *, residual=None, return_stats=false, axis=Axes::last(), out=None,
        order="logical", threads=None, target=None
    ),
    text_signature = "(x, weight=None, bias=None, eps=1e-5, *, residual=None, return_stats=False, axis=-1, out=None, \
                      order='logical', threads=None, target=None)"
)]
pub fn layer_norm<'py>(
    x: Object<'_, 'py>,
    weight: Option<Object<'_, 'py>>,
    bias: Option<Object<'_, 'py>>,
    #[pyo3(from_py_with = arguments::eps)] eps: f64,
    residual: Option<Object<'_, 'py>>,
    return_stats: bool,
    axis: Axes,
    out: Option<Object<'_, 'py>>,
    order: &str,
    threads: Option<isize>,
    target: Option<Goal>,
) -> PyResult<Bound<'py, PyAny>> {
    let settings = Settings::new(axis.0, order, threads, target)?;
    run_norm(true, x, [weight, bias, residual], eps, return_stats, out, &settings)
}

pub fn run_norm<'py>(
    is_centred: bool,
    x: Object<'_, 'py>,
    operands: [Option<Object<'_, 'py>>; 3],
    eps: f64,
    return_stats: bool,
    out: Option<Object<'_, 'py>>,
    settings: &Settings,
) -> PyResult<Bound<'py, PyAny>> {
    let mut call = Call::default();
    let is_float8 = read_floats(&mut call, x)?.scalar().is_float8();
    for (name, operand) in ["weight", "bias", "residual"].into_iter().zip(operands) {
        operand.map(|operand| read_beside_x(&mut call, name, operand)).transpose()?;
    }
    call.scalars.push(Number::Float(eps));
    call.write_to(out)?;

    static VARIANTS: Variants = Variants::new();
    let given = operands.map(|operand| operand.is_some());
    let outputs = VARIANTS.get([is_centred, return_stats, is_float8, given[0], given[1], given[2]], || {
        let (x, mut others) = (Expr::input(0), (1..).map(Expr::input));
        let [weight, bias, residual] = given.map(|is_given| is_given.then(|| others.next()).flatten());
        let sum = residual.map(|residual| (&x + residual).cast_like(&x));
        let (input, eps) = (sum.as_ref().unwrap_or(&x), Expr::scalar(0));
        let norm = if is_centred { Norm::layer(input, eps) } else { Norm::rms(input, eps) };
        let norm = bias.into_iter().fold(weight.into_iter().fold(norm, Norm::weight), Norm::bias);
        let writes = [Some(as_output(norm.output(), &x, is_float8)), sum].into_iter().flatten().map(Output::Write);
        let stats = [(return_stats && is_centred).then(|| norm.mean()), return_stats.then(|| norm.rstd())];
        writes.chain(stats.into_iter().flatten().map(Output::Result)).collect()
    });
    call.run(settings, outputs)
}

/// A layer's output has the type of `x`, unless that is an 8-bit float, in which most probabilities would round to zero.
fn as_output(y: Expr, x: &Expr, is_float8: bool) -> Expr {
    if is_float8 { y.cast(DType::F32) } else { y.cast_like(x) }
}

fn read_floats<'py>(call: &mut Call<'py>, x: Object<'_, 'py>) -> PyResult<DType> {
    match call.read(x)?.span.dtype {
        dtype if dtype.is_float() => Ok(dtype),
        dtype => Err(PyTypeError::new_err(format!("x must hold floats, as the result has its type; got {dtype}"))),
    }
}

fn read_beside_x<'py>(call: &mut Call<'py>, name: &str, array: Object<'_, 'py>) -> PyResult<DType> {
    call.read(array)?;
    let (x, view) = (&call.arrays[0].view, &call.arrays[call.arrays.len() - 1].view);
    check_broadcasts(name, view, "that of x", &x.shape).map(|()| view.span.dtype)
}

fn check_broadcasts(name: &str, view: &View, whose: &str, shape: &[usize]) -> PyResult<()> {
    let fits = |(&own, &len): (&usize, &usize)| own == len || own == 1;
    if view.shape.len() <= shape.len() && view.shape.iter().rev().zip(shape.iter().rev()).all(fits) {
        return Ok(());
    }
    let own = &view.shape;
    Err(PyValueError::new_err(format!("{name} has shape {own:?}, which does not broadcast to {whose}, {shape:?}")))
}

/// A layer's outputs for each choice of its options.
struct Variants([OnceLock<Outputs>; 1 << Self::OPTIONS]);

impl Variants {
    const OPTIONS: usize = 11;

    const fn new() -> Self {
        Self([const { OnceLock::new() }; _])
    }

    fn get(&self, options: impl IntoIterator<Item = bool>, build: impl FnOnce() -> Vec<Output>) -> &Outputs {
        self.0[options.into_iter().fold(0, |bits, option| 2 * bits + usize::from(option))].get_or_init(|| {
            let each = build();
            Outputs { is_tuple: each.len() > 1, each }
        })
    }
}

//! The losses, batch normalisation and the gradients, as the kernels behind `foldsmith.torch`. The core's builders have
//! the formulas. This file only says which operand and which output is which.

use std::sync::{Arc, Mutex, PoisonError};

use foldsmith::{CrossEntropy, DType, Expr, Norm, NormGradient, Op, ReductionGradient, Softmax};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use super::call::{Call, Output, Outputs, Settings};
use super::number::Number;
use crate::arguments;

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Array,
    Number,
    Absent,
}

type Operands = SmallVec<[Operand; 12]>;

/// One of the kernels behind `foldsmith.torch`.
///
/// per_row: the positions of the operands that have a value for each row, and may lack the reduced axes.
/// dtypes: the type of each output, or None for one that is not wanted.
///
/// Call it with the operands, which are arrays, numbers or None. It returns a tuple of the wanted outputs.
#[pyclass(frozen, module = "foldsmith._native")]
pub struct Formula {
    name: String,
    settings: Settings,
    per_row: Vec<usize>,
    dtypes: Vec<Option<DType>>,
    /// No Python code runs under this lock.
    variants: Mutex<Vec<(Operands, Arc<Outputs>)>>,
}

#[pymethods]
impl Formula {
    #[new]
    fn new(
        name: String,
        axis: Option<&Bound<'_, PyAny>>,
        per_row: Vec<usize>,
        dtypes: Vec<Option<Bound<'_, PyAny>>>,
        threads: isize,
    ) -> PyResult<Self> {
        let settings = Settings::new(axis.map(arguments::axes).transpose()?, "logical", Some(threads), None)?;
        let dtypes = dtypes.iter().map(|dtype| dtype.as_ref().map(arguments::dtype).transpose());
        Ok(Self { name, settings, per_row, dtypes: dtypes.collect::<PyResult<_>>()?, variants: Mutex::default() })
    }

    #[pyo3(signature = (first, *others, out=None))]
    fn __call__<'py>(
        &self,
        first: &Bound<'py, PyAny>,
        others: &Bound<'py, PyTuple>,
        out: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (mut call, mut operands) = (Call::default(), Operands::from_elem(Operand::Array, 1));
        let rank = call.read(first)?.shape.len();
        for object in others {
            let operand = if object.is_none() {
                Operand::Absent
            } else if let Some(number) = Number::of(&object)? {
                call.scalars.push(number);
                Operand::Number
            } else {
                let view = call.read(&object)?;
                if view.shape.len() < rank && self.per_row.contains(&operands.len()) {
                    self.settings.insert_reduced_axes(view, rank);
                }
                Operand::Array
            };
            operands.push(operand);
        }
        call.write_to(out)?;
        call.run(&self.settings, &*self.variant(operands)?)
    }
}

impl Formula {
    fn variant(&self, operands: Operands) -> PyResult<Arc<Outputs>> {
        let mut variants = self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, outputs)) = variants.iter().find(|(known, _)| *known == operands) {
            return Ok(Arc::clone(outputs));
        }
        let (mut inputs, mut scalars) = ((0..).map(Expr::input), (0..).map(Expr::scalar));
        let expression = |operand: &Operand| match operand {
            Operand::Array => inputs.next(),
            Operand::Number => scalars.next(),
            Operand::Absent => None,
        };
        let parts = parts(&self.name, &operands.iter().map(expression).collect::<Vec<_>>())
            .ok_or_else(|| PyTypeError::new_err(format!("no formula {:?} takes these operands", self.name)))?;
        let each = parts.into_iter().zip(&self.dtypes).filter_map(|(part, &dtype)| Some(part.output(dtype?))).collect();
        let outputs = Arc::new(Outputs { each, is_tuple: true });
        variants.push((operands, Arc::clone(&outputs)));
        Ok(outputs)
    }
}

/// An output before it has a type.
enum Part {
    PerElement(Expr),
    PerRow(Expr),
    /// The sum of these terms, whose type decides that of its accumulator.
    Sum(Expr),
}

impl Part {
    fn output(self, dtype: DType) -> Output {
        match self {
            Self::PerElement(value) => Output::Write(value.cast(dtype)),
            Self::PerRow(value) => Output::Result(value.cast(dtype)),
            Self::Sum(terms) if dtype == DType::F64 => Output::Result(terms.reduce_as(Op::Sum, dtype)),
            // With no type named, this is the same reduction as in the other outputs, and so is computed once.
            Self::Sum(terms) => Output::Result(terms.reduce(Op::Sum).cast(dtype)),
        }
    }
}

/// Applies a builder's method if its operand is given.
fn with<B>(builder: B, operand: &Option<Expr>, method: impl Fn(B, Expr) -> B) -> B {
    operand.iter().cloned().fold(builder, method)
}

/// Stands for an ignored target between the two passes of a cross-entropy.
const IGNORED_CLASS: i32 = -1;

/// The outputs of the formula `name`, or `None` if there is none that takes these operands.
fn parts(name: &str, operands: &[Option<Expr>]) -> Option<Vec<Part>> {
    use Part::{PerElement, PerRow, Sum};
    Some(match (name, operands) {
        ("cross_entropy", [Some(x), Some(target), Some(ignored), options @ ..]) => {
            // The cast allows an index that the target's type cannot hold.
            let ignored = ignored.cast(DType::I64);
            let entropy = cross_entropy(x, target, options).ignore_index(&ignored);
            let [maximum, factor] = entropy.statistics();
            // The gradient takes this copy of the target, in a type that is narrow enough to keep its vectors full.
            let class = target.equal(ignored).select(IGNORED_CLASS, target.cast(DType::I64));
            [entropy.loss(), entropy.weight(), entropy.is_target_valid(), maximum, factor, class].map(PerRow).into()
        }
        ("total_loss", [Some(losses), weights, are_valid]) => {
            let total = losses.reduce(Op::Sum);
            let weight = weights.as_ref().map_or(1.0.into(), |weights| weights.reduce(Op::Sum));
            let are_valid = are_valid.as_ref().map_or(true.into(), |are_valid| are_valid.reduce(Op::All));
            [total / &weight, 1.0 / weight, are_valid].map(PerRow).into()
        }
        ("cross_entropy_gradient", [Some(x), Some(upstream), scale, Some(maximum), Some(factor), options @ ..]) => {
            let (class, options) = options.split_first()?;
            let entropy = cross_entropy(x, class.as_ref()?, options).ignore_index(IGNORED_CLASS);
            let upstream = with(upstream.clone(), scale, |upstream, scale| upstream * scale);
            vec![PerElement(entropy.gradient(upstream, [maximum.clone(), factor.clone()]))]
        }
        ("batch_norm", [Some(x), weight, bias, mean, variance, Some(eps), momentum]) => {
            let running = mean.clone().zip(variance.clone());
            let norm = match momentum {
                Some(_) => Norm::layer(x, eps),
                None => Norm::with_statistics(x, mean.as_ref()?, variance.as_ref()?, eps),
            };
            let norm = with(with(norm, weight, Norm::weight), bias, Norm::bias);
            let updated = running.zip(momentum.as_ref()).map(|(old, by)| norm.running_statistics(old.into(), by));
            let per_channel = [norm.mean(), norm.rstd()].into_iter().chain(updated.into_iter().flatten());
            [PerElement(norm.output())].into_iter().chain(per_channel.map(PerRow)).collect()
        }
        ("offset_rms_norm", [Some(x), Some(weight), Some(offset), Some(eps)]) => {
            let norm = Norm::rms(x, eps).weight(weight + offset);
            vec![PerElement(norm.output()), PerRow(norm.rstd())]
        }
        ("norm", [Some(x), Some(upstream), mean, Some(rstd), weight, offset @ ..]) => {
            let weight = &weight.clone().map(|weight| offset.iter().flatten().fold(weight, |sum, offset| sum + offset));
            let gradient = match mean {
                Some(mean) => NormGradient::layer(x, upstream, mean, rstd),
                None => NormGradient::rms(x, upstream, rstd),
            };
            let gradient = with(gradient, weight, NormGradient::weight);
            vec![PerElement(gradient.input()), Sum(gradient.weight_terms()), Sum(upstream.clone())]
        }
        ("training_batch_norm" | "eval_batch_norm", [Some(x), Some(upstream), Some(mean), Some(rstd), weight]) => {
            let build = if name == "eval_batch_norm" { NormGradient::with_statistics } else { NormGradient::layer };
            let gradient = build(x, upstream, mean, rstd);
            let input = with(gradient.input(), weight, |input, weight| input * weight);
            vec![PerElement(input), Sum(gradient.weight_terms()), Sum(upstream.clone())]
        }
        ("softmax", [Some(y), Some(upstream)]) => vec![PerElement(Softmax::gradient(y, upstream))],
        ("log_softmax", [Some(y), Some(upstream)]) => vec![PerElement(Softmax::gradient_of_logarithms(y, upstream))],
        ("var" | "std", [Some(x), Some(upstream), result, mean_upstream, Some(correction)]) => {
            let spread = ReductionGradient::new(name.parse().ok()?, x, upstream).correction(correction);
            let of_mean = mean_upstream.as_ref().map(|upstream| ReductionGradient::new(Op::Mean, x, upstream).input());
            vec![PerElement(with(spread, result, ReductionGradient::result).input() + of_mean.unwrap_or(0.0.into()))]
        }
        ("largest", [Some(x)]) => vec![PerElement(x.clone()), PerRow(x.reduce(Op::AbsMax))],
        (_, [Some(x), Some(upstream), result]) => {
            let gradient = ReductionGradient::new(name.parse().ok()?, x, upstream);
            let gradient = with(gradient, result, ReductionGradient::result).input();
            // The gradient of a mean is the same along a row, so one value for each row is enough.
            vec![PerElement(gradient.clone()), PerRow(gradient)]
        }
        _ => return None,
    })
}

/// `options` are the target's weight, the class weights, and perhaps the label smoothing.
fn cross_entropy(logits: &Expr, target: &Expr, options: &[Option<Expr>]) -> CrossEntropy {
    let methods: [fn(CrossEntropy, Expr) -> CrossEntropy; 3] =
        [CrossEntropy::target_weight, CrossEntropy::class_weights, CrossEntropy::label_smoothing];
    let plain = CrossEntropy::new(logits, target);
    options.iter().zip(methods).fold(plain, |entropy, (option, method)| with(entropy, option, method))
}

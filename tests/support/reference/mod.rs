//! `docs/numerics.md`, `docs/fusion.md`, `docs/layers.md` and `docs/segments.md` as plain scalar code.
//!
//! It follows those pages alone, and takes only the names of types and reducers from the library. Where the two
//! disagree, either the library or a page is wrong: do not change this code to match the library.

mod exact;
pub mod float8;
pub mod layers;
mod logsumexp;
mod norm;
mod order;
pub mod own;
pub mod products;
mod real;
mod scale;
mod skip_nan;
pub mod sparse;
mod sums;
pub mod term;
mod types;
mod value;
mod variance;
mod view;

use foldsmith::{DType, Op};

use order::{Reducer, reduce_runs};
pub use real::Real;
use scale::Guard;
pub use skip_nan::{plain_twin, skips_nan};
pub use types::{is_float, is_float8, range};
pub use value::{Value, load};
pub use view::{View, row_major};

/// Everything that decides the bits of a result, apart from the elements.
#[derive(Clone, Debug)]
pub struct Problem {
    pub op: Op,
    pub dtype: DType,
    pub named_result: Option<DType>,
    pub input: View,
    pub axes: Vec<isize>,
    pub correction: f64,
}

impl Problem {
    pub fn reduces(&self, axis: usize) -> bool {
        let from_end = axis as isize - self.input.shape.len() as isize;
        self.axes.contains(&(axis as isize)) || self.axes.contains(&from_end)
    }

    pub fn output_shape(&self, keepdims: bool) -> Vec<usize> {
        let length = |(axis, &length)| if self.reduces(axis) { keepdims.then_some(1) } else { Some(length) };
        self.input.shape.iter().enumerate().filter_map(length).collect()
    }

    pub fn results(&self) -> usize {
        self.output_shape(false).iter().product()
    }

    /// The number of elements of a result.
    pub fn n(&self) -> usize {
        self.input.shape.iter().enumerate().filter(|&(axis, _)| self.reduces(axis)).map(|(_, length)| length).product()
    }

    pub fn output_count(&self) -> usize {
        if matches!(self.op, Op::MeanVar | Op::MeanStd) { 2 } else { 1 }
    }

    /// The type of the results, or `None` if the problem must be refused.
    pub fn result_type(&self) -> Option<DType> {
        types::result_type(self)
    }

    /// Whether the order of the elements cannot matter.
    pub fn is_exact(&self) -> bool {
        match plain_twin(self.op) {
            Op::Sum | Op::Prod | Op::L1 | Op::SumSq => !self.result_type().is_some_and(is_float),
            Op::Mean | Op::L2 | Op::LogSumExp | Op::Var | Op::MeanVar | Op::Std | Op::MeanStd => false,
            _ => true,
        }
    }

    pub fn accumulator(&self) -> DType {
        let narrow_input = is_float(self.dtype) && self.dtype != DType::F64;
        let wide_norm = self.op == Op::L2 && self.dtype != DType::F16 && !is_float8(self.dtype);
        if narrow_input && !wide_norm && self.result_type() != Some(DType::F64) { DType::F32 } else { DType::F64 }
    }

    /// The lengths of the runs of neighbouring reduced axes, outermost first.
    pub fn runs(&self) -> Vec<usize> {
        let axes: Vec<usize> = (0..self.input.shape.len()).collect();
        let runs = axes.split(|&axis| !self.reduces(axis)).filter(|run| !run.is_empty());
        let lengths: Vec<usize> = runs.map(|run| run.iter().map(|&axis| self.input.shape[axis]).product()).collect();
        if lengths.is_empty() { vec![1] } else { lengths }
    }

    /// For each result, the row-major numbers of its elements among all elements.
    pub fn rows(&self) -> Vec<Vec<usize>> {
        let dense = row_major(&self.input.shape);
        let [kept, reduced] = [false, true].map(|reduces| dense.distances(|axis| self.reduces(axis) == reduces));
        kept.iter().map(|first| reduced.iter().map(|distance| (first + distance) as usize).collect()).collect()
    }

    /// Calls `visit` with the elements of each result. Both results and elements come in row-major order.
    pub fn for_each_result(&self, input: &[u8], mut visit: impl FnMut(&[Value])) {
        if self.results() == 0 {
            return;
        }
        let origin = self.input.origin() as isize;
        let reduced = self.input.distances(|axis| self.reduces(axis));
        let mut elements = Vec::with_capacity(reduced.len());
        for kept in self.input.distances(|axis| !self.reduces(axis)) {
            let bits = reduced.iter().map(|distance| load(self.dtype, input, (origin + kept + distance) as usize));
            elements.clear();
            elements.extend(bits.map(|bits| Value::from_bits(self.dtype, bits)));
            visit(&elements);
        }
    }
}

/// The bits of each output, in row-major order. `input` starts at the lowest address of the view.
pub fn reduce(problem: &Problem, input: &[u8]) -> Vec<Vec<u64>> {
    let result_type = problem.result_type().expect("a problem that is not refused");
    let problem =
        &Problem { op: if is_float(problem.dtype) { problem.op } else { plain_twin(problem.op) }, ..problem.clone() };
    let (runs, exact, accumulator) = (problem.runs(), problem.is_exact(), problem.accumulator());
    let mut outputs = vec![Vec::new(); problem.output_count()];
    problem.for_each_result(input, |elements| {
        let values = match accumulator {
            _ if exact => vec![exact::reduce(problem.op, problem.dtype, elements)],
            DType::F32 => rounded::<f32>(problem, &runs, elements).into_iter().map(Value::Float).collect(),
            _ => rounded::<f64>(problem, &runs, elements).into_iter().map(Value::Float).collect(),
        };
        for (output, value) in outputs.iter_mut().zip(values) {
            output.push(value.to_bits(result_type));
        }
    });
    outputs
}

/// The results of `op` for `x`, which is a row-major array whose axes are the `runs`.
fn reduce_floats<A: Real>(op: Op, runs: &[usize], x: &[A]) -> Vec<A> {
    let dtype = if A::IS_F32 { DType::F32 } else { DType::F64 };
    let problem =
        Problem { op, dtype, named_result: None, input: row_major(&[x.len()]), axes: vec![0], correction: 0.0 };
    let elements: Vec<Value> = x.iter().map(|x| Value::Float(x.to_f64())).collect();
    rounded::<A>(&problem, runs, &elements).into_iter().map(A::of).collect()
}

/// One result of a reducer that rounds in the accumulator `A`.
fn rounded<A: Real>(problem: &Problem, runs: &[usize], elements: &[Value]) -> Vec<f64> {
    let n = elements.len();
    if n == 0 {
        let value = match problem.op {
            Op::Sum | Op::NanSum | Op::L1 | Op::SumSq | Op::L2 => 0.0,
            Op::Prod => 1.0,
            Op::LogSumExp => f64::NEG_INFINITY,
            _ => f64::NAN,
        };
        return vec![value; problem.output_count()];
    }
    let x: Vec<A> = elements.iter().map(|element| A::of(element.to_f64())).collect();
    let (zero, nan, correction) = (A::of(0.0), A::of(f64::NAN), problem.correction);
    let sum = || reduce_runs(&sums::Sum(|s, x| s + x), runs, &x) + zero;
    let sum_of_squares = || reduce_runs(&sums::Sum(|s, x: A| x.fma(x, s)), runs, &x) + zero;
    let moments = |guard| reduce_runs(&variance::Variance(guard), runs, &x);
    let results = match problem.op {
        Op::Sum => vec![sum()],
        Op::L1 => vec![reduce_runs(&sums::Sum(|s, x: A| s + x.abs()), runs, &x) + zero],
        Op::SumSq => vec![sum_of_squares()],
        Op::Mean if !is_float(problem.dtype) && problem.dtype.size() <= 2 => {
            vec![A::of(exact::reduce(Op::Sum, problem.dtype, elements).to_f64()) / A::of(n as f64)]
        }
        Op::Mean => vec![sum() / A::of(n as f64)],
        Op::Prod => vec![reduce_runs(&sums::Product, runs, &x).finish()],
        Op::L2 if problem.dtype == DType::F64 => vec![reduce_runs(&norm::ScaledNorm, runs, &x).finish()],
        Op::L2 => vec![sum_of_squares().sqrt()],
        Op::LogSumExp => vec![reduce_runs(&logsumexp::LogSumExp, runs, &x).finish()],
        Op::Var | Op::MeanVar => {
            let moments = moments(Guard::Overflow);
            [moments.mean(), moments.var(n, correction)][2 - problem.output_count()..].to_vec()
        }
        Op::Std | Op::MeanStd => {
            let moments = moments(Guard::Both);
            [moments.mean(), moments.std(n, correction)][2 - problem.output_count()..].to_vec()
        }
        Op::NanSum => vec![skip_nan::sum(runs, &x)],
        Op::NanMean => vec![skip_nan::sum(runs, &x) / A::of(skip_nan::count(&x) as f64)],
        Op::NanVar => vec![skip_nan::moments(Guard::Overflow, runs, &x).map_or(nan, |(m, n)| m.var(n, correction))],
        Op::NanStd => vec![skip_nan::moments(Guard::Both, runs, &x).map_or(nan, |(m, n)| m.std(n, correction))],
        op => panic!("the reference has no {op}"),
    };
    results.into_iter().map(A::to_f64).collect()
}

//! Results against plain loops in f64, for the finite inputs of `data`.

use anyhow::{Result, bail, ensure};
use foldsmith::{DType, Op};

use crate::element::Element;
use crate::memory::Results;
use crate::problem::Problem;

pub fn compare(problem: &Problem, input: &[u8], results: &Results) -> Result<()> {
    let (kept, reduced) = split_axes(problem);
    let dtype = results.kernel.output_dtype();
    let ops = if problem.op == Op::MeanVar { vec![Op::Mean, Op::Var] } else { vec![problem.op] };
    for (op, output) in ops.into_iter().zip(results.each()) {
        let (mut index, mut verdict) = (0, Ok(()));
        visit(&kept, 0, &mut |start| {
            if verdict.is_ok() {
                let line = Line { dtype: problem.dtype, input, axes: &reduced, start };
                verdict = check(op, &line, dtype, Element::read(dtype, output, index).to_f64(), index);
            }
            index += 1;
        });
        verdict?;
    }
    Ok(())
}

fn check(op: Op, line: &Line, dtype: DType, found: f64, index: usize) -> Result<()> {
    let (expected, magnitude) = line.expected(op)?;
    let (rounding, accumulation) = match dtype {
        DType::F16 => (2f64.powi(-11), 1e-5),
        DType::BF16 => (2f64.powi(-8), 1e-5),
        DType::F32 => (0.0, 1e-5),
        DType::F64 => (0.0, 1e-10),
        _ => (0.0, 0.0),
    };
    let subnormal_step = if dtype == DType::F16 { 2f64.powi(-24) } else { 0.0 };
    let tolerance = rounding * expected.abs() + accumulation * magnitude + subnormal_step;
    let overflowed = dtype == DType::F16 && found == f64::INFINITY && expected + tolerance > 65504.0;
    ensure!((found - expected).abs() <= tolerance || overflowed, "{op} {index} is {found}, and should be {expected}");
    Ok(())
}

struct Axis {
    len: usize,
    stride: usize,
}

/// The kept axes and the reduced ones.
fn split_axes(problem: &Problem) -> (Vec<Axis>, Vec<Axis>) {
    let (mut kept, mut reduced) = (Vec::new(), Vec::new());
    for (axis, &len) in problem.shape.iter().enumerate() {
        let group = if problem.axes.include(axis, problem.shape.len()) { &mut reduced } else { &mut kept };
        group.push(Axis { len, stride: problem.shape[axis + 1..].iter().product() });
    }
    (kept, reduced)
}

/// Calls `action` with each element's offset, in row-major order.
fn visit(axes: &[Axis], start: usize, action: &mut impl FnMut(usize)) {
    match axes {
        [] => action(start),
        [last] => (0..last.len).for_each(|index| action(start + index * last.stride)),
        [first, rest @ ..] => (0..first.len).for_each(|index| visit(rest, start + index * first.stride, action)),
    }
}

/// The elements behind one result.
struct Line<'a> {
    dtype: DType,
    input: &'a [u8],
    axes: &'a [Axis],
    start: usize,
}

impl Line<'_> {
    fn fold<T: Copy>(&self, mut state: T, step: impl Fn(T, f64) -> T) -> T {
        let read = |offset| Element::read(self.dtype, self.input, offset).to_f64();
        visit(self.axes, self.start, &mut |offset| state = step(state, read(offset)));
        state
    }

    fn sum(&self, term: impl Fn(f64) -> f64) -> f64 {
        self.fold(0.0, |sum, x| sum + term(x))
    }

    fn first_largest(&self, key: impl Fn(f64) -> f64) -> f64 {
        let step =
            |(best, at, index), x| if key(x) > best { (key(x), index, index + 1) } else { (best, at, index + 1) };
        self.fold((f64::NEG_INFINITY, 0u64, 0u64), step).1 as f64
    }

    /// The result, and the magnitude to which its rounding errors are proportional.
    fn expected(&self, op: Op) -> Result<(f64, f64)> {
        let n = self.axes.iter().map(|axis| axis.len as f64).product::<f64>();
        let (exact, rounded) = (|value: f64| (value, 0.0), |value: f64| (value, value.abs()));
        let cancelling = |divisor: f64| {
            let (sum, magnitude) = self.fold((0.0, 0.0), |(sum, magnitude), x| (sum + x, magnitude + x.abs()));
            (sum / divisor, magnitude / divisor)
        };
        let bits = |start, join: fn(i64, i64) -> i64| exact(self.fold(start, |bits, x| join(bits, x as i64)) as f64);
        Ok(match op {
            Op::Sum => cancelling(1.0),
            Op::Mean => cancelling(n),
            Op::Prod => rounded(self.fold(1.0, |product, x| product * x)),
            Op::Min => exact(self.fold(f64::INFINITY, f64::min)),
            Op::Max => exact(self.fold(f64::NEG_INFINITY, f64::max)),
            Op::AbsMax => exact(self.fold(0.0, |largest, x| x.abs().max(largest))),
            Op::ArgMin => exact(self.first_largest(|x| -x)),
            Op::ArgMax => exact(self.first_largest(|x| x)),
            Op::L1 => rounded(self.sum(f64::abs)),
            Op::L2 => rounded(self.sum(|x| x * x).sqrt()),
            Op::SumSq => rounded(self.sum(|x| x * x)),
            // No input is large enough for `exp` to overflow.
            Op::LogSumExp => {
                let value = self.sum(f64::exp).ln();
                (value, value.abs() + 1.0)
            }
            Op::Var => {
                let mean = self.sum(|x| x) / n;
                rounded(self.sum(|x| (x - mean) * (x - mean)) / n)
            }
            Op::Any => exact(self.fold(0.0, |any, x| if x == 0.0 { any } else { 1.0 })),
            Op::All => exact(self.fold(1.0, |all, x| if x == 0.0 { 0.0 } else { all })),
            Op::BitAnd => bits(-1, |a, b| a & b),
            Op::BitOr => bits(0, |a, b| a | b),
            Op::BitXor => bits(0, |a, b| a ^ b),
            _ => bail!("there is no check for {op}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::data;
    use crate::element;

    #[test]
    fn every_reducer_and_type_passes_on_its_own_input_and_fails_on_another() {
        for (&op, &dtype) in Op::ALL.iter().flat_map(|op| DType::ALL.iter().map(move |dtype| (op, dtype))) {
            let problem: Problem = format!("{op}:{dtype}:3x40x5:0,-1").parse().unwrap();
            if element::is_float(dtype) && matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor) {
                continue;
            }
            let mut input = vec![0; 600 * dtype.size()];
            data::fill(&problem, 15, &mut input);
            let mut results = Results::new(problem.to_reduce().compile().unwrap()).unwrap();
            results.compute(dtype, &input).unwrap();
            compare(&problem, &input, &results).unwrap_or_else(|error| panic!("{problem}: {error}"));

            input.rotate_left(7 * dtype.size());
            // The rest of a line of bools, or of small unsigned numbers, hides the change.
            let may_agree = (dtype == DType::Bool && matches!(op, Op::Prod | Op::Min | Op::Max | Op::AbsMax))
                || (op == Op::Min && dtype.name().starts_with('u'));
            assert!(may_agree || compare(&problem, &input, &results).is_err(), "{problem}");
        }
    }
}

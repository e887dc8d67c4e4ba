//! Results against plain loops in f64, for the finite inputs of `data`.

use anyhow::{Result, bail, ensure};
use foldsmith::{DType, Op};
use rayon::prelude::*;

use crate::element::Element;
use crate::problem::Problem;
use crate::results::Results;

const ELEMENTS_PER_TASK: usize = 1 << 18;

pub fn compare(problem: &Problem, input: &[u8], results: &Results) -> Result<()> {
    let (kept, reduced) = split_axes(problem);
    let dtype = results.kernel.output_dtype();
    let ops = match problem.op {
        Op::MeanVar => vec![Op::Mean, Op::Var],
        Op::MeanStd => vec![Op::Mean, Op::Std],
        op => vec![op],
    };
    for (op, output) in ops.into_iter().zip(results.each()) {
        let verdict = |index| {
            let line = Line { dtype: problem.dtype, input, axes: &reduced, start: offset(&kept, index) };
            check(op, &line, dtype, Element::read(dtype, output, index).to_f64(), index).err()
        };
        (0..results.kernel.output_len()).into_par_iter().find_map_first(verdict).map_or(Ok(()), Err)?;
    }
    Ok(())
}

fn check(op: Op, line: &Line, dtype: DType, found: f64, index: usize) -> Result<()> {
    let (expected, magnitude) = line.expected(op)?;
    let ty = dtype.scalar();
    let mut tolerance = match dtype {
        DType::F64 => 1e-10 * magnitude,
        _ if dtype.is_float() => 1e-5 * magnitude,
        _ => 0.0,
    };
    let mut overflowed = false;
    if ty.is_narrow_float() {
        let least_subnormal = ty.decode(1);
        tolerance += 0.5f64.powi(1 + i32::from(ty.fraction_bits())) * expected.abs() + least_subnormal;
        overflowed =
            found == ty.decode(ty.highest_magnitude()) && expected + tolerance > ty.decode(ty.largest_finite());
    }
    ensure!((found - expected).abs() <= tolerance || overflowed, "{op} {index} is {found}, and should be {expected}");
    Ok(())
}

#[derive(Clone, Copy)]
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

/// The offset of the element that is at `index` in row-major order.
fn offset(axes: &[Axis], index: usize) -> usize {
    let step = |(offset, rest): (usize, usize), axis: &Axis| (offset + rest % axis.len * axis.stride, rest / axis.len);
    axes.iter().rfold((0, index), step).0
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
    fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// `join` must be associative, since threads share a long line.
    fn fold<T: Copy + Send + Sync>(
        &self,
        identity: T,
        term: &(impl Fn(f64) -> T + Sync),
        join: &(impl Fn(T, T) -> T + Sync),
    ) -> T {
        if self.len() <= ELEMENTS_PER_TASK {
            let (mut state, read) = (identity, |offset| Element::read(self.dtype, self.input, offset).to_f64());
            visit(self.axes, self.start, &mut |offset| state = join(state, term(read(offset))));
            return state;
        }
        let outermost = self.axes.iter().position(|axis| axis.len > 1).expect("a long line has a long axis");
        let Axis { len, stride } = self.axes[outermost];
        let part = |first: usize, len: usize| {
            let axes = [&[Axis { len, stride }], &self.axes[outermost + 1..]].concat();
            Line { axes: &axes, start: self.start + first * stride, ..*self }.fold(identity, term, join)
        };
        let (front, back) = rayon::join(|| part(0, len / 2), || part(len / 2, len - len / 2));
        join(front, back)
    }

    fn sum(&self, term: impl Fn(f64) -> f64 + Sync) -> f64 {
        self.fold(0.0, &term, &|a, b| a + b)
    }

    fn largest(&self, key: impl Fn(f64) -> f64 + Sync) -> f64 {
        self.fold(f64::NEG_INFINITY, &key, &f64::max)
    }

    fn first_largest(&self, key: impl Fn(f64) -> f64 + Sync) -> f64 {
        let join = |(best, at, count): (f64, u64, u64), (other, other_at, more)| {
            if other > best { (other, count + other_at, count + more) } else { (best, at, count + more) }
        };
        self.fold((f64::NEG_INFINITY, 0, 0), &|x| (key(x), 0, 1), &join).1 as f64
    }

    /// The result, and the magnitude to which its rounding errors are proportional.
    fn expected(&self, op: Op) -> Result<(f64, f64)> {
        let n = self.len() as f64;
        let (exact, rounded) = (|value: f64| (value, 0.0), |value: f64| (value, value.abs()));
        let cancelling = |divisor: f64| {
            let (sum, magnitude) = self.fold((0.0, 0.0), &|x| (x, x.abs()), &|a, b| (a.0 + b.0, a.1 + b.1));
            (sum / divisor, magnitude / divisor)
        };
        let bits = |start, join: fn(i64, i64) -> i64| exact(self.fold(start, &|x| x as i64, &join) as f64);
        Ok(match op {
            Op::Sum | Op::NanSum => cancelling(1.0),
            Op::Mean | Op::NanMean => cancelling(n),
            Op::Prod => rounded(self.fold(1.0, &|x| x, &|a, b| a * b)),
            Op::Min | Op::NanMin => exact(-self.largest(|x| -x)),
            Op::Max | Op::NanMax => exact(self.largest(|x| x)),
            Op::AbsMax => exact(self.largest(f64::abs)),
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
            Op::Var | Op::Std | Op::NanVar | Op::NanStd => {
                let mean = self.sum(|x| x) / n;
                let variance = self.sum(|x| (x - mean) * (x - mean)) / n;
                rounded(if matches!(op, Op::Std | Op::NanStd) { variance.sqrt() } else { variance })
            }
            Op::Any => exact(self.fold(false, &|x| x != 0.0, &|a, b| a | b).into()),
            Op::All => exact(self.fold(true, &|x| x != 0.0, &|a, b| a & b).into()),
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
    fn lines_that_threads_share_are_checked_to_their_end() {
        for op in [Op::ArgMax, Op::Sum] {
            let problem: Problem = format!("{op}:i32:1x3x2x{}:0,1,3", ELEMENTS_PER_TASK + 1).parse().unwrap();
            let len: usize = problem.shape.iter().product();
            let mut input = vec![0; len * 4];
            data::fill(&problem, len / 2, &mut input);
            element::write(DType::I32, &mut input, len - 9, 500.0);
            let mut results = Results::new(problem.to_reduce().compile().unwrap()).unwrap();
            results.compute(DType::I32, &input).unwrap();
            compare(&problem, &input, &results).unwrap();

            element::write(DType::I32, &mut input, len - 1, 1000.0);
            assert!(compare(&problem, &input, &results).is_err(), "{problem}");
        }
    }

    #[test]
    fn every_reducer_and_type_passes_on_its_own_input_and_fails_on_another() {
        for (&op, &dtype) in Op::ALL.iter().flat_map(|op| DType::ALL.iter().map(move |dtype| (op, dtype))) {
            let problem: Problem = format!("{op}:{dtype}:3x40x5:0,-1").parse().unwrap();
            if dtype.is_float() && matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor) {
                continue;
            }
            let mut input = vec![0; 600 * dtype.size()];
            data::fill(&problem, 15, &mut input);
            let mut results = Results::new(problem.to_reduce().compile().unwrap()).unwrap();
            results.compute(dtype, &input).unwrap();
            compare(&problem, &input, &results).unwrap_or_else(|error| panic!("{problem}: {error}"));

            input.rotate_left(7 * dtype.size());
            // The rest of a line of bools, or of small unsigned numbers, hides the change.
            let may_agree = (dtype == DType::Bool
                && matches!(op, Op::Prod | Op::Min | Op::Max | Op::AbsMax | Op::NanMin | Op::NanMax))
                || (matches!(op, Op::Min | Op::NanMin) && dtype.name().starts_with('u'));
            assert!(may_agree || compare(&problem, &input, &results).is_err(), "{problem}");
        }
    }
}

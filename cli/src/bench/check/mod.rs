//! Results against plain loops in f64, for the finite inputs of `data`.

mod line;
mod reducers;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use foldsmith::{DType, Op};
use rayon::prelude::*;

use self::line::{Line, Lines};
use super::buffers::{Buffer, Buffers};
use crate::problem::{EPSILON, Kind, Layer, Problem};

/// Of a larger product, results are checked at even distances.
const MOST_MULTIPLICATIONS: usize = 1 << 26;

pub fn compare(problem: &Problem, Buffers { inputs, outputs }: &Buffers) -> Result<()> {
    let reduces = |axis| problem.reduces(axis);
    match problem.kind {
        Kind::Reduce(op) => {
            let ops = match op {
                Op::MeanVar => vec![Op::Mean, Op::Var],
                Op::MeanStd => vec![Op::Mean, Op::Std],
                op => vec![op],
            };
            let rows = lines(&inputs[0], reduces);
            ops.into_iter().zip(outputs).try_for_each(|(op, output)| {
                let results = lines(output, |_| true);
                each(rows.count(), |row| {
                    check(&results.get(0), row, reducers::expected(&rows.get(row), op)?).context(op)
                })
            })
        }
        Kind::Layer(layer) => {
            let (rows, results) = (lines(&inputs[0], reduces), lines(&outputs[0], reduces));
            let parameters: Vec<Lines> = inputs[1..].iter().map(|input| lines(input, reduces)).collect();
            let parameters: Vec<Line> = parameters.iter().map(|parameter| parameter.get(0)).collect();
            each(rows.count(), |row| {
                check_layer(layer, &rows.get(row), &parameters, &results.get(row)).with_context(|| format!("row {row}"))
            })
        }
        Kind::Product { .. } => {
            let (rows, columns) = (lines(&inputs[0], |axis| axis == 1), lines(&inputs[1], |axis| axis == 0));
            check_product(&rows, &columns, &lines(&outputs[0], |_| true).get(0))
        }
        Kind::TopK => {
            let [rows, values, indices] = [&inputs[0], &outputs[0], &outputs[1]].map(|buffer| lines(buffer, reduces));
            each(rows.count(), |row| {
                check_top(&rows.get(row), &values.get(row), &indices.get(row)).with_context(|| format!("row {row}"))
            })
        }
    }
}

fn lines(buffer: &Buffer, is_along: impl Fn(usize) -> bool) -> Lines<'_> {
    Lines::new(&buffer.array, &buffer.data, is_along)
}

/// The first error.
fn each(count: usize, check: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    (0..count).into_par_iter().find_map_first(|number| check(number).err()).map_or(Ok(()), Err)
}

fn check_layer(layer: Layer, x: &Line, parameters: &[Line], y: &Line) -> Result<()> {
    let n = x.len() as f64;
    let mean = if layer == Layer::Centred { x.sum(|x| x) / n } else { 0.0 };
    let statistic = match layer {
        // No input is large enough for `exp` to overflow.
        Layer::Softmax | Layer::LogSoftmax => x.sum(f64::exp).ln(),
        Layer::Rms | Layer::Centred => (x.sum(|x| (x - mean) * (x - mean)) / n + EPSILON).sqrt(),
    };
    (0..x.len()).try_for_each(|index| {
        let x = x.get(index);
        let expected = match layer {
            Layer::Softmax => ((x - statistic).exp(), (x - statistic).exp()),
            Layer::LogSoftmax => (x - statistic, x.abs() + statistic.abs() + 1.0),
            Layer::Rms | Layer::Centred => {
                let scale = parameters[0].get(index) / statistic;
                let bias = parameters.get(1).map_or(0.0, |bias| bias.get(index));
                let spread = if layer == Layer::Centred { mean.abs() + statistic } else { 0.0 };
                ((x - mean) * scale + bias, (x.abs() + spread) * scale.abs() + bias.abs())
            }
        };
        check(y, index, expected)
    })
}

fn check_product(rows: &Lines, columns: &Lines, results: &Line) -> Result<()> {
    let depth = rows.get(0).len();
    // An odd distance does not keep to a few columns of the usual widths.
    let distance = (results.len().saturating_mul(depth) / MOST_MULTIPLICATIONS) | 1;
    each(results.len().div_ceil(distance), |number| {
        let index = results.len() - 1 - number * distance;
        let (row, column) = (rows.get(index / columns.count()), columns.get(index % columns.count()));
        let terms = (0..depth).map(|term| row.get(term) * column.get(term));
        check(results, index, terms.fold((0.0, 0.0), |(sum, magnitude), term| (sum + term, magnitude + term.abs())))
    })
}

fn check_top(row: &Line, values: &Line, indices: &Line) -> Result<()> {
    // Adding 0 makes the two zeros equal.
    let ranks_before = |a: usize, b: usize| (row.get(b) + 0.0).total_cmp(&(row.get(a) + 0.0)).then(a.cmp(&b));
    let mut best: Vec<usize> = Vec::new();
    for index in 0..row.len() {
        if best.len() < values.len() || ranks_before(index, best[best.len() - 1]).is_lt() {
            best.insert(best.partition_point(|&other| ranks_before(other, index).is_lt()), index);
            best.truncate(values.len());
        }
    }
    best.into_iter().enumerate().try_for_each(|(place, index)| {
        check(indices, place, (index as f64, 0.0)).and_then(|()| check(values, place, (row.get(index), 0.0)))
    })
}

/// Rounding errors are proportional to `magnitude`.
fn check(results: &Line, index: usize, (expected, magnitude): (f64, f64)) -> Result<()> {
    let (found, ty) = (results.get(index), results.dtype.scalar());
    let mut tolerance = match results.dtype {
        DType::F64 => 1e-10 * magnitude,
        dtype if dtype.is_float() => 1e-5 * magnitude,
        _ => 0.0,
    };
    if ty.is_narrow_float() {
        let least_subnormal = ty.decode(1);
        tolerance += 0.5f64.powi(1 + i32::from(ty.fraction_bits())) * expected.abs() + least_subnormal;
    }
    let overflowed = ty.is_float()
        && found == ty.decode(ty.highest_magnitude()).copysign(expected)
        && expected.abs() + tolerance > ty.decode(ty.largest_finite());
    ensure!((found - expected).abs() <= tolerance || overflowed, "result {index} is {found}, and should be {expected}");
    Ok(())
}

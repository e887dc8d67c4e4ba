//! What each reducer should give.

use anyhow::{Result, bail};
use foldsmith::Op;

use super::line::Line;

/// The result, and the magnitude to which its rounding errors are proportional.
pub fn expected(line: &Line, op: Op) -> Result<(f64, f64)> {
    let n = line.len() as f64;
    let (exact, rounded) = (|value: f64| (value, 0.0), |value: f64| (value, value.abs()));
    let cancelling = |divisor: f64| {
        let (sum, magnitude) = line.fold((0.0, 0.0), &|x| (x, x.abs()), &|a, b| (a.0 + b.0, a.1 + b.1));
        (sum / divisor, magnitude / divisor)
    };
    let bits = |start, join: fn(i64, i64) -> i64| exact(line.fold(start, &|x| x as i64, &join) as f64);
    Ok(match op {
        Op::Sum | Op::NanSum => cancelling(1.0),
        Op::Mean | Op::NanMean => cancelling(n),
        Op::Prod => rounded(line.fold(1.0, &|x| x, &|a, b| a * b)),
        Op::Min | Op::NanMin => exact(-line.largest(|x| -x)),
        Op::Max | Op::NanMax => exact(line.largest(|x| x)),
        Op::AbsMax => exact(line.largest(f64::abs)),
        Op::ArgMin => exact(line.first_largest(|x| -x)),
        Op::ArgMax => exact(line.first_largest(|x| x)),
        Op::L1 => rounded(line.sum(f64::abs)),
        Op::L2 => rounded(line.sum(|x| x * x).sqrt()),
        Op::SumSq => rounded(line.sum(|x| x * x)),
        // No input is large enough for `exp` to overflow.
        Op::LogSumExp => {
            let value = line.sum(f64::exp).ln();
            (value, value.abs() + 1.0)
        }
        Op::Var | Op::Std | Op::NanVar | Op::NanStd => {
            let mean = line.sum(|x| x) / n;
            let variance = line.sum(|x| (x - mean) * (x - mean)) / n;
            rounded(if matches!(op, Op::Std | Op::NanStd) { variance.sqrt() } else { variance })
        }
        Op::Any => exact(line.fold(false, &|x| x != 0.0, &|a, b| a | b).into()),
        Op::All => exact(line.fold(true, &|x| x != 0.0, &|a, b| a & b).into()),
        Op::BitAnd => bits(-1, |a, b| a & b),
        Op::BitOr => bits(0, |a, b| a | b),
        Op::BitXor => bits(0, |a, b| a ^ b),
        _ => bail!("there is no check for {op}"),
    })
}

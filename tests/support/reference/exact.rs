//! The reducers that give the same bits in any order.

use foldsmith::{DType, Op};

use super::real::maximum;
use super::types::{is_float, is_unsigned, range};
use super::value::Value;

pub fn reduce(op: Op, dtype: DType, elements: &[Value]) -> Value {
    match op {
        Op::Any => Value::Integer(elements.iter().any(|x| x.is_true()).into()),
        Op::All => Value::Integer(elements.iter().all(|x| x.is_true()).into()),
        Op::ArgMin => position(elements, |x, best| x < best),
        Op::ArgMax => position(elements, |x, best| x > best),
        _ if is_float(dtype) => Value::Float(of_floats(op, dtype, elements.iter().map(|x| x.to_f64()))),
        _ => Value::Integer(of_integers(op, dtype, elements.iter().map(|x| x.to_integer()))),
    }
}

fn position(elements: &[Value], beats: impl Fn(Value, Value) -> bool) -> Value {
    let first_nan = elements.iter().position(|x| matches!(x, Value::Float(x) if x.is_nan()));
    let first_extreme = (0..elements.len()).reduce(|best, i| if beats(elements[i], elements[best]) { i } else { best });
    Value::Integer(first_nan.or(first_extreme).unwrap() as i128)
}

fn of_floats(op: Op, dtype: DType, x: impl Iterator<Item = f64>) -> f64 {
    let lowest = if dtype == DType::F8E4M3FN { -448.0 } else { f64::NEG_INFINITY };
    match op {
        Op::Min => -x.map(|x| -x).fold(lowest, maximum),
        Op::Max => x.fold(lowest, maximum),
        Op::NanMin => -nanmax(x.map(|x| -x)),
        Op::NanMax => nanmax(x),
        Op::AbsMax => x.map(f64::abs).fold(0.0, maximum),
        _ => panic!("the reference has no exact {op} of floats"),
    }
}

fn nanmax(x: impl Iterator<Item = f64>) -> f64 {
    x.filter(|x| !x.is_nan()).reduce(maximum).unwrap_or(f64::NAN)
}

fn of_integers(op: Op, dtype: DType, x: impl Iterator<Item = i128>) -> i128 {
    let (lowest, highest) = range(dtype);
    let in_64_bits = |x: i128| if is_unsigned(dtype) { i128::from(x as u64) } else { i128::from(x as i64) };
    match op {
        Op::Sum => in_64_bits(x.sum()),
        Op::L1 => in_64_bits(x.map(i128::abs).sum()),
        Op::SumSq => in_64_bits(x.map(|x| x.wrapping_mul(x)).fold(0, i128::wrapping_add)),
        Op::Prod => in_64_bits(x.fold(1, i128::wrapping_mul)),
        Op::Min => x.fold(highest, i128::min),
        Op::Max => x.fold(lowest, i128::max),
        Op::AbsMax => x.map(i128::abs).fold(0, i128::max),
        Op::BitAnd => x.fold(lowest | highest, |a, b| a & b),
        Op::BitOr => x.fold(0, |a, b| a | b),
        Op::BitXor => x.fold(0, |a, b| a ^ b),
        _ => panic!("the reference has no exact {op} of integers"),
    }
}

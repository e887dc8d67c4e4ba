//! The arithmetic and the type rules of `docs/fusion.md`, for the expressions that tests draw.

use foldsmith::DType::{self, BF16, Bool, F16, F32, I16, I32, I64, U64};

use super::real::maximum;
use super::types::{is_float, is_float8, is_unsigned, range};
use super::value::Value;

/// An expression over numbered variables. No part of it is weak.
#[derive(Clone, Debug)]
pub enum Term {
    Variable(usize, DType),
    Constant(Value, DType),
    Cast(Box<Term>, DType),
    /// With the type in which the operands meet, as has the next.
    Binary(Operator, Box<[Term; 2]>, DType),
    Select(Box<[Term; 3]>, DType),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Min,
    Max,
    Less,
}

/// The type in which values of `dtype` are computed with.
pub fn widened(dtype: DType) -> DType {
    if matches!(dtype, F16 | BF16) || is_float8(dtype) { F32 } else { dtype }
}

/// The type in which two operands meet, unless that is an error.
fn meeting_type(a: DType, b: DType) -> Option<DType> {
    let kind = |dtype: DType| u8::from(dtype != Bool) + u8::from(is_float(dtype));
    let (a, b) = (widened(a), widened(b));
    if kind(a) != kind(b) || is_unsigned(a) == is_unsigned(b) {
        return [a, b].into_iter().max_by_key(|&dtype| (kind(dtype), dtype.size()));
    }
    let holds = |wide: DType, narrow: DType| range(wide).0 <= range(narrow).0 && range(narrow).1 <= range(wide).1;
    [I16, I32, I64].into_iter().find(|&signed| holds(signed, a) && holds(signed, b))
}

/// Rust's `as`, but that anything but zero is true.
fn cast(value: Value, dtype: DType) -> Value {
    match value {
        Value::Float(x) if !is_float(dtype) && dtype != Bool => {
            let (lowest, highest) = range(dtype);
            Value::Integer((x as i128).clamp(lowest, highest))
        }
        _ => Value::from_bits(dtype, value.to_bits(dtype)),
    }
}

impl Term {
    pub fn cast(self, dtype: DType) -> Self {
        Self::Cast(Box::new(self), dtype)
    }

    /// Operands that could not meet, and two bools, are cast first.
    pub fn binary(self, operator: Operator, other: Self) -> Self {
        match meeting_type(self.dtype(), other.dtype()) {
            None => self.cast(U64).binary(operator, other.cast(U64)),
            Some(Bool) => self.cast(I16).binary(operator, other),
            Some(dtype) => Self::Binary(operator, Box::new([self, other]), dtype),
        }
    }

    /// `self` is a bool. Choices that could not meet are cast first.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        match meeting_type(then.dtype(), otherwise.dtype()) {
            None => self.select(then.cast(I64), otherwise.cast(I64)),
            Some(dtype) => Self::Select(Box::new([self, then, otherwise]), dtype),
        }
    }

    pub fn dtype(&self) -> DType {
        match *self {
            Self::Binary(Operator::Less, ..) => Bool,
            Self::Variable(_, dtype)
            | Self::Constant(_, dtype)
            | Self::Cast(_, dtype)
            | Self::Binary(_, _, dtype)
            | Self::Select(_, dtype) => dtype,
        }
    }

    pub fn value(&self, variables: &impl Fn(usize) -> Value) -> Value {
        match self {
            Self::Variable(number, _) => variables(*number),
            Self::Constant(value, _) => *value,
            Self::Cast(term, dtype) => term.value_as(*dtype, variables),
            Self::Select(terms, dtype) => {
                let [condition, then, otherwise] = &**terms;
                if condition.value(variables).is_true() { then } else { otherwise }.value_as(*dtype, variables)
            }
            Self::Binary(operator, terms, dtype) => {
                let [a, b] = terms.each_ref().map(|term| term.value_as(*dtype, variables));
                cast(operator.apply(a, b), self.dtype())
            }
        }
    }

    fn value_as(&self, dtype: DType, variables: &impl Fn(usize) -> Value) -> Value {
        if self.dtype() == dtype { self.value(variables) } else { cast(self.value(variables), dtype) }
    }
}

impl Operator {
    /// f64 has more than twice the digits of f32, so rounding such a result to f32 is the same as rounding only once.
    fn apply(self, a: Value, b: Value) -> Value {
        match (a, b) {
            (Value::Integer(a), Value::Integer(b)) => Value::Integer(match self {
                Self::Add => a + b,
                Self::Sub => a - b,
                Self::Mul => a.wrapping_mul(b),
                Self::Min => a.min(b),
                Self::Max => a.max(b),
                Self::Less => (a < b).into(),
            }),
            (Value::Float(a), Value::Float(b)) => Value::Float(match self {
                Self::Add => a + b,
                Self::Sub => a - b,
                Self::Mul => a * b,
                Self::Min => -maximum(-a, -b),
                Self::Max => maximum(a, b),
                Self::Less => u8::from(a < b).into(),
            }),
            _ => panic!("{a:?} and {b:?} have not met in one type"),
        }
    }
}

//! Lowers each elementwise function: the types that it accepts, the type that it returns, and how it is computed.

use foldsmith_jit::scalar::{Expr, Shift, Type, elementary, math, trigonometry};

use super::exponents;
use super::overflow::OverflowChecks;
use super::types::{Typed, common};
use crate::error::ensure;
use crate::fuse::expr::Function;
use crate::{DType, Error};

pub(super) fn apply<'g>(
    function: Function,
    operands: &[Typed<'g>],
    checks: &mut OverflowChecks,
) -> Result<Typed<'g>, Error> {
    let (condition, values) = operands.split_at((function == Function::Select).into());
    let result = match compare_u64_with_signed(function, values) {
        Some(holds) => Typed::new(holds, DType::Bool),
        None => in_common_type(function, condition, values, checks)?,
    };
    if !values.iter().all(|value| value.is_weak) {
        return Ok(result);
    }
    Ok(result.weakened().within(checks.bounds_of(function, operands, result.dtype)?))
}

/// Compares a u64 with a signed integer exactly, although no type holds both: a negative value is below every u64, and
/// any other value fits a u64. Returns `None` for any other operation or types.
fn compare_u64_with_signed<'g>(function: Function, operands: &[Typed<'g>]) -> Option<Expr<'g>> {
    let &[left, right] = operands else { return None };
    let is_signed_left = right.dtype == DType::U64;
    let (signed, unsigned) = if is_signed_left { (left, right) } else { (right, left) };
    if !signed.dtype.scalar().is_signed() || unsigned.dtype != DType::U64 {
        return None;
    }
    let [a, b] = [left, right].map(|operand| operand.operand(DType::U64));
    let (holds, holds_if_negative) = match function {
        Function::Equal => (a.eq(b), false),
        Function::NotEqual => (a.ne(b), true),
        Function::Less => (a.lt(b), is_signed_left),
        Function::LessEqual => (a.le(b), is_signed_left),
        _ => return None,
    };
    let is_negative = signed.value.lt(signed.value.pattern(0));
    Some(if holds_if_negative { is_negative | holds } else { !is_negative & holds })
}

/// Converts the operands to their common type, and applies `function`. `condition` is empty except for a select.
fn in_common_type<'g>(
    function: Function,
    condition: &[Typed<'g>],
    operands: &[Typed<'g>],
    checks: &mut OverflowChecks,
) -> Result<Typed<'g>, Error> {
    use Function::*;
    let is_comparison = matches!(function, Equal | NotEqual | Less | LessEqual | IsFinite | IsInf);
    let dtype = match (function, common(operands)?) {
        // To users an index is an i64, but it is usually stored in 32 bits. Comparing it in 32 bits fits more lanes in
        // a vector.
        _ if is_comparison && operands.iter().all(|operand| operand.value.ty() == Type::I32) => DType::I32,
        (Div | Sqrt | Exp | ExpBelow | Expm1 | Log | Log1p | Sin | Cos | Tanh | Erf | Pow, dtype)
            if !dtype.is_float() =>
        {
            DType::F64
        }
        (Add | Sub | Mul | Neg | Abs | Fma | ShiftLeft | ShiftRight, DType::Bool) => DType::I64,
        (_, DType::Bool) if is_comparison => DType::U8,
        (_, dtype) => dtype,
    };
    if matches!(function, And | Or | Xor | Not) {
        ensure!(!dtype.is_float(), Type, "&, |, ^ and negation of bits take integers or bools, not {dtype}");
    }
    if matches!(function, Exponent | TimesPowerOfTwo) {
        ensure!(dtype.is_float(), Type, "a gradient is that of floats, not of {dtype}");
    }
    if matches!(function, ShiftLeft | ShiftRight) {
        ensure!(!dtype.is_float(), Type, "<< and >> take integers or bools, not {dtype}");
    }
    if let [condition] = condition {
        ensure!(condition.dtype == DType::Bool, Type, "the condition of a select is a bool, not {}", condition.dtype);
    }
    operands.iter().try_for_each(|&operand| checks.require_fit(operand, dtype))?;
    let values: Vec<Expr> = operands.iter().map(|operand| operand.operand(dtype)).collect();
    let (a, b, is_bool) = (values[0], values[values.len().min(2) - 1], dtype == DType::Bool);
    let value = match function {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Neg => -a,
        Abs => a.abs(),
        Min if is_bool => a & b,
        Max if is_bool => a | b,
        Min => a.min(b),
        Max => a.max(b),
        Fma if dtype.is_float() => a.fma(b, values[2]),
        Fma => a * b + values[2],
        Sqrt => a.sqrt(),
        Exp => elementary::exp(a),
        // A row of one block needs no rescaling.
        ExpBelow if a.is_same_as(b) => a.number(1.0),
        ExpBelow => {
            let (fraction, power_of_two) = math::exp_factors(a - b);
            fraction * power_of_two
        }
        Expm1 => elementary::expm1(a),
        Log => elementary::log(a),
        Log1p => elementary::log1p(a),
        Sin => trigonometry::sin(a),
        Cos => trigonometry::cos(a),
        Tanh => elementary::tanh(a),
        Erf => elementary::erf(a),
        Pow if b.as_constant().is_some_and(|exponent| exponent.float() == 2.0) => a * a,
        Pow => elementary::pow(a, b),
        Round | Floor | Ceil if !dtype.is_float() => a,
        Round => a.round(),
        Floor => a.floor(),
        Ceil => -(-a).floor(),
        IsFinite if dtype.is_float() => a.is_finite(),
        IsInf if dtype.is_float() => a.abs().eq(a.number(f64::INFINITY)),
        IsFinite => a.eq(a),
        IsInf => a.ne(a),
        Equal => a.eq(b),
        NotEqual => a.ne(b),
        Less => a.lt(b),
        LessEqual => a.le(b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        Exponent => exponents::exponent(a),
        TimesPowerOfTwo => exponents::times_power_of_two(a, b),
        ShiftLeft => a.shift(Shift::Left, b),
        ShiftRight => a.shift(Shift::Right, b),
        Select if is_bool => (condition[0].mask() & a) | (!condition[0].mask() & b),
        Select => condition[0].mask().select(a, b),
    };
    Ok(Typed::new(value, if is_comparison { DType::Bool } else { dtype }))
}

//! What each function of an expression takes, gives and computes.

use foldsmith_jit::scalar::{Expr, Type, elementary, math};

use super::types::{Typed, common};
use crate::error::ensure;
use crate::fuse::expr::Function;
use crate::{DType, Error};

pub(super) fn apply<'g>(function: Function, operands: &[Typed<'g>]) -> Result<Typed<'g>, Error> {
    use Function::*;
    let (condition, operands) = operands.split_at((function == Select).into());
    let is_comparison = matches!(function, Equal | NotEqual | Less | LessEqual);
    let dtype = match (function, common(operands)?) {
        // An index is an i64, but compares in the 32 bits that it mostly has, of which a vector holds more.
        _ if is_comparison && operands.iter().all(|operand| operand.value.ty() == Type::I32) => DType::I32,
        (Div | Sqrt | Exp | ExpOfNegative | Log | Tanh | Erf | Pow, dtype) if !dtype.is_float() => DType::F64,
        (Add | Sub | Mul | Neg | Abs | Fma, DType::Bool) => DType::I64,
        (_, DType::Bool) if is_comparison => DType::U8,
        (_, dtype) => dtype,
    };
    if matches!(function, And | Or | Xor | Not) {
        ensure!(!dtype.is_float(), Type, "&, |, ^ and negation of bits take integers or bools, not {dtype}");
    }
    if let [condition] = condition {
        ensure!(condition.dtype == DType::Bool, Type, "the condition of a select is a bool, not {}", condition.dtype);
    }
    let values: Vec<Expr> = operands.iter().map(|operand| operand.operand(dtype)).collect::<Result<_, _>>()?;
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
        ExpOfNegative => {
            let (fraction, power_of_two) = math::exp_factors(a);
            fraction * power_of_two
        }
        Log => elementary::log(a),
        Tanh => elementary::tanh(a),
        Erf => elementary::erf(a),
        Pow if b.as_constant().is_some_and(|exponent| exponent.float() == 2.0) => a * a,
        Pow => elementary::pow(a, b),
        Round | Floor | Ceil if !dtype.is_float() => a,
        Round => a.round(),
        Floor => a.floor(),
        Ceil => -(-a).floor(),
        Equal => a.eq(b),
        NotEqual => a.ne(b),
        Less => a.lt(b),
        LessEqual => a.le(b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        Select if is_bool => (condition[0].mask() & a) | (!condition[0].mask() & b),
        Select => condition[0].mask().select(a, b),
    };
    let result = Typed::new(value, if is_comparison { DType::Bool } else { dtype });
    Ok(if operands.iter().all(|operand| operand.is_weak) { result.weakened() } else { result })
}

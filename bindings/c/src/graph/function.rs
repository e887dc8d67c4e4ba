//! The functions' numbers.

use foldsmith::Expr;

use crate::status::{Result, failure};

/// A function of the operands `a`, `b` and `c`: a `FOLDSMITH_FN_*`.
pub type Function = i32;

/// `a + b`
pub const FOLDSMITH_FN_ADD: Function = 1;
/// `a - b`
pub const FOLDSMITH_FN_SUB: Function = 2;
/// `a * b`
pub const FOLDSMITH_FN_MUL: Function = 3;
/// `a / b`
pub const FOLDSMITH_FN_DIV: Function = 4;
/// `-a`
pub const FOLDSMITH_FN_NEG: Function = 5;
/// `|a|`
pub const FOLDSMITH_FN_ABS: Function = 6;
/// The smaller of `a` and `b`. A NaN wins.
pub const FOLDSMITH_FN_MIN: Function = 7;
/// The larger of `a` and `b`. A NaN wins.
pub const FOLDSMITH_FN_MAX: Function = 8;
/// `a * b + c`, rounded once.
pub const FOLDSMITH_FN_FMA: Function = 9;
/// `sqrt(a)`
pub const FOLDSMITH_FN_SQRT: Function = 10;
/// `exp(a)`
pub const FOLDSMITH_FN_EXP: Function = 11;
/// `log(a)`
pub const FOLDSMITH_FN_LOG: Function = 12;
/// `tanh(a)`
pub const FOLDSMITH_FN_TANH: Function = 13;
/// `erf(a)`
pub const FOLDSMITH_FN_ERF: Function = 14;
/// `pow(a, b)`
pub const FOLDSMITH_FN_POW: Function = 15;
/// The whole number nearest to `a`, ties to even.
pub const FOLDSMITH_FN_ROUND: Function = 16;
/// `floor(a)`
pub const FOLDSMITH_FN_FLOOR: Function = 17;
/// `ceil(a)`
pub const FOLDSMITH_FN_CEIL: Function = 18;
/// `a == b`
pub const FOLDSMITH_FN_EQ: Function = 19;
/// `a != b`
pub const FOLDSMITH_FN_NE: Function = 20;
/// `a < b`
pub const FOLDSMITH_FN_LT: Function = 21;
/// `a <= b`
pub const FOLDSMITH_FN_LE: Function = 22;
/// `a > b`
pub const FOLDSMITH_FN_GT: Function = 23;
/// `a >= b`
pub const FOLDSMITH_FN_GE: Function = 24;
/// `a & b`
pub const FOLDSMITH_FN_AND: Function = 25;
/// `a | b`
pub const FOLDSMITH_FN_OR: Function = 26;
/// `a ^ b`
pub const FOLDSMITH_FN_XOR: Function = 27;
/// `!a` of a bool, and `~a` of an integer.
pub const FOLDSMITH_FN_NOT: Function = 28;
/// `a ? b : c`
pub const FOLDSMITH_FN_SELECT: Function = 29;
/// `sin(a)`
pub const FOLDSMITH_FN_SIN: Function = 30;
/// `cos(a)`
pub const FOLDSMITH_FN_COS: Function = 31;
/// `log1p(a)`
pub const FOLDSMITH_FN_LOG1P: Function = 32;
/// `expm1(a)`
pub const FOLDSMITH_FN_EXPM1: Function = 33;
/// `isnan(a)`, as a bool.
pub const FOLDSMITH_FN_ISNAN: Function = 34;
/// `isfinite(a)`, as a bool.
pub const FOLDSMITH_FN_ISFINITE: Function = 35;
/// `isinf(a)`, as a bool.
pub const FOLDSMITH_FN_ISINF: Function = 36;
/// `a << b`. It is 0 if `b` is negative or at least the width of the type.
pub const FOLDSMITH_FN_SHL: Function = 37;
/// `a >> b`. If `b` is negative or at least the width of the type, it is -1 for a negative `a`, and otherwise 0.
pub const FOLDSMITH_FN_SHR: Function = 38;

pub(super) fn apply(function: Function, operands: &[Expr]) -> Result<Expr> {
    Ok(match (function, operands) {
        (FOLDSMITH_FN_ADD, [a, b]) => a + b,
        (FOLDSMITH_FN_SUB, [a, b]) => a - b,
        (FOLDSMITH_FN_MUL, [a, b]) => a * b,
        (FOLDSMITH_FN_DIV, [a, b]) => a / b,
        (FOLDSMITH_FN_NEG, [a]) => -a,
        (FOLDSMITH_FN_ABS, [a]) => a.abs(),
        (FOLDSMITH_FN_MIN, [a, b]) => a.min(b),
        (FOLDSMITH_FN_MAX, [a, b]) => a.max(b),
        (FOLDSMITH_FN_FMA, [a, b, c]) => a.fma(b, c),
        (FOLDSMITH_FN_SQRT, [a]) => a.sqrt(),
        (FOLDSMITH_FN_EXP, [a]) => a.exp(),
        (FOLDSMITH_FN_LOG, [a]) => a.log(),
        (FOLDSMITH_FN_TANH, [a]) => a.tanh(),
        (FOLDSMITH_FN_ERF, [a]) => a.erf(),
        (FOLDSMITH_FN_POW, [a, b]) => a.pow(b),
        (FOLDSMITH_FN_ROUND, [a]) => a.round(),
        (FOLDSMITH_FN_FLOOR, [a]) => a.floor(),
        (FOLDSMITH_FN_CEIL, [a]) => a.ceil(),
        (FOLDSMITH_FN_EQ, [a, b]) => a.equal(b),
        (FOLDSMITH_FN_NE, [a, b]) => a.not_equal(b),
        (FOLDSMITH_FN_LT, [a, b]) => a.lt(b),
        (FOLDSMITH_FN_LE, [a, b]) => a.le(b),
        (FOLDSMITH_FN_GT, [a, b]) => a.gt(b),
        (FOLDSMITH_FN_GE, [a, b]) => a.ge(b),
        (FOLDSMITH_FN_AND, [a, b]) => a & b,
        (FOLDSMITH_FN_OR, [a, b]) => a | b,
        (FOLDSMITH_FN_XOR, [a, b]) => a ^ b,
        (FOLDSMITH_FN_NOT, [a]) => !a,
        (FOLDSMITH_FN_SELECT, [a, b, c]) => a.select(b, c),
        (FOLDSMITH_FN_SIN, [a]) => a.sin(),
        (FOLDSMITH_FN_COS, [a]) => a.cos(),
        (FOLDSMITH_FN_LOG1P, [a]) => a.log1p(),
        (FOLDSMITH_FN_EXPM1, [a]) => a.expm1(),
        (FOLDSMITH_FN_ISNAN, [a]) => a.is_nan(),
        (FOLDSMITH_FN_ISFINITE, [a]) => a.is_finite(),
        (FOLDSMITH_FN_ISINF, [a]) => a.is_inf(),
        (FOLDSMITH_FN_SHL, [a, b]) => a << b,
        (FOLDSMITH_FN_SHR, [a, b]) => a >> b,
        _ => {
            let count = operands.len();
            return Err(failure!(
                FOLDSMITH_ERROR_ARGUMENT,
                "no function of {count} operand(s) has the number {function}"
            ));
        }
    })
}

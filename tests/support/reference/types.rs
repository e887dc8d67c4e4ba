//! The table of result types, and what is refused.

use foldsmith::{DType, Op};

use super::{Problem, plain_twin};

pub fn is_float(dtype: DType) -> bool {
    is_float8(dtype) || matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
}

pub fn is_float8(dtype: DType) -> bool {
    matches!(dtype, DType::F8E4M3FN | DType::F8E5M2)
}

pub fn is_unsigned(dtype: DType) -> bool {
    matches!(dtype, DType::U8 | DType::U16 | DType::U32 | DType::U64)
}

/// The lowest and highest value of an integer type or bool.
pub fn range(dtype: DType) -> (i128, i128) {
    let values = 1i128 << (8 * dtype.size());
    match dtype {
        DType::Bool => (0, 1),
        _ if is_unsigned(dtype) => (0, values - 1),
        _ => (-values / 2, values / 2 - 1),
    }
}

fn default_result(op: Op, dtype: DType) -> Option<DType> {
    Some(match op {
        Op::ArgMin | Op::ArgMax => DType::I64,
        Op::Any | Op::All => DType::Bool,
        Op::BitAnd | Op::BitOr | Op::BitXor if is_float(dtype) => return None,
        _ if is_float8(dtype) && !matches!(op, Op::Min | Op::Max | Op::AbsMax) => DType::F32,
        _ if is_float(dtype) => dtype,
        Op::Sum | Op::L1 | Op::SumSq | Op::Prod if is_unsigned(dtype) => DType::U64,
        Op::Sum | Op::L1 | Op::SumSq | Op::Prod => DType::I64,
        Op::Mean | Op::Var | Op::MeanVar | Op::Std | Op::MeanStd | Op::L2 | Op::LogSumExp => DType::F64,
        Op::AbsMax => match dtype.size() {
            1 => DType::U8,
            2 => DType::U16,
            4 => DType::U32,
            _ => DType::U64,
        },
        Op::Min | Op::Max | Op::BitAnd | Op::BitOr | Op::BitXor => dtype,
        _ => panic!("the reference has no {op}"),
    })
}

pub fn result_type(problem: &Problem) -> Option<DType> {
    let default = default_result(plain_twin(problem.op), problem.dtype)?;
    let result = problem.named_result.unwrap_or(default);
    let allowed = if matches!(problem.op, Op::ArgMin | Op::ArgMax) {
        let is_integer = !is_float(result) && result != DType::Bool;
        let has_answer = problem.n() > 0 || problem.results() == 0;
        is_integer && has_answer && problem.n() as i128 - 1 <= range(result).1
    } else {
        is_float(result) || !is_float(default)
    };
    allowed.then_some(result)
}

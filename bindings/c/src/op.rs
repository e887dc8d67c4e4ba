//! The built-in reducers' numbers.

use foldsmith::Op;

use crate::arguments::numbered;
use crate::status::Result;

/// A built-in reducer: a `FOLDSMITH_OP_*`.
pub type OpCode = i32;

/// The sum.
pub const FOLDSMITH_OP_SUM: OpCode = 1;
/// The sum, divided by the number of elements.
pub const FOLDSMITH_OP_MEAN: OpCode = 2;
/// The product.
pub const FOLDSMITH_OP_PROD: OpCode = 3;
/// The smallest element. A NaN wins.
pub const FOLDSMITH_OP_MIN: OpCode = 4;
/// The largest element. A NaN wins.
pub const FOLDSMITH_OP_MAX: OpCode = 5;
/// The largest magnitude. A NaN wins.
pub const FOLDSMITH_OP_ABSMAX: OpCode = 6;
/// The index of the first NaN, or else of the first smallest element.
pub const FOLDSMITH_OP_ARGMIN: OpCode = 7;
/// The index of the first NaN, or else of the first largest element.
pub const FOLDSMITH_OP_ARGMAX: OpCode = 8;
/// The sum of magnitudes.
pub const FOLDSMITH_OP_L1: OpCode = 9;
/// The square root of the sum of squares, without overflow or underflow on the way.
pub const FOLDSMITH_OP_L2: OpCode = 10;
/// The sum of squares.
pub const FOLDSMITH_OP_SUMSQ: OpCode = 11;
/// The logarithm of the sum of exponentials, without overflow on the way.
pub const FOLDSMITH_OP_LOGSUMEXP: OpCode = 12;
/// The variance.
pub const FOLDSMITH_OP_VAR: OpCode = 13;
/// Two results: the mean and the variance.
pub const FOLDSMITH_OP_MEAN_VAR: OpCode = 14;
/// Whether any element is not zero.
pub const FOLDSMITH_OP_ANY: OpCode = 15;
/// Whether no element is zero.
pub const FOLDSMITH_OP_ALL: OpCode = 16;
/// The bitwise and.
pub const FOLDSMITH_OP_BITAND: OpCode = 17;
/// The bitwise or.
pub const FOLDSMITH_OP_BITOR: OpCode = 18;
/// The bitwise exclusive or.
pub const FOLDSMITH_OP_BITXOR: OpCode = 19;
/// The standard deviation, which is right even where the variance would overflow or underflow.
pub const FOLDSMITH_OP_STD: OpCode = 20;
/// Two results: the mean and the standard deviation.
pub const FOLDSMITH_OP_MEAN_STD: OpCode = 21;
/// The sum of the elements that are not NaN, which is 0 if there are none.
pub const FOLDSMITH_OP_NANSUM: OpCode = 22;
/// The mean of the elements that are not NaN, or NaN if there are none.
pub const FOLDSMITH_OP_NANMEAN: OpCode = 23;
/// The smallest element that is not NaN, or NaN if there is none.
pub const FOLDSMITH_OP_NANMIN: OpCode = 24;
/// The largest element that is not NaN, or NaN if there is none.
pub const FOLDSMITH_OP_NANMAX: OpCode = 25;
/// The variance of the elements that are not NaN, or NaN if there are none.
pub const FOLDSMITH_OP_NANVAR: OpCode = 26;
/// The standard deviation of the elements that are not NaN, or NaN if there are none.
pub const FOLDSMITH_OP_NANSTD: OpCode = 27;

const OPS: &[(OpCode, Op)] = &[
    (FOLDSMITH_OP_SUM, Op::Sum),
    (FOLDSMITH_OP_MEAN, Op::Mean),
    (FOLDSMITH_OP_PROD, Op::Prod),
    (FOLDSMITH_OP_MIN, Op::Min),
    (FOLDSMITH_OP_MAX, Op::Max),
    (FOLDSMITH_OP_ABSMAX, Op::AbsMax),
    (FOLDSMITH_OP_ARGMIN, Op::ArgMin),
    (FOLDSMITH_OP_ARGMAX, Op::ArgMax),
    (FOLDSMITH_OP_L1, Op::L1),
    (FOLDSMITH_OP_L2, Op::L2),
    (FOLDSMITH_OP_SUMSQ, Op::SumSq),
    (FOLDSMITH_OP_LOGSUMEXP, Op::LogSumExp),
    (FOLDSMITH_OP_VAR, Op::Var),
    (FOLDSMITH_OP_MEAN_VAR, Op::MeanVar),
    (FOLDSMITH_OP_ANY, Op::Any),
    (FOLDSMITH_OP_ALL, Op::All),
    (FOLDSMITH_OP_BITAND, Op::BitAnd),
    (FOLDSMITH_OP_BITOR, Op::BitOr),
    (FOLDSMITH_OP_BITXOR, Op::BitXor),
    (FOLDSMITH_OP_STD, Op::Std),
    (FOLDSMITH_OP_MEAN_STD, Op::MeanStd),
    (FOLDSMITH_OP_NANSUM, Op::NanSum),
    (FOLDSMITH_OP_NANMEAN, Op::NanMean),
    (FOLDSMITH_OP_NANMIN, Op::NanMin),
    (FOLDSMITH_OP_NANMAX, Op::NanMax),
    (FOLDSMITH_OP_NANVAR, Op::NanVar),
    (FOLDSMITH_OP_NANSTD, Op::NanStd),
];

pub(crate) fn op_of(op: OpCode) -> Result<Op> {
    numbered(OPS, op.into(), "reducer")
}

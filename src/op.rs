//! The built-in reducers, and the types that they take and give.

use foldsmith_jit::reducer::extreme::{self, End};
use foldsmith_jit::reducer::sum::{self, Summand};
use foldsmith_jit::reducer::variance::{self, Spread};
use foldsmith_jit::reducer::{Reducer, ReducerTypes, logic, logsumexp, norm, position, product, skip_nan};
use foldsmith_jit::scalar::{Binary, Scalar, Type};

use crate::error::ensure;
use crate::names::named_enum;
use crate::{DType, Error};

named_enum! {
    /// A built-in reducer. `docs/numerics.md` defines every bit of each.
    pub enum Op as "reducer" {
        /// The sum.
        Sum = "sum",
        /// The sum, divided by the number of elements.
        Mean = "mean",
        /// The product.
        Prod = "prod",
        /// The smallest element. A NaN wins.
        Min = "min",
        /// The largest element. A NaN wins.
        Max = "max",
        /// The largest magnitude. A NaN wins.
        AbsMax = "absmax",
        /// The index of the first NaN, or else of the first smallest element.
        ArgMin = "argmin",
        /// The index of the first NaN, or else of the first largest element.
        ArgMax = "argmax",
        /// The sum of magnitudes.
        L1 = "l1",
        /// The square root of the sum of squares, without overflow or underflow on the way.
        L2 = "l2",
        /// The sum of squares.
        SumSq = "sumsq",
        /// The logarithm of the sum of exponentials, without overflow on the way.
        LogSumExp = "logsumexp",
        /// The variance.
        Var = "var",
        /// Two results: the mean and the variance.
        MeanVar = "mean_var",
        /// The standard deviation, which is right even where the variance would overflow or underflow.
        Std = "std",
        /// Two results: the mean and the standard deviation.
        MeanStd = "mean_std",
        /// Whether any element is not zero.
        Any = "any",
        /// Whether no element is zero.
        All = "all",
        /// The bitwise and.
        BitAnd = "bitand",
        /// The bitwise or.
        BitOr = "bitor",
        /// The bitwise exclusive or.
        BitXor = "bitxor",
        /// The sum of the elements that are not NaN, which is 0 if there are none.
        NanSum = "nansum",
        /// The mean of the elements that are not NaN, or NaN if there are none.
        NanMean = "nanmean",
        /// The smallest element that is not NaN, or NaN if there is none.
        NanMin = "nanmin",
        /// The largest element that is not NaN, or NaN if there is none.
        NanMax = "nanmax",
        /// The variance of the elements that are not NaN, or NaN if there are none.
        NanVar = "nanvar",
        /// The standard deviation of the elements that are not NaN, or NaN if there are none.
        NanStd = "nanstd",
    }
}

impl Op {
    /// The number of results: 2 for [`MeanVar`](Self::MeanVar) and [`MeanStd`](Self::MeanStd), and otherwise 1.
    pub const fn results(self) -> usize {
        if matches!(self, Self::MeanVar | Self::MeanStd) { 2 } else { 1 }
    }

    /// Whether a [correction](crate::Reduce::correction) applies.
    pub const fn has_correction(self) -> bool {
        matches!(self, Self::Var | Self::MeanVar | Self::Std | Self::MeanStd | Self::NanVar | Self::NanStd)
    }

    /// The reducer that does the same on data without NaN.
    fn plain_twin(self) -> Self {
        match self {
            Self::NanSum => Self::Sum,
            Self::NanMean => Self::Mean,
            Self::NanMin => Self::Min,
            Self::NanMax => Self::Max,
            Self::NanVar => Self::Var,
            Self::NanStd => Self::Std,
            plain => plain,
        }
    }

    /// The reducer that runs for elements of this type. Only floats have NaNs to skip.
    pub(crate) fn for_elements(self, input: DType) -> Self {
        if input.is_float() { self } else { self.plain_twin() }
    }

    pub(crate) fn gives_an_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    /// The type of the results: the `named` one, if that is allowed, or else the default.
    pub(crate) fn output_dtype(self, input: DType, named: Option<DType>) -> Result<DType, Error> {
        use DType::{Bool, F64, I8, I16, I32, I64, U8, U16, U32, U64};
        let default = match (self.plain_twin(), input) {
            (Self::ArgMin | Self::ArgMax, _) => I64,
            (Self::Any | Self::All, _) => Bool,
            (Self::BitAnd | Self::BitOr | Self::BitXor, _) => {
                ensure!(!input.is_float(), Type, "{self} takes integers or bool, not {input}");
                input
            }
            (Self::Min | Self::Max | Self::AbsMax, _) if input.is_float() => input,
            // Few sums fit the range of an 8-bit float, and e4m3fn would saturate without a sign of it.
            _ if input.scalar().is_float8() => input.widened(),
            _ if input.is_float() => input,
            (Self::Mean | Self::L2 | Self::LogSumExp, _) => F64,
            _ if self.has_correction() => F64,
            (Self::Sum | Self::Prod | Self::L1 | Self::SumSq, U8 | U16 | U32 | U64) => U64,
            (Self::Sum | Self::Prod | Self::L1 | Self::SumSq, _) => I64,
            (Self::AbsMax, I8 | Bool) => U8,
            (Self::AbsMax, I16) => U16,
            (Self::AbsMax, I32) => U32,
            (Self::AbsMax, I64) => U64,
            _ => input,
        };
        let output = named.unwrap_or(default);
        ensure!(
            output.is_float() || !default.is_float(),
            Type,
            "{self} of {input} is a float, and is not cast to {output}"
        );
        let is_integer = !output.is_float() && output != Bool;
        ensure!(is_integer || !self.gives_an_index(), Type, "{self} gives an integer index, not {output}");
        Ok(output)
    }

    /// The definition, for types that [`output_dtype`](Self::output_dtype) allows.
    pub(crate) fn reducer(self, input: DType, output: DType) -> Reducer {
        let types = ReducerTypes { input: input.scalar(), output: output.scalar() };
        match self.for_elements(input) {
            Self::Sum => sum::sum(types, Summand::Value),
            Self::Mean => sum::mean(types),
            Self::Prod => product::product(types),
            Self::Min => extreme::extreme(types, End::Min),
            Self::Max => extreme::extreme(types, End::Max),
            Self::AbsMax => extreme::absmax(types),
            Self::ArgMin => position::arg_extreme(types, End::Min),
            Self::ArgMax => position::arg_extreme(types, End::Max),
            Self::L1 => sum::sum(types, Summand::Magnitude),
            Self::L2 => norm::l2(types),
            Self::SumSq => sum::sum(types, Summand::Square),
            Self::LogSumExp => logsumexp::logsumexp(types),
            Self::Var | Self::MeanVar => variance::variance(types, Spread::Variance, self == Self::MeanVar),
            Self::Std | Self::MeanStd => variance::variance(types, Spread::StandardDeviation, self == Self::MeanStd),
            Self::Any => logic::any(types),
            Self::All => logic::all(types),
            Self::BitAnd => logic::bitwise(types, Binary::And),
            Self::BitOr => logic::bitwise(types, Binary::Or),
            Self::BitXor => logic::bitwise(types, Binary::Xor),
            Self::NanSum => skip_nan::sum(types),
            Self::NanMean => skip_nan::mean(types),
            Self::NanMin => extreme::extreme_skipping_nan(types, End::Min),
            Self::NanMax => extreme::extreme_skipping_nan(types, End::Max),
            Self::NanVar => skip_nan::variance(types, Spread::Variance),
            Self::NanStd => skip_nan::variance(types, Spread::StandardDeviation),
        }
    }
}

/// Refuses a type for `argmin` or `argmax` that is too narrow for `count` elements.
pub(crate) fn check_holds_indices(ty: Type, count: usize) -> Result<(), Error> {
    let last = count as i128 - 1;
    ensure!(last <= Scalar::highest(ty).integer(), Type, "{ty} cannot hold the index {last}");
    Ok(())
}

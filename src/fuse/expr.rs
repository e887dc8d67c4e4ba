//! Expressions as users write them. They have no types or shapes until they are compiled.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::Arc;

use super::limits;
use super::reducer::ReducerFormulas;
use crate::lazy::Lazy;
use crate::{DType, Op};

/// An expression: a value computed from inputs, scalars, indices and reductions. Cloning one is cheap.
///
/// The binary operators `+ - * / & | ^ << >>` take another `Expr`, a reference to one, or a number. The unary operators are
/// `-` and `!`. Building an expression never fails; [`Fuse::compile`](crate::Fuse::compile) reports any mistake.
/// `docs/fusion.md` has the rules for types.
#[derive(Clone)]
#[must_use]
pub struct Expr(pub(super) Arc<Node>);

pub(super) struct Node {
    pub kind: Kind,
    pub operands: Vec<Expr>,
    depth: usize,
    /// How deeply reductions are nested in this expression: 0 with no reduction, 1 if no reduction uses another, and so
    /// on.
    pub stages: usize,
    /// Two keyed hashes of the whole expression. Equality and hashing use only these, because a recursive comparison
    /// would take exponential time on an expression with shared parts.
    digest: [u64; 2],
}

#[derive(Clone, Hash)]
pub(super) enum Kind {
    Input(usize),
    Scalar(usize),
    /// The point's index along this axis. With `None`, its row-major index within its row.
    Index(Option<isize>),
    /// The length of a row.
    Count,
    /// The bits of an f64.
    Float(u64),
    Integer(i128),
    Truth(bool),
    Apply(Function),
    Cast(DType),
    /// Casts the first operand to the type of the second.
    CastLike,
    /// The first operand. The second says whether each row's position is in range, which `position.rs` checks.
    InRange,
    /// The parameter at this position of a user's reducer's step or join.
    Slot(usize),
    /// Reduces an element that consists of the node's operands. It may have several results, so the node has no value
    /// itself: `Word` nodes select its results.
    Reduction(Reduction),
    /// The result at this position of the node's operand, which is a `Reduction`.
    Word(usize),
    /// Whether the first operand, which is the index in the row, is within a [window](super::window). The other
    /// operands are the window's start, its length, or both.
    InWindow {
        has_start: bool,
    },
    /// True where a program skips the reductions' elements because they are outside its window.
    IsSkipped,
    /// A mistake that was found while the expression was built. Lowering reports the message.
    Invalid(String),
    /// Replaces an expression that is nested more deeply than the limit. Only its depth is kept, for the error message.
    TooDeep {
        in_reduction: bool,
    },
}

#[derive(Clone, Hash)]
pub(super) enum Reduction {
    Builtin {
        op: Op,
        correction_bits: u64,
        dtype: Option<DType>,
    },
    /// The sum of the products of the two operands, each added with one rounding.
    Dot,
    /// Two results: the maximum `m`, and the sum of `exp(x - m)`.
    MaxAndExponentials,
    /// The maximum of the current element's block, as `MaxAndExponentials` of the same element finds it on its way.
    /// Where a row has several runs, it is the maximum of the row.
    BlockMax,
    /// The second operand at the position that the third gives. That is the maximum of the first operand, unless it
    /// can be [loaded directly](super::gather).
    At,
    /// Three results: the sum of `(x * scale)^2`, the `scale` that was chosen to keep that sum in range, and `1 /
    /// scale`.
    ScaledSquares,
    /// Five results: the mean of `x`, the mean and the variance of `x * scale`, `scale`, and `1 / scale`.
    ScaledMoments,
    /// A reducer that the user defined. Its results are the words of its state.
    Own(Arc<ReducerFormulas>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Function {
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Abs,
    Min,
    Max,
    Fma,
    Sqrt,
    Exp,
    /// `exp(x - maximum)`, for an `x` that is not above `maximum`. It is faster than `Exp`.
    ExpBelow,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tanh,
    Erf,
    Pow,
    Round,
    Floor,
    Ceil,
    IsFinite,
    IsInf,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRight,
    Select,
    /// The exponent that is stored in a float, as a float.
    Exponent,
    /// A float times two to the power of a whole number.
    TimesPowerOfTwo,
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($($other:ident),*) = $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self $(, $other: impl Into<Self>)*) -> Self {
            Self::apply(Function::$function, [self.clone() $(, $other.into())*])
        }
    )*};
}

impl Expr {
    pub(super) fn new(mut kind: Kind, mut operands: Vec<Self>) -> Self {
        static KEYS: Lazy<[RandomState; 2]> = Lazy::new(Default::default);
        if let Some(invalid) = operands.iter().find(|operand| matches!(operand.0.kind, Kind::Invalid(_))) {
            return invalid.clone();
        }
        let inner = if let Kind::Reduction(Reduction::Own(definition)) = &kind { definition.depth() } else { 0 };
        let depth = 1 + operands.iter().map(Self::depth).fold(inner, usize::max);
        if depth > limits::DEPTH {
            let in_reduction = matches!(kind, Kind::Reduction(_))
                || operands.iter().any(|operand| matches!(operand.0.kind, Kind::TooDeep { in_reduction: true }));
            (kind, operands) = (Kind::TooDeep { in_reduction }, Vec::new());
        }
        let within = operands.iter().map(|operand| operand.0.stages).fold(0, usize::max);
        let stages = within + usize::from(matches!(kind, Kind::Reduction(_)));
        let digest = KEYS.each_ref().map(|key| key.hash_one((&kind, &operands)));
        Self(Arc::new(Node { kind, operands, depth, stages, digest }))
    }

    pub(super) fn depth(&self) -> usize {
        self.0.depth
    }

    pub(super) fn invalid(message: String) -> Self {
        Self::new(Kind::Invalid(message), Vec::new())
    }

    pub(super) fn apply<const N: usize>(function: Function, operands: [Self; N]) -> Self {
        Self::new(Kind::Apply(function), operands.into())
    }

    /// Applies `reduction` to an element that consists of `elements`, and returns its first `count` results.
    pub(super) fn words(reduction: Reduction, elements: Vec<Self>, count: usize) -> Vec<Self> {
        let whole = Self::new(Kind::Reduction(reduction), elements);
        (0..count).map(|word| Self::new(Kind::Word(word), vec![whole.clone()])).collect()
    }

    /// The current element of an input. Inputs are numbered from 0, in the order of the calls to
    /// [`Fuse::input`](crate::Fuse::input).
    pub fn input(position: usize) -> Self {
        Self::new(Kind::Input(position), Vec::new())
    }

    /// A scalar that each call passes. Scalars are numbered from 0, in the order of the calls to
    /// [`Fuse::scalar`](crate::Fuse::scalar).
    pub fn scalar(position: usize) -> Self {
        Self::new(Kind::Scalar(position), Vec::new())
    }

    /// The current element's index within its row, as an i64. Several reduced axes are counted in row-major order.
    pub fn index() -> Self {
        Self::new(Kind::Index(None), Vec::new())
    }

    /// The current element's index along one axis, as an i64. A negative axis counts from the end.
    pub fn index_along(axis: isize) -> Self {
        Self::new(Kind::Index(Some(axis)), Vec::new())
    }

    /// The number of elements in a row. It is typed like an i64 scalar.
    pub fn count() -> Self {
        Self::new(Kind::Count, Vec::new())
    }

    functions! {
        /// The absolute value. For the most negative value of a signed integer type, it wraps to that same value.
        abs() = Abs;
        /// The smaller of `self` and `other`, or NaN if either is NaN. -0 counts as smaller than +0.
        min(other) = Min;
        /// The larger of `self` and `other`, or NaN if either is NaN. +0 counts as larger than -0.
        max(other) = Max;
        /// `self * factor + addend`, rounded once.
        fma(factor, addend) = Fma;
        /// The square root.
        sqrt() = Sqrt;
        /// `e` raised to the power `self`.
        exp() = Exp;
        /// The natural logarithm.
        log() = Log;
        /// `exp(self) - 1`, which is accurate also where `self` is near 0.
        expm1() = Expm1;
        /// `log(1 + self)`, which is accurate also where `self` is near 0.
        log1p() = Log1p;
        /// The sine of an angle in radians. It is accurate for every finite angle, however large.
        sin() = Sin;
        /// The cosine of an angle in radians. It is accurate for every finite angle, however large.
        cos() = Cos;
        /// The hyperbolic tangent.
        tanh() = Tanh;
        /// The error function.
        erf() = Erf;
        /// `self` raised to the power `exponent`, as a float. Special cases are those of C's `pow`.
        pow(exponent) = Pow;
        /// The nearest whole number, ties to even.
        round() = Round;
        /// The largest whole number that is at most `self`.
        floor() = Floor;
        /// The smallest whole number that is at least `self`.
        ceil() = Ceil;
        /// Whether this is neither infinite nor NaN. Integers and bools always are.
        is_finite() = IsFinite;
        /// Whether this is an infinity of either sign.
        is_inf() = IsInf;
        /// `self == other`. It is false if either is NaN.
        equal(other) = Equal;
        /// `self != other`. It is true if either is NaN.
        not_equal(other) = NotEqual;
        /// `self < other`
        lt(other) = Less;
        /// `self <= other`
        le(other) = LessEqual;
        /// `then` where `self` is true, and `otherwise` where it is false. `self` must be a bool.
        select(then, otherwise) = Select;
    }

    /// `self > other`
    pub fn gt(&self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    /// `self >= other`
    pub fn ge(&self, other: impl Into<Self>) -> Self {
        other.into().le(self)
    }

    /// Whether this is NaN.
    pub fn is_nan(&self) -> Self {
        self.not_equal(self)
    }

    /// `self * self`
    pub fn square(&self) -> Self {
        self * self
    }

    /// `1 / self.sqrt()`, rounded twice.
    pub fn rsqrt(&self) -> Self {
        1.0 / self.sqrt()
    }

    /// `self.max(low).min(high)`
    pub fn clamp(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// Converts to `dtype` as Rust's `as` does. Conversion to a float rounds once, and conversion between integers
    /// wraps. A float becomes an integer by rounding towards zero and saturating, and NaN becomes 0. A conversion to
    /// bool gives true for anything but zero.
    pub fn cast(&self, dtype: DType) -> Self {
        Self::new(Kind::Cast(dtype), vec![self.clone()])
    }

    /// Converts to the type of `other`, like [`cast`](Self::cast).
    pub fn cast_like(&self, other: &Self) -> Self {
        Self::new(Kind::CastLike, vec![self.clone(), other.clone()])
    }

    /// Reduces this expression over the reduced axes, giving one value for each row. The bits are those that
    /// [`Reduce`](crate::Reduce) gives. So is the default result type, except that f32 replaces a narrower float.
    ///
    /// For the operations with two results, call [`mean_var`](Self::mean_var) or [`mean_std`](Self::mean_std) instead.
    pub fn reduce(&self, op: Op) -> Self {
        self.reduce_one(op, None)
    }

    /// Like [`reduce`](Self::reduce), but with the result type `dtype`, which is chosen as in
    /// [`Reduce::output_dtype`](crate::Reduce::output_dtype).
    pub fn reduce_as(&self, op: Op, dtype: DType) -> Self {
        self.reduce_one(op, Some(dtype))
    }

    /// Each row's sum of `self * other`, with the step `fma(self, other, sum)`. It is an f64 if the two meet in f64, and an
    /// f32 for other floats. Integers and bools give an exact sum that wraps at 64 bits, as [`Op::Sum`] does.
    ///
    /// With [`Fuse::matmul`](crate::Fuse::matmul), the dot of the first two inputs is their matrix product.
    pub fn dot(&self, other: impl Into<Self>) -> Self {
        Self::words(Reduction::Dot, vec![self.clone(), other.into()], 1).remove(0)
    }

    fn reduce_one(&self, op: Op, dtype: Option<DType>) -> Self {
        if op.results() == 2 {
            return Self::invalid(format!("{op} has two results, which `Expr::{op}` gives"));
        }
        self.results(op, 0.0, dtype).remove(0)
    }

    /// Applies the built-in reducer `op` to this expression, and returns all of its results.
    pub(crate) fn results(&self, op: Op, correction: f64, dtype: Option<DType>) -> Vec<Self> {
        let reduction = Reduction::Builtin { op, correction_bits: correction.to_bits(), dtype };
        Self::words(reduction, vec![self.clone()], op.results())
    }

    /// Each row's mean and variance. The variance divides by the row's length minus the
    /// [`correction`](crate::Reduce::correction).
    pub fn mean_var(&self, correction: f64) -> [Self; 2] {
        self.results_of(Reduction::Builtin { op: Op::MeanVar, correction_bits: correction.to_bits(), dtype: None })
    }

    /// Each row's mean and standard deviation. `correction` is the same as in [`mean_var`](Self::mean_var).
    pub fn mean_std(&self, correction: f64) -> [Self; 2] {
        self.results_of(Reduction::Builtin { op: Op::MeanStd, correction_bits: correction.to_bits(), dtype: None })
    }

    /// Each row's variance, without its NaNs. It divides by the number of other elements minus `correction`.
    pub fn nanvar(&self, correction: f64) -> Self {
        self.results(Op::NanVar, correction, None).remove(0)
    }

    /// Each row's standard deviation, without its NaNs. `correction` is the same as in [`nanvar`](Self::nanvar).
    pub fn nanstd(&self, correction: f64) -> Self {
        self.results(Op::NanStd, correction, None).remove(0)
    }

    /// Each row's maximum `m` and its sum of `exp(self - m)`, found in one pass as [`Op::LogSumExp`] finds them. The
    /// sum is meaningless unless `m` is finite.
    pub fn max_and_sum_exp(&self) -> [Self; 2] {
        self.results_of(Reduction::MaxAndExponentials)
    }

    pub(super) fn results_of<const N: usize>(&self, reduction: Reduction) -> [Self; N] {
        Self::words(reduction, vec![self.clone()], N).try_into().expect("there are that many")
    }
}

/// Two expressions are equal if they have the same structure. To compare their values, use [`equal`](Expr::equal).
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.0.digest == other.0.digest
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.digest.hash(state);
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({:08x})", self.0.digest[0] as u32)
    }
}

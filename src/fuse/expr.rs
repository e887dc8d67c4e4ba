//! Expressions as users write them. They have no types or shapes until they are compiled.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::Arc;

use super::limits;
use super::reducer::ReducerFormulas;
use crate::lazy::Lazy;
use crate::{DType, Op};

/// A value computed from inputs, scalars, indices and reductions. Cloning one is cheap.
///
/// It has Rust's operators `+ - * / & | ^ !` and `-`, with another `Expr`, a reference to one, or a number. Mistakes
/// are reported by [`Fuse::compile`](crate::Fuse::compile). `docs/fusion.md` has the rules for types.
#[derive(Clone)]
#[must_use]
pub struct Expr(pub(super) Arc<Node>);

pub(super) struct Node {
    pub kind: Kind,
    pub operands: Vec<Expr>,
    depth: usize,
    /// The longest chain of reductions in it, each within the next.
    pub stages: usize,
    /// Keyed hashes of the whole expression, which stand for it: a shared part would make a walk exponential.
    digest: [u64; 2],
}

#[derive(Clone, Hash)]
pub(super) enum Kind {
    Input(usize),
    Scalar(usize),
    /// Along an axis, or among the reduced ones.
    Index(Option<isize>),
    Count,
    Float(u64),
    Integer(i128),
    Truth(bool),
    Apply(Function),
    Cast(DType),
    /// To the type of the second operand.
    CastLike,
    /// A parameter of a reducer's step or join.
    Slot(usize),
    /// Over its operands. It has no value of its own, only words.
    Reduction(Reduction),
    /// A result of its operand, which is a reduction.
    Word(usize),
    Invalid(String),
    /// Stands for an expression past the limit, of which only the depth is kept.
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
    MaxAndExponentials,
    /// The sum of squares of the elements times a scale that keeps it in range; that scale; and its reciprocal.
    ScaledSquares,
    /// The mean; the mean and the variance of the elements times such a scale; the scale; and its reciprocal.
    ScaledMoments,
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
    /// Quicker, and only for what is not above 0.
    ExpOfNegative,
    Log,
    Tanh,
    Erf,
    Pow,
    Round,
    Floor,
    Ceil,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    And,
    Or,
    Xor,
    Not,
    Select,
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

    /// The first `count` results of a reduction.
    pub(super) fn words(reduction: Reduction, elements: Vec<Self>, count: usize) -> Vec<Self> {
        let whole = Self::new(Kind::Reduction(reduction), elements);
        (0..count).map(|word| Self::new(Kind::Word(word), vec![whole.clone()])).collect()
    }

    /// The element of the input at `position`, in the order of [`Fuse::input`](crate::Fuse::input).
    pub fn input(position: usize) -> Self {
        Self::new(Kind::Input(position), Vec::new())
    }

    /// The number that each call passes at `position`, in the order of [`Fuse::scalar`](crate::Fuse::scalar).
    pub fn scalar(position: usize) -> Self {
        Self::new(Kind::Scalar(position), Vec::new())
    }

    /// The element's row-major index among the reduced axes, as an i64.
    pub fn index() -> Self {
        Self::new(Kind::Index(None), Vec::new())
    }

    /// The element's index along one axis, as an i64. A negative axis counts from the end.
    pub fn index_along(axis: isize) -> Self {
        Self::new(Kind::Index(Some(axis)), Vec::new())
    }

    /// The number of elements of each result, as a scalar of type i64.
    pub fn count() -> Self {
        Self::new(Kind::Count, Vec::new())
    }

    functions! {
        /// The magnitude. That of the lowest signed integer wraps.
        abs() = Abs;
        /// The smaller of two. A NaN wins, and -0 is below +0.
        min(other) = Min;
        /// The larger of two. A NaN wins, and +0 is above -0.
        max(other) = Max;
        /// `self * factor + addend`, rounded once.
        fma(factor, addend) = Fma;
        /// The square root.
        sqrt() = Sqrt;
        /// `e` to this power.
        exp() = Exp;
        /// The natural logarithm.
        log() = Log;
        /// The hyperbolic tangent.
        tanh() = Tanh;
        /// The error function.
        erf() = Erf;
        /// This to a power, as a float, with C's special cases.
        pow(exponent) = Pow;
        /// The nearest whole number, ties to even.
        round() = Round;
        /// The largest whole number that is not above.
        floor() = Floor;
        /// The smallest whole number that is not below.
        ceil() = Ceil;
        /// `self == other`, which no NaN is.
        equal(other) = Equal;
        /// `self != other`, which every NaN is.
        not_equal(other) = NotEqual;
        /// `self < other`
        lt(other) = Less;
        /// `self <= other`
        le(other) = LessEqual;
        /// `then` where this bool holds, else `otherwise`.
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

    /// As Rust's `as`: floats round once, integers wrap, and a float becomes an integer towards zero, saturating, with
    /// 0 for NaN. Anything but zero is true.
    pub fn cast(&self, dtype: DType) -> Self {
        Self::new(Kind::Cast(dtype), vec![self.clone()])
    }

    /// A cast to the type of `other`.
    pub fn cast_like(&self, other: &Self) -> Self {
        Self::new(Kind::CastLike, vec![self.clone(), other.clone()])
    }

    /// The reduction of this value over the reduced axes, with the bits of [`Reduce`](crate::Reduce). Its type is that
    /// one's default, but f32 for f16 and bf16. For two results, call [`mean_var`](Self::mean_var) or
    /// [`mean_std`](Self::mean_std) instead.
    pub fn reduce(&self, op: Op) -> Self {
        self.reduce_one(op, None)
    }

    /// The same with a named result type, as for [`Reduce::output_dtype`](crate::Reduce::output_dtype).
    pub fn reduce_as(&self, op: Op, dtype: DType) -> Self {
        self.reduce_one(op, Some(dtype))
    }

    fn reduce_one(&self, op: Op, dtype: Option<DType>) -> Self {
        if op.results() == 2 {
            return Self::invalid(format!("{op} has two results, which `Expr::{op}` gives"));
        }
        self.results(op, 0.0, dtype).remove(0)
    }

    /// Every result of a built-in reducer.
    pub(crate) fn results(&self, op: Op, correction: f64, dtype: Option<DType>) -> Vec<Self> {
        let reduction = Reduction::Builtin { op, correction_bits: correction.to_bits(), dtype };
        Self::words(reduction, vec![self.clone()], op.results())
    }

    /// The mean and the variance, with a [correction](crate::Reduce::correction).
    pub fn mean_var(&self, correction: f64) -> [Self; 2] {
        self.results_of(Reduction::Builtin { op: Op::MeanVar, correction_bits: correction.to_bits(), dtype: None })
    }

    /// The mean and the standard deviation, with a [correction](crate::Reduce::correction).
    pub fn mean_std(&self, correction: f64) -> [Self; 2] {
        self.results_of(Reduction::Builtin { op: Op::MeanStd, correction_bits: correction.to_bits(), dtype: None })
    }

    /// The maximum `m`, and the sum of `exp(self - m)`, as [`Op::LogSumExp`] finds them in one pass. The sum means
    /// nothing unless `m` is finite.
    pub fn max_and_sum_exp(&self) -> [Self; 2] {
        self.results_of(Reduction::MaxAndExponentials)
    }

    pub(super) fn results_of<const N: usize>(&self, reduction: Reduction) -> [Self; N] {
        Self::words(reduction, vec![self.clone()], N).try_into().expect("there are that many")
    }
}

/// Whether two expressions are written alike. [`equal`](Expr::equal) compares their values.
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

//! Interval arithmetic on integers, without overflow. A bool is 0 or 1.

use foldsmith_jit::scalar::Scalar;

use crate::DType;
use crate::fuse::expr::Function;

/// The values from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    pub fn only(value: i128) -> Self {
        Self { low: value, high: value }
    }

    /// All values of `dtype`. Floats are not tracked: their interval is so wide that it decides no comparison.
    pub fn of_type(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self { low: 0, high: 1 },
            _ if dtype.is_float() => Self { low: i128::MIN, high: i128::MAX },
            _ => {
                Self { low: Scalar::lowest(dtype.scalar()).integer(), high: Scalar::highest(dtype.scalar()).integer() }
            }
        }
    }

    /// Returns an endpoint that `dtype` cannot hold, if there is one.
    pub fn end_outside(self, dtype: DType) -> Option<i128> {
        let Self { low, high } = Self::of_type(dtype);
        [self.low, self.high].into_iter().find(|end| !(low..=high).contains(end))
    }

    /// An interval that contains every result of `function` on these operands, computed without wrapping. `dtype` is
    /// the result's type. The interval is a single value if each operand is.
    pub(super) fn of_function(function: Function, dtype: DType, operands: &[Self]) -> Self {
        use Function::*;
        let truth = |always: bool, sometimes: bool| Self { low: always.into(), high: sometimes.into() };
        match (function, operands) {
            (Add, &[a, b]) => a.at_corners(b, i128::saturating_add),
            (Sub, &[a, b]) => a.at_corners(b, i128::saturating_sub),
            (Mul, &[a, b]) => a.at_corners(b, i128::saturating_mul),
            (Fma, &[a, b, c]) => a.at_corners(b, i128::saturating_mul).at_corners(c, i128::saturating_add),
            (Min, &[a, b]) => a.at_corners(b, i128::min),
            (Max, &[a, b]) => a.at_corners(b, i128::max),
            (Neg, &[a]) => Self { low: -a.high, high: -a.low },
            (Abs, &[a]) => Self { low: a.low.max(-a.high).max(0), high: a.high.max(-a.low) },
            (Round | Floor | Ceil, &[a]) => a,
            (Not, &[a]) => {
                let whole = Self::of_type(dtype);
                Self::only(whole.low + whole.high).at_corners(a, i128::saturating_sub)
            }
            (And, &[a, b]) if a.is_single() && b.is_single() => Self::only(a.low & b.low),
            (Or, &[a, b]) if a.is_single() && b.is_single() => Self::only(a.low | b.low),
            (Xor, &[a, b]) if a.is_single() && b.is_single() => Self::only(a.low ^ b.low),
            (And, &[a, b]) if a.low >= 0 && b.low >= 0 => Self { low: 0, high: a.high.min(b.high) },
            (And, &[mask, _] | &[_, mask]) if mask.low >= 0 => Self { low: 0, high: mask.high },
            (And | Or | Xor, &[a, b]) => a.hull(b).with_any_bits(),
            (ShiftLeft, &[a, b]) => {
                let shift = |value: i128, amount: i128| value.saturating_mul(1 << amount.min(126));
                a.shifted(b, shift, Self::only(0))
            }
            (ShiftRight, &[a, b]) => {
                let signs = Self { low: a.low >> 127, high: a.high >> 127 };
                a.shifted(b, |value, amount| value >> amount.min(127), signs)
            }
            (Less, &[a, b]) => truth(a.high < b.low, a.low < b.high),
            (LessEqual, &[a, b]) => truth(a.high <= b.low, a.low <= b.high),
            (Equal, &[a, b]) => truth(a.is_single() && a == b, a.meets(b)),
            (NotEqual, &[a, b]) => truth(!a.meets(b), !a.is_single() || a != b),
            (Select, &[condition, then, _]) if condition.low == 1 => then,
            (Select, &[condition, _, otherwise]) if condition.high == 0 => otherwise,
            (Select, &[_, then, otherwise]) => then.hull(otherwise),
            _ => Self::of_type(dtype),
        }
    }

    pub fn is_single(self) -> bool {
        self.low == self.high
    }

    fn meets(self, other: Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// Applies an operation that is monotonic in each operand. Its extremes are among its values at the four pairs of
    /// endpoints.
    fn at_corners(self, other: Self, operation: fn(i128, i128) -> i128) -> Self {
        let along = |own| Self::only(operation(own, other.low)).hull(Self::only(operation(own, other.high)));
        along(self.low).hull(along(self.high))
    }

    /// Applies `shift` for the amounts that are not negative. Negative ones give `shifted_out`.
    fn shifted(self, amount: Self, shift: fn(i128, i128) -> i128, shifted_out: Self) -> Self {
        if amount.high < 0 {
            return shifted_out;
        }
        let regular = self.at_corners(Self { low: amount.low.max(0), ..amount }, shift);
        if amount.low < 0 { regular.hull(shifted_out) } else { regular }
    }

    /// Widens the interval to all values that need no more bits than its endpoints, which covers any bitwise operation.
    fn with_any_bits(self) -> Self {
        let high = (1 << (i128::BITS - self.high.max(!self.low).leading_zeros())) - 1;
        Self { low: if self.low < 0 { !high } else { 0 }, high }
    }
}

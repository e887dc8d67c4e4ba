//! Lengths and strides that depend on dynamic axes.

use std::fmt;

/// A constant times some variables, such as the lengths of dynamic axes. If two of these are equal, their values are
/// equal in every call, so the planner can fuse loops without knowing a call's shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SymbolicSize {
    factor: isize,
    /// One bit for each variable that is a factor.
    variables: u32,
}

impl SymbolicSize {
    /// The constant 0.
    pub const ZERO: Self = Self::constant(0);
    /// The constant 1.
    pub const ONE: Self = Self::constant(1);

    /// A size that is the same in every call.
    pub const fn constant(factor: isize) -> Self {
        Self { factor, variables: 0 }
    }

    /// The variable with this number. The length of a dynamic axis has the number of that axis.
    pub const fn variable(number: usize) -> Self {
        Self { factor: 1, variables: 1 << number }
    }

    /// The value, if no call changes it.
    pub fn known(self) -> Option<isize> {
        (self.variables == 0).then_some(self.factor)
    }

    /// The value for a call whose variables have the values in `shape`.
    #[inline]
    pub fn at(self, shape: &[usize]) -> isize {
        let (mut value, mut variables) = (self.factor, self.variables);
        while variables != 0 {
            value *= shape[variables.trailing_zeros() as usize] as isize;
            variables &= variables - 1;
        }
        value
    }

    /// The product with `other`, which must share no variable with `self`.
    pub fn times(self, other: Self) -> Self {
        let factor = self.factor.saturating_mul(other.factor);
        Self { factor, variables: if factor == 0 { 0 } else { self.variables | other.variables } }
    }

    /// The largest power of two that divides the value in every call. For 0, that is the largest in a `usize`.
    pub fn power_of_two_factor(self) -> usize {
        1 << self.factor.trailing_zeros().min(usize::BITS - 1)
    }

    /// Whether the value is below 0 in every call that has elements.
    pub fn is_negative(self) -> bool {
        self.factor < 0
    }

    pub(crate) fn negated(self) -> Self {
        Self { factor: -self.factor, ..self }
    }
}

impl fmt::Display for SymbolicSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let factor = (self.factor != 1 || self.variables == 0).then(|| self.factor.to_string());
        let axes = (0..u32::BITS).filter(|axis| self.variables >> axis & 1 == 1).map(|axis| format!("len{axis}"));
        f.write_str(&factor.into_iter().chain(axes).collect::<Vec<_>>().join("*"))
    }
}

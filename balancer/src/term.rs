//! Lengths and strides that depend on dynamic axes.

use std::fmt;

/// A constant times the lengths of some dynamic axes. What holds between terms holds for every call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    factor: isize,
    /// One bit for each axis whose length is a factor.
    axes: u16,
}

impl Term {
    /// A term that no call changes.
    pub const fn constant(factor: isize) -> Self {
        Self { factor, axes: 0 }
    }

    pub(crate) const fn length_of(axis: usize) -> Self {
        Self { factor: 1, axes: 1 << axis }
    }

    /// The value, if no call changes it.
    pub fn known(self) -> Option<isize> {
        (self.axes == 0).then_some(self.factor)
    }

    /// The value for a call with this shape.
    pub fn at(self, shape: &[usize]) -> isize {
        let (mut value, mut axes) = (self.factor, self.axes);
        while axes != 0 {
            value *= shape[axes.trailing_zeros() as usize] as isize;
            axes &= axes - 1;
        }
        value
    }

    /// The product with a term that shares no axis with this one.
    pub(crate) fn times(self, other: Self) -> Self {
        let factor = self.factor.saturating_mul(other.factor);
        Self { factor, axes: if factor == 0 { 0 } else { self.axes | other.axes } }
    }

    /// The largest power of two that divides the value in every call. All do for 0.
    pub(crate) fn power_of_two_factor(self) -> usize {
        1 << self.factor.trailing_zeros().min(usize::BITS - 1)
    }

    pub(crate) fn is_negative(self) -> bool {
        self.factor < 0
    }

    pub(crate) fn negated(self) -> Self {
        Self { factor: -self.factor, ..self }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let factor = (self.factor != 1 || self.axes == 0).then(|| self.factor.to_string());
        let axes = (0..u16::BITS).filter(|axis| self.axes >> axis & 1 == 1).map(|axis| format!("len{axis}"));
        f.write_str(&factor.into_iter().chain(axes).collect::<Vec<_>>().join("*"))
    }
}

//! Shifts integers by any amount, from the shifts by constants that targets provide.

use super::{Expr, Shift};

impl Expr<'_> {
    /// Shifts by `amount`, which has the same type. As in NumPy, an amount that is negative, or at least the width of
    /// the type, shifts out every bit.
    pub fn shift(self, direction: Shift, amount: Self) -> Self {
        let (width, zero) = (self.ty().bits(), self.pattern(0));
        let by = |value: Self, bits: u8| if direction == Shift::Left { value << bits } else { value >> bits };
        let shifted_out = if direction == Shift::Right && self.ty().is_signed() { self >> (width - 1) } else { zero };
        if let Some(amount) = amount.as_constant() {
            return match amount.bits {
                0 => self,
                bits if bits < width.into() => by(self, bits as u8),
                _ => shifted_out,
            };
        }
        let lacks = |bits: u64| (amount & amount.pattern(bits)).eq(zero);
        let steps = (0..width.ilog2()).map(|level| 1u8 << level);
        let shifted = steps.fold(self, |value, step| lacks(step.into()).select(value, by(value, step)));
        lacks(!u64::from(width - 1)).select(shifted, shifted_out)
    }
}

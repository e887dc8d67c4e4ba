//! The smallest, the largest and the largest in magnitude.

use super::{Monoid, Pass, Reducer, ReducerTypes};
use crate::scalar::{Binary, Expr, Type};

/// Which end of the order is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum End {
    Min,
    Max,
}

/// Finds the minimum or the maximum among elements of a type. Narrow floats are compared as integer keys, which spares
/// their conversion and fits more of them in a vector.
#[derive(Clone, Copy)]
pub struct Search {
    /// The type of the elements.
    pub input: Type,
    /// The end wanted.
    pub end: End,
}

impl Search {
    /// The operator on keys.
    pub fn monoid(self) -> Monoid {
        let ty = match self.input {
            ty if ty.is_narrow_float() => ty.signed(),
            Type::Bool => Type::U8,
            ty => ty,
        };
        Monoid { op: if self.end == End::Max { Binary::Max } else { Binary::Min }, ty }
    }

    pub(crate) fn pass(self) -> Pass {
        self.monoid().over(self.input, |x| self.key(x))
    }

    /// Maps an element to its key.
    pub fn key(self, x: Expr<'_>) -> Expr<'_> {
        let bits = x.bitcast(self.monoid().ty);
        self.rotation().map_or(bits, |rotation| flip_negative(bits) + bits.pattern(rotation))
    }

    /// The inverse of [`key`](Self::key).
    pub fn element(self, key: Expr<'_>) -> Expr<'_> {
        self.rotation().map_or(key, |rotation| flip_negative(key - key.pattern(rotation))).bitcast(self.input)
    }

    /// What is added to the key of a narrow float so that every NaN wins.
    fn rotation(self) -> Option<u64> {
        self.input.is_narrow_float().then(|| nans_towards(self.end, self.input))
    }
}

/// What to add to the [ordered bits](flip_negative) of a float to put all NaNs beyond the numbers at `end`. In the order
/// of the bits, negative NaNs lie below all numbers and positive ones above. The addition wraps one group around.
fn nans_towards(end: End, ty: Type) -> u64 {
    let nans_of_one_sign = ty.sign_bit() - 1 - ty.highest_magnitude();
    if end == End::Max { nans_of_one_sign.wrapping_neg() } else { nans_of_one_sign }
}

/// Turns the bits of a float into a signed integer of the same order, and back.
pub(super) fn flip_negative(bits: Expr<'_>) -> Expr<'_> {
    bits ^ ((bits >> (bits.ty().bits() - 1)) & bits.pattern(!bits.ty().sign_bit()))
}

/// The minimum or the maximum.
pub fn extreme(types: ReducerTypes, end: End) -> Reducer {
    let search = Search { input: types.input, end };
    search.monoid().reducer(search.pass(), |key| search.element(key).result(types.output))
}

/// The minimum or the maximum of floats that are not NaN. They are compared as keys among which every NaN loses. The
/// identity is the key of a NaN too, so the result is NaN exactly if there is no number.
pub fn extreme_skipping_nan(types: ReducerTypes, end: End) -> Reducer {
    let (op, losing_end) = if end == End::Max { (Binary::Max, End::Min) } else { (Binary::Min, End::Max) };
    let (keys, rotation) = (Monoid { op, ty: types.input.signed() }, nans_towards(losing_end, types.input));
    let pass = keys.over(types.input, |x| {
        let bits = x.bitcast(keys.ty);
        flip_negative(bits) + bits.pattern(rotation)
    });
    keys.reducer(pass, |key| flip_negative(key - key.pattern(rotation)).bitcast(types.input).result(types.output))
}

/// The largest magnitude. Without their sign, floats have the order of their bits, with NaN on top.
pub fn absmax(types: ReducerTypes) -> Reducer {
    let input = types.input;
    let max = Monoid { op: Binary::Max, ty: input.unsigned() };
    let pass = max.over(input, |x| if input.is_signed() { x.abs().bitcast(max.ty) } else { x.magnitude_bits() });
    let magnitude_type = if input.is_signed() { max.ty } else { input };
    max.reducer(pass, |bits| bits.bitcast(magnitude_type).result(types.output))
}

//! Truth and bitwise reducers.

use super::{Decided, Monoid, Reducer, ReducerTypes};
use crate::scalar::{Binary, Scalar, Type};

/// Whether any element is not zero.
pub fn any(types: ReducerTypes) -> Reducer {
    let or = Monoid { op: Binary::Or, ty: types.input.unsigned() };
    let pass = or.over(types.input, |x| x.bitcast(or.ty));
    let sign = if types.input.is_float() { types.input.sign_bit() } else { 0 };
    let decided = Some(Decided { mask: Scalar::from_bits(or.ty, Scalar::highest(or.ty).bits & !sign), if_zero: false });
    Reducer { decided, ..or.reducer(pass, |bits| bits.bitcast(types.input).cast(Type::Bool).result(types.output)) }
}

/// Whether no element is zero.
pub fn all(types: ReducerTypes) -> Reducer {
    let min = Monoid { op: Binary::Min, ty: types.input.unsigned() };
    let pass = min.over(types.input, |x| x.magnitude_bits());
    let decided = Some(Decided { mask: Scalar::highest(min.ty), if_zero: true });
    Reducer { decided, ..min.reducer(pass, |least| least.cast(Type::Bool).result(types.output)) }
}

/// The bitwise `And`, `Or` or `Xor` of integers or truth values.
pub fn bitwise(types: ReducerTypes, op: Binary) -> Reducer {
    let combine = Monoid { op, ty: types.input.unsigned() };
    let pass = combine.over(types.input, |x| x.cast(combine.ty));
    combine.reducer(pass, |bits| bits.bitcast(types.input).result(types.output))
}

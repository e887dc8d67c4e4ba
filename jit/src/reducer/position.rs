//! The index of the first extreme.
//!
//! The first pass finds a block's extreme at the speed of `max`, and the second its position. Along a row, only the
//! winning block needs the second.

use super::extreme::{End, Search, flip_negative};
use super::{BlockInfo, Monoid, Pass, Reducer, ReducerTypes, pairwise};
use crate::scalar::{Binary, Expr, Function, Scalar, Type};

/// The types of [`BlockInfo::FirstIndex`] and [`BlockInfo::IndexStep`].
const BLOCK_INFO: [Type; 2] = [Type::I64; 2];

/// The index of the first NaN, or else of the first element at `end`. The two zeros are equal.
pub fn arg_extreme(types: ReducerTypes, end: End) -> Reducer {
    let search = Search { input: types.input, end };
    let close =
        Function::new(&[&[search.monoid().ty], &BLOCK_INFO[..]].concat(), |_, v| describe(search.element(v[0]), end));
    let locate = locate(types.input, close.result_types());
    Reducer {
        passes: vec![Pass { close, ..search.pass() }, locate],
        block_info: vec![BlockInfo::FirstIndex, BlockInfo::IndexStep],
        identity: vec![Scalar::lowest(Type::I64), Scalar::highest(Type::I64)],
        merge: pairwise(&[Type::I64; 2], |a, b| {
            let later_wins = b[0].gt(a[0]) | (b[0].eq(a[0]) & b[1].lt(a[1]));
            vec![later_wins.select(b[0], a[0]), later_wins.select(b[1], a[1])]
        }),
        finish_parameters: Vec::new(),
        finish: Function::new(&[Type::I64; 2], |_, v| vec![v[1].cast(types.output)]),
        exact: true,
        idempotent: true,
        joins_commute: true,
        ranks_blocks: true,
        decided: None,
        in_one_pass: Some(track(types.input, end)),
    }
}

/// `element ->` a signed integer of its size, which is higher for an element that [`arg_extreme`] prefers.
pub fn rank(input: Type, end: End) -> Function {
    Function::new(&[input], |_, v| vec![describe(v[0], end)[0]])
}

/// What the second pass needs in order to find `extreme`: a rank, which is higher for a better extreme, and the bits to
/// look for. For floats a mask and a cap follow. They map both zeros, or all NaNs, to those bits, so that any of them matches.
fn describe<'g>(extreme: Expr<'g>, end: End) -> Vec<Expr<'g>> {
    let ty = extreme.ty();
    let better_is_higher = |order: Expr<'g>| if end == End::Max { order } else { !order };
    if !ty.is_float() {
        let target = if ty == Type::Bool { extreme.cast(Type::U8) } else { extreme };
        let order = if ty.is_signed() { target } else { target ^ target.pattern(ty.sign_bit()) };
        return vec![better_is_higher(order.bitcast(ty.signed())), target];
    }
    let bits = extreme.bitcast(ty.signed());
    let magnitude = extreme.magnitude_bits().bitcast(ty.signed());
    let (highest, first_nan) = (bits.pattern(!ty.sign_bit()), bits.pattern(ty.highest_magnitude() + 1));
    let is_nan = magnitude.gt(bits.pattern(ty.highest_magnitude()));
    let has_other_encodings = is_nan | magnitude.eq(bits.pattern(0));
    let mask = has_other_encodings.select(highest, bits.pattern(u64::MAX));
    let cap = has_other_encodings.select(first_nan, highest);
    let target = (bits & mask).min(cap);
    let rank = is_nan.select(highest, better_is_higher(flip_negative(target)));
    vec![rank, target, mask, cap]
}

/// The pass that finds the first position of what `context` describes.
fn locate(input: Type, context: Vec<Type>) -> Pass {
    let position = Type::integer(input.size().max(2), true);
    let first = Monoid { op: Binary::Min, ty: position };
    let step = Function::new(&[&[position], &context[..], &[position, input]].concat(), |_, v| {
        let &[found, _, target, ref normal @ .., here, x] = v else { unreachable!() };
        let x = match *normal {
            [mask, cap] => (x.bitcast(mask.ty()) & mask).min(cap),
            _ => x.cast(target.ty()),
        };
        vec![found.min(x.eq(target).select(here, found.constant(first.identity())))]
    });
    let close = Function::new(&[&[position], &context[..], &BLOCK_INFO].concat(), |_, v| {
        let &[found, rank, .., first_index, index_step] = v else { unreachable!() };
        vec![rank.cast(Type::I64), first_index + found.cast(Type::I64) * index_step]
    });
    Pass {
        identity: vec![first.identity()],
        context,
        position: Some(position),
        is_sampled: false,
        scale_words: Vec::new(),
        step,
        join: first.join(),
        close,
    }
}

/// The pass that keeps the best element so far, in at least 32 bits, and its position.
fn track(element: Type, end: End) -> Pass {
    fn holds_against<'g>(end: End, best: Expr<'g>, rival: Expr<'g>) -> Expr<'g> {
        let is_no_worse = if end == End::Max { rival.le(best) } else { best.le(rival) };
        if best.ty().is_float() { is_no_worse | best.ne(best) } else { is_no_worse }
    }

    let input = match element {
        _ if element.size() >= 4 => element,
        _ if element.is_float() => element.computed_in(),
        _ => Type::I32,
    };
    let position = input.signed();
    Pass {
        // If nothing beats this, all elements equal it, and the first is the one.
        identity: vec![Search { input, end }.monoid().identity(), Scalar::from_bits(position, 0)],
        context: Vec::new(),
        position: Some(position),
        is_sampled: false,
        scale_words: Vec::new(),
        step: Function::new(&[input, position, position, element], |_, v| {
            let &[best, found, here, x] = v else { unreachable!() };
            let x = x.cast(input);
            let holds = holds_against(end, best, x);
            vec![holds.select(best, x), holds.select(found, here)]
        }),
        join: pairwise(&[input, position], |a, b| {
            let [a_holds, b_holds] = [holds_against(end, a[0], b[0]), holds_against(end, b[0], a[0])];
            // On a tie either value will do: both zeros have one rank, and so have all NaNs.
            vec![a_holds.select(a[0], b[0]), a_holds.select(b_holds.select(a[1].min(b[1]), a[1]), b[1])]
        }),
        close: Function::new(&[&[input, position], &BLOCK_INFO[..]].concat(), |_, v| {
            let &[best, found, first_index, index_step] = v else { unreachable!() };
            vec![describe(best, end)[0].cast(Type::I64), first_index + found.cast(Type::I64) * index_step]
        }),
    }
}

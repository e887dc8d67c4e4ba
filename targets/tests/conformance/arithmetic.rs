//! Lane-wise operations on every type that has them, at every number of lanes.

use foldsmith_jit::scalar::{Binary, Compare, Shift, Type, Unary};

use crate::operation::{Operation, Shape, check_all};
use crate::subject::Subject;
use crate::values::{FLOATS, SIGNED, integer_types, number_types};

fn shapes(subject: Subject, types: impl IntoIterator<Item = Type>) -> impl Iterator<Item = Shape> {
    types.into_iter().flat_map(move |ty| subject.lane_counts(ty.size()).map(move |lanes| Shape::vector(ty, lanes)))
}

#[test]
fn unary() {
    check_all("unary", |subject, _| {
        let with_types: [(Unary, Vec<Type>); 4] = [
            (Unary::Neg, number_types().collect()),
            (Unary::Abs, SIGNED.into_iter().chain(FLOATS).collect()),
            (Unary::Not, integer_types().collect()),
            (Unary::Sqrt, FLOATS.into()),
        ];
        let operation = |op, shape| Operation::new(format!("{op:?}"), &[shape], shape, move |b, x| b.unary(op, x[0]));
        with_types
            .into_iter()
            .flat_map(|(op, types)| shapes(subject, types).map(move |shape| operation(op, shape)))
            .collect()
    });
}

fn check_binary(name: &str, ops: &[Binary], types: impl Iterator<Item = Type> + Clone) {
    check_all(name, |subject, _| {
        let operation = |op, shape| {
            Operation::new(format!("{op:?}"), &[shape; 2], shape, move |b, x| b.binary(op, x[0], x[1]))
                .bitwise(matches!(op, Binary::And | Binary::Or | Binary::Xor))
        };
        shapes(subject, types.clone()).flat_map(|shape| ops.iter().map(move |&op| operation(op, shape))).collect()
    });
}

#[test]
fn sums_and_products() {
    check_binary("sums", &[Binary::Add, Binary::Sub, Binary::Mul], number_types());
}

#[test]
fn extremes() {
    check_binary("extremes", &[Binary::Min, Binary::Max], number_types());
}

#[test]
fn binary_for_floats_only() {
    check_binary("floats", &[Binary::Div, Binary::Smaller, Binary::Larger], FLOATS.into_iter());
}

#[test]
fn bitwise() {
    check_binary("bitwise", &[Binary::And, Binary::Or, Binary::Xor], number_types());
}

#[test]
fn comparisons() {
    check_all("comparisons", |subject, _| {
        let operation = |op, shape: Shape| {
            let mask = Shape::mask(shape.ty, shape.lanes);
            Operation::new(format!("{op:?}"), &[shape; 2], mask, move |b, x| b.compare(op, x[0], x[1]))
        };
        let ops = [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le];
        shapes(subject, number_types()).flat_map(|shape| ops.map(|op| operation(op, shape))).collect()
    });
}

#[test]
fn shifts() {
    check_all("shifts", |subject, rng| {
        let mut operations = Vec::new();
        for shape in shapes(subject, integer_types()) {
            let bits = shape.ty.bits();
            for amount in [1, bits / 2, bits - 1, rng.u8(1..bits)] {
                operations.extend([Shift::Left, Shift::Right].map(|direction| {
                    let name = format!("{direction:?} by {amount}");
                    Operation::new(name, &[shape], shape, move |b, x| b.shift(direction, x[0], amount))
                }));
            }
        }
        operations
    });
}

/// Targets pick a form by which operands are in memory and which may be overwritten, so each shape comes many times.
#[test]
fn fused_multiply_add() {
    check_all("fma", |subject, _| {
        let operation = |shape| Operation::new("fma".into(), &[shape; 3], shape, |b, x| b.fma(x[0], x[1], x[2]));
        shapes(subject, FLOATS.repeat(6)).map(operation).collect()
    });
}

#[test]
fn conversions() {
    use Type::{F16, F32, F64, I32, I64, U64};
    check_all("conversions", |subject, _| {
        let integers = integer_types().flat_map(|from| integer_types().map(move |to| (from, to)));
        let floats = [(I32, F32), (I32, F64), (I64, F64), (U64, F64), (F16, F32), (F32, F16), (F32, F64), (F64, F32)];
        let at_every_width = |(from, to): (Type, Type)| {
            subject.lane_counts(from.size().max(to.size())).map(move |lanes| {
                let (operand, result) = (Shape::vector(from, lanes), Shape::vector(to, lanes));
                Operation::new(format!("to {to}"), &[operand], result, move |b, x| b.convert(x[0], to))
            })
        };
        integers.filter(|(from, to)| from.size() != to.size()).chain(floats).flat_map(at_every_width).collect()
    });
}

#[test]
fn lane_numbers() {
    check_all("lane numbers", |subject, _| {
        let operation = |shape: Shape| {
            Operation::new("plus lane numbers".into(), &[shape], shape, move |b, x| {
                let numbers = b.lane_numbers(shape.ty, shape.lanes);
                b.binary(Binary::Add, x[0], numbers)
            })
        };
        shapes(subject, integer_types()).map(operation).collect()
    });
}

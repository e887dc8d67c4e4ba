//! Making, combining, resizing and using masks.

use foldsmith_jit::scalar::{Binary, Compare, Type, Unary};
use foldsmith_jit::vector::{Condition, Int, MAX_VECTOR_BYTES, Op};

use crate::operation::{Operation, Shape, check_all};
use crate::pressure::{Pressure, store};
use crate::settings;
use crate::subject::{Subject, address, for_each_subject, pointer};
use crate::values::{FLOATS, SIGNED};

fn masks(subject: Subject) -> impl Iterator<Item = Shape> {
    SIGNED.into_iter().flat_map(move |ty| subject.lane_counts(ty.size()).map(move |lanes| Shape::mask(ty, lanes)))
}

#[test]
fn logic() {
    check_all("mask logic", |subject, _| {
        let mut operations = Vec::new();
        for mask in masks(subject) {
            operations.push(Operation::new("Not".into(), &[mask], mask, |b, x| b.unary(Unary::Not, x[0])));
            for op in [Binary::And, Binary::Or, Binary::Xor] {
                operations
                    .push(Operation::new(format!("{op:?}"), &[mask; 2], mask, move |b, x| b.binary(op, x[0], x[1])));
            }
        }
        for ty in scanned_types(subject) {
            let lanes = subject.capabilities.vector_bytes / ty.size();
            let (mask, vector) = (Shape::mask(ty, lanes), Shape::vector(ty, lanes));
            let operands = [mask, vector, vector];
            operations.push(Operation::new("Ordered".into(), &operands, mask, |b, x| b.ordered(x[0], x[1], x[2])));
        }
        operations
    });
}

#[test]
fn resizing_and_selecting() {
    check_all("select", |subject, _| {
        let mut operations = Vec::new();
        for mask in masks(subject) {
            let fitting = SIGNED
                .into_iter()
                .chain(FLOATS)
                .filter(|ty| ty.size() * mask.lanes <= subject.capabilities.vector_bytes);
            for ty in fitting {
                let (vector, resized) = (Shape::vector(ty, mask.lanes), Shape::mask(ty, mask.lanes));
                let select =
                    Operation::new("select".into(), &[mask, vector, vector], vector, |b, x| b.select(x[0], x[1], x[2]));
                let resize =
                    Operation::new(format!("resize for {ty}"), &[mask], resized, move |b, x| b.resize_mask(x[0], ty));
                operations.extend([select.bitwise(true), resize.bitwise(true)]);
            }
        }
        operations
    });
}

#[test]
fn first_lanes() {
    for_each_subject("first lanes", |subject, rng| {
        let counts = masks(subject).flat_map(|mask| (0..=mask.lanes).map(move |count| (mask, count)));
        for case in settings::sample(rng, counts.flat_map(|case| [(case, true), (case, false)])) {
            let ((Shape { ty, lanes, .. }, count), is_known) = case;
            let kernel = subject.compile(case, Pressure::random(subject, rng), |b| {
                let count: Int = if is_known { count.into() } else { b.argument(1) };
                let (at, mask) = (address(b, 0, 0), b.first_lanes(count, ty, lanes));
                store(b, at, mask);
            });
            let mut found = [0x5au8; MAX_VECTOR_BYTES];
            // SAFETY: the kernel stores one vector.
            unsafe { kernel.run(&[pointer(&mut found), count as i64]) };
            let expected = [vec![0xff; count * ty.size()], vec![0; (lanes - count) * ty.size()]].concat();
            assert_eq!(found[..expected.len()], expected);
        }
    });
}

#[test]
fn any_lane() {
    for_each_subject("any lane", |subject, rng| {
        for ty in scanned_types(subject).map(Type::signed) {
            let lanes = subject.capabilities.vector_bytes / ty.size();
            let kernel = subject.compile(ty, Pressure::random(subject, rng), |b| {
                let wanted = b.argument(1);
                let (numbers, wanted) = (b.lane_numbers(ty, lanes), b.splat(wanted, ty, lanes));
                let mask = b.compare(Compare::Eq, numbers, wanted);
                let (at, is_any_set) = (address(b, 0, 0), b.any_lane(mask));
                b.when(is_any_set, Condition::Ne, 0, |b| store(b, at, mask));
            });
            for wanted in 0..=lanes {
                let mut found = [0u8; MAX_VECTOR_BYTES];
                // SAFETY: the kernel stores at most one vector.
                unsafe { kernel.run(&[pointer(&mut found), wanted as i64]) };
                assert_eq!(found.contains(&0xff), wanted < lanes, "lane {wanted} of {ty}");
            }
        }
    });
}

/// The types for which a target has `Ordered` and `AnyLane`.
fn scanned_types(subject: Subject) -> impl Iterator<Item = Type> {
    [Type::F32, Type::F64].into_iter().filter(move |&ty| (subject.capabilities.native)(Op::Ordered, ty))
}

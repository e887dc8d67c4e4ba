//! The shuffles that loop builders use, and random ones of the kinds that targets have special instructions for.

use fastrand::Rng;
use foldsmith_jit::scalar::Type;

use crate::operation::{Operation, Shape, check_all};
use crate::subject::Subject;
use crate::values::UNSIGNED;

type Origin = Option<(u8, usize)>;

fn vectors(subject: Subject) -> impl Iterator<Item = Shape> {
    UNSIGNED.into_iter().flat_map(move |ty| subject.lane_counts(ty.size()).map(move |lanes| Shape::vector(ty, lanes)))
}

fn shuffle(operand: Shape, origins: Vec<Origin>) -> Operation {
    let (name, lanes) = (format!("shuffle {origins:?}"), origins.len());
    let unspecified_lanes = (0..lanes).filter(|&lane| origins[lane].is_none()).collect();
    let operation = Operation::new(name, &[operand; 2], Shape::vector(operand.ty, lanes), move |b, x| {
        b.shuffle(x[0], x[1], lanes, |lane| origins[lane])
    });
    Operation { unspecified_lanes, ..operation.bitwise(true) }
}

fn powers_of_two_below(limit: usize) -> impl Iterator<Item = usize> {
    (0..limit.ilog2()).map(|power| 1 << power)
}

#[test]
fn concatenations_slices_and_transposes() {
    check_all("structured shuffles", |subject, _| {
        let mut operations = Vec::new();
        for whole in vectors(subject).filter(|shape| shape.lanes > 1) {
            let half = Shape::vector(whole.ty, whole.lanes / 2);
            operations.push(Operation::new("concat".into(), &[half; 2], whole, |b, x| b.concat(x[0], x[1])));
            for lanes in powers_of_two_below(whole.lanes) {
                let part = Shape::vector(whole.ty, lanes);
                operations.extend((0..whole.lanes).step_by(lanes).map(|first| {
                    Operation::new(format!("slice from {first}"), &[whole], part, move |b, x| {
                        b.slice(x[0], first, lanes)
                    })
                }));
                operations.extend([0, 1].map(|side| {
                    let name = format!("result {side} of transposing groups of {lanes}");
                    Operation::new(name, &[whole; 2], whole, move |b, x| b.transpose(x[0], x[1], lanes)[side])
                }));
            }
        }
        operations.into_iter().map(|operation| operation.bitwise(true)).collect()
    });
}

/// Each pattern works within sections of 16 bytes, as on x86, and on the whole vector, as on Arm.
#[test]
fn interleavings_reversals_and_rotations() {
    check_all("regular shuffles", |subject, rng| {
        let mut operations = Vec::new();
        for shape in vectors(subject).filter(|shape| shape.lanes > 1) {
            let per_section = 16 / shape.ty.size();
            for n in [shape.lanes].into_iter().chain((per_section < shape.lanes).then_some(per_section)) {
                let by = rng.usize(1..n);
                // Positions count through the first operand's section, and on through the second's.
                let patterns: [&dyn Fn(usize) -> usize; 7] = [
                    &|lane| lane / 2 + lane % 2 * n,
                    &|lane| lane / 2 + lane % 2 * n + n / 2,
                    &|lane| 2 * lane,
                    &|lane| 2 * lane + 1,
                    &|lane| n - 1 - lane,
                    &|lane| lane + by,
                    &|_| by,
                ];
                for (pattern, swap) in patterns.into_iter().flat_map(|pattern| [(pattern, 0), (pattern, 1)]) {
                    let origin = |lane: usize| {
                        Some(((pattern(lane % n) / n) as u8 ^ swap, lane / n * n + pattern(lane % n) % n))
                    };
                    operations.push(shuffle(shape, (0..shape.lanes).map(origin).collect()));
                }
            }
        }
        operations
    });
}

/// Moves pieces of some size, within sections of some size, perhaps alike in each and perhaps with holes.
fn random_shuffle(subject: Subject, rng: &mut Rng) -> Operation {
    let widest = subject.capabilities.vector_bytes;
    let mut bytes = || if rng.bool() { widest } else { 1 << rng.u32(..=widest.ilog2()) };
    let (from, to) = (bytes(), bytes());
    let piece = 1 << rng.u32(..=from.min(to).ilog2());
    let section = rng.choice([piece, 16, from, from]).unwrap().clamp(piece, from);
    let (sources, holes) =
        (rng.choice([0..=0, 1..=1, 0..=1, 0..=1]).unwrap(), rng.choice([0.0, 0.0, 0.2, 0.7]).unwrap());
    let period = if rng.bool() { section } else { to };
    let pick = |_| (rng.u8(sources.clone()), rng.usize(..section / piece) * piece);
    let picks: Vec<_> = (0..period / piece).map(pick).collect();
    let origin = |byte: usize| {
        let (source, start) = picks[byte % period / piece];
        (rng.f64() >= holes).then_some((source, byte % from / section * section + start + byte % piece))
    };
    shuffle(Shape::vector(Type::U8, from), (0..to).map(origin).collect())
}

#[test]
fn random_patterns() {
    check_all("random shuffles", |subject, rng| {
        (0..if subject.has_registers() { 1000 } else { 50 }).map(|_| random_shuffle(subject, rng)).collect()
    });
}

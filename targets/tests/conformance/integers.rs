//! Integer registers, with values at the edges of what fits an immediate.

use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Int, IntOp, MAX_VECTOR_BYTES};

use crate::pressure::Pressure;
use crate::subject::{address, edge_integers, for_each_subject, pointer, store_int};
use crate::{settings, values};

#[derive(Clone, Copy, Debug)]
enum Operands {
    Registers,
    SameRegister,
    ImmediateFirst(i64),
    ImmediateSecond(i64),
}

#[test]
fn arithmetic() {
    let edges = edge_integers();
    let immediates = edges.iter().flat_map(|&edge| [Operands::ImmediateFirst(edge), Operands::ImmediateSecond(edge)]);
    let forms = immediates.chain([Operands::Registers, Operands::SameRegister].repeat(16));
    let ops = [IntOp::Add, IntOp::Sub, IntOp::Mul, IntOp::And, IntOp::Min];
    let shifts = (0..64).flat_map(|by| {
        [IntOp::ShiftLeft, IntOp::ShiftRight, IntOp::ShiftRightUnsigned].map(|op| (op, Operands::ImmediateSecond(by)))
    });
    let grid = forms.flat_map(|operands| ops.map(|op| (op, operands))).chain(shifts);

    for_each_subject("integer arithmetic", |subject, rng| {
        for (op, operands) in settings::sample(rng, grid.clone()) {
            // The result can only take the register of an operand that is not kept.
            let kept = [rng.bool(), rng.bool()];
            let kernel = subject.compile((op, operands, kept), Pressure::random(subject, rng), |b| {
                let (at, x, y) = (address(b, 0, 0), b.argument(1), b.argument(2));
                let result = match operands {
                    Operands::Registers => b.int(op, x, y),
                    Operands::SameRegister => b.int(op, x, x),
                    Operands::ImmediateFirst(known) => b.int(op, Int::Known(known), y),
                    Operands::ImmediateSecond(known) => b.int(op, x, Int::Known(known)),
                };
                store_int(b, at, 0, result);
                (0..2).filter(|&side| kept[side]).for_each(|side| store_int(b, at, 1 + side, [x, y][side]));
            });
            for &edge in &edges {
                let other = *rng.choice(&edges).unwrap();
                let (x, y) = match operands {
                    Operands::Registers => (edge, other),
                    Operands::SameRegister => (edge, edge),
                    Operands::ImmediateFirst(known) => (known, edge),
                    Operands::ImmediateSecond(known) => (edge, known),
                };
                let mut found = [0x5a5a, x, y];
                // SAFETY: the kernel stores up to three integers.
                unsafe { kernel.run(&[pointer(&mut found), x, y]) };
                assert_eq!(found, [op.evaluate(x, y), x, y]);
            }
        }
    });
}

#[test]
fn indexed_loads() {
    for_each_subject("indexed loads", |subject, rng| {
        let shapes = values::number_types().flat_map(|ty| subject.lane_counts(ty.size()).map(move |lanes| (ty, lanes)));
        let grid = shapes.flat_map(|shape| [Type::U16, Type::U32, Type::U64].map(|index| (shape, index)));
        for ((ty, lanes), index) in settings::sample(rng, grid.collect::<Vec<_>>()) {
            let (words, offset) = (rng.usize(1..=3), *rng.choice(&[0, 1, -8, 1 << 20]).unwrap());
            let kernel = subject.compile((ty, lanes, index, words), Pressure::random(subject, rng), |b| {
                let (to, base, indices) = (address(b, 0, 0), b.argument(1), b.argument(2));
                let (base, indices) = (b.in_register(base), b.in_register(indices));
                let indices = b.offset(indices, Int::Known(offset));
                for (word, vector) in b.load_indexed(base, indices, index, ty, words, lanes).into_iter().enumerate() {
                    let at = b.offset(to, word * MAX_VECTOR_BYTES);
                    b.store_whole(at, vector);
                }
            });
            // With the top bit of 16 or 32 set, which must not be taken for a sign.
            let (first, size) = (1i64 << (index.bits().min(40) - 1), ty.size());
            let mut source: Vec<u8> = (0..100 * words * size).map(|_| rng.u8(..)).collect();
            let picks: Vec<usize> = (0..lanes).map(|_| rng.usize(..100)).collect();
            let mut indices: Vec<u8> =
                picks.iter().flat_map(|&pick| (first + pick as i64).to_le_bytes()[..index.size()].to_vec()).collect();
            let (mut found, base) =
                ([[0u8; MAX_VECTOR_BYTES]; 3], pointer(&mut source) - first * (words * size) as i64);
            // SAFETY: each index leads into the source, and the kernel stores up to three vectors.
            unsafe { kernel.run(&[pointer(&mut found), base, pointer(&mut indices) - offset]) };
            for (word, found) in found[..words].iter().enumerate() {
                let expected = picks.iter().flat_map(|pick| &source[(pick * words + word) * size..][..size]);
                assert!(expected.eq(&found[..lanes * size]), "word {word}");
            }
        }
    });
}

#[test]
fn immediates_reach_every_lane() {
    for_each_subject("splats", |subject, rng| {
        let shapes = values::number_types().flat_map(|ty| subject.lane_counts(ty.size()).map(move |lanes| (ty, lanes)));
        let shapes: Vec<_> = shapes.collect();
        let grid = edge_integers().into_iter().flat_map(|value| [(value, false), (value, true)].repeat(4));
        for (&(ty, lanes), (value, in_register)) in shapes.iter().cycle().zip(settings::sample(rng, grid)) {
            let kernel = subject.compile((ty, lanes, value), Pressure::random(subject, rng), |b| {
                let int = if in_register { b.in_register(Int::Known(value)).into() } else { Int::Known(value) };
                let (at, vector) = (address(b, 0, 0), b.splat(int, ty, lanes));
                b.store_whole(at, vector);
            });
            let mut found = [0x5a; MAX_VECTOR_BYTES];
            // SAFETY: the kernel stores one vector.
            unsafe { kernel.run(&[pointer(&mut found)]) };
            assert_eq!(values::read(ty, &found[..lanes * ty.size()]), vec![value as u64 & ty.all_ones(); lanes]);
        }
    });
}

//! Reductions by key, weights and fills, against the reference's dense reduction of each row's entries.

use fastrand::Rng;
use foldsmith::{DType, ErrorKind, Expr, Input, Op, Output, SegmentReduce, Segments, Target};

use crate::rows::{INDEX_TYPES, Rows};
use crate::support::compare::same_bits;
use crate::support::data::{Data, pick};
use crate::support::guarded::{Edge, Guarded};
use crate::support::reference::{self, Problem, Value, load, row_major};
use crate::support::refusals::refused;
use crate::support::settings::{rng, scaled, targets, with_context};

const FILL: i32 = -3;

/// For each row, the place of each entry's value and of its weight.
type Entries = Vec<Vec<[usize; 2]>>;

fn by_key(rng: &mut Rng, count: usize) -> (Segments, Entries, [usize; 2]) {
    let (rows, skew, dtype) = (pick(rng, &[1, 7, 600]), pick(rng, &[1, 6]), pick(rng, &INDEX_TYPES));
    let index: Vec<usize> = (0..count).map(|_| (rng.f64().powi(skew) * rows as f64) as usize).collect();
    let bytes: Vec<u8> = index.iter().flat_map(|row| row.to_le_bytes()[..dtype.size()].to_vec()).collect();
    let entries =
        (0..rows).map(|row| (0..count).filter(|&entry| index[entry] == row).map(|entry| [entry; 2]).collect());
    (Segments::grouping(Input::from_bytes(dtype, &bytes), rows).unwrap(), entries.collect(), [count; 2])
}

fn by_offsets(rng: &mut Rng, count: usize) -> (Segments, Entries, [usize; 2]) {
    let rows = Rows::random(rng, count, 0);
    let rows = if rng.bool() { rows.gathering(rng, 50) } else { rows };
    let entries = rows.ranges().map(|row| row.map(|entry| [rows.source(entry), entry]).collect());
    (rows.analyse(), entries.collect(), [rows.sources(), rows.entries()])
}

fn check(rng: &mut Rng, target: Target) {
    let (features, op) =
        (pick(rng, &[1usize, 1, 3, 40, 300]), pick(rng, &[Op::Sum, Op::Sum, Op::Mean, Op::Var, Op::ArgMax]));
    let (dtype, weight) =
        (pick(rng, &[DType::F32, DType::BF16]), pick(rng, &[None, Some(DType::F32), Some(DType::F16)]));
    let (count, draw) = (rng.usize(..6000 / features.isqrt()), if rng.u8(..3) == 0 { by_offsets } else { by_key });
    let (segments, rows, [sources, entries]) = draw(rng, count);
    let values = Data::Ordinary.generate(rng, dtype, sources * features, count);
    let weights = weight.map(|dtype| (dtype, Data::Factors.generate(rng, dtype, entries, count)));
    let number = |dtype, bytes: &[u8], at: usize| Value::from_bits(dtype, load(dtype, bytes, at)).to_f64() as f32;

    let result = if op == Op::ArgMax { DType::I64 } else { dtype };
    let of_row = |row: &Vec<[usize; 2]>| {
        if row.is_empty() {
            let fill = if result.is_float() { Value::Float(FILL.into()) } else { Value::Integer(FILL.into()) };
            return vec![fill.to_bits(result); features];
        }
        let element = |[source, entry]: [usize; 2], feature: usize| {
            let weight = weights.as_ref().map_or(1.0, |(dtype, bytes)| number(*dtype, bytes, entry));
            (number(dtype, &values, source * features + feature) * weight).to_le_bytes()
        };
        let dense: Vec<u8> =
            row.iter().flat_map(|&entry| (0..features).flat_map(move |at| element(entry, at))).collect();
        let input = row_major(&[row.len(), features]);
        let problem =
            Problem { op, dtype: DType::F32, named_result: Some(result), input, axes: vec![0], correction: 0.0 };
        reference::reduce(&problem, &dense).remove(0)
    };
    let expected: Vec<u64> = rows.iter().flat_map(of_row).collect();

    let described =
        SegmentReduce::new(op, dtype).features(features).fill(FILL).threads(pick(rng, &[1, 3])).target(target);
    let described = weight.into_iter().fold(described, SegmentReduce::weights);
    with_context(&(&described, &segments), || {
        let (kernel, mut results) = (described.compile().unwrap(), vec![0xa5; expected.len() * result.size()]);
        let mut guarded = Guarded::new(weights.as_ref().map_or(0, |(_, bytes)| bytes.len()));
        let mut call = kernel.call(&segments).input(Input::from_bytes(dtype, &values));
        if let Some((dtype, bytes)) = &weights {
            let placed = guarded.at(Edge::End, bytes.len());
            placed.copy_from_slice(bytes);
            call = call.input(Input::from_bytes(*dtype, placed));
        }
        call.output(Output::from_bytes(result, &mut results)).run().unwrap();
        let wrong = (0..expected.len()).find(|&at| !same_bits(result, load(result, &results, at), expected[at]));
        assert_eq!(wrong, None, "the first wrong result");
    });
}

#[test]
fn each_row_has_the_bits_of_its_weighted_entries_or_the_fill() {
    let mut rng = rng("scatter");
    for _ in 0..scaled(60) {
        let seed = rng.u64(..);
        targets().into_iter().for_each(|target| check(&mut Rng::with_seed(seed), target));
    }
}

#[test]
fn a_map_takes_several_inputs_of_their_own_types() {
    let [value, weight, is_kept] = [0, 1, 2].map(Expr::input);
    let results = [is_kept.select(&value, 0).dot(&weight) / weight.reduce(Op::Sum), is_kept.reduce(Op::Sum)];
    let described =
        SegmentReduce::fused(DType::F64, results).weights(DType::I16).weights(DType::Bool).features(2).fill(9);
    let groups = Segments::grouping(&[2, 0, 2, 2], 3).unwrap();
    for target in targets() {
        let (kernel, mut means, mut counts) =
            (described.clone().target(target).compile().unwrap(), [0f64; 6], [0i64; 6]);
        let call = kernel.call(&groups).input(&[1., 10., 2., 20., 3., 30., 4., 40.]).input(&[1i16, 5, 1, 2]);
        call.input(&[true, true, false, true]).output(&mut means).output(&mut counts).run().unwrap();
        assert_eq!((means, counts), ([2., 20., 9., 9., 2.25, 22.5], [1, 1, 9, 9, 2, 2]), "{target}");
    }
}

#[test]
fn mistakes_are_named_and_leave_the_outputs_alone() {
    refused(Segments::grouping(&[0, 3, -1], 3), ErrorKind::Shape, "entry 1 has the index 3, which is not in 0..3");
    refused(Segments::grouping(&[0, -1], 3), ErrorKind::Shape, "entry 1 has the index -1");
    refused(Segments::grouping(&[0.5f32], 3), ErrorKind::Type, "the index must be i32");
    refused(Segments::grouping(&[0], 1 << 31), ErrorKind::Shape, "the limit");
    let argmax = SegmentReduce::new(Op::ArgMax, DType::F64);
    refused(argmax.clone().fill(0.5).compile(), ErrorKind::Type, "the fill is 0.5");
    refused(argmax.clone().weights(DType::F64).weights(DType::U8).compile(), ErrorKind::Argument, "take 20 bytes");

    let (groups, mut places) = (Segments::grouping(&[0, 2], 3).unwrap(), [7i64; 3]);
    refused(argmax.compile().unwrap().run(&groups, &[1., 2.], &mut places), ErrorKind::Shape, "row 1 is empty");
    let weighted = argmax.weights(DType::F32).fill(-1).compile().unwrap();
    let call = weighted.call(&groups).input(&[1., 2.]).input(&[1f32]).output(&mut places);
    refused(call.run(), ErrorKind::Buffer, "weights");
    assert_eq!(places, [7; 3]);
}

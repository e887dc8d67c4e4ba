//! Offsets and indices in device memory, which no host call has, in the interpreter. It refuses any stray access.

use foldsmith_gpu::interpret;

use super::*;
use crate::{Input, Op, Output, SegmentKernel, SegmentReduce, Spmv};

const SUBGROUP_SIZES: [usize; 4] = [1, 4, 32, 64];
const SOURCES: usize = 50;

/// The first output's bytes and, if the rows are not analysed, the status word.
fn interpreted(kernel: &SegmentKernel, rows: &DeviceSegments, inputs: &[&[u8]], size: usize) -> (Vec<u8>, Option<u32>) {
    let ((definition, code), reports) =
        (kernel.parts(), matches!(rows.rows, RowSource::Offsets { .. } | RowSource::Index(_)));
    let outputs = wanted_buffers(definition, rows, reports).unwrap().into_iter().skip(inputs.len());
    let mut memories: Vec<Staged> = inputs.iter().map(|bytes| Staged::Input(bytes)).collect();
    memories.extend(outputs.map(|(_, dtype, len)| Staged::Output(len * dtype.size())));
    let given = [inputs.len(), memories.len() - inputs.len()];
    let (_, launches) = code.unwrap().checked_launches(definition, rows, given, &places(&memories), &[]).unwrap();
    memories.push(Staged::Scratch(scratch_bytes(definition, rows)[1]));
    let mut results = interpret::run(&launches, &memories, interpret::Imitated::Subgroups(size)).unwrap();
    let status = results.pop_if(|_| reports).map(|bytes| u32::from_le_bytes(bytes.try_into().unwrap()));
    (results.remove(0), status)
}

/// The rows with the device's own analysis, and its table.
fn analysed_there(rows: &DeviceSegments, offsets: &[u8], size: usize) -> Result<(DeviceSegments, Vec<u8>), Error> {
    let [table, summary] = rows.analysis_bytes()?.map(Staged::Output);
    let memories = [Staged::Input(offsets), table, summary];
    let (_, launches) = rows.analysis_launches([1, 2], &places(&memories), Target::GpuInterpreter)?;
    let memories = [&memories[..], &[Staged::Scratch(rows.sorting_bytes())]].concat();
    let mut results = interpret::run(&launches, &memories, interpret::Imitated::Subgroups(size)).unwrap();
    Ok((rows.clone().with_analysis(&results[1])?, results.remove(0)))
}

fn places(memories: &[Staged]) -> Vec<(u64, Region)> {
    (0..).zip(memories.iter().map(|staged| Region { dtype: DType::U8, address: 0, bytes: staged.bytes() })).collect()
}

fn offsets_of(lengths: &[i64], base: i64) -> Vec<i64> {
    (0..=lengths.len()).map(|row| base + lengths[..row].iter().sum::<i64>()).collect()
}

fn random_values(len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..len).map(|_| rng.f32() - 0.3).collect()
}

#[test]
fn slices_and_the_devices_own_analysis_have_the_hosts_bits() {
    let few = [3, 9, 1, 513, 40, 3600, 2, 1024, 255, 1537];
    let many: Vec<i64> = (0..300).map(|row| 1 + row % 11).chain([700]).collect();
    let cases = [(Op::Sum, 1, &few[..]), (Op::Var, 1, &many), (Op::ArgMax, 3, &few[..6]), (Op::Sum, 35, &few[..4])];
    for ((op, features, lengths), size) in cases.into_iter().flat_map(|case| SUBGROUP_SIZES.map(|size| (case, size))) {
        let (offsets, described) = (offsets_of(lengths, 1), SegmentReduce::new(op, DType::F32).features(features));
        let (segments, on_cpu) = (Segments::with_base(&offsets, 1).unwrap(), described.compile().unwrap());
        let (values, dtype) = (random_values(segments.entries() * features), on_cpu.output_dtype(0));
        let mut expected = vec![0; lengths.len() * features * dtype.size()];
        on_cpu.run(&segments, &values, Output::from_bytes(dtype, &mut expected)).unwrap();

        let kernel = described.target(Target::GpuInterpreter).compile().unwrap();
        let rows = DeviceSegments::unanalysed(DType::I64, lengths.len(), segments.entries()).base(1);
        let actual = interpreted(&kernel, &rows, &[Input::from(&offsets).bytes(), Input::from(&values).bytes()], size);
        assert!(actual == (expected, Some(u32::MAX)), "{op} of {features} features, in subgroups of {size}");
        let (rows, table) = analysed_there(&rows, Input::from(&offsets).bytes(), size).unwrap();
        assert!(
            interpreted(&kernel, &rows, &[&table, Input::from(&values).bytes()], size).0 == actual.0,
            "{op}, {size}"
        );
    }
}

#[test]
fn the_devices_analysis_covers_any_rows() {
    let (mut rng, sum) = (fastrand::Rng::with_seed(2), SegmentReduce::new(Op::Sum, DType::F32));
    let mut cases: Vec<Vec<i64>> =
        vec![vec![], vec![0; 511], vec![4; 1022], [513, 0].repeat(30), vec![5, 2048 * 513, 2048, 2049]];
    for longest in [1, 5, 9, 40, 512, 600, 5000] {
        cases.push((0..(20_000 / longest).min(1200)).map(|_| rng.i64(0..=longest)).collect());
    }
    for lengths in cases {
        let offsets = offsets_of(&lengths, rng.i64(0..3000));
        let (segments, mut expected) = (Segments::new(&offsets).unwrap(), vec![0f32; lengths.len()]);
        let values = random_values(segments.entries() + 9);
        sum.compile().unwrap().run(&segments, &values, &mut expected).unwrap();
        let rows = DeviceSegments::unanalysed(DType::I64, lengths.len(), values.len());
        let (rows, table) = analysed_there(&rows, Input::from(&offsets).bytes(), 32).unwrap();
        let kernel = sum.clone().target(Target::GpuInterpreter).compile().unwrap();
        let (actual, _) = interpreted(&kernel, &rows, &[&table, Input::from(&values).bytes()], 32);
        assert!(actual == Input::from(&expected).bytes(), "{lengths:?}");
    }
}

#[test]
fn the_devices_analysis_names_a_bad_row_whatever_the_others_hold() {
    let (mut rng, rows) = (fastrand::Rng::with_seed(3), DeviceSegments::unanalysed(DType::I32, 3000, 9000));
    let wild: Vec<i32> = (0..=3000)
        .map(|row| {
            if row <= 700 {
                row
            } else if row == 701 {
                5
            } else {
                rng.i32(-9..20_000)
            }
        })
        .collect();
    // Each chunk of rows is sound by itself, or all but one row of it.
    let repeating: Vec<i32> = (0..=3000).map(|row| row % 1022 / 100 * 900).collect();
    for (offsets, row) in [(wild, 700), (repeating, 1021)] {
        let message = analysed_there(&rows, Input::from(&offsets).bytes(), 32).unwrap_err().to_string();
        assert!(message.starts_with(&format!("row {row} ends before")), "{message}");
    }
    let rows = DeviceSegments::unanalysed(DType::I32, 3, 9);
    let (rows, _) = analysed_there(&rows, Input::from(&[0, 2, 9, 9]).bytes(), 32).unwrap();
    let kernel = SegmentReduce::new(Op::ArgMax, DType::F32).target(Target::GpuInterpreter).compile().unwrap();
    let (definition, code) = kernel.parts();
    let refusal = code.unwrap().checked_launches(definition, &rows, [2, 1], &[], &[]).err().unwrap();
    assert!(refusal.to_string().contains("row 2 is empty"), "{refusal}");
}

#[test]
fn a_product_with_the_callers_indices() {
    let (offsets, spmv) = (offsets_of(&[4, 0, 30, 600, 7], 0), Spmv::new(DType::F32).complex(true));
    let columns: Vec<i32> = (0..641).map(|entry| entry * 7 % SOURCES as i32).collect();
    let (segments, values, x, mut y) =
        (Segments::new(&offsets).unwrap(), random_values(2 * 641), random_values(2 * SOURCES), [0f32; 10]);
    let pattern = segments.clone().gathering(&columns, SOURCES).unwrap();
    spmv.compile().unwrap().call(&pattern).input(&values).input(&x).output(&mut y).run().unwrap();

    let kernel = spmv.target(Target::GpuInterpreter).compile().unwrap();
    let rest = [Input::from(&columns), (&values).into(), (&x).into()].map(Input::bytes);
    let analysed = (DeviceSegments::analysed(&segments), segments.tables());
    for (rows, first) in
        [analysed, (DeviceSegments::unanalysed(DType::I64, 5, 641), vec![Input::from(&offsets).bytes()])]
    {
        let (rows, inputs) = (rows.gathering(DType::I32, SOURCES), [&first[..], &rest].concat());
        assert_eq!(interpreted(&kernel, &rows, &inputs, 32).0, Input::from(&y).bytes());
        // Every index is then too low or too high, but for a few.
        interpreted(&kernel, &rows.base(1).gathering(DType::I32, 2), &inputs, 32);
    }
}

#[test]
fn the_first_bad_row_is_reported_and_no_access_strays() {
    let good: Vec<i32> = (0..=200).map(|row| 3 * row).collect();
    let (columns, values) = (vec![1u64; 600], random_values(SOURCES));
    let changed = |at: usize, offset: i32| [&good[..at], &[offset], &good[at + 1..]].concat();
    let bad_columns: Vec<u64> = (0..600)
        .map(|entry| [1, 1 << 32, SOURCES as u64][usize::from(entry == 500) + 2 * usize::from(entry == 431)])
        .collect();
    for (op, offsets, columns, row) in [
        (Op::Sum, changed(0, -1), &columns, 0),
        (Op::Sum, changed(150, 10), &columns, 149),
        (Op::Sum, changed(70, i32::MIN), &columns, 69),
        (Op::Sum, changed(200, 601), &columns, 199),
        (Op::Sum, changed(100, 599), &columns, 100),
        (Op::Sum, good.clone(), &bad_columns, 143),
        (Op::Sum, changed(9, 24), &columns, u32::MAX),
        (Op::ArgMin, changed(9, 24), &columns, 8),
    ] {
        let kernel = SegmentReduce::new(op, DType::F32).target(Target::GpuInterpreter).compile().unwrap();
        let rows = DeviceSegments::unanalysed(DType::I32, 200, 600).gathering(DType::U64, SOURCES);
        let inputs = [Input::from(&offsets), columns.into(), (&values).into()].map(Input::bytes);
        SUBGROUP_SIZES.iter().for_each(|&size| assert_eq!(interpreted(&kernel, &rows, &inputs, size).1, Some(row)));
    }
}

#[test]
fn a_grouping_on_the_device_has_the_hosts_bits() {
    let mut rng = fastrand::Rng::with_seed(4);
    // The last has two levels of merges, and a row of several blocks.
    for (entries, rows, features, size) in [(0, 3, 1, 32), (700, 1200, 3, 1), (4100, 9, 2, 64), (17_000, 40, 1, 32)] {
        let index: Vec<i64> = (0..entries).map(|_| (rng.f64().powi(3) * rows as f64) as i64).collect();
        let (values, weights, mut expected) =
            (random_values(entries * features), random_values(entries), vec![0f32; rows * features]);
        let described = SegmentReduce::new(Op::Mean, DType::F32).weights(DType::F32).features(features).fill(7);
        let (groups, on_cpu) = (Segments::grouping(&index, rows).unwrap(), described.compile().unwrap());
        on_cpu.call(&groups).input(&values).input(&weights).output(&mut expected).run().unwrap();

        let kernel = described.target(Target::GpuInterpreter).compile().unwrap();
        let [index, values, weights, expected] =
            [Input::from(&index), (&values).into(), (&weights).into(), (&expected).into()].map(Input::bytes);
        let groups = DeviceSegments::grouping(DType::I64, rows, entries);
        assert!(
            interpreted(&kernel, &groups, &[index, values, weights], size) == (expected.to_vec(), Some(u32::MAX)),
            "{entries}"
        );
        if entries < 5000 {
            let (kept, table) = analysed_there(&groups, index, size).unwrap();
            assert!(interpreted(&kernel, &kept, &[&table, values, weights], size).0 == expected, "{entries}");
        }
    }
}

#[test]
fn a_grouping_leaves_out_bad_indices_and_reports_the_first() {
    let (index, values) = ([3i64, 1, 1 << 32 | 1, 0, 3, 4], [1f32, 2., 4., 8., 16., 32.]);
    let [index, values] = [Input::from(&index), (&values).into()].map(Input::bytes);
    let groups = DeviceSegments::grouping(DType::I64, 3, 6).base(1);
    let compile = |op| SegmentReduce::new(op, DType::F32).target(Target::GpuInterpreter).compile().unwrap();
    let expected = Input::from(&[2f32, 0., 17.]).bytes().to_vec();
    assert_eq!(interpreted(&compile(Op::Sum), &groups, &[index, values], 32), (expected, Some(2)));
    assert_eq!(analysed_there(&groups, index, 32).unwrap_err().to_string(), "entry 2 has an index that is not in 1..4");
    let argmax = compile(Op::ArgMax);
    let (definition, code) = argmax.parts();
    let refusal = code.unwrap().checked_launches(definition, &groups, [2, 1], &[], &[]).err().unwrap();
    assert!(refusal.to_string().contains("need a fill"), "{refusal}");
}

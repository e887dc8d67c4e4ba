//! One exported call of each kind of kernel, for the suites that compile them or run them without foldsmith.
//!
//! The data are small whole numbers, so plain loops give the exact results in any order.

use bytemuck::{Pod, cast_slice};
use foldsmith::{
    Accumulate, Attention, CopyRanges, DType, DeviceSegments, Export, Expr, Fuse, Op, RangeRequest, Ranges, Reduce,
    Reduce2d, SegmentReduce, Segments, Spmv, Target, TopK,
};

/// Runs an export on its inputs and on outputs with these contents, and returns the outputs.
pub type Runner<'a> = &'a dyn Fn(&Export, &[Vec<u8>], &[Vec<u8>]) -> Vec<Vec<u8>>;

pub struct Call {
    pub name: &'static str,
    pub export: Export,
    inputs: Vec<Vec<u8>>,
    expected: Vec<Vec<u8>>,
}

/// What every element of an output holds before a call, as an f32.
const BEFORE: f32 = 100.0;
const NO_BAD_ROW: [u32; 1] = [u32::MAX];

impl Call {
    fn check(&self, run: Runner) {
        let before = |expected: &Vec<u8>| bytes(&vec![BEFORE; expected.len() / size_of::<f32>()]);
        let outputs = run(&self.export, &self.inputs, &self.expected.iter().map(before).collect::<Vec<_>>());
        assert!(outputs == self.expected, "the export of {} gives other results", self.name);
    }
}

fn bytes(values: &[impl Pod]) -> Vec<u8> {
    cast_slice(values).to_vec()
}

fn numbers(len: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| rng.i8(1..9).into()).collect()
}

fn each(len: usize, value: impl Fn(usize) -> f32) -> Vec<u8> {
    bytes(&(0..len).map(value).collect::<Vec<_>>())
}

fn tensors(target: Target) -> [Call; 3] {
    let (x, y, [a, b]) = (numbers(70 * 600, 1), numbers(600 * 40, 2), &[0, 1].map(Expr::input));
    let of_row = |row: usize| &x[600 * row..][..600];
    let shifted = Fuse::new().input(DType::F32, &[70, 600]).axes(&[1]).write(a.reduce(Op::Sum) - a);
    let product = Fuse::new().input(DType::F32, &[70, 600]).input(DType::F32, &[600, 40]).matmul().result(a.dot(b));
    [
        Call {
            name: "a plain reduction",
            export: Reduce::new(Op::SumSq, DType::F32, &[70, 600]).axes(&[1]).target(target).export().unwrap(),
            inputs: vec![bytes(&x)],
            expected: vec![each(70, |row| of_row(row).iter().map(|x| x * x).sum())],
        },
        Call {
            name: "a fused kernel",
            export: shifted.target(target).export().unwrap(),
            inputs: vec![bytes(&x)],
            expected: vec![each(x.len(), |at| of_row(at / 600).iter().sum::<f32>() - x[at])],
        },
        Call {
            name: "a matrix product",
            export: product.target(target).export().unwrap(),
            inputs: vec![bytes(&x), bytes(&y)],
            expected: vec![each(70 * 40, |at| (0..600).map(|k| of_row(at / 40)[k] * y[40 * k + at % 40]).sum())],
        },
    ]
}

/// Its scores are all equal, so each query gets the mean of the values.
fn attention(target: Target) -> Call {
    let (query, values) = (numbers(2 * 5 * 8, 3), numbers(64 * 8, 4));
    let attention = Attention::new(DType::F32, &[2, 5, 8], &[1, 64, 8], &[1, 64, 8]);
    Call {
        name: "attention",
        export: attention.target(target).export(0.25).unwrap(),
        expected: vec![each(query.len(), |at| values[at % 8..].iter().step_by(8).sum::<f32>() / 64.0)],
        inputs: vec![bytes(&query), bytes(&[1f32; 64 * 8]), bytes(&values)],
    }
}

/// The long row runs backwards and ends in part of a group, so one launch starts within the input.
fn top_k(target: Target, len: usize) -> Call {
    let x: Vec<f32> = (0..len).map(|at| (at * 7919 % 10_007) as f32).collect();
    let value = |index: &i64| x[len - 1 - *index as usize];
    let mut indices: Vec<i64> = (0..len as i64).collect();
    indices.sort_by(|one, other| value(other).total_cmp(&value(one)));
    Call {
        name: "a top-k",
        export: TopK::new(DType::F32, &[len], 8).strides(&[-1]).target(target).export().unwrap(),
        inputs: vec![bytes(&x)],
        expected: vec![each(8, |rank| value(&indices[rank])), bytes(&indices[..8])],
    }
}

/// Short rows, an empty one, and one that takes several workgroups.
struct Rows {
    offsets: Vec<u32>,
    values: Vec<f32>,
}

impl Rows {
    fn new() -> Self {
        Self { offsets: vec![0, 3, 3, 40, 700, 9000, 9001], values: numbers(9001, 5) }
    }

    fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    fn sum(&self, row: usize, factor: impl Fn(usize) -> f32) -> f32 {
        let entries = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        entries.fold(0.0, |sum, entry| sum + self.values[entry] * factor(entry))
    }

    fn sums(&self) -> Vec<u8> {
        each(self.count(), |row| self.sum(row, |_| 1.0))
    }

    fn unanalysed(&self) -> DeviceSegments {
        DeviceSegments::unanalysed(DType::U32, self.count(), self.values.len())
    }
}

fn tables(segments: &Segments) -> Vec<Vec<u8>> {
    segments.tables().into_iter().map(<[u8]>::to_vec).collect()
}

fn segments(target: Target) -> [Call; 4] {
    let (rows, sum) = (Rows::new(), SegmentReduce::new(Op::Sum, DType::F32).target(target));
    let (analysed, values, entries) = (Segments::new(&rows.offsets).unwrap(), bytes(&rows.values), rows.values.len());
    let (index, x) = ((0..entries as u32).map(|entry| entry * 31 % 50).collect::<Vec<_>>(), numbers(50, 6));
    let pattern = analysed.clone().gathering(&index, 50).unwrap();
    let of_group =
        |group: usize| (0..entries).filter(|&at| index[at] as usize == group).map(|at| rows.values[at]).sum();
    let (spmv, on_device) = (Spmv::new(DType::F32).target(target), DeviceSegments::analysed(&pattern));
    [
        Call {
            name: "analysed segments",
            export: sum.export(&DeviceSegments::analysed(&analysed)).unwrap(),
            inputs: [tables(&analysed), vec![values.clone()]].concat(),
            expected: vec![rows.sums()],
        },
        Call {
            name: "unanalysed segments",
            export: sum.export(&rows.unanalysed()).unwrap(),
            inputs: vec![bytes(&rows.offsets), values.clone()],
            expected: vec![rows.sums(), bytes(&NO_BAD_ROW)],
        },
        Call {
            name: "sums by an index",
            export: sum.export(&DeviceSegments::grouping(DType::U32, 50, entries)).unwrap(),
            inputs: vec![bytes(&index), values.clone()],
            expected: vec![each(50, of_group), bytes(&NO_BAD_ROW)],
        },
        Call {
            name: "a sparse product",
            export: spmv.export_call(&on_device).scalar(2f32).scalar(-1f32).export().unwrap(),
            inputs: [tables(&pattern), vec![values, bytes(&x)]].concat(),
            expected: vec![each(rows.count(), |row| 2.0 * rows.sum(row, |at| x[index[at] as usize]) - BEFORE)],
        },
    ]
}

fn partial_results(target: Target) -> [Call; 3] {
    let (x, y) = (numbers(3 * 5 * 100, 7), numbers(1500, 8));
    let largest = Reduce2d::new(Op::Max, DType::F32).sources(3, 500).row_steps(100, 100);
    let request = |peer: usize| RangeRequest { peer, source: 7, destination: 1 + 1400 * peer, size: 1400 };
    let ranges = Ranges::new(&[1500; 2], 2801, [0, 1].map(request)).unwrap();
    [
        Call {
            name: "the 2D reducer",
            export: largest.target(target).export(5, 100).unwrap(),
            inputs: vec![bytes(&x)],
            expected: vec![each(500, |at| x[at].max(x[at + 500]).max(x[at + 1000]))],
        },
        Call {
            name: "the accumulator",
            export: Accumulate::new(DType::F32).target(target).export(1499).unwrap(),
            inputs: vec![bytes(&x)],
            expected: vec![each(1499, |at| BEFORE + x[at])],
        },
        Call {
            name: "ranges",
            export: CopyRanges::new(DType::F32).target(target).export(&ranges).unwrap(),
            inputs: vec![ranges.table().unwrap().to_vec(), bytes(&x), bytes(&y)],
            expected: vec![bytes(&[&[BEFORE], &x[7..1407], &y[7..1407]].concat())],
        },
    ]
}

pub fn every_kind(target: Target) -> Vec<Call> {
    let others = [attention(target), top_k(target, 100), top_k(target, 100_003)];
    tensors(target).into_iter().chain(others).chain(segments(target)).chain(partial_results(target)).collect()
}

/// Also reduces segments by the table that an exported analysis has made.
pub fn check_every_kind(target: Target, run: Runner) {
    every_kind(target).iter().for_each(|call| call.check(run));

    let (rows, sum) = (Rows::new(), SegmentReduce::new(Op::Sum, DType::F32).target(target));
    let outputs = rows.unanalysed().analysis_bytes().unwrap().map(|len| vec![0xa5; len]);
    let mut analysis = run(&rows.unanalysed().export_analysis(target).unwrap(), &[bytes(&rows.offsets)], &outputs);
    let export = sum.export(&rows.unanalysed().with_analysis(&analysis[1]).unwrap()).unwrap();
    let inputs = vec![analysis.remove(0), bytes(&rows.values)];
    Call { name: "segments that the device has analysed", export, inputs, expected: vec![rows.sums()] }.check(run);
}

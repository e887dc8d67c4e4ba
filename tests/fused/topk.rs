//! Top-k, against a stable sort.

use std::cmp::Ordering;

use fastrand::Rng;
use foldsmith::{DType, ErrorKind, Input, Op, Output, Reduce, Target, TopK};

use crate::array::{Array, Placed};
use crate::case::UNTOUCHED;
use crate::products::quick_targets;
use crate::support::allocations;
use crate::support::data::{Data, pick};
use crate::support::guarded::Edge;
use crate::support::reference::{Value, load, row_major};
use crate::support::refusals::refused;
use crate::support::settings::{compiled_targets, rng, runs_huge, sample, scaled, targets, with_context};

#[derive(Clone, Debug)]
struct Case {
    input: Array,
    axis: usize,
    k: usize,
    largest: bool,
    data: Data,
    /// Whether the buffer is sorted so that its best elements come last.
    improves: bool,
    threads: usize,
    seed: u64,
}

impl Case {
    fn new(rng: &mut Rng, dtype: DType, shape: &[usize], axis: usize, k: usize) -> Self {
        let (input, data) = (Array::of_shape(rng, dtype, shape), pick(rng, Data::ALL));
        let (largest, improves, threads) = (rng.bool(), rng.u8(..5) == 0, pick(rng, &[1, 2, 5]));
        Self { input, axis, k, largest, data, improves, threads, seed: rng.u64(..) }
    }

    fn draw(rng: &mut Rng, dtype: DType, most_points: usize) -> Self {
        let longest = pick(rng, &[9, 70, 300, 1100, 5000, 30_000]).min(most_points);
        let mut shape = vec![rng.usize(longest / 3..=longest)];
        let most_k = pick(rng, &[1, 3, 8, 50, 300, 1024]).min(shape[0]);
        let mut axis = 0;
        for _ in 0..rng.usize(..4) {
            let (len, place) =
                (rng.usize(1..=(most_points / shape.iter().product::<usize>()).min(40)), rng.usize(..=shape.len()));
            shape.insert(place, len);
            axis += usize::from(place <= axis);
        }
        let k = rng.usize(most_k.div_ceil(2)..=most_k);
        Self::new(rng, dtype, &shape, axis, k)
    }

    /// `Less` if the first of two elements' bits is the better.
    fn compare(&self, bits: [u64; 2]) -> Ordering {
        let directed = |order: Ordering| if self.largest { order.reverse() } else { order };
        match bits.map(|bits| Value::from_bits(self.input.dtype, bits)) {
            [Value::Float(one), Value::Float(other)] => {
                one.partial_cmp(&other).map_or_else(|| other.is_nan().cmp(&one.is_nan()), directed)
            }
            [Value::Integer(one), Value::Integer(other)] => directed(one.cmp(&other)),
            _ => unreachable!("both have one type"),
        }
    }

    fn bytes(&self) -> Vec<u8> {
        let Array { dtype, view } = &self.input;
        let bytes = self.data.generate(&mut Rng::with_seed(self.seed), *dtype, view.span(), view.shape[self.axis]);
        let mut elements: Vec<&[u8]> = bytes.chunks(dtype.size()).collect();
        if self.improves {
            elements.sort_by(|one, other| self.compare([other, one].map(|bytes| load(*dtype, bytes, 0))));
        }
        elements.concat()
    }

    /// The bits of the values and of the indices, in row-major order.
    fn expected(&self, bytes: &[u8]) -> [Vec<u64>; 2] {
        let shape = &self.input.view.shape;
        let (len, inner) = (shape[self.axis], shape[self.axis + 1..].iter().product::<usize>());
        let [mut values, mut indices] = [Vec::new(), Vec::new()];
        for slab in self.input.spread(bytes, shape).chunks((len * inner).max(1)) {
            let sorted = |column: usize| {
                let mut order: Vec<usize> = (0..len).collect();
                order.sort_by(|one, other| self.compare([one, other].map(|index| slab[index * inner + column])));
                order
            };
            let orders: Vec<Vec<usize>> = (0..inner).map(sorted).collect();
            for (place, column) in (0..self.k * inner).map(|result| (result / inner, result % inner)) {
                values.push(slab[orders[column][place] * inner + column]);
                indices.push(orders[column][place] as u64);
            }
        }
        [values, indices]
    }

    fn check(&self, targets: &[Target]) {
        let (Array { dtype, view }, bytes) = (&self.input, self.bytes());
        let (expected, edge) =
            (self.expected(&bytes), if self.seed.is_multiple_of(4) { Edge::Start } else { Edge::End });
        let shape = [&view.shape[..self.axis], &[self.k], &view.shape[self.axis + 1..]].concat();
        let outputs = [*dtype, DType::I64].map(|dtype| Array { dtype, view: row_major(&shape) });
        let top = TopK::new(*dtype, &view.shape, self.k).strides(&view.strides).axis(self.axis as isize);
        for &target in targets {
            with_context(&(self, target), || {
                let kernel = top.clone().largest(self.largest).threads(self.threads).target(target).compile().unwrap();
                assert_eq!(kernel.output_shape(1), shape);
                let (mut input, mut scratch) =
                    (Placed::new(edge, &bytes), Placed::new(edge, &vec![0xa5; kernel.scratch_bytes()]));
                let [mut values, mut indices] =
                    outputs.each_ref().map(|output| Placed::new(edge, &vec![UNTOUCHED; output.bytes()]));
                let call = kernel.call().input(Input::from_bytes(*dtype, input.bytes()));
                let call = if target.is_gpu() { call } else { call.scratch(scratch.bytes()) };
                let call = call.output(Output::from_bytes(*dtype, values.bytes()));
                call.output(Output::from_bytes(DType::I64, indices.bytes())).run().unwrap();
                outputs[1].assert_holds("the indices", indices.bytes(), None, &expected[1]);
                outputs[0].assert_holds("the values", values.bytes(), None, &expected[0]);
            });
        }
    }
}

#[test]
fn every_type_has_the_results_of_a_stable_sort() {
    let mut rng = rng("top-k types");
    for dtype in sample(&mut rng, DType::ALL.iter().copied()) {
        Case::draw(&mut rng, dtype, 3000).check(&targets());
        Case::new(&mut rng, dtype, &[4200], 0, 5).check(&targets());
    }
    for _ in 0..scaled(100) {
        let dtype = pick(&mut rng, DType::ALL);
        Case::draw(&mut rng, dtype, 5000 + scaled(60_000)).check(&quick_targets());
    }
}

#[test]
fn long_rows_and_the_largest_k() {
    let mut rng = rng("long top-k");
    let cases =
        [(DType::F32, 128_256, 50), (DType::BF16, 70_001, 1024), (DType::F64, 9000, 512), (DType::F32, 1024, 1024)];
    for (dtype, len, k) in cases.into_iter().filter(|case| runs_huge(&format!("a top-k of {case:?}"))) {
        for (data, improves) in [(Data::Ordinary, false), (Data::Ordinary, true), (Data::Lowest, false)] {
            Case { data, improves, ..Case::new(&mut rng, dtype, &[3, len], 1, k) }.check(&compiled_targets());
        }
    }
    // On a GPU, the row takes several turns.
    Case::new(&mut rng, DType::I16, &[5000], 0, 130).check(&quick_targets());
}

#[test]
fn a_k_of_one_is_argmax_and_argmin() {
    let rows = [[-0., 0., -1.], [0., -0., 1.], [1., -f32::NAN, f32::NAN], [f32::INFINITY, -f32::INFINITY, f32::NAN]];
    for target in targets() {
        for (op, largest) in [(Op::ArgMax, true), (Op::ArgMin, false)] {
            let (mut expected, mut values, mut indices) = ([0i64; 4], [0f32; 4], [0i64; 4]);
            let plain = Reduce::new(op, DType::F32, &[4, 3]).axes(&[1]).compile().unwrap();
            plain.run(rows.as_flattened(), &mut expected).unwrap();
            let kernel = TopK::new(DType::F32, &[4, 3], 1).largest(largest).target(target).compile().unwrap();
            kernel.call().input(rows.as_flattened()).output(&mut values).output(&mut indices).run().unwrap();
            assert_eq!(indices, expected, "{op} on {target}");
        }
    }
}

#[test]
fn nothing_to_select() {
    let mut rng = rng("empty top-k");
    for (shape, k) in [([3, 5], 0), ([0, 5], 2), ([3, 0], 0)] {
        Case::new(&mut rng, DType::F32, &shape, 1, k).check(&targets());
    }
}

#[test]
fn mistakes_are_named_and_a_call_allocates_nothing() {
    let top = |len, k| TopK::new(DType::F32, &[2, len], k);
    refused(top(5, 6).compile(), ErrorKind::Shape, "k is 6, but axis 1 has only 5 elements");
    refused(top(5000, 1025).compile(), ErrorKind::Argument, "k is 1025, and the limit is 1024");
    refused(top(1 << 32, 1).compile(), ErrorKind::Shape, "axis 1 has 4294967296 elements");
    refused(top(5, 1).axis(2).compile(), ErrorKind::Axis, "axis 2 is out of range");

    let kernel = top(5000, 2).threads(1).target(Target::available()[0]).compile().unwrap();
    let (x, mut scratch) = ((0..10_000).map(|at| at as f32).collect::<Vec<_>>(), vec![0; kernel.scratch_bytes()]);
    let (mut values, mut indices) = ([0f32; 4], [-1i64; 4]);
    refused(kernel.call().input(&x[1..]).output(&mut values).output(&mut indices).run(), ErrorKind::Buffer, "input 0");
    assert_eq!(indices, [-1; 4]);
    let run = || kernel.call().input(&x).output(&mut values).output(&mut indices).scratch(&mut scratch).run().unwrap();
    assert_eq!((allocations::count(run), indices), (0, [4999, 4998, 4999, 4998]));
}

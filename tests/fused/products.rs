//! Matrix products and other contractions, in every layout and every form of their planners, against the reference.

use std::collections::BTreeSet;

use fastrand::Rng;
use foldsmith::{DType, ErrorKind, Expr, Fuse, FusedCall, Input, Op, Output, Target};
use foldsmith_balancer::Form;

use crate::array::{Array, Placed};
use crate::case::UNTOUCHED;
use crate::support::allocations;
use crate::support::data::{Data, pick};
use crate::support::guarded::Edge;
use crate::support::reference::products::dot;
use crate::support::reference::{self, Problem, Real, Value, View, row_major};
use crate::support::settings::{compiled_targets, rng, runs_huge, say, scaled, targets, with_context};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Dot,
    /// The third input is added, and negative results become 0.
    BiasAndRelu,
    /// The third input scales the second before the dot, as for quantised weights.
    ScaledColumns,
    /// A built-in reducer of `|a - b|`.
    Distance(Op),
    /// A built-in reducer of `a + b`.
    Plus(Op),
}

#[derive(Clone, Debug)]
struct Product {
    kind: Kind,
    /// The batch, `m`, `n` and `k`.
    shape: [usize; 4],
    /// They have the shapes of `matmul`. The third has a value for each column.
    inputs: [Array; 3],
    output: View,
    /// The bounds, if all axes are dynamic.
    bounds: Option<[usize; 4]>,
    threads: usize,
    edge: Edge,
    data: Data,
    seed: u64,
}

impl Product {
    fn new(rng: &mut Rng, kind: Kind, dtype: DType, shape @ [batch, m, n, k]: [usize; 4]) -> Self {
        let mut matrix = |shape: [usize; 3]| {
            let mut array = Array::of_shape(rng, dtype, &shape);
            if rng.bool() {
                array.view.strides = vec![(shape[1] * shape[2]) as isize, 1, shape[1] as isize];
            }
            array
        };
        let [a, b, output] =
            [[batch, m, k], [if k % 2 == 0 { batch } else { 1 }, k, n], [batch, m, n]].map(&mut matrix);
        Self {
            kind,
            shape,
            inputs: [a, b, Array::of_shape(rng, dtype, &[n])],
            output: output.view,
            bounds: None,
            threads: pick(rng, &[1, 2, 3, 8]),
            edge: pick(rng, &[Edge::Start, Edge::End]),
            data: pick(
                rng,
                &[Data::Ordinary, Data::Ordinary, Data::Ordinary, Data::Ties, Data::RareSpecial, Data::Tiny],
            ),
            seed: rng.u64(..),
        }
    }

    fn draw(rng: &mut Rng, most_points: usize) -> Self {
        let side = |rng: &mut Rng| {
            let most = pick(rng, &[3, 9, 40, 140, 300]);
            if rng.bool() { rng.usize(2..=most) } else { rng.usize(2..=most).next_power_of_two() }
        };
        let shape = loop {
            let k = match rng.u8(..4) {
                0 => rng.usize(17..140),
                1 => 32 * rng.usize(1..40),
                2 => rng.usize(500..1700),
                _ => 512 * rng.usize(1..12) + pick(rng, &[0, 0, 1, 64, 511]),
            };
            let shape = [pick(rng, &[1, 1, 2, 3]), side(rng), side(rng), k];
            if shape.iter().product::<usize>() <= most_points {
                break shape;
            }
        };
        let [distance, plus] = [&[Op::Sum, Op::SumSq, Op::Mean, Op::Max][..], &[Op::Max, Op::ArgMax, Op::ArgMin]]
            .map(|ops| pick(rng, ops));
        let kind = pick(
            rng,
            &[Kind::Dot, Kind::Dot, Kind::BiasAndRelu, Kind::ScaledColumns, Kind::Distance(distance), Kind::Plus(plus)],
        );
        let dtype =
            pick(rng, &[DType::F32, DType::F32, DType::F32, DType::BF16, DType::F16, DType::F8E4M3FN, DType::F64]);
        let product = Self::new(rng, kind, dtype, shape);
        if rng.u8(..4) > 0 {
            return product;
        }
        let mut dynamic =
            Self { bounds: Some(shape.map(|len| len * pick(rng, &[1, 2, 30]) + usize::from(len > 1))), ..product };
        dynamic.inputs.iter_mut().for_each(|input| input.view = row_major(&input.view.shape));
        Self { output: row_major(&dynamic.output.shape), ..dynamic }
    }

    fn output_dtype(&self) -> DType {
        match (self.kind, self.inputs[0].dtype) {
            (Kind::Plus(Op::ArgMax | Op::ArgMin), _) => DType::I64,
            (_, DType::F64) => DType::F64,
            _ => DType::F32,
        }
    }

    fn describe(&self, target: Target) -> Fuse {
        let [a, b, third] = [0, 1, 2].map(Expr::input);
        let value = match self.kind {
            Kind::Dot => a.dot(b),
            Kind::BiasAndRelu => (a.dot(b) + third).max(0),
            Kind::ScaledColumns => a.dot(b * third),
            Kind::Distance(op) => (a - b).abs().reduce(op),
            Kind::Plus(op) => (a + b).reduce(op),
        };
        let fuse = Fuse::new().matmul().threads(self.threads).target(target);
        let Some([batch, m, n, k]) = self.bounds else {
            let add =
                |fuse: Fuse, input: &Array| fuse.input(input.dtype, &input.view.shape).strides(&input.view.strides);
            return self.inputs.iter().fold(fuse, add).result(value).output_strides(&self.output.strides);
        };
        let b_batch = if self.inputs[1].view.shape[0] == self.shape[0] { batch } else { 1 };
        let shapes: [&[usize]; 3] = [&[batch, m, k], &[b_batch, k, n], &[n]];
        shapes
            .iter()
            .fold(fuse, |fuse, shape| fuse.input(self.inputs[0].dtype, shape))
            .dynamic(&[0, 1, 2, 3])
            .result(value)
    }

    fn expected<A: Real>(&self, bytes: &[Vec<u8>; 3]) -> Vec<u64> {
        let ([batch, m, n, k], dtype) = (self.shape, self.inputs[0].dtype);
        let values = |input: usize, shape: &[usize]| -> Vec<A> {
            let bits = self.inputs[input].spread(&bytes[input], shape);
            bits.into_iter().map(|bits| A::of(Value::from_bits(dtype, bits).to_f64())).collect()
        };
        let (a, b, third) = (values(0, &[batch, m, k]), values(1, &[batch, k, n]), values(2, &[n]));
        let result = |number: usize| {
            let (row, column) = (number / n, number % n);
            let pairs = (0..k).map(|index| (a[row * k + index], b[(row / m * k + index) * n + column]));
            let reduced = |op: Op, terms: Vec<A>| {
                let dtype = if A::IS_F32 { DType::F32 } else { DType::F64 };
                let bytes: Vec<u8> =
                    terms.iter().flat_map(|term| term.bits().to_le_bytes()[..dtype.size()].to_vec()).collect();
                let problem =
                    Problem { op, dtype, input: row_major(&[k]), axes: vec![0], named_result: None, correction: 0.0 };
                reference::reduce(&problem, &bytes)[0][0]
            };
            match self.kind {
                Kind::Dot => dot(pairs).bits(),
                Kind::BiasAndRelu => Some(dot(pairs) + third[column])
                    .map(|y| if y <= A::of(0.0) { A::of(0.0) } else { y })
                    .unwrap()
                    .bits(),
                Kind::ScaledColumns => dot(pairs.map(|(a, b)| (a, b * third[column]))).bits(),
                Kind::Distance(op) => reduced(op, pairs.map(|(a, b)| (a - b).abs()).collect()),
                Kind::Plus(op) => reduced(op, pairs.map(|(a, b)| a + b).collect()),
            }
        };
        (0..batch * m * n).map(result).collect()
    }

    /// Returns the forms that have run.
    fn check(&self, targets: &[Target]) -> Vec<(Target, Form)> {
        let mut rng = Rng::with_seed(self.seed);
        let bytes = self
            .inputs
            .each_ref()
            .map(|input| self.data.generate(&mut rng, input.dtype, input.view.span(), self.shape[3]));
        let expected = if self.inputs[0].dtype == DType::F64 {
            self.expected::<f64>(&bytes)
        } else {
            self.expected::<f32>(&bytes)
        };
        let (output, mut forms) = (Array { dtype: self.output_dtype(), view: self.output.clone() }, Vec::new());
        for &target in targets.iter().filter(|&&target| promises_dots(target, self.inputs[0].dtype)) {
            with_context(&(target, self), || {
                let (fuse, mut inputs) =
                    (self.describe(target), bytes.each_ref().map(|bytes| Placed::new(self.edge, bytes)));
                let (kernel, mut results) =
                    (fuse.compile().unwrap(), Placed::new(self.edge, &vec![UNTOUCHED; output.bytes()]));
                let mut scratch =
                    Placed::new(Edge::End, &vec![0xff; if target.is_gpu() { 0 } else { kernel.scratch_bytes() }]);
                let inputs = inputs.iter_mut().map(|input| Input::from_bytes(self.inputs[0].dtype, input.bytes()));
                let call = inputs.fold(kernel.call(), FusedCall::input).shape(&self.shape);
                let call = if target.is_gpu() { call } else { call.scratch(scratch.bytes()) };
                call.output(Output::from_bytes(output.dtype, results.bytes())).run().unwrap();
                output.assert_holds("the product", results.bytes(), None, &expected);
                if self.bounds.is_none() {
                    forms.extend(fuse.explain().unwrap().forms().iter().map(|&form| (target, form)));
                }
            });
        }
        forms
    }
}

/// A wgpu driver may round an f64 `fma` twice, as `docs/gpu.md` says.
pub fn promises_dots(target: Target, dtype: DType) -> bool {
    let is_open = (target, dtype) == (Target::Wgpu, DType::F64);
    if is_open {
        say("dropped: a case of f64 on wgpu");
    }
    !is_open
}

/// All targets but the CPU's interpreter, which runs the same plans as the others, only too slowly for large cases.
pub fn quick_targets() -> Vec<Target> {
    targets().into_iter().filter(|&target| target != Target::Interpreter).collect()
}

#[test]
fn random_contractions_have_the_bits_of_the_order() {
    let mut rng = rng("products");
    for _ in 0..scaled(60) {
        Product::draw(&mut rng, 20_000).check(&targets());
    }
    for _ in 0..scaled(150) {
        Product::draw(&mut rng, scaled(1_500_000)).check(&quick_targets());
    }
}

#[test]
fn products_reach_every_form() {
    let (mut rng, mut reached) = (rng("product forms"), BTreeSet::new());
    let shapes = [[1, 3, 70, 600], [1, 34, 36, 600], [1, 40, 3, 9000], [1, 2, 2, 70_000]];
    let transposes =
        targets().iter().any(|target| target.is_gpu()) && runs_huge("a product whose sides a GPU transposes");
    for shape @ [batch, m, n, k] in shapes.into_iter().chain(transposes.then_some([2, 900, 900, 140])) {
        for b_strides in [[n as isize, 1], [1, k as isize]] {
            let mut product = Product { threads: 4, ..Product::new(&mut rng, Kind::Dot, DType::F32, shape) };
            product.inputs[0].view = row_major(&[batch, m, k]);
            product.inputs[1].view.strides = [&[0], &b_strides[..]].concat();
            reached.extend(product.check(&quick_targets()).into_iter().map(|(target, form)| (target.name(), form)));
        }
    }
    for target in quick_targets() {
        let own = if target.is_gpu() { Form::OF_TILES_ON_GPUS } else { Form::OF_TILES_ON_CPUS };
        for &form in own.iter().chain(Form::OF_TILES).filter(|&&form| transposes || form != Form::TransposedSides) {
            assert!(reached.contains(&(target.name(), form)), "{target} never took {form:?}");
        }
    }
}

#[test]
fn several_tiles_panels_and_levels_of_blocks() {
    let mut rng = rng("large products");
    let shapes = [[1, 130, 700, 1100], [2, 700, 70, 520], [1, 5, 2300, 1030], [1, 20, 40, 17_000]];
    for shape in shapes.into_iter().filter(|shape| runs_huge(&format!("a product of {shape:?}"))) {
        Product::new(&mut rng, Kind::BiasAndRelu, DType::F32, shape).check(&compiled_targets());
    }
}

#[test]
fn rows_alone_empty_products_and_short_runs() {
    let mut rng = rng("small products");
    for shape in
        [[1, 1, 33, 700], [2, 9, 1, 600], [1, 1, 1, 1], [1, 7, 9, 3], [1, 4, 5, 0], [1, 0, 5, 40], [0, 3, 5, 40]]
    {
        let product = Product::new(&mut rng, Kind::BiasAndRelu, DType::F32, shape);
        product.check(&targets());
        let mut dynamic =
            Product { bounds: Some([2, 70, 70, 900]), output: row_major(&product.output.shape), ..product };
        dynamic.inputs.iter_mut().for_each(|input| input.view = row_major(&input.view.shape));
        dynamic.check(&quick_targets());
    }
}

#[test]
fn integers_multiply_exactly() {
    let (m, n, k) = (9, 20, 700);
    let [a, b] = [m * k, k * n].map(|len| (0..len).map(|index| (index * 37 % 256) as u8 as i8).collect::<Vec<_>>());
    let exact = |result: usize| {
        (0..k).map(|index| i64::from(a[result / n * k + index]) * i64::from(b[index * n + result % n])).sum()
    };
    for target in targets() {
        let fuse = Fuse::new().input(DType::I8, &[m, k]).input(DType::I8, &[k, n]).matmul().target(target);
        let (kernel, mut product) =
            (fuse.result(Expr::input(0).dot(Expr::input(1))).compile().unwrap(), vec![0i64; m * n]);
        kernel.call().input(&a).input(&b).output(&mut product).run().unwrap();
        assert_eq!(product, (0..m * n).map(exact).collect::<Vec<i64>>(), "{target}");
    }
}

fn matmul(shapes: &[&[usize]]) -> Fuse {
    let fuse = shapes.iter().fold(Fuse::new(), |fuse, shape| fuse.input(DType::F32, shape));
    fuse.matmul().result(Expr::input(0).dot(Expr::input(1)))
}

#[test]
fn shapes_are_numpys() {
    let cases: [[&[usize]; 3]; 5] = [
        [&[3], &[3], &[]],
        [&[3], &[3, 4], &[4]],
        [&[2, 3], &[3], &[2]],
        [&[3], &[5, 3, 4], &[5, 4]],
        [&[7, 1, 2, 3], &[5, 3, 4], &[7, 5, 2, 4]],
    ];
    for [a, b, product] in cases {
        assert_eq!(matmul(&[a, b]).compile().unwrap().output_shape(0), product);
    }
    let refused: [(&[&[usize]], &str); 5] = [
        (&[&[2, 3], &[4, 2]], "3 columns meet 4 rows"),
        (&[&[2, 1], &[4, 2]], "1 columns meet 4 rows"),
        (&[&[], &[4, 2]], "needs an axis"),
        (&[&[2, 2, 3], &[3, 3, 2]], "leading axes"),
        (&[&[1, 3], &[3, 2], &[4, 2]], "input 2"),
    ];
    for (shapes, words) in refused {
        let error = matmul(shapes).compile().unwrap_err();
        assert!(error.kind() == ErrorKind::Shape && error.to_string().contains(words), "{error}");
    }
    assert_eq!(matmul(&[&[2, 3], &[3, 2]]).axes(&[0]).compile().unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn a_growing_batch_allocates_nothing() {
    let kernel = matmul(&[&[500, 600], &[600, 90]]).dynamic(&[0]).threads(1).compile().unwrap();
    let (a, b, mut product, mut scratch) =
        (vec![1f32; 500 * 600], vec![2f32; 600 * 90], vec![0f32; 500 * 90], vec![0; kernel.scratch_bytes()]);
    for m in [1, 2, 7, 33, 100] {
        let shape = [m, 90, 600];
        let run = || {
            kernel.call().input(&a).input(&b).output(&mut product).shape(&shape).scratch(&mut scratch).run().unwrap()
        };
        assert_eq!(allocations::count(run), 0);
        assert_eq!(product[m * 90 - 1], 1200.0);
    }
}

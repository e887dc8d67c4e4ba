//! A plain case, with a random choice of what can be fused around it.

use fastrand::Rng;
use foldsmith::{DType, Expr, Fuse, Input, Op, Output, Target};

use crate::array::{Array, Placed};
use crate::case::{Case, UNTOUCHED};
use crate::support::data::{Data, pick};
use crate::support::guarded::Edge;
use crate::support::reference::{self, Problem, View, row_major};
use crate::support::settings::{targets, with_context};

/// What decides between the first input and the second.
#[derive(Clone, Copy, Debug)]
enum Chooser {
    Nothing,
    Mask,
    Index,
    /// The index along this axis, against a scalar.
    Coordinate(usize, i64),
}

/// The inputs are the case's own, another, a mask, and one for each result, which is also the first output. That
/// output keeps its value wherever the first reducer gives a zero. Further reducers have an output each. If there are
/// writes, one is the chosen element, and another the first reducer's result or the kept value, by the mask.
#[derive(Debug)]
pub struct Scenario {
    case: Case,
    ops: Vec<Op>,
    chooser: Chooser,
    inputs: [Array; 4],
    outputs: Vec<Array>,
    writes: bool,
    edge: Edge,
}

impl Scenario {
    pub fn new(rng: &mut Rng, mut case: Case) -> Self {
        (case.problem.named_result, case.problem.correction) = (None, 0.0);
        // A wgpu driver may flush subnormals, and split an fma.
        let is_loose = targets().contains(&Target::Wgpu);
        if is_loose {
            case.data = Data::Ordinary;
        }
        let (problem, shape) = (&case.problem, &case.problem.input.shape);
        let result_type = |op| Problem { op, ..problem.clone() }.result_type();
        let mut ops: Vec<Op> =
            [problem.op].into_iter().chain((0..pick(rng, &[0, 0, 1, 3])).map(|_| pick(rng, Op::ALL))).collect();
        ops.iter_mut().filter(|op| op.results() == 2).for_each(|op| *op = Op::Var);
        ops.retain(|&op| result_type(op).is_some());
        ops.retain(|op| !is_loose || !matches!(op, Op::Prod | Op::L2 | Op::SumSq | Op::LogSumExp | Op::Var));
        if ops.is_empty() {
            ops.push(Op::Max);
        }
        let chooser = match rng.choice(0..shape.len()) {
            Some(axis) if rng.u8(..4) == 0 => Chooser::Coordinate(axis, rng.i64(0..=shape[axis] as i64)),
            _ => pick(rng, &[Chooser::Nothing, Chooser::Mask, Chooser::Index]),
        };
        let mut outputs: Vec<Array> =
            ops.iter().map(|&op| Array::of_shape(rng, result_type(op).unwrap(), &problem.output_shape(true))).collect();
        let writes = rng.bool();
        if writes {
            outputs.extend([problem.dtype, outputs[0].dtype].map(|dtype| Array::of_shape(rng, dtype, shape)));
        }
        let own = Array { dtype: problem.dtype, view: problem.input.clone() };
        let inputs =
            [own, Array::within(rng, problem.dtype, shape), Array::within(rng, DType::Bool, shape), outputs[0].clone()];
        Self { case, ops, chooser, inputs, outputs, writes, edge: pick(rng, &[Edge::Start, Edge::End]) }
    }

    fn describe(&self, target: Target) -> Fuse {
        let [x, other, mask, kept] = [0, 1, 2, 3].map(Expr::input);
        let chosen = match self.chooser {
            Chooser::Nothing => x,
            Chooser::Mask => mask.select(&x, other).cast_like(&x),
            Chooser::Index => (Expr::index() & 5).not_equal(1).select(&x, other).cast_like(&x),
            Chooser::Coordinate(axis, _) => {
                Expr::index_along(axis as isize).lt(Expr::scalar(0)).select(&x, other).cast_like(&x)
            }
        };
        let mut values: Vec<Expr> =
            self.ops.iter().zip(&self.outputs).map(|(&op, output)| chosen.reduce_as(op, output.dtype)).collect();
        let first = values[0].clone();
        values[0] = first.cast(DType::Bool).select(&first, &kept).cast_like(&kept);
        values.extend([chosen, mask.select(&first, &kept).cast_like(&kept)]);

        let fuse = Fuse::new().axes(&self.case.problem.axes).keepdims(true).scalar(DType::I64);
        let fuse = self
            .inputs
            .iter()
            .fold(fuse, |fuse, input| fuse.input(input.dtype, &input.view.shape).strides(&input.view.strides));
        let add = |fuse: Fuse, (number, (output, value)): (usize, (&Array, Expr))| {
            if number < self.ops.len() { fuse.result(value) } else { fuse.write(value) }
                .output_strides(&output.view.strides)
        };
        self.outputs.iter().zip(values).enumerate().fold(fuse, add).threads(self.case.threads).target(target)
    }

    fn expected(&self, data: &[Vec<u8>]) -> Vec<Vec<u64>> {
        let (problem, shape) = (&self.case.problem, &self.case.problem.input.shape);
        let [x, other, mask, kept] = [0, 1, 2, 3].map(|input| self.inputs[input].spread(&data[input], shape));
        // The row-major number of each point among some of the axes.
        let among = |counts: &dyn Fn(usize) -> bool| {
            let lens: Vec<usize> = (0..shape.len()).map(|axis| if counts(axis) { shape[axis] } else { 1 }).collect();
            let strides = row_major(&lens)
                .strides
                .into_iter()
                .enumerate()
                .map(|(axis, stride)| stride * isize::from(counts(axis)));
            View { shape: shape.clone(), strides: strides.collect() }.offsets()
        };
        let is_own: Vec<bool> = match self.chooser {
            Chooser::Nothing => vec![true; x.len()],
            Chooser::Mask => mask.iter().map(|&bits| bits != 0).collect(),
            Chooser::Index => among(&|axis| problem.reduces(axis)).into_iter().map(|index| index & 5 != 1).collect(),
            Chooser::Coordinate(along, bound) => {
                among(&|axis| axis == along).into_iter().map(|index| (index as i64) < bound).collect()
            }
        };
        let chosen: Vec<u64> = (0..x.len()).map(|point| if is_own[point] { x[point] } else { other[point] }).collect();
        let dense: Vec<u8> =
            chosen.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(problem.dtype.size())).collect();
        let reduce =
            |&op: &Op| reference::reduce(&Problem { op, input: row_major(shape), ..problem.clone() }, &dense).remove(0);
        let mut outputs: Vec<Vec<u64>> = self.ops.iter().map(reduce).collect();

        let rows = among(&|axis| !problem.reduces(axis));
        let spread =
            (0..x.len()).map(|point| if mask[point] != 0 { outputs[0][rows[point]] } else { kept[point] }).collect();
        let before = self.inputs[3].spread(&data[3], &problem.output_shape(true));
        for (result, before) in outputs[0].iter_mut().zip(before) {
            if reference::Value::from_bits(self.outputs[0].dtype, *result).to_f64() == 0.0 {
                *result = before;
            }
        }
        outputs.extend([chosen, spread]);
        outputs
    }

    pub fn check(&self, targets: &[Target]) {
        let rng = &mut Rng::with_seed(self.case.data_seed);
        let kinds = [self.case.data, self.case.data, Data::Ties, Data::Ordinary];
        let data: Vec<Vec<u8>> = self.inputs.iter().zip(kinds).map(|(input, kind)| input.generate(rng, kind)).collect();
        let expected = with_context(self, || self.expected(&data));
        for &target in targets {
            with_context(&(target, self), || self.run(target, &data, &expected));
        }
    }

    fn run(&self, target: Target, data: &[Vec<u8>], expected: &[Vec<u64>]) {
        let kernel = self.describe(target).compile().unwrap();
        let blank = |bytes: usize| Placed::new(self.edge, &vec![UNTOUCHED; bytes]);
        let mut inputs: Vec<Placed> = data.iter().map(|bytes| Placed::new(self.edge, bytes)).collect();
        let mut outputs: Vec<Placed> =
            inputs.pop().into_iter().chain(self.outputs[1..].iter().map(|output| blank(output.bytes()))).collect();
        let mut scratch = blank(kernel.scratch_bytes());

        let bound = if let Chooser::Coordinate(_, bound) = self.chooser { bound } else { 0 };
        let mut call = kernel.call().scalar(bound).scratch(scratch.bytes());
        for (input, placed) in self.inputs.iter().zip(&mut inputs) {
            call = call.input(Input::from_bytes(input.dtype, placed.bytes()));
        }
        for (number, (output, placed)) in self.outputs.iter().zip(&mut outputs).enumerate() {
            assert_eq!(
                (kernel.output_dtype(number), kernel.output_shape(number)),
                (output.dtype, &output.view.shape[..])
            );
            let buffer = Output::from_bytes(output.dtype, placed.bytes());
            call = if number == 0 { call.in_place(buffer) } else { call.output(buffer) };
        }
        call.run().unwrap();

        assert_eq!(outputs.len(), self.ops.len() + 2 * usize::from(self.writes));
        for (number, (output, placed)) in self.outputs.iter().zip(&mut outputs).enumerate() {
            let before = (number == 0).then_some(&data[3][..]);
            output.assert_holds(&format!("output {number}"), placed.bytes(), before, &expected[number]);
        }
    }
}

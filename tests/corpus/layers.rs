//! Softmax and the norms, with every float type and every option.

use foldsmith::DType::{self, BF16, Bool, F16, F32, F64, I32};
use foldsmith::{Expr, Fuse, Norm, Op, Softmax};

use crate::digest::assert_recorded;
use crate::harness::{Tensor, run};
use crate::inputs::{Elements, Random};
use crate::support::compare::first_difference;
use crate::support::reference::{Problem, Real, layers, row_major};
use crate::support::settings::with_context;

const SOFTMAX_RECORDS: &[(DType, u64)] = &[
    (F32, 0xabb5_f07b_6bbf_f7e1),
    (F64, 0xc75e_9202_64f7_b4d1),
    (F16, 0xc38d_d9b8_f97c_05e0),
    (BF16, 0xca75_a462_a047_4cc6),
];
const RMS_NORM_RECORDS: &[(DType, u64)] = &[
    (F32, 0x68b5_f9bb_adc1_4130),
    (F64, 0x80af_4ab8_41be_276d),
    (F16, 0xd681_23d0_fe77_7db5),
    (BF16, 0xb4d9_6760_fee0_82f9),
];
const LAYER_NORM_RECORDS: &[(DType, u64)] = &[
    (F32, 0x0e22_2f29_1170_de41),
    (F64, 0x71b1_fc0e_e825_16c6),
    (F16, 0xd115_f329_34ff_8be9),
    (BF16, 0x67c1_661c_324b_3aa3),
];

/// Each is a shape and the reduced axes.
const LAYOUTS: [(&[usize], &[isize]); 6] = [
    (&[3, 1061], &[1]),     // rows of several blocks
    (&[9, 64], &[1]),       // short rows
    (&[40, 3], &[1]),       // rows shorter than a vector
    (&[41, 19], &[0]),      // wide columns
    (&[600, 3], &[0]),      // narrow columns
    (&[5, 4, 70], &[0, 2]), // two runs
];

/// One shape, and elements for it.
struct Entry {
    problem: Problem,
    random: Random,
    x: Tensor,
}

impl Entry {
    fn new(layer: &str, dtype: DType, number: usize, elements: Elements) -> Self {
        let (shape, axes) = LAYOUTS[number % LAYOUTS.len()];
        let (input, axes) = (row_major(shape), axes.to_vec());
        let problem = Problem { op: Op::Sum, dtype, named_result: None, input, axes, correction: 0.0 };
        let mut random = Random::named(&format!("{layer} {dtype} {number}"));
        let bytes = elements.generate(&mut random, dtype, problem.input.elements(), problem.n());
        Self { x: Tensor { dtype, shape: shape.to_vec(), bytes }, problem, random }
    }

    /// Ordinary values for each element of a row, which all rows share.
    fn along_rows(&mut self, dtype: DType) -> Tensor {
        let lens = self.x.shape.iter().enumerate();
        let shape = lens.map(|(axis, &len)| if self.problem.reduces(axis) { len } else { 1 }).collect();
        Tensor { dtype, shape, bytes: Elements::Ordinary.generate(&mut self.random, dtype, self.problem.n(), 1) }
    }

    fn rows<A: Real>(&self) -> Vec<Vec<A>> {
        let x = floats::<A>(&self.x);
        self.problem.rows().iter().map(|row| row.iter().map(|&point| x[point]).collect()).collect()
    }

    /// The tensor of the input's shape that has these rows.
    fn written<'a, A: Real + 'a>(&self, dtype: DType, rows: impl Iterator<Item = &'a Vec<A>>) -> Tensor {
        let mut values = vec![0.0; self.problem.input.elements()];
        for (points, row) in self.problem.rows().iter().zip(rows) {
            points.iter().zip(row).for_each(|(&point, value)| values[point] = value.to_f64());
        }
        Tensor::new(dtype, &self.x.shape, values)
    }

    /// The bytes of the `expected` outputs, after checking that every target gives them.
    fn agreed_output(&self, fuse: Fuse, inputs: &[&Tensor], expected: &[Tensor]) -> Vec<u8> {
        let actual = run(fuse.axes(&self.problem.axes), inputs);
        assert_eq!(actual.len(), expected.len());
        for (output, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            assert_eq!((actual.dtype, &actual.shape), (expected.dtype, &expected.shape));
            let wrong = first_difference(actual.dtype, &actual.bytes, &expected.bytes);
            assert_eq!(wrong, None, "the first wrong element of output {output}");
        }
        expected.iter().flat_map(|output| output.bytes.clone()).collect()
    }
}

fn floats<A: Real>(tensor: &Tensor) -> Vec<A> {
    tensor.values().into_iter().map(A::of).collect()
}

fn accumulator<A: Real>() -> DType {
    if A::IS_F32 { F32 } else { F64 }
}

/// The first round of layouts has no options. Later entries draw theirs.
fn softmax<A: Real>(dtype: DType, number: usize) -> Vec<u8> {
    let round = number / LAYOUTS.len();
    let elements = if round == 2 { Elements::NotFinite } else { Elements::Ordinary };
    let mut entry = Entry::new("softmax", dtype, number, elements);
    let [scales, adds, masks, cuts, zeros_if_masked] = [(); 5].map(|()| round > 0 && entry.random.below(2) == 0);
    // The largest scale makes probabilities underflow, in f64 too.
    let scale = entry.random.pick(&[0.3, -1.7, 60.0]);
    let (bias, mask) = (entry.along_rows(dtype), entry.along_rows(Bool));
    let (n, results) = (entry.problem.n(), entry.problem.results());
    let lengths: Vec<i64> =
        (0..results).map(|row| if row == 1 { 0 } else { entry.random.below(n + 2) as i64 }).collect();

    let mut softmax = Softmax::new(Expr::input(0)).zeros_if_masked(zeros_if_masked);
    softmax = if scales { softmax.scale(scale) } else { softmax };
    softmax = if adds { softmax.bias(Expr::input(1)) } else { softmax };
    softmax = if masks { softmax.mask(Expr::input(2)) } else { softmax };
    softmax = if cuts { softmax.lengths(Expr::input(3)) } else { softmax };
    let reference = |(x, &length): (&Vec<A>, &i64)| {
        let softmax = layers::Softmax {
            scale: scales.then(|| A::of(scale)),
            bias: adds.then(|| floats(&bias)),
            mask: masks.then(|| mask.bytes.iter().map(|&byte| byte != 0).collect()),
            start: 0,
            length: cuts.then_some(length),
            zeros_if_masked,
        };
        softmax.apply(&entry.problem.runs(), x)
    };
    let rows: Vec<[Vec<A>; 2]> = entry.rows().iter().zip(&lengths).map(reference).collect();
    let expected = [0, 1].map(|output| entry.written(accumulator::<A>(), rows.iter().map(|row| &row[output])));

    let lengths = Tensor::from_bits(I32, &entry.problem.output_shape(true), lengths.iter().map(|&len| len as u64));
    let fuse = Fuse::new().write(softmax.probabilities()).write(softmax.logarithms());
    entry.agreed_output(fuse, &[&entry.x, &bias, &mask, &lengths], &expected)
}

/// Each round of layouts has one kind of elements. Ties are the ones that make whole rows equal, or zero.
fn norm<A: Real>(centres: bool, dtype: DType, number: usize) -> Vec<u8> {
    let elements = [Elements::Ordinary, Elements::NotFinite, Elements::Ties][number / LAYOUTS.len()];
    let mut entry = Entry::new(if centres { "layer norm" } else { "rms norm" }, dtype, number, elements);
    let [weighs, adds] = [(); 2].map(|()| entry.random.below(2) == 0);
    let epsilon = entry.random.pick(&[0.0, 1e-6, 1e-5, 0.1]);
    let (weight, bias) = (entry.along_rows(dtype), entry.along_rows(dtype));

    let mut norm = if centres { Norm::layer(Expr::input(0), epsilon) } else { Norm::rms(Expr::input(0), epsilon) };
    norm = if weighs { norm.weight(Expr::input(1)) } else { norm };
    norm = if adds { norm.bias(Expr::input(2)) } else { norm };
    let reference = layers::Norm {
        centres,
        epsilon: A::of(epsilon),
        weight: weighs.then(|| floats(&weight)),
        bias: adds.then(|| floats(&bias)),
    };
    let rows: Vec<_> = entry.rows().iter().map(|x| reference.apply(&entry.problem.runs(), x)).collect();
    let result = |of: fn(&layers::Normalised<A>) -> A| {
        Tensor::new(accumulator::<A>(), &entry.problem.output_shape(false), rows.iter().map(|row| of(row).to_f64()))
    };
    let output = entry.written(accumulator::<A>(), rows.iter().map(|row| &row.output));

    let fuse = Fuse::new().write(norm.output()).result(norm.mean()).result(norm.rstd());
    entry.agreed_output(fuse, &[&entry.x, &weight, &bias], &[output, result(|row| row.mean), result(|row| row.rstd)])
}

/// f32 has every entry of three rounds of layouts. The other types have a part of them, which keeps emulators quick.
fn outputs(dtype: DType, output_of: impl Fn(usize) -> Vec<u8>) -> Vec<u8> {
    let numbers: Vec<usize> = match dtype {
        F32 => (0..3 * LAYOUTS.len()).collect(),
        F64 => vec![0, 3, 5, 7, 10, 11, 12, 14, 15],
        _ => vec![0, 7, 9, 16],
    };
    numbers.into_iter().flat_map(|number| with_context(&(dtype, number), || output_of(number))).collect()
}

fn norm_outputs(centres: bool, dtype: DType) -> Vec<u8> {
    let norm = if dtype == F64 { norm::<f64> } else { norm::<f32> };
    outputs(dtype, |number| norm(centres, dtype, number))
}

#[test]
fn every_targets_softmax_gives_the_recorded_bits() {
    assert_recorded(SOFTMAX_RECORDS, |dtype| {
        let softmax = if dtype == F64 { softmax::<f64> } else { softmax::<f32> };
        outputs(dtype, |number| softmax(dtype, number))
    });
}

#[test]
fn every_targets_rms_norm_gives_the_recorded_bits() {
    assert_recorded(RMS_NORM_RECORDS, |dtype| norm_outputs(false, dtype));
}

#[test]
fn every_targets_layer_norm_gives_the_recorded_bits() {
    assert_recorded(LAYER_NORM_RECORDS, |dtype| norm_outputs(true, dtype));
}

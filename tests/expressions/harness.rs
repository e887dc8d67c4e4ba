//! Runs a description on every target, and reads its outputs.

use fastrand::Rng;
use foldsmith::{DType, Expr, Fuse, FusedCall, Input, Output, Target};

use crate::support::compare::first_difference;
use crate::support::reference::{Value, is_float, load};
use crate::support::settings::targets;

/// A matrix's shape, and the axis to reduce.
pub type Layout = ([usize; 2], isize);

/// Along rows and across columns, long and short.
pub const LAYOUTS: [Layout; 5] = [([2, 1100], 1), ([19, 3], 1), ([600, 5], 0), ([3, 37], 0), ([2, 1], 1)];

/// Row-major elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Tensor {
    pub fn from_bits(dtype: DType, shape: &[usize], bits: impl IntoIterator<Item = u64>) -> Self {
        let bytes: Vec<u8> =
            bits.into_iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())).collect();
        assert_eq!(bytes.len(), shape.iter().product::<usize>() * dtype.size());
        Self { dtype, shape: shape.to_vec(), bytes }
    }

    pub fn new(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        let bits = |x: f64| if is_float(dtype) { Value::Float(x).to_bits(dtype) } else { x as i64 as u64 };
        Self::from_bits(dtype, shape, values.into_iter().map(bits))
    }

    pub fn line(dtype: DType, values: &[f64]) -> Self {
        Self::new(dtype, &[values.len()], values.iter().copied())
    }

    pub fn random(rng: &mut Rng, dtype: DType, shape: &[usize], low: f64, high: f64) -> Self {
        Self::new(dtype, shape, (0..shape.iter().product()).map(|_| low + (high - low) * rng.f64()))
    }

    pub fn bits(&self) -> Vec<u64> {
        (0..self.bytes.len() / self.dtype.size()).map(|index| load(self.dtype, &self.bytes, index)).collect()
    }

    pub fn values(&self) -> Vec<f64> {
        self.bits().into_iter().map(|bits| Value::from_bits(self.dtype, bits).to_f64()).collect()
    }

    /// The lines of a matrix along an axis.
    pub fn lines(&self, axis: isize) -> Vec<Vec<f64>> {
        let (values, columns) = (self.values(), self.shape[1]);
        match axis {
            0 => (0..columns).map(|column| values.iter().skip(column).step_by(columns).copied().collect()).collect(),
            _ => values.chunks(columns).map(<[f64]>::to_vec).collect(),
        }
    }
}

pub fn inputs<const N: usize>() -> [Expr; N] {
    std::array::from_fn(Expr::input)
}

/// `fuse` with inputs like these.
pub fn taking(fuse: Fuse, inputs: &[&Tensor]) -> Fuse {
    inputs.iter().fold(fuse, |fuse, input| fuse.input(input.dtype, &input.shape))
}

/// The outputs of `fuse`, to which the inputs are added.
pub fn run(fuse: Fuse, inputs: &[&Tensor]) -> Vec<Tensor> {
    run_on(&targets(), fuse, inputs, |call| call)
}

pub fn run_on(
    targets: &[Target],
    fuse: Fuse,
    inputs: &[&Tensor],
    with_scalars: impl Fn(FusedCall<'_>) -> FusedCall<'_>,
) -> Vec<Tensor> {
    let fuse = taking(fuse, inputs);
    agreed(targets, |target| {
        let kernel = fuse.clone().target(target).compile().unwrap();
        let blank = |position| {
            let (dtype, shape) = (kernel.output_dtype(position), kernel.output_shape(position).to_vec());
            Tensor { dtype, shape, bytes: vec![0xa5; kernel.output_len(position) * dtype.size()] }
        };
        let mut outputs: Vec<Tensor> = (0..kernel.output_count()).map(blank).collect();
        let call =
            inputs.iter().fold(kernel.call(), |call, input| call.input(Input::from_bytes(input.dtype, &input.bytes)));
        let call = outputs
            .iter_mut()
            .fold(call, |call, output| call.output(Output::from_bytes(output.dtype, &mut output.bytes)));
        with_scalars(call).run().unwrap();
        outputs
    })
}

/// What the first input holds after a run in which it is also the only output.
pub fn run_in_place(fuse: Fuse, inputs: &[&Tensor]) -> Tensor {
    let fuse = taking(fuse, inputs);
    let mut outputs = agreed(&targets(), |target| {
        let (kernel, mut both) = (fuse.clone().target(target).compile().unwrap(), inputs[0].clone());
        let call = kernel.call().in_place(Output::from_bytes(both.dtype, &mut both.bytes));
        inputs[1..]
            .iter()
            .fold(call, |call, input| call.input(Input::from_bytes(input.dtype, &input.bytes)))
            .run()
            .unwrap();
        vec![both]
    });
    outputs.remove(0)
}

fn agreed(targets: &[Target], outputs_of: impl Fn(Target) -> Vec<Tensor>) -> Vec<Tensor> {
    let first = outputs_of(targets[0]);
    for &target in &targets[1..] {
        for (position, (output, expected)) in outputs_of(target).iter().zip(&first).enumerate() {
            if let Some(at) = first_difference(output.dtype, &expected.bytes, &output.bytes) {
                let (found, wanted) = (output.values()[at], expected.values()[at]);
                panic!("element {at} of output {position} is {found:e} on {target}, but {wanted:e} on {}", targets[0]);
            }
        }
    }
    first
}

/// One expression at each element.
pub fn map(value: impl Into<Expr>, inputs: &[&Tensor]) -> Tensor {
    run(Fuse::new().write(value), inputs).remove(0)
}

/// The tolerance is relative to the expected value or to `floor`, whichever is larger.
#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, floor: f64) {
    assert_eq!(actual.len(), expected.len());
    for (at, (&found, &wanted)) in actual.iter().zip(expected).enumerate() {
        let is_near = wanted.is_finite() && (found - wanted).abs() <= tolerance * wanted.abs().max(floor);
        assert!(
            is_near || found == wanted || (found.is_nan() && wanted.is_nan()),
            "element {at} is {found:e}, not {wanted:e}"
        );
    }
}

#[track_caller]
pub fn assert_values(actual: &Tensor, expected: &[f64]) {
    assert_close(&actual.values(), expected, 0.0, 0.0);
}

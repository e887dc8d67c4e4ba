//! The gradients, against central differences of plain formulas in f64.

use foldsmith::DType::{BF16, F32, F64};
use foldsmith::{Expr, Fuse, Norm, NormGradient, Op, ReductionGradient, Softmax};

use crate::harness::{LAYOUTS, Tensor, assert_close, assert_values, inputs, run};
use crate::support::settings::{rng, with_context};

const EPSILON: f64 = 0.01;

type Formula = fn(&[f64]) -> f64;

fn mean(x: &[f64]) -> f64 {
    x.iter().sum::<f64>() / x.len() as f64
}

fn variance(x: &[f64], correction: f64) -> f64 {
    let mean = mean(x);
    x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (x.len() as f64 - correction)
}

fn dot(a: impl IntoIterator<Item = f64>, b: &[f64]) -> f64 {
    a.into_iter().zip(b).map(|(a, b)| a * b).sum()
}

fn logsumexp(x: &[f64]) -> f64 {
    x.iter().map(|x| x.exp()).sum::<f64>().ln()
}

/// Compares `found` with the derivative of `formula` at `x`: at its largest element, and at a few others.
pub fn assert_is_gradient(found: &[f64], x: &[f64], tolerance: f64, formula: impl Fn(&[f64]) -> f64) {
    const STEP: f64 = 1e-6;
    let largest = (0..x.len()).max_by(|&a, &b| found[a].abs().total_cmp(&found[b].abs())).unwrap();
    let positions: Vec<usize> = (0..x.len()).step_by(x.len().div_ceil(6)).chain([largest]).collect();
    let derivative = |&at: &usize| {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut moved = x.to_vec();
            moved[at] += step;
            formula(&moved)
        });
        (above - below) / (2.0 * STEP)
    };
    let expected: Vec<f64> = positions.iter().map(derivative).collect();
    let floor = expected.iter().fold(1e-4, |floor: f64, each| floor.max(each.abs()));
    assert_close(&positions.iter().map(|&at| found[at]).collect::<Vec<_>>(), &expected, tolerance, floor);
}

#[test]
fn of_each_reduction() {
    let largest: Formula = |x| x.iter().copied().fold(f64::MIN, f64::max);
    let formulas: [(Op, Formula); 13] = [
        (Op::Sum, |x| x.iter().sum()),
        (Op::Mean, mean),
        (Op::Prod, |x| x.iter().product()),
        (Op::Max, largest),
        (Op::ArgMax, largest),
        (Op::Min, |x| x.iter().copied().fold(f64::MAX, f64::min)),
        (Op::AbsMax, |x| x.iter().map(|x| x.abs()).fold(0., f64::max)),
        (Op::L1, |x| x.iter().map(|x| x.abs()).sum()),
        (Op::L2, |x| dot(x.to_vec(), x).sqrt()),
        (Op::SumSq, |x| dot(x.to_vec(), x)),
        (Op::LogSumExp, logsumexp),
        (Op::Var, |x| variance(x, 0.5)),
        (Op::Std, |x| variance(x, 0.5).sqrt()),
    ];
    let (mut rng, [x, upstream]) = (rng("reduction gradients"), inputs());
    for (number, (op, formula)) in formulas.into_iter().enumerate() {
        for (dtype, (shape, axis)) in [(F32, LAYOUTS[number % 2 * 2]), (F64, LAYOUTS[number % 2 * 2 + 1])] {
            // Distinct magnitudes close to 1, so that no extreme is tied and a long product stays in range.
            let count = shape[0] * shape[1];
            let mut values: Vec<f64> = (0..count).map(|at| (at as f64 / count as f64 - 0.5).exp()).collect();
            values.iter_mut().step_by(3).for_each(|value| *value = -*value);
            rng.shuffle(&mut values);
            let kept = if axis == 0 { [1, shape[1]] } else { [shape[0], 1] };
            let (values, factors) =
                (Tensor::new(dtype, &shape, values), Tensor::random(&mut rng, dtype, &kept, 1., 2.));
            let gradient = ReductionGradient::new(op, &x, &upstream).correction(0.5).input();
            let found = run(Fuse::new().axes(&[axis]).write(gradient), &[&values, &factors]).remove(0);
            for ((found, line), factor) in found.lines(axis).iter().zip(values.lines(axis)).zip(factors.values()) {
                with_context(&(op, shape), || assert_is_gradient(found, &line, 1e-4, |x| factor * formula(x)));
            }
        }
    }
}

#[test]
fn of_reductions_whose_intermediates_leave_the_range() {
    let [huge, tiny, half] = [2f64.powi(127), 2f64.powi(-149), 0.5f64.sqrt()];
    for (op, values, expected) in [
        (Op::Prod, [huge, huge, tiny, 0.], [0., 0., 0., 2f64.powi(105)]),
        (Op::L2, [huge, -huge, huge, huge], [0.5, -0.5, 0.5, 0.5]),
        (Op::L2, [tiny, 0., 0., -tiny], [half, 0., 0., -half]),
        (Op::Std, [huge, huge, -huge, -huge], [0.25, 0.25, -0.25, -0.25]),
        (Op::Std, [tiny, 0., tiny, 0.], [0.25, -0.25, 0.25, -0.25]),
        (Op::Var, [huge; 4], [0.; 4]),
    ] {
        let (x, values) = (Expr::input(0), Tensor::line(F32, &values));
        let gradient = ReductionGradient::new(op, &x, 1f32).result(x.reduce(op)).input();
        let found = run(Fuse::new().write(gradient), &[&values]).remove(0);
        with_context(&op, || assert_close(&found.values(), &expected, 1e-6, 0.));
    }
}

#[test]
fn of_reductions_that_skip_nan() {
    let rows = Tensor::new(F32, &[2, 3], [1., f64::NAN, 5., f64::NAN, f64::NAN, f64::NAN]);
    let [sum, mean] = [Op::NanSum, Op::NanMean].map(|op| ReductionGradient::new(op, Expr::input(0), 3.0).input());
    let found = run(Fuse::new().axes(&[1]).write(sum).write(mean), &[&rows]);
    assert_values(&found[0], &[3., 0., 3., 0., 0., 0.]);
    assert_values(&found[1], &[1.5, 0., 1.5, 0., 0., 0.]);
}

#[test]
fn a_reduction_without_a_gradient_is_refused() {
    for (op, message) in [(Op::Any, "any has no built-in gradient"), (Op::MeanVar, "add the gradient of each")] {
        let gradient = ReductionGradient::new(op, Expr::input(0), 1.0).input();
        let error = Fuse::new().input(F32, &[3]).write(gradient).compile().unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[test]
fn of_softmax_and_the_norms() {
    let (mut rng, [x, upstream, weight]) = (rng("layer gradients"), inputs());
    let (softmax, rms, layer) = (Softmax::new(&x), Norm::rms(&x, EPSILON), Norm::layer(&x, EPSILON));
    let given = Norm::with_statistics(&x, 0.5, Expr::from(4.0).cast(F32), 0.0);
    let fuse = Fuse::new()
        .write(Softmax::gradient(softmax.probabilities(), &upstream * &weight))
        .write(Softmax::gradient_of_logarithms(softmax.logarithms(), &upstream * &weight))
        .write(NormGradient::rms(&x, &upstream, rms.rstd()).weight(&weight).input())
        .write(NormGradient::layer(&x, &upstream, layer.mean(), layer.rstd()).weight(&weight).input())
        .write(NormGradient::with_statistics(&x, &upstream, given.mean(), given.rstd()).weight(&weight).input());
    // Each gives the function that the layer applies to the elements of one row.
    type Layer = fn(&[f64]) -> Box<dyn Fn(f64) -> f64>;
    fn affine(centre: f64, divisor: f64) -> Box<dyn Fn(f64) -> f64> {
        Box::new(move |x| (x - centre) / divisor)
    }
    let layers: [Layer; 5] = [
        |row| {
            let total = logsumexp(row);
            Box::new(move |x| (x - total).exp())
        },
        |row| affine(logsumexp(row), 1.),
        |row| affine(0., (dot(row.to_vec(), row) / row.len() as f64 + EPSILON).sqrt()),
        |row| affine(mean(row), (variance(row, 0.) + EPSILON).sqrt()),
        |_| affine(0.5, 2.),
    ];
    for (dtype, (shape, axis)) in [(BF16, LAYOUTS[0]), (F32, LAYOUTS[3])] {
        let tensors = [(); 3].map(|()| Tensor::random(&mut rng, dtype, &shape, -2., 2.));
        let found = run(fuse.clone().axes(&[axis]), &tensors.each_ref());
        let [x, upstream, weight] = tensors.map(|tensor| tensor.lines(axis));
        for (number, layer) in layers.into_iter().enumerate() {
            for (line, found) in found[number].lines(axis).iter().enumerate() {
                let factors: Vec<f64> = upstream[line].iter().zip(&weight[line]).map(|(a, b)| a * b).collect();
                let total = |row: &[f64]| dot(row.iter().copied().map(layer(row)), &factors);
                with_context(&(number, shape), || assert_is_gradient(found, &x[line], 1e-4, total));
            }
        }
    }
}

#[test]
fn a_batch_norm_gives_its_running_statistics_and_its_parameters_gradients() {
    let [x, upstream, mean, variance] = inputs();
    let norm = Norm::layer(&x, 0.0);
    let [mean, variance] = norm.running_statistics([mean, variance], 0.75);
    let terms = NormGradient::layer(&x, &upstream, norm.mean(), norm.rstd()).weight_terms();
    // The two channels hold 1, 3, 1, 3 and 8, 8, 0, 0.
    let x = Tensor::new(F32, &[2, 2, 2], [1., 3., 8., 8., 1., 3., 0., 0.]);
    let upstream = Tensor::new(F32, &[2, 2, 2], (1..=8).map(f64::from));
    let earlier = Tensor::new(F32, &[2, 1], [4., 8.]);
    let fuse = Fuse::new().axes(&[0, 2]).result(mean).result(variance).result(terms.reduce(Op::Sum));
    let found = run(fuse, &[&x, &upstream, &earlier, &earlier]);
    assert_values(&found[0], &[2.5, 5.]);
    assert_values(&found[1], &[2., 18.]);
    assert_values(&found[2], &[2., -8.]);
}

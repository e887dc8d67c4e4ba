//! What users put before and after a reduction, against plain loops.

use foldsmith::DType::{Bool, F16, F32, I8, I32};
use foldsmith::{Expr, Fuse, Op};

use crate::harness::{LAYOUTS, Tensor, assert_close, assert_values, inputs, run, run_in_place};
use crate::support::settings::{rng, sample, with_context};

fn sum(len: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..len).map(term).sum()
}

#[test]
fn maps_before_a_sum() {
    let (mut rng, [x, y, w, keeps]) = (rng("maps_before_a_sum"), inputs());
    let results = [
        (&x * &y).reduce(Op::Sum),
        (&x * &w).reduce(Op::Sum) / w.reduce(Op::Sum),
        keeps.select(&x, 0).reduce(Op::Sum) / keeps.reduce(Op::Sum),
        (&x - &y).square().reduce(Op::Sum),
        x.abs().pow(2.5).reduce(Op::Sum).pow(0.4),
        x.gt(&y).reduce(Op::Sum),
    ];
    for (shape, axis) in sample(&mut rng, LAYOUTS) {
        let along = if axis == 0 { [shape[0], 1] } else { [1, shape[1]] };
        let [x, y, w, keeps] =
            [(F32, shape, -1., 3.), (F16, shape, 0., 2.), (F32, along, 0.5, 1.), (Bool, shape, 0., 2.)]
                .map(|(dtype, shape, low, high)| Tensor::random(&mut rng, dtype, &shape, low, high));
        let outputs = run(results.iter().fold(Fuse::new().axes(&[axis]), Fuse::result), &[&x, &y, &w, &keeps]);
        let (w, n) = (w.values(), shape[axis as usize]);
        for (line, ((x, y), keeps)) in x.lines(axis).iter().zip(y.lines(axis)).zip(keeps.lines(axis)).enumerate() {
            let wanted = [
                sum(n, |i| x[i] * y[i]),
                sum(n, |i| x[i] * w[i]) / sum(n, |i| w[i]),
                sum(n, |i| x[i] * keeps[i]) / sum(n, |i| keeps[i]),
                sum(n, |i| (x[i] - y[i]).powi(2)),
                sum(n, |i| x[i].abs().powf(2.5)).powf(0.4),
                sum(n, |i| f64::from(x[i] > y[i])),
            ];
            let found: Vec<f64> = outputs.iter().map(|output| output.values()[line]).collect();
            with_context(&(shape, axis), || assert_close(&found, &wanted, 2e-6, 1.0));
        }
    }
}

#[test]
fn nansum_and_a_count_of_nans() {
    let ([x], nan) = (inputs(), f64::NAN);
    let fuse =
        Fuse::new().axes(&[1]).result(x.is_nan().select(0, &x).reduce(Op::Sum)).result(x.is_nan().reduce(Op::Sum));
    let outputs = run(fuse, &[&Tensor::new(F32, &[3, 3], [1., nan, 2., nan, nan, nan, f64::INFINITY, 4., nan])]);
    assert_values(&outputs[0], &[3., 0., f64::INFINITY]);
    assert_values(&outputs[1], &[1., 3., 1.]);
}

#[test]
fn expressions_after_a_sum() {
    let (total, sums) = (Expr::input(0).reduce(Op::Sum), [-900f32, -257., -3., 1., 3., 5., 253., 255., 1e9, f32::NAN]);
    let input = Tensor::new(F32, &[10, 2], sums.iter().flat_map(|&sum| [f64::from(sum / 2.); 2]));
    let fuse = Fuse::new().axes(&[1]).result((total.abs() * 0.25 + 1e-3).rsqrt()).result(total.clamp(-4, 4));
    let outputs = run(fuse.result((total * 0.5).round().cast(I8)), &[&input]);
    assert_values(&outputs[0], &sums.map(|sum| (1. / (sum.abs() * 0.25 + 1e-3).sqrt()).into()));
    assert_values(&outputs[1], &sums.map(|sum| sum.clamp(-4., 4.).into()));
    assert_eq!(outputs[2], Tensor::line(I8, &[-128., -128., -2., 0., 2., 2., 126., 127., 127., 0.]));
}

#[test]
fn a_sum_adds_into_its_destination() {
    let (mut rng, [destination, x]) = (rng("a_sum_adds_into_its_destination"), inputs());
    for (shape, axis) in LAYOUTS {
        let kept = if axis == 0 { [1, shape[1]] } else { [shape[0], 1] };
        let [before, input] = [kept, shape].map(|shape| Tensor::random(&mut rng, I32, &shape, -99., 99.));
        let fuse = Fuse::new().axes(&[axis]).result(&destination + x.reduce_as(Op::Sum, I32));
        let wanted =
            input.lines(axis).into_iter().zip(before.values()).map(|(line, old)| old + line.iter().sum::<f64>());
        assert_values(&run_in_place(fuse, &[&before, &input]), &wanted.collect::<Vec<_>>());
    }
}

#[test]
fn several_results_come_from_one_pass() {
    let (mut rng, [x]) = (rng("several_results_come_from_one_pass"), inputs());
    for (shape, axis) in LAYOUTS {
        let input = Tensor::new(F32, &shape, (0..shape[0] * shape[1]).map(|_| rng.i8(..).into()));
        let results = [Op::Min, Op::Max, Op::Sum, Op::ArgMax].map(|op| x.reduce(op));
        let outputs = run(results.iter().fold(Fuse::new().axes(&[axis]), Fuse::result), &[&input]);
        for (line, x) in input.lines(axis).iter().enumerate() {
            let [least, most] = [f64::min, f64::max].map(|pick| x.iter().copied().reduce(pick).unwrap());
            let wanted = [least, most, x.iter().sum(), x.iter().position(|&x| x == most).unwrap() as f64];
            assert_eq!(outputs.iter().map(|output| output.values()[line]).collect::<Vec<_>>(), wanted, "{shape:?}");
        }
    }
}

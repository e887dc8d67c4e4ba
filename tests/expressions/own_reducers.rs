//! The example's reducers and some very large ones, against plain loops.

use foldsmith::DType::{F32, I8, I64, U8, U64};
use foldsmith::{Expr, Fuse, Op, Reducer};

use crate::example;
use crate::harness::{LAYOUTS, Layout, Tensor, assert_close, assert_values, inputs, run};
use crate::support::settings::{rng, sample, with_context};

/// On multiples of 1/8 from -1 to 17, so that there are ties, with some NaNs and infinities in the first elements.
fn check(name: &str, results: &[Expr], layouts: &[Layout], plain: impl Fn(&[f64]) -> Vec<f64>) {
    let mut rng = rng(name);
    for (shape, axis) in sample(&mut rng, layouts.iter().copied()) {
        let special = [f64::NAN, f64::NEG_INFINITY, f64::NAN, f64::INFINITY];
        let ordinary = std::iter::repeat_with(|| f64::from(rng.i32(-8..136)) / 8.0);
        let input = Tensor::new(F32, &shape, special.into_iter().chain(ordinary).take(shape[0] * shape[1]));
        let wanted: Vec<f64> = input.lines(axis).iter().flat_map(|line| plain(line)).collect();
        with_context(&(shape, axis), || {
            assert_values(&run(Fuse::new().axes(&[axis]).result_array(results), &[&input])[0], &wanted)
        });
    }
}

fn counts(line: &[f64], bins: u16) -> Vec<f64> {
    let edge = |bin: u16| f64::from(bin) * 16.0 / f64::from(bins);
    (0..bins).map(|bin| line.iter().filter(|x| (edge(bin)..edge(bin + 1)).contains(x)).count() as f64).collect()
}

#[test]
fn the_example_runs() {
    example::main().unwrap();
}

#[test]
fn the_last_maximum() {
    check("the_last_maximum", &[example::last_argmax(&Expr::input(0))], &LAYOUTS, |line| {
        vec![(0..line.len()).max_by(|&a, &b| line[a].total_cmp(&line[b])).unwrap() as f64]
    });
}

#[test]
fn a_histogram() {
    check("a_histogram", &example::histogram(&Expr::input(0), 0.0, 16.0, 64), &LAYOUTS, |line| counts(line, 64));
}

#[test]
fn a_state_of_256_words() {
    let histogram = example::histogram(&Expr::input(0), 0.0, 16.0, 256);
    check("a_state_of_256_words", &histogram, &[([2, 530], 1), ([40, 3], 0)], |line| counts(line, 256));
}

#[test]
fn the_top_four() {
    check("the_top_four", &example::top(&Expr::input(0), 4), &LAYOUTS, |line| {
        let mut sorted = [line, &[f64::NEG_INFINITY; 4]].concat();
        sorted.sort_by(|a, b| b.total_cmp(a));
        if sorted[0].is_nan() { vec![f64::NAN; 4] } else { sorted[..4].to_vec() }
    });
}

#[test]
fn covariance() {
    let (mut rng, [x, y]) = (rng("covariance"), inputs());
    for (shape, axis) in LAYOUTS {
        let a = Tensor::random(&mut rng, F32, &shape, 10., 14.);
        let b = Tensor::new(F32, &shape, a.values().into_iter().map(|a| rng.f64() - a));
        let plain = |(a, b): (Vec<f64>, Vec<f64>)| {
            let [mean_a, mean_b] = [&a, &b].map(|line| line.iter().sum::<f64>() / line.len() as f64);
            a.iter().zip(&b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f64>() / a.len() as f64
        };
        let wanted: Vec<f64> = a.lines(axis).into_iter().zip(b.lines(axis)).map(plain).collect();
        let outputs = run(Fuse::new().axes(&[axis]).result(example::covariance(&x, &y)), &[&a, &b]);
        assert_eq!(outputs[0].dtype, F32);
        assert_close(&outputs[0].values(), &wanted, 1e-5, 1.0);
    }
}

#[test]
fn a_sum_written_again_has_the_bits_of_the_built_in() {
    let (mut rng, [x]) = (rng("a_sum_written_again"), inputs());
    let own = Reducer::new([-0.0], |a, b| vec![&a[0] + &b[0]]).finish(|sum| vec![&sum[0] + 0.0]).over([&x]);
    for (shape, axis) in LAYOUTS {
        let input = Tensor::random(&mut rng, F32, &shape, -1., 1.);
        let [own, built_in] =
            [&own[0], &x.reduce(Op::Sum)].map(|sum| run(Fuse::new().axes(&[axis]).result(sum), &[&input]));
        assert_eq!(own, built_in);
    }
}

#[test]
fn a_plain_integer_state_has_64_bits() {
    let sum = |init: Expr, input: &Tensor| {
        let sum = Reducer::new([init], |a, b| vec![&a[0] + &b[0]]).over(inputs::<1>());
        run(Fuse::new().result(&sum[0]), &[input]).remove(0)
    };
    let (unsigned, signed) = (Tensor::line(U8, &[200., 100.]), Tensor::line(I8, &[-100., -100.]));
    assert_eq!(sum(0.into(), &unsigned), Tensor::new(U64, &[], [300.]));
    assert_eq!(sum(0.into(), &signed), Tensor::new(I64, &[], [-200.]));
    assert_eq!(sum(Expr::from(0).cast(U8), &unsigned), Tensor::new(U8, &[], [44.]));
}

#[test]
fn an_init_need_only_suit_the_states_that_can_be_reached() {
    let [x] = inputs();
    // The mean of two empty states is NaN, and is never used.
    let mean = Reducer::new([0.0; 2], |a, b| {
        let total = |state: &[Expr]| state[0].gt(0).select(&state[0] * &state[1], 0);
        vec![&a[0] + &b[0], (total(a) + total(b)) / (&a[0] + &b[0])]
    });
    let if_near_three = |x: &Expr| (x - 3).abs().lt(0.5).select(x, 0);
    let results = [
        Reducer::new([0.0], |a, b| vec![if_near_three(&a[0]).max(if_near_three(&b[0]))]).over([&x]).remove(0),
        Reducer::new([0.0], |a, b| vec![&a[0] + &b[0]]).over([&x]).remove(0),
        Reducer::new([0.0], |a, b| vec![a[0].max(&b[0])]).over([&x]).remove(0),
        Reducer::new([100.0], |a, b| vec![a[0].min(&b[0])]).over([&x]).remove(0),
        Reducer::new([0.0], |a, b| vec![(a[0].square() + b[0].square()).sqrt()]).over([&x]).remove(0),
        Reducer::new([f64::NAN], |a, b| vec![(a[0].is_nan() | b[0].gt(&a[0])).select(&b[0], &a[0])])
            .over([&x])
            .remove(0),
        mean.over([1.0.into(), x]).remove(1),
    ];
    let outputs = run(Fuse::new().result_array(results), &[&Tensor::line(F32, &[3., 4.])]);
    assert_values(&outputs[0], &[3., 7., 4., 3., 5., 4., 3.5]);
}

#[test]
fn no_elements_give_the_first_state() {
    let fuse = Fuse::new().axes(&[1]).result_array(example::top(&Expr::input(0), 2));
    assert_values(&run(fuse, &[&Tensor::new(F32, &[3, 0], [])])[0], &[f64::NEG_INFINITY; 6]);
}

#[test]
fn an_expression_with_more_live_values_than_registers() {
    // Each link is needed again on the way back, so all 80 are live at the turn.
    let links: Vec<Expr> =
        std::iter::successors(Some(Expr::input(0).cast(F32)), |x| Some(x * 0.75 + 1.5)).take(80).collect();
    let value = links.iter().rev().fold(Expr::from(0), |sum, link| sum * 0.5 + link);
    let plain = |x: f64| {
        let links: Vec<f32> = std::iter::successors(Some(x as f32), |x| Some(x * 0.75 + 1.5)).take(80).collect();
        f64::from(links.iter().rev().fold(0., |sum, link| sum * 0.5 + link))
    };
    for (shape, axis) in [([2, 600], 1), ([40, 9], 0)] {
        let input = Tensor::random(&mut rng("live_values"), U8, &shape, 0., 256.);
        let outputs = run(Fuse::new().axes(&[axis]).write(&value).result(value.reduce(Op::Sum)), &[&input]);
        assert_values(&outputs[0], &input.values().into_iter().map(plain).collect::<Vec<_>>());
        let sums: Vec<f64> = input.lines(axis).into_iter().map(|line| line.into_iter().map(plain).sum()).collect();
        assert_close(&outputs[1].values(), &sums, 1e-6, 0.0);
    }
}

//! Fused kernels: small calls beside hand-written loops, a dynamic length, and each mix of layouts.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use foldsmith::{DType, Expr, Fuse, Norm, Op, Softmax};

/// Wide enough for the compiler to keep two vectors of any width busy. Build with `-C target-cpu=native`.
const LANES: usize = 32;

fn random(len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(0);
    (0..len).map(|_| rng.f32() * 2.0 - 1.0).collect()
}

/// For a length that is a multiple of the lanes.
#[inline(always)]
fn fold(x: &[f32], start: f32, step: impl Fn(f32, f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let mut lanes = [start; LANES];
    for group in x.as_chunks::<LANES>().0 {
        lanes = std::array::from_fn(|lane| step(lanes[lane], group[lane]));
    }
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|lane| lanes[lane] = join(lanes[lane], lanes[lane + half]));
    }
    lanes[0]
}

/// For an argument that is not above 0.
#[inline(always)]
fn exp(x: f32) -> f32 {
    let x = if x < -87.0 { -87.0 } else { x };
    let shifted = x.mul_add(std::f32::consts::LOG2_E, 12_582_912.0);
    let rest = (shifted - 12_582_912.0).mul_add(-std::f32::consts::LN_2, x);
    let terms = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let series = terms.into_iter().fold(1.0f32 / 720.0, |sum, term| sum.mul_add(rest, term));
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

fn rms_norm_by_hand(x: &[f32], residual: &[f32], weight: &[f32], sum: &mut [f32], y: &mut [f32]) {
    sum.iter_mut().zip(x).zip(residual).for_each(|((sum, x), residual)| *sum = x + residual);
    let rstd = 1.0 / (fold(sum, 0.0, |total, x| x.mul_add(x, total), |a, b| a + b) / x.len() as f32 + 1e-6).sqrt();
    y.iter_mut().zip(sum).zip(weight).for_each(|((y, sum), weight)| *y = *sum * rstd * weight);
}

fn softmax_by_hand(x: &[f32], y: &mut [f32], len: usize) {
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    for (x, y) in x.chunks(len).zip(y.chunks_mut(len)) {
        let peak = fold(x, f32::NEG_INFINITY, larger, larger);
        y.iter_mut().zip(x).for_each(|(y, x)| *y = exp(x - peak));
        let factor = 1.0 / fold(y, 0.0, |a, b| a + b, |a, b| a + b);
        y.iter_mut().for_each(|y| *y *= factor);
    }
}

fn small_calls(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("small");
    let (x, mut sum, mut y) = (random(9 * 2048), vec![0f32; 576], vec![0f32; 9 * 2048]);
    let [first, residual, weight] = [0, 1, 2].map(|row| &x[row * 576..][..576]);

    let added = Expr::input(0) + Expr::input(1);
    let fuse = Fuse::new().input(DType::F32, &[1, 576]).input(DType::F32, &[1, 576]).input(DType::F32, &[576]);
    let normalised = Norm::rms(&added, 1e-6).weight(Expr::input(2)).output();
    let kernel = fuse.axes(&[1]).write(added).write(normalised).compile().unwrap();
    group.bench_function("rms_norm", |bencher| {
        bencher.iter(|| kernel.call().input(first).input(residual).input(weight).output(&mut sum).output(&mut y).run());
    });
    group.bench_function("rms_norm by hand", |bencher| {
        bencher.iter(|| rms_norm_by_hand(black_box(first), residual, weight, &mut sum, black_box(&mut y)));
    });

    let softmax =
        |shape| Fuse::new().input(DType::F32, shape).axes(&[1]).write(Softmax::new(Expr::input(0)).probabilities());
    let kernel = softmax(&[9, 64]).compile().unwrap();
    group.bench_function("softmax", |bencher| bencher.iter(|| kernel.call().input(&x).output(&mut y).run()));
    let kernel = softmax(&[9, 2048]).strides(&[2048, 1]).output_strides(&[2048, 1]).dynamic(&[1]).compile().unwrap();
    group.bench_function("softmax in a larger buffer", |bencher| {
        bencher.iter(|| kernel.call().input(&x).output(&mut y).shape(&[9, 64]).run());
    });
    group.bench_function("softmax by hand", |bencher| {
        bencher.iter(|| softmax_by_hand(black_box(&x[..9 * 64]), black_box(&mut y), black_box(64)));
    });
}

fn large_calls(criterion: &mut Criterion) {
    const SIDE: usize = 2048;
    let mut group = criterion.benchmark_group("large");
    let (x, mut y) = (random(SIDE * SIDE), vec![0f32; SIDE * SIDE]);
    let matrix = || Fuse::new().input(DType::F32, &[SIDE, SIDE]).axes(&[1]).threads(1);
    let layouts = [("rows", [SIDE as isize, 1]), ("columns", [1, SIDE as isize])];
    for ((from, read), (to, written)) in layouts.into_iter().flat_map(|input| layouts.map(|output| (input, output))) {
        let fuse = matrix().strides(&read).write(Softmax::new(Expr::input(0)).probabilities());
        let kernel = fuse.output_strides(&written).compile().unwrap();
        group.bench_function(format!("softmax from {from} to {to}"), |bencher| {
            bencher.iter(|| kernel.call().input(&x).output(&mut y).run());
        });
    }

    let (normalised, mut codes) = (Norm::rms(Expr::input(0), 1e-6).output(), vec![0i8; SIDE * SIDE]);
    let quantised = |y: Expr| (&y / (y.reduce(Op::AbsMax) / 127)).round().cast(DType::I8);
    let [both, first, second] = [quantised(normalised.clone()), normalised, quantised(Expr::input(0))]
        .map(|value| matrix().write(value).compile().unwrap());
    group.bench_function("quantised norm", |bencher| bencher.iter(|| both.call().input(&x).output(&mut codes).run()));
    group.bench_function("quantised norm in two kernels", |bencher| {
        bencher.iter(|| {
            first.call().input(&x).output(&mut y).run()?;
            second.call().input(&y).output(&mut codes).run()
        });
    });
}

criterion_group!(benches, small_calls, large_calls);
criterion_main!(benches);

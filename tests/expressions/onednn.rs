//! The manual's table of oneDNN's algorithms: each row as it is printed there, against a plain formula.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use foldsmith::DType::{Bool, F32};
use foldsmith::{Expr, Fuse, Op};

use crate::harness::{Tensor, assert_close, inputs, run};
use crate::support::settings::{rng, with_context};

type Row<Plain> = (&'static str, &'static str, Expr, Box<Plain>);

macro_rules! rows {
    ($arguments:pat_param, $type:ty; $($name:ident: $expr:expr => $plain:expr,)*) => {
        vec![$((stringify!($name), stringify!($expr), $expr, Box::new(move |#[allow(unused_variables)] $arguments: $type| $plain) as Box<_>)),*]
    };
}

fn reductions(eps: f64) -> Vec<Row<dyn Fn(Vec<f64>) -> f64>> {
    let ([x], p) = (inputs(), 1.5);
    let powers = move |x: Vec<f64>| x.iter().map(|x| x.abs().powf(p)).sum::<f64>();
    rows! { x, Vec<f64>;
        reduction_max: x.reduce(Op::Max) => x.into_iter().reduce(f64::max).unwrap(),
        reduction_min: x.reduce(Op::Min) => x.into_iter().reduce(f64::min).unwrap(),
        reduction_sum: x.reduce(Op::Sum) => x.iter().sum::<f64>(),
        reduction_mul: x.reduce(Op::Prod) => x.iter().product::<f64>(),
        reduction_mean: x.reduce(Op::Mean) => x.iter().sum::<f64>() / x.len() as f64,
        reduction_norm_lp_max: x.abs().pow(p).reduce(Op::Sum).max(eps).pow(1.0 / p) => powers(x).max(eps).powf(1.0 / p),
        reduction_norm_lp_sum: (x.abs().pow(p).reduce(Op::Sum) + eps).pow(1.0 / p) => (powers(x) + eps).powf(1.0 / p),
        reduction_norm_lp_power_p_max: x.abs().pow(p).reduce(Op::Sum).max(eps) => powers(x).max(eps),
        reduction_norm_lp_power_p_sum: x.abs().pow(p).reduce(Op::Sum) + eps => powers(x) + eps,
    }
}

fn post_ops() -> Vec<Row<dyn Fn([f64; 3]) -> f64>> {
    let ([x, y, condition], alpha, beta, scale, zero_point) = (inputs(), 0.25f64, 0.75f64, 1.5f64, 2f64);
    let (s, y, dst) = (&x.reduce(Op::Sum), &y, &y);
    rows! { [s, y, condition], [f64; 3];
        sum: s + scale * (dst - zero_point) => s + scale * (y - zero_point),
        eltwise_abs: s.abs() => s.abs(),
        eltwise_clip: s.clamp(alpha, beta) => s.clamp(alpha, beta),
        eltwise_clip_v2: s.clamp(alpha, beta) => s.clamp(alpha, beta),
        eltwise_elu: s.gt(0).select(s, alpha * (s.exp() - 1)) => if s > 0. { s } else { alpha * s.exp_m1() },
        eltwise_exp: s.exp() => s.exp(),
        eltwise_gelu_erf: 0.5 * s * (1 + (s * FRAC_1_SQRT_2).erf()) => s * libm::erfc(-s / 2f64.sqrt()) / 2.,
        eltwise_gelu_tanh: 0.5 * s * (1 + (FRAC_2_PI.sqrt() * (s + 0.044715 * s * s * s)).tanh()) =>
            s / (1. + (-2. * FRAC_2_PI.sqrt() * (s + 0.044715 * s.powi(3))).exp()),
        eltwise_hardsigmoid: (alpha * s + beta).clamp(0, 1) => (alpha * s + beta).clamp(0., 1.),
        eltwise_hardswish: s * (alpha * s + beta).clamp(0, 1) => s * (alpha * s + beta).clamp(0., 1.),
        eltwise_linear: alpha * s + beta => alpha * s + beta,
        eltwise_log: s.log() => s.ln(),
        eltwise_logistic: 1 / (1 + (-s).exp()) => 0.5 + 0.5 * (s / 2.).tanh(),
        eltwise_mish: s * (1 + s.exp()).log().tanh() => s * s.exp().ln_1p().tanh(),
        eltwise_pow: alpha * s.pow(beta) => alpha * s.powf(beta),
        eltwise_relu: s.gt(0).select(s, alpha * s) => s.max(0.) + alpha * s.min(0.),
        eltwise_round: s.round() => s.round_ties_even(),
        eltwise_soft_relu: ((alpha * s).max(0) + (1 + (-(alpha * s).abs()).exp()).log()) / alpha => (alpha * s).exp().ln_1p() / alpha,
        eltwise_sqrt: s.sqrt() => s.sqrt(),
        eltwise_square: s.square() => s * s,
        eltwise_swish: s / (1 + (-alpha * s).exp()) => s / (1. + (-alpha * s).exp()),
        eltwise_tanh: s.tanh() => s.tanh(),
        binary_add: s + y => s + y,
        binary_sub: s - y => s - y,
        binary_mul: s * y => s * y,
        binary_div: s / y => s / y,
        binary_max: s.max(y) => s.max(y),
        binary_min: s.min(y) => s.min(y),
        binary_ge: s.ge(y).cast_like(s) => f64::from(s >= y),
        binary_gt: s.gt(y).cast_like(s) => f64::from(s > y),
        binary_le: s.le(y).cast_like(s) => f64::from(s <= y),
        binary_lt: s.lt(y).cast_like(s) => f64::from(s < y),
        binary_eq: s.equal(y).cast_like(s) => f64::from(s == y),
        binary_ne: s.not_equal(y).cast_like(s) => f64::from(s != y),
        binary_select: condition.select(s, y) => if condition != 0. { s } else { y },
    }
}

#[test]
fn reduction_algorithms() {
    let input = Tensor::random(&mut rng("reduction_algorithms"), F32, &[30, 7], -2., 2.);
    // About half of the sums of powers are below this epsilon.
    for (name, _, expr, plain) in reductions(8.0) {
        let wanted: Vec<f64> = input.lines(1).into_iter().map(plain).collect();
        let found = run(Fuse::new().axes(&[1]).result(expr), &[&input])[0].values();
        with_context(&name, || assert_close(&found, &wanted, 2e-6, 1.0));
    }
}

#[test]
fn post_op_algorithms() {
    let sums: Vec<f64> = (-40..=40).map(|n| f64::from(n) / 8.).chain([-400., -20., 20., 80., 400.]).collect();
    let x = Tensor::new(F32, &[86, 2], sums.iter().flat_map(|sum| [sum - 1., 1.]));
    let y =
        Tensor::new(F32, &[86, 1], sums.iter().zip([-0.5, 0., 2.].iter().cycle()).map(|(sum, offset)| sum + offset));
    let condition = Tensor::from_bits(Bool, &[86, 1], (0..86).map(|row| row % 2));
    for (name, _, expr, plain) in post_ops() {
        let arguments = sums.iter().zip(y.values()).zip(condition.values());
        let wanted: Vec<f64> =
            arguments.map(|((&s, y), condition)| f64::from(plain([s, y, condition]) as f32)).collect();
        let found = run(Fuse::new().axes(&[1]).result(expr), &[&x, &y, &condition])[0].values();
        with_context(&name, || assert_close(&found, &wanted, 1e-6, 1.0));
    }
}

#[test]
fn the_manual_has_just_these_rows() {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let (_, section) = include_str!("../../docs/fusion.md").split_once("## oneDNN").unwrap();
    let printed: Vec<String> = section.lines().filter(|line| line.starts_with("| `")).map(squeezed).collect();
    let tested =
        reductions(0.0).into_iter().map(|row| (row.0, row.1)).chain(post_ops().into_iter().map(|row| (row.0, row.1)));
    assert_eq!(printed, tested.map(|(name, expr)| squeezed(&format!("| `{name}` | `{expr}` |"))).collect::<Vec<_>>());
}

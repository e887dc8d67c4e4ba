//! `Expr::at`, and cross-entropy against its formula in f64.

use foldsmith::DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U64};
use foldsmith::{CrossEntropy, ErrorKind, Fuse, Softmax};

use crate::gradients::assert_is_gradient;
use crate::harness::{LAYOUTS, Tensor, assert_close, assert_values, inputs, run};
use crate::support::settings::{rng, targets, with_context};

#[test]
fn at_keeps_every_bit_of_every_kind_of_value() {
    let [x, position] = inputs();
    let floats = [-0.0, f64::NAN, f64::NEG_INFINITY];
    for (dtype, values, position_type) in
        [(F32, floats, I64), (I8, [-128., 5., -1.], U8), (U64, [0., 7., 1.], U64), (Bool, [0., 1., 0.], I32)]
    {
        let rows = Tensor::new(dtype, &[3, 3], values.repeat(3));
        let positions = Tensor::new(position_type, &[3, 1], [0., 1., 2.]);
        let found = run(Fuse::new().axes(&[1]).result(x.at(&position)), &[&rows, &positions]);
        assert_eq!(found[0], Tensor::line(dtype, &values));
    }
}

#[test]
fn a_position_or_target_out_of_range_is_refused_before_anything_is_written() {
    let [x, position] = inputs();
    let entropy = CrossEntropy::new(&x, &position).ignore_index(-100);
    let fuse = Fuse::new().input(F32, &[2, 5]).input(I64, &[2, 1]).axes(&[1]).dynamic(&[0, 1]);
    for (target, value) in targets().into_iter().flat_map(|on| [(on, x.at(&position)), (on, entropy.loss())]) {
        let kernel = fuse.clone().result(value).target(target).compile().unwrap();
        let call = |positions: [i64; 2], out: &mut [f32; 2]| {
            kernel.call().input(&[1f32; 6]).input(&positions).output(out).shape(&[2, 3]).run()
        };
        // 3 is within the bound, but not within this call's rows.
        for bad in [3, -1, 1 << 32, i64::MIN] {
            let mut out = [7f32; 2];
            let error = call([0, bad], &mut out).unwrap_err();
            assert!(error.kind() == ErrorKind::Argument && error.to_string().starts_with("row 1 "), "{error}");
            assert_eq!(out, [7.; 2]);
        }
        call([0, 2], &mut [0.; 2]).unwrap();
    }
    let of_floats = Fuse::new().input(F32, &[5]).input(F32, &[]).result(x.at(&position)).compile();
    assert_eq!(of_floats.unwrap_err().kind(), ErrorKind::Type);
}

#[test]
fn is_target_valid_reports_bad_targets_without_an_error() {
    let [x, target] = inputs();
    let fuse = Fuse::new().axes(&[1]).result(CrossEntropy::new(x, target).ignore_index(9).is_target_valid());
    let found = run(fuse, &[&Tensor::line(F32, &[0.; 3]), &Tensor::new(I32, &[5, 1], [-1., 0., 2., 3., 9.])]);
    assert_values(&found[0], &[0., 1., 1., 0., 1.]);
}

#[test]
fn the_loss_and_its_gradient_with_and_without_every_option() {
    let (mut rng, [x, target, weights]) = (rng("cross-entropy"), inputs());
    let plain = CrossEntropy::new(&x, &target);
    let full = plain.clone().ignore_index(0).class_weights(&weights).label_smoothing(0.25);
    for (dtype, (shape, axis)) in [BF16, F32, F32, F64, F16].into_iter().zip(LAYOUTS) {
        let (classes, kept) = (shape[axis as usize], if axis == 0 { [1, shape[1]] } else { [shape[0], 1] });
        let logits = Tensor::random(&mut rng, dtype, &shape, -4., 4.);
        let weights = Tensor::random(&mut rng, dtype, &shape, 0.5, 2.);
        let targets = Tensor::random(&mut rng, I64, &kept, 0., classes as f64);
        for (entropy, has_options) in [(&plain, false), (&full, true)] {
            let fuse = Fuse::new().axes(&[axis]).result(entropy.loss()).result(entropy.weight());
            let found = run(fuse.write(entropy.gradient(-2.0, entropy.statistics())), &[&logits, &targets, &weights]);
            let [logits, weights, gradients] = [&logits, &weights, &found[2]].map(|tensor| tensor.lines(axis));
            for (line, target) in targets.values().into_iter().map(|target| target as usize).enumerate() {
                let (smoothing, is_kept) = if has_options { (0.25, f64::from(target != 0)) } else { (0., 1.) };
                let weight = |class: usize| if has_options { is_kept * weights[line][class] } else { 1. };
                let loss = |x: &[f64]| {
                    let total = x.iter().map(|x| x.exp()).sum::<f64>().ln();
                    let share = |class| smoothing / classes as f64 + f64::from(class == target) * (1. - smoothing);
                    (0..classes).map(|class| share(class) * weight(class) * (total - x[class])).sum::<f64>()
                };
                with_context(&(shape, has_options, line), || {
                    let per_row = [found[0].values()[line], found[1].values()[line]];
                    assert_close(&per_row, &[loss(&logits[line]), weight(target)], 2e-6, 1.);
                    assert_is_gradient(&gradients[line], &logits[line], 1e-3, |x| -2. * loss(x));
                });
            }
        }
    }
}

#[test]
fn a_log_probability_has_the_bits_of_softmax() {
    let (mut rng, [x, target]) = (rng("log-probability"), inputs());
    let (logits, targets) = (Tensor::random(&mut rng, BF16, &[3, 2100], -9., 9.), [0, 700, 2099]);
    let fuse = Fuse::new().axes(&[1]).result(CrossEntropy::new(&x, target).log_probability());
    let indices = Tensor::from_bits(I32, &[3, 1], targets);
    let found = run(fuse.write(Softmax::new(&x).logarithms()), &[&logits, &indices]);
    let all = found[1].bits();
    assert_eq!(found[0].bits(), [0, 1, 2].map(|row| all[row * 2100 + targets[row] as usize]));
}

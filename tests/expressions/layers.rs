//! Softmax and the norms, against their formulas in f64.

use foldsmith::DType::{BF16, Bool, F16, F32, F64, I32};
use foldsmith::{DType, Fuse, Norm, Op, Softmax};

use crate::harness::{LAYOUTS, Layout, Tensor, assert_close, assert_values, inputs, run, run_in_place};
use crate::support::settings::{rng, sample, with_context};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;
/// Each with the relative tolerance of an output of that type.
const FLOATS: [(DType, f64); 4] = [(F32, 4e-6), (F64, 1e-13), (F16, 5e-4), (BF16, 4e-3)];

fn log_softmax(logits: &[f64]) -> Vec<f64> {
    let most = logits.iter().copied().fold(-INF, f64::max);
    let sum: f64 = logits.iter().map(|x| (x - most).exp()).sum();
    logits.iter().map(|x| x - most - sum.ln()).collect()
}

fn cases(name: &str) -> Vec<((DType, f64), Layout)> {
    let layouts = |float: (DType, f64)| {
        LAYOUTS.into_iter().step_by(if float.0 == F32 { 1 } else { 3 }).map(move |layout| (float, layout))
    };
    sample(&mut rng(name), FLOATS.into_iter().flat_map(layouts))
}

#[test]
fn softmax_with_a_scale_a_bias_a_mask_and_lengths() {
    let (mut rng, [x, bias, keeps, lengths]) = (rng("softmax"), inputs());
    let softmax = Softmax::new(&x).scale(0.5).bias(bias).mask(keeps).lengths(lengths);
    for ((dtype, tolerance), (shape, axis)) in cases("softmax") {
        let (len, kept) = (shape[axis as usize], if axis == 0 { [1, shape[1]] } else { [shape[0], 1] });
        let [logits, bias, keeps, lengths] = [
            (dtype, shape, -8., 8.),
            (dtype, shape, -1., 1.),
            (Bool, shape, 0.8, 2.),
            (I32, kept, 0., len as f64 + 2.),
        ]
        .map(|(dtype, shape, low, high)| Tensor::random(&mut rng, dtype, &shape, low, high));
        let fuse = Fuse::new()
            .axes(&[axis])
            .write(softmax.probabilities().cast_like(&x))
            .write(softmax.logarithms().cast_like(&x));
        let outputs = with_context(&(dtype, shape), || run(fuse, &[&logits, &bias, &keeps, &lengths]));
        let [logits, bias, keeps, probabilities, logarithms] =
            [&logits, &bias, &keeps, &outputs[0], &outputs[1]].map(|tensor| tensor.lines(axis));
        for (line, length) in lengths.values().into_iter().enumerate() {
            let masked = |i: usize| {
                if keeps[line][i] != 0. && i < length as usize { logits[line][i] * 0.5 + bias[line][i] } else { -INF }
            };
            let wanted = log_softmax(&(0..len).map(masked).collect::<Vec<_>>());
            with_context(&(dtype, shape, line), || {
                assert_close(&logarithms[line], &wanted, tolerance, 1.0);
                let floor = if dtype == F16 { 6.2e-5 } else { 0.0 };
                assert_close(
                    &probabilities[line],
                    &wanted.iter().map(|x| x.exp()).collect::<Vec<_>>(),
                    tolerance,
                    floor,
                );
            });
        }
    }
}

#[test]
fn softmax_of_special_values() {
    let ([x, keeps], half) = (inputs(), 0.5f64.ln());
    // Logits, which of them are kept, probabilities and logarithms.
    let rows = [
        [[1., NAN, 2.], [1., 1., 1.], [NAN; 3], [NAN; 3]],
        [[1., INF, 2.], [1., 1., 1.], [NAN; 3], [NAN; 3]],
        [[3., -INF, 3.], [1., 1., 1.], [0.5, 0., 0.5], [half, -INF, half]],
        [[NAN, 7., INF], [0., 1., 0.], [0., 1., 0.], [-INF, 0., -INF]],
        [[1e30, 1e30, -1e30], [1., 1., 1.], [0.5, 0.5, 0.], [half, half, -2e30]],
        [[-1e30, -1e30, 0.], [1., 1., 0.], [0.5, 0.5, 0.], [half, half, -INF]],
        [[1., NAN, 3.], [0., 0., 0.], [0.; 3], [-INF; 3]],
        [[-INF; 3], [1., 1., 1.], [0.; 3], [-INF; 3]],
    ];
    let column = |at: usize| rows.iter().flat_map(|row| row[at]).collect::<Vec<_>>();
    for (dtype, zeros) in [(F32, false), (F32, true), (F64, false), (F64, true)] {
        let softmax = Softmax::new(&x).mask(&keeps).zeros_if_masked(zeros);
        let fuse = Fuse::new().axes(&[1]).write(softmax.probabilities()).write(softmax.logarithms());
        let outputs = run(fuse, &[&Tensor::new(dtype, &[8, 3], column(0)), &Tensor::new(Bool, &[8, 3], column(1))]);
        for (output, mut wanted) in outputs.iter().zip([column(2), column(3)]) {
            if !zeros {
                wanted[18..].fill(NAN);
            }
            assert_close(&output.values(), &wanted, 2e-7, 0.0);
        }
    }
}

#[test]
fn norms_with_a_residual_a_weight_and_a_bias() {
    let (mut rng, [x, residual, weight, bias]) = (rng("norms"), inputs());
    let sum = &x + residual;
    for ((dtype, tolerance), (shape, axis)) in cases("norms") {
        let along = if axis == 0 { [shape[0], 1] } else { [1, shape[1]] };
        // Multiples of 1/16, so that the sum with the residual is exact.
        let tensors = [shape, shape, along, along].map(|shape| {
            Tensor::new(dtype, &shape, (0..shape[0] * shape[1]).map(|_| f64::from(rng.i8(-30..60)) / 16.))
        });
        let ([xs, residuals], [weights, biases]) =
            ([0, 1].map(|at| tensors[at].lines(axis)), [2, 3].map(|at| tensors[at].values()));
        for (centres, norm) in [(false, Norm::rms(&sum, 0.01)), (true, Norm::layer(&sum, 0.01))] {
            let norm = norm.weight(&weight).bias(&bias);
            let fuse = Fuse::new()
                .axes(&[axis])
                .write(norm.output().cast_like(&x))
                .write(&sum)
                .result(norm.mean())
                .result(norm.rstd());
            let outputs = with_context(&(dtype, shape, centres), || run(fuse, &tensors.each_ref()));
            let (normalised, sums) = (outputs[0].lines(axis), outputs[1].lines(axis));
            for (line, (x, residual)) in xs.iter().zip(&residuals).enumerate() {
                let x: Vec<f64> = x.iter().zip(residual).map(|(x, residual)| x + residual).collect();
                let mean = x.iter().sum::<f64>() / x.len() as f64;
                let centre = if centres { mean } else { 0. };
                let rstd = (x.iter().map(|x| (x - centre).powi(2)).sum::<f64>() / x.len() as f64 + 0.01).powf(-0.5);
                let wanted: Vec<f64> = (0..x.len()).map(|i| (x[i] - centre) * rstd * weights[i] + biases[i]).collect();
                with_context(&(dtype, shape, centres, line), || {
                    assert_eq!(sums[line], x);
                    assert_close(&normalised[line], &wanted, tolerance, 4.0);
                    assert_close(&[2, 3].map(|at| outputs[at].values()[line]), &[mean, rstd], tolerance.min(4e-6), 1.0);
                });
            }
        }
    }
}

#[test]
fn norms_of_special_values() {
    let ([x], input) = (inputs(), Tensor::new(F32, &[4, 2], [0., 0., 3., 3., 1., NAN, 1., INF]));
    let outputs =
        run(Fuse::new().axes(&[1]).write(Norm::rms(&x, 7).output()).write(Norm::layer(&x, 7).output()), &[&input]);
    assert_values(&outputs[0], &[0., 0., 0.75, 0.75, NAN, NAN, 0., NAN]);
    assert_values(&outputs[1], &[0., 0., 0., 0., NAN, NAN, NAN, NAN]);
}

#[test]
fn layers_have_the_bits_of_the_manuals_formulas() {
    let (mut rng, [x, w, b]) = (rng("formulas"), inputs());
    let tensors = [&[3, 700][..], &[700], &[700]].map(|shape| Tensor::random(&mut rng, F32, shape, -4., 4.));
    let ([mean, variance], [m, s]) = (x.mean_var(0.0), x.max_and_sum_exp());
    let (rms, layer) =
        (&x * (1 / (x.reduce(Op::SumSq) / 700 + 1e-5).sqrt()), (&x - mean) * (1 / (variance + 1e-5).sqrt()));
    let layers = [
        Norm::rms(&x, 1e-5).output(),
        Norm::rms(&x, 1e-5).weight(&w).output(),
        Norm::layer(&x, 1e-5).bias(&b).output(),
        Norm::layer(&x, 1e-5).weight(&w).bias(&b).output(),
        Softmax::new(&x).logarithms(),
    ];
    let formulas = [rms.clone(), rms * &w, &layer + &b, layer.fma(w, b), (x - m) - s.log()];
    let [found, wanted] =
        [layers, formulas].map(|all| run(all.iter().fold(Fuse::new().axes(&[1]), Fuse::write), &tensors.each_ref()));
    assert!(found == wanted);
}

#[test]
fn a_row_has_the_same_bits_alone_in_a_batch_and_in_place() {
    let (mut rng, [x]) = (rng("alone"), inputs());
    let layers = [
        Softmax::new(&x).probabilities(),
        Softmax::new(&x).logarithms(),
        Norm::rms(&x, 1e-6).output(),
        Norm::layer(&x, 1e-6).output(),
    ];
    let cases = layers.iter().flat_map(|layer| [(layer, F32, 5, 513), (layer, BF16, 35, 7)]);
    for (layer, dtype, rows, len) in sample(&mut rng, cases) {
        let (fuse, batch) =
            (Fuse::new().axes(&[-1]).write(layer.cast(dtype)), Tensor::random(&mut rng, dtype, &[rows, len], -9., 9.));
        let together = run(fuse.clone(), &[&batch]).remove(0);
        assert!(run_in_place(fuse.clone(), &[&batch]) == together, "{dtype} in place");
        let alone = run(fuse, &[&Tensor::line(dtype, &batch.lines(1)[rows - 2])]).remove(0);
        assert_eq!(alone, Tensor::line(dtype, &together.lines(1)[rows - 2]));
    }
}
